"""The tests for each kind of drift, whose significance levels add up to the false alarm rate.

New texts can have near-duplicates in the training data, and meet a model that trained on more rows.
They look slightly more familiar and confident than held-out rows, so those two tests are one-sided.
Each test also ignores a difference that is real but too small to act on.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from textlathe.inference.drift.novelty import NoveltyComparison, compare_novelty
from textlathe.inference.drift.profile import RowStatistics
from textlathe.inference.drift.significance import GroupedSample, MeanComparison, compare_means
from textlathe.runs.drift_results import DriftCheck, DriftKind
from textlathe.runtime.array_types import BoolArray, FloatArray

# Most of the false alarm rate goes to unfamiliar texts, which do the most harm and are the hardest
# to detect.
_SIGNIFICANCE_LEVELS: dict[DriftKind, float] = {
    "unfamiliar_texts": 0.035,
    "low_confidence": 0.0025,
    "label_shift": 0.0025,
}
FALSE_ALARM_RATE = math.fsum(_SIGNIFICANCE_LEVELS.values())

_MIN_EXCESS_NOVELTY = 0.01  # as from 2% to 4% of texts about a new topic
_MIN_CONFIDENCE_DECREASE = 0.03

# A label's fraction p may change by the larger of the first and the second times p(1 - p).
_LABEL_ABSOLUTE_TOLERANCE = 0.01
_LABEL_RELATIVE_TOLERANCE = 0.2
_MAX_LABEL_EFFECT_SIZE = 0.3  # Cohen's w of all labels together, a medium effect


class DriftEvidence(NamedTuple):
    """The outcome of the checks.

    Attributes:
        checks: One for each kind of drift.
        is_label_shifted: Whether the change of each label [labels] is significant on its own.
        reference_weights: The weights [held-out rows] under which the new rows were compared with
            the held-out ones. They have mean 1, and are equal unless the labels shifted.
        novelty: The comparison behind the check for unfamiliar texts.
    """

    checks: dict[DriftKind, DriftCheck]
    is_label_shifted: BoolArray
    reference_weights: FloatArray
    novelty: NoveltyComparison

    @property
    def detected_kinds(self) -> list[DriftKind]:
        return [kind for kind, check in self.checks.items() if check["detected"]]


def run_checks(rows: RowStatistics, reference: RowStatistics) -> DriftEvidence:
    """Test whether rows come from the distribution of reference."""
    label_check, is_label_shifted = _check_labels(rows, reference)
    # Some labels have more unusual or less confident texts than others. Without the weights, a
    # shift toward them would be reported as all three kinds of drift.
    weights: FloatArray = np.ones(len(reference))
    if label_check["detected"]:
        weights = _compute_label_weights(rows, reference)

    novelty = compare_novelty(rows, reference, weights)
    uncertainty = compare_means(
        GroupedSample.create(1 - rows.confidence, rows.group_ids),
        GroupedSample.create(1 - reference.confidence, reference.group_ids, weights),
    )
    checks = [
        _build_check(
            "unfamiliar_texts",
            _compute_increase_p_value(novelty.comparison),
            is_negligible=novelty.excess < _MIN_EXCESS_NOVELTY,
        ),
        _build_check(
            "low_confidence",
            _compute_increase_p_value(uncertainty),
            is_negligible=uncertainty.differences.item() < _MIN_CONFIDENCE_DECREASE,
        ),
        label_check,
    ]
    return DriftEvidence(
        checks={check["kind"]: check for check in checks},
        is_label_shifted=is_label_shifted,
        reference_weights=weights,
        novelty=novelty,
    )


def _compute_increase_p_value(comparison: MeanComparison) -> float:
    return float(special.ndtr(-comparison.compute_z_scores().item()))


def _check_labels(rows: RowStatistics, reference: RowStatistics) -> tuple[DriftCheck, BoolArray]:
    """Test for a large change of one label, and for smaller changes of many labels.

    The final model predicts each label a little more or less often than the folds' models did, in
    an unknown direction. The null hypotheses therefore include the tolerances.
    """
    comparison = compare_means(
        GroupedSample.create(rows.predicted_labels.to_scipy(), rows.group_ids),
        GroupedSample.create(reference.predicted_labels.to_scipy(), reference.group_ids),
    )
    expected = comparison.reference_means  # [labels]
    tolerances = np.maximum(
        _LABEL_ABSOLUTE_TOLERANCE, _LABEL_RELATIVE_TOLERANCE * expected * (1 - expected)
    )
    # Bonferroni's correction: two tests, of which this one has two sides for each label.
    z_scores = comparison.compute_z_scores(tolerances)
    label_p_values = 4 * len(expected) * special.ndtr(-abs(z_scores))
    p_value = min(label_p_values.min(), 2 * _compute_joint_p_value(comparison), 1)
    is_shifted = label_p_values < _SIGNIFICANCE_LEVELS["label_shift"]
    return _build_check("label_shift", float(p_value), is_negligible=False), is_shifted


def _compute_joint_p_value(comparison: MeanComparison) -> float:
    """Return the p-value of a chi-squared test that Cohen's w is at most _MAX_LABEL_EFFECT_SIZE."""
    # With these weights, the sum is Pearson's statistic for labels that exclude each other.
    label_weights = 1 - comparison.reference_means
    statistic = label_weights @ comparison.compute_z_scores() ** 2
    degrees_of_freedom = max(label_weights.sum(), 1)
    noncentrality = _MAX_LABEL_EFFECT_SIZE**2 * comparison.combined_trial_counts.mean()
    return float(1 - special.chndtr(statistic, degrees_of_freedom, noncentrality))


def _compute_label_weights(rows: RowStatistics, reference: RowStatistics) -> FloatArray:
    """Return weights [reference rows] that give reference the label fractions of rows."""
    smoothing = 1 / len(reference)  # keeps every ratio finite and positive
    ratios = (rows.label_fractions + smoothing) / (reference.label_fractions + smoothing)
    label_counts = reference.predicted_labels.to_scipy().sum(axis=1)
    mean_ratios = reference.predicted_labels.to_scipy() @ ratios / np.maximum(label_counts, 1)
    weights: FloatArray = np.where(label_counts > 0, mean_ratios, 1)
    return weights / weights.mean()


def _build_check(kind: DriftKind, p_value: float, *, is_negligible: bool) -> DriftCheck:
    significance_level = _SIGNIFICANCE_LEVELS[kind]
    return {
        "kind": kind,
        "detected": p_value < significance_level and not is_negligible,
        "p_value": p_value,
        "significance_level": significance_level,
    }
