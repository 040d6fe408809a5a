"""Precision and recall of one label against the rest, as functions of a threshold.

Throughout, scores and is_positive are [rows], and a row is selected if its score is at or above
the threshold.
"""

import math
from typing import NamedTuple, TypedDict

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray

_MAX_CURVE_POINT_COUNT = 100  # bounds the size of metrics.json


class PrecisionRecallPoint(TypedDict):
    threshold: float
    precision: float
    recall: float


class ThresholdCounts(NamedTuple):
    """The row counts at each distinct score of a positive row. All fields are [thresholds].

    Any other threshold selects the same positive rows as one of these, and no fewer negative ones.
    """

    thresholds: FloatArray  # in descending order
    true_positives: IntArray
    selected: IntArray

    @property
    def precision(self) -> FloatArray:
        return self.true_positives / self.selected

    @property
    def recall(self) -> FloatArray:
        recall: FloatArray = self.true_positives / self.true_positives[-1]
        return recall


def count_by_threshold(scores: FloatArray, is_positive: BoolArray) -> ThresholdCounts:
    """Return the counts at each threshold. At least one row must be positive."""
    thresholds, positive_counts = np.unique(scores[is_positive], return_counts=True)
    # With many labels, most rows score below every positive row and need no sorting.
    sorted_scores = np.sort(scores[scores >= thresholds[0]])
    selected = len(sorted_scores) - np.searchsorted(sorted_scores, thresholds)
    return ThresholdCounts(thresholds[::-1], positive_counts[::-1].cumsum(), selected[::-1])


def compute_average_precision(scores: FloatArray, is_positive: BoolArray) -> float:
    """Return the mean precision at the score of each positive row, or NaN if there is none."""
    if not is_positive.any():
        return math.nan
    counts = count_by_threshold(scores, is_positive)
    return float(np.average(counts.precision, weights=np.diff(counts.true_positives, prepend=0)))


def compute_precision_recall_curve(
    scores: FloatArray, is_positive: BoolArray
) -> list[PrecisionRecallPoint] | None:
    """Return evenly sampled points in ascending order of recall, or None if no row is positive."""
    if not is_positive.any():
        return None
    counts = count_by_threshold(scores, is_positive)
    points = np.column_stack([counts.thresholds, counts.precision, counts.recall])
    indices = np.linspace(0, len(points) - 1, _MAX_CURVE_POINT_COUNT).round().astype(int)
    return [
        {"threshold": threshold, "precision": precision, "recall": recall}
        for threshold, precision, recall in points[np.unique(indices)].tolist()
    ]
