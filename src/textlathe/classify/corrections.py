"""Check whether a trained model follows the corrections in its training data."""

import numpy as np

from textlathe.classify.training import ClassifierRun
from textlathe.inference.classifier import Classifier
from textlathe.runtime.formatting import format_count

_MAX_CHECKED_ROW_COUNT = 500  # bounds the time that the check adds to a run
_MAX_EXAMPLE_COUNT = 3


def log_correction_agreement(classifier: Classifier, run: ClassifierRun) -> None:
    """Log for how many of the relabeled and added rows classifier predicts their label."""
    corrected_indices = np.flatnonzero(run.dataset.is_corrected)
    if not len(corrected_indices):
        return
    sample = np.random.default_rng(0).permutation(corrected_indices)[:_MAX_CHECKED_ROW_COUNT]
    rows = run.dataset.take(np.sort(sample))
    is_correct = classifier.score_dataset(rows).mark_correct()
    scope = "" if len(sample) == len(corrected_indices) else "a random sample of "
    message = (
        f"The model predicts the corrected label for {is_correct.sum():,} of {scope}"
        f"{format_count(len(sample), 'corrected row')}."
    )
    if is_correct.all():
        run.context.logger.log_info(message)
        return
    missed_indices = np.flatnonzero(~is_correct).tolist()
    locations = "; ".join(map(rows.format_location, missed_indices[:_MAX_EXAMPLE_COUNT]))
    if len(missed_indices) > _MAX_EXAMPLE_COUNT:
        locations += f" and {len(missed_indices) - _MAX_EXAMPLE_COUNT:,} more"
    run.context.logger.log_warning(
        f"{message} It predicts another label for {locations}. Similar rows with another label "
        "can outweigh a correction: correct those too, or add more examples."
        f"{_format_partial_members(run)}"
    )


def _format_partial_members(run: ClassifierRun) -> str:
    """Return a sentence for each kept member that did not train on all rows."""
    row_count = len(run.dataset.targets)
    return "".join(
        f" {result.name} trained on {result.fitted.train_row_count:,} of the {row_count:,} rows, "
        "because of the hold-out or a row limit, so it may not have seen every correction."
        for result in run.ensemble.member_results
        if result.name in run.ensemble.member_weights and result.fitted.train_row_count < row_count
    )
