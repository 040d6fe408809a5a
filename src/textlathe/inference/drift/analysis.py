"""Score a sample of new rows with a classifier, and compare it with the classifier's profile."""

from collections.abc import Iterable
from dataclasses import dataclass

from textlathe.errors import InputError
from textlathe.inference.classifier import Classifier
from textlathe.inference.drift.excerpts import select_excerpts
from textlathe.inference.drift.new_rows import NewRows
from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.inference.drift.sampling import RowSample, sample_rows
from textlathe.inference.drift.verdict import build_verdict
from textlathe.runs.drift_results import DriftExcerpts, DriftResult
from textlathe.runtime.console import ProgressCallback, ignore_progress
from textlathe.storage.layout import DRIFT_PROFILE_FILE, MEMBERS_DIRECTORY

# A sample of this size measures a fraction to within 0.7 points. The held-out rows are no more
# numerous, so scoring further rows would take time and add little sensitivity.
_MAX_SAMPLE_SIZE = 20_000


@dataclass(frozen=True, eq=False)
class DriftAnalysis:
    """A verdict, with the rows that it is based on."""

    result: DriftResult
    classifier: Classifier
    sample: RowSample
    statistics: RowStatistics

    def select_excerpts(self) -> DriftExcerpts:
        """Return the new words and the examples, which quote the texts."""
        return select_excerpts(
            self.sample,
            self.statistics,
            self.result,
            profile=require_profile(self.classifier),
            task=self.classifier.task,
        )


def require_profile(classifier: Classifier) -> DriftProfile:
    """Return the drift profile of classifier, or raise InputError if it has none."""
    if classifier.drift_profile is None:
        raise InputError(
            f"The model has no profile of its training data ({MEMBERS_DIRECTORY}/"
            f"{DRIFT_PROFILE_FILE}): an earlier release trained it, or the file was deleted. "
            "Retrain the model to check for drift."
        )
    return classifier.drift_profile


def analyze_drift(
    classifier: Classifier,
    batches: Iterable[NewRows],
    data_name: str,
    progress: ProgressCallback = ignore_progress,
) -> DriftAnalysis:
    """Compare the rows of batches with the training data. data_name names them in errors."""
    profile = require_profile(classifier)
    sample = sample_rows(batches, _MAX_SAMPLE_SIZE)
    if sample is None:
        raise InputError(f"{data_name} has no rows.")
    inputs = sample.rows.inputs
    predictions = classifier.compute_predictions(inputs, progress)
    statistics = RowStatistics.from_predictions(
        predictions, sample.rows.find_groups(), classifier.task
    )
    is_overlap = classifier.find_overlap(inputs)
    result = build_verdict(
        statistics,
        profile,
        classifier.task.labels,
        total_row_count=sample.total_row_count,
        overlap_count=None if is_overlap is None else int(is_overlap.sum()),
    )
    return DriftAnalysis(result, classifier, sample, statistics)
