"""Estimate the accuracy on unlabeled rows from their confidence and their out-of-scope scores.

Without labels, an unfamiliar text may be a known topic in new words or a topic that has no label.
The upper end of the interval assumes the first and the lower end the second.
"""

import numpy as np
from scipy import optimize

from textlathe.inference.drift.checks import DriftEvidence
from textlathe.inference.drift.profile import DriftProfile, RowStatistics
from textlathe.runs.drift_results import AccuracyEstimate
from textlathe.runtime.array_types import FloatArray
from textlathe.tasks.intervals import (
    Z_TWO_SIDED_95,
    compute_effective_row_count,
    compute_wilson_interval,
)

_ASSUMPTION = (
    "The estimate assumes that the labels still mean the same, that a prediction is right as often "
    "as a held-out one of equal confidence, and that any detected excess of unfamiliar texts is "
    "about topics without a label. It misses a new topic that closely resembles a known one, so "
    "only labelled rows can confirm it."
)
# The excess novelty of one text of a new topic, which converts the total to a fraction of rows. It
# was 0.26 to 0.4 for intents that were left out of training, and is 0.92 at most for a distant one.
_TYPICAL_TOPIC_NOVELTY = 0.5
_CLOSE_TOPIC_NOVELTY = 0.25
_NOVELTY_Z_SCORE = 1.2816  # one-sided 90%, because the sampling error of the accuracy is added too
_MIN_NEW_TOPIC_SCORE = 0.5  # nearly every text of a new topic scores higher
_HIGH_SCORE_FRACTION = 0.45  # of new in-scope texts, which score a little lower than held-out ones


def estimate_accuracy(
    rows: RowStatistics, profile: DriftProfile, evidence: DriftEvidence
) -> AccuracyEstimate:
    """Return the estimate for rows, for which the checks found evidence."""
    weights = evidence.reference_weights
    calibrated_accuracy = float(_calibrate_confidence(rows.confidence, profile, weights).mean())
    in_scope_accuracy = float(np.average(profile.is_correct, weights=weights))
    max_new_fraction = float(np.mean(rows.out_of_scope_scores >= _MIN_NEW_TOPIC_SCORE))

    def discount_new_topics(row_fraction: float) -> float:
        """Return the accuracy if row_fraction of the rows have no valid label."""
        known_fraction = 1 - min(max(row_fraction, 0), max_new_fraction)
        return min(known_fraction * in_scope_accuracy, calibrated_accuracy)

    novelty = evidence.novelty
    estimate = calibrated_accuracy
    if evidence.checks["unfamiliar_texts"]["detected"]:
        # The typical novelty overcounts a distant topic, which the high scores count well.
        excess_fraction = (max_new_fraction - _HIGH_SCORE_FRACTION) / (1 - _HIGH_SCORE_FRACTION)
        new_fraction = min(novelty.excess / _TYPICAL_TOPIC_NOVELTY, excess_fraction)
        estimate = discount_new_topics(max(new_fraction, novelty.excess))
    # The lower end also allows for as many new topics as the sample cannot rule out.
    max_excess = novelty.excess + _NOVELTY_Z_SCORE * novelty.standard_error
    min_accuracy = discount_new_topics(max_excess / _CLOSE_TOPIC_NOVELTY)

    row_count = _count_independent_rows(rows, profile)
    lower, _ = compute_wilson_interval(min_accuracy, row_count, Z_TWO_SIDED_95)
    _, upper = compute_wilson_interval(calibrated_accuracy, row_count, Z_TWO_SIDED_95)
    return {
        "estimate": estimate,
        "interval": [max(float(lower), 0.0), min(float(upper), 1.0)],
        "held_out": float(profile.is_correct.mean()),
        "assumption": _ASSUMPTION,
    }


def _calibrate_confidence(
    confidence: FloatArray, profile: DriftProfile, reference_weights: FloatArray
) -> FloatArray:
    """Return the held-out accuracy at each confidence [rows], by isotonic regression."""
    levels, level_indices = np.unique_inverse(profile.rows.confidence)
    weights = np.bincount(level_indices, reference_weights)
    accuracies = np.bincount(level_indices, reference_weights * profile.is_correct) / weights
    accuracies = optimize.isotonic_regression(accuracies, weights=weights).x
    # Below the held-out range, the accuracy falls in proportion to the confidence.
    calibrated: FloatArray = np.interp(confidence, [0, *levels], [0, *accuracies])
    return calibrated


def _count_independent_rows(rows: RowStatistics, profile: DriftProfile) -> float:
    """Return the size of one sample that has the sampling error of the new and held-out rows."""
    held_out_count = compute_effective_row_count(profile.is_correct, profile.rows.group_ids)
    # Without labels, the rows of a group must be assumed to be right or wrong together.
    new_count = len(rows) ** 2 / float(np.sum(np.bincount(rows.group_ids) ** 2))
    return 1 / (1 / held_out_count + 1 / new_count)
