"""Fit each label's operating curve on the ensemble's out-of-fold probabilities."""

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.intervals import (
    compute_cumulative_effective_row_counts,
    compute_effective_row_count,
    compute_lower_bounds,
)
from textlathe.tasks.operating_points import OperatingCurve, OperatingCurves, Requirement
from textlathe.tasks.precision_recall import ThresholdCounts, count_by_threshold

# Only the points that these minimums select are saved. Any other minimum is in effect rounded up.
_MINIMUMS = (np.r_[10:900:10, 900:990:5, 990:1000] / 1000).tolist()
# The design effect of recall costs a pass over the positive rows, and varies slowly with the
# threshold, so it is interpolated between this many thresholds.
_DESIGN_EFFECT_SAMPLE_COUNT = 16


def fit_operating_curves(
    task: ClassificationTask, logits: FloatArray, targets: IntArray, group_ids: IntArray | None
) -> OperatingCurves:
    """Return the curves for cross-fitted logits [rows, labels], whose groups are group_ids."""
    probabilities = task.compute_probabilities(logits.astype(float))
    curves = []
    positive_counts = []
    for label_index, scores in enumerate(probabilities.T):
        is_positive = task.has_label(label_index, targets)
        curves.append(_fit_curve(scores, is_positive, group_ids))
        positive_counts.append(is_positive.sum())
    return OperatingCurves(
        points=np.concatenate(curves, axis=1),
        label_starts=np.cumsum([0] + [curve.shape[1] for curve in curves]),
        positive_counts=np.array(positive_counts),
    )


def _fit_curve(
    scores: FloatArray, is_positive: BoolArray, group_ids: IntArray | None
) -> FloatArray:
    """Return the points of one label, as [fields of OperatingCurve, points]."""
    if not is_positive.any():
        return np.empty((len(OperatingCurve._fields), 0))
    counts = count_by_threshold(scores, is_positive)
    candidate_indices = np.flatnonzero(scores >= counts.thresholds[-1])
    ranking = candidate_indices[np.argsort(-scores[candidate_indices], kind="stable")]
    is_positive = is_positive[ranking]
    group_ids = None if group_ids is None else group_ids[ranking]

    selected_counts = compute_cumulative_effective_row_counts(is_positive, group_ids)
    positive_counts = _count_effective_positives(counts, is_positive, group_ids)
    curve = OperatingCurve(
        threshold=counts.thresholds,
        precision=counts.precision,
        recall=counts.recall,
        precision_lower_bound=compute_lower_bounds(
            counts.precision, selected_counts[counts.selected - 1]
        ),
        recall_lower_bound=compute_lower_bounds(counts.recall, positive_counts),
    )
    return np.array(curve)[:, _select_point_indices(curve)]


def _count_effective_positives(
    counts: ThresholdCounts, is_positive: BoolArray, group_ids: IntArray | None
) -> FloatArray:
    """Return the effective sample size [thresholds] of recall, for rows in descending order."""
    positive_ranks = np.arange(counts.true_positives[-1])
    positive_groups = None if group_ids is None else group_ids[is_positive]
    if positive_groups is None or len(np.unique(positive_groups)) == len(positive_groups):
        return np.full(len(counts.thresholds), float(len(positive_ranks)))  # independent rows
    indices = np.linspace(0, len(counts.thresholds) - 1, _DESIGN_EFFECT_SAMPLE_COUNT).astype(int)
    found_counts = counts.true_positives[np.unique(indices)]
    effective_counts = [
        compute_effective_row_count(positive_ranks < found_count, positive_groups)
        for found_count in found_counts
    ]
    return np.interp(counts.true_positives, found_counts, effective_counts)


def _select_point_indices(curve: OperatingCurve) -> list[int]:
    """Return the points that _MINIMUMS select, and those with the highest bounds."""
    if len(curve.threshold) <= len(_MINIMUMS):
        return list(range(len(curve.threshold)))
    indices = set()
    for metric in ("recall", "precision"):
        for minimum in [*_MINIMUMS, float(curve.get_bounds(metric).max())]:
            indices.add(curve.find_point_index(Requirement(metric, minimum)))
    return sorted(index for index in indices if index is not None)
