"""Confidence intervals for proportions, and for the difference between two of them.

The rows of one group, such as near-duplicates or one customer's tickets, tend to be right or wrong
together. They then count as fewer independent rows: the effective row count.
"""

import math
from typing import Any, TypedDict

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray

Z_TWO_SIDED_95 = 1.959963984540054
_SIGNIFICANCE_LEVEL = 0.1  # of a one-sided bound


class AccuracyDifference(TypedDict):
    accuracy: float
    interval: list[float]  # at 95%


def compute_wilson_interval(proportion: Any, row_count: Any, z: float) -> tuple[Any, Any]:
    """Return the lower and upper Wilson score bounds, for scalars or elementwise for arrays."""
    prior = z**2 / row_count
    center = proportion + prior / 2
    margin = np.sqrt(prior * proportion * (1 - proportion) + prior**2 / 4)
    return (center - margin) / (1 + prior), (center + margin) / (1 + prior)


def compute_lower_bounds(proportions: FloatArray, row_counts: FloatArray) -> FloatArray:
    """Return one-sided 90% Clopper-Pearson bounds, elementwise.

    A threshold is the best of many candidates, so it exploits a bound that is too high anywhere.
    Wilson's is too high near 1: from 32 correct rows it would promise an accuracy of 0.95, which a
    model with exactly that accuracy achieves with probability 0.19.
    """
    from scipy.special import betaincinv  # deferred, because prediction does not need it

    success_counts = proportions * row_counts
    bounds: FloatArray = betaincinv(
        success_counts, row_counts - success_counts + 1, _SIGNIFICANCE_LEVEL
    )
    bounds[success_counts == 0] = 0
    return bounds


def compute_effective_row_count(is_success: BoolArray, group_ids: IntArray | None) -> float:
    """Return the number of independent rows that would estimate the success rate as precisely."""
    return float(compute_cumulative_effective_row_counts(is_success, group_ids)[-1])


def compute_cumulative_bounds(is_success: BoolArray, group_ids: IntArray | None) -> FloatArray:
    """Return the 90% lower confidence bound [rows] of the success rate of each prefix of rows.

    The rate is the lower of those over rows and over groups. The large groups of new data may not
    be as easy as these, or new data may have none.
    """
    proportions = is_success.cumsum() / np.arange(1, len(is_success) + 1)
    if group_ids is not None:
        _, group_indices, sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
        weights = 1 / sizes[group_indices]
        proportions = np.minimum(proportions, (weights * is_success).cumsum() / weights.cumsum())
    row_counts = compute_cumulative_effective_row_counts(is_success, group_ids)
    return compute_lower_bounds(proportions, row_counts)


def compute_cumulative_effective_row_counts(
    is_success: BoolArray, group_ids: IntArray | None
) -> FloatArray:
    """Return the effective row count [rows] of each prefix of rows.

    It is the row count divided by Kish's design effect, 1 + (group size - 1) x correlation.

    Args:
        is_success: The outcome [rows] of each row.
        group_ids: The group [rows] of each row, or None if the rows are independent.
    """
    row_counts = np.arange(1.0, len(is_success) + 1)
    if group_ids is None:
        return row_counts
    success_counts = is_success.cumsum()
    proportions = success_counts / row_counts

    # Sums over the groups of n^2, n x s and s^2, where a group has n rows and s successes so far.
    earlier_rows = _sum_earlier_in_group(np.ones(len(is_success)), group_ids)
    earlier_successes = _sum_earlier_in_group(is_success.astype(float), group_ids)
    squared_sizes = np.cumsum(2 * earlier_rows + 1)
    products = np.cumsum(earlier_successes + is_success * (earlier_rows + 1))
    squared_successes = np.cumsum(is_success * (2 * earlier_successes + 1))

    group_sizes = squared_sizes / row_counts  # the mean over rows
    variances = squared_successes - 2 * proportions * products + proportions**2 * squared_sizes
    # The expected value of variances for independent rows. It is 0 for one group or one outcome.
    independent_variances = (row_counts - group_sizes) * proportions * (1 - proportions)
    design_effects = np.divide(
        variances, independent_variances, out=group_sizes.copy(), where=independent_variances > 0
    ).clip(1, group_sizes)

    # A few failures say little about the correlation, so it is shrunk toward 1 by a prior that is
    # worth one independent failure.
    failure_counts = np.minimum(success_counts, row_counts - success_counts) / design_effects
    design_effects = (failure_counts * design_effects + group_sizes) / (failure_counts + 1)
    effective_row_counts: FloatArray = row_counts / design_effects
    return effective_row_counts


def _sum_earlier_in_group(values: FloatArray, group_ids: IntArray) -> FloatArray:
    """Return for each row the sum of values over the earlier rows of its group."""
    order = np.argsort(group_ids, kind="stable")
    sorted_ids = group_ids[order]
    earlier_sums = values[order].cumsum() - values[order]
    sums = np.empty_like(values)
    sums[order] = earlier_sums - earlier_sums[np.searchsorted(sorted_ids, sorted_ids)]
    return sums


def compute_paired_difference(
    is_correct: BoolArray, is_baseline_correct: BoolArray, group_ids: IntArray | None = None
) -> AccuracyDifference:
    """Return a model's accuracy minus a baseline's on the same rows, with Agresti-Min bounds."""
    # The method adds half an observation to each cell of the 2 x 2 table.
    win_count = (is_correct & ~is_baseline_correct).sum() + 0.5
    loss_count = (is_baseline_correct & ~is_correct).sum() + 0.5
    row_count = len(is_correct) + 2
    center = float(win_count - loss_count) / row_count
    variance = win_count + loss_count - (win_count - loss_count) ** 2 / row_count
    if group_ids is not None:
        differences = is_correct.astype(float) - is_baseline_correct
        variance *= _compute_paired_design_effect(differences, group_ids)
    margin = Z_TWO_SIDED_95 * math.sqrt(variance) / row_count
    return {
        "accuracy": float(is_correct.mean() - is_baseline_correct.mean()),
        "interval": [max(center - margin, -1.0), min(center + margin, 1.0)],
    }


def _compute_paired_design_effect(differences: FloatArray, group_ids: IntArray) -> float:
    """Return the variance of the sum if whole groups change sign, relative to single rows."""
    group_variance = np.square(np.bincount(group_ids, differences)).sum()
    return max(float(group_variance) / max(int(np.count_nonzero(differences)), 1), 1.0)


def clip_interval(lower: float, upper: float) -> list[float]:
    return [max(float(lower), 0.0), min(float(upper), 1.0)]
