"""Estimate how the final model would score the out-of-fold rows if they were new.

The folds' models train on fewer rows than the final one, which has larger logits and a larger
vocabulary. New texts therefore look more familiar than out-of-fold rows, by about as much as 10%
of texts on a new topic look less so. Fits on half of a fold's rows measure this effect for one
doubling of the data, and it is extrapolated to the size of the final model.
"""

import math
from collections.abc import Callable

import numpy as np

from textlathe.classify.ensemble import Ensemble
from textlathe.classify.members import FitContext
from textlathe.runtime.array_types import FloatArray

_MIN_ROW_COUNT = 100  # fewer paired rows give too noisy a correction
_MAX_DOUBLING_COUNT = 0.5  # Five folds need 0.32. Large groups can leave a fold far fewer rows.
# Each doubling changes less than the last. On templated texts with a small vocabulary, the full
# extrapolation made `drift` raise 13% false alarms, and this fraction of it 2%.
_DAMPING = 0.8
_MAX_RATIO = 2  # for one doubling; a mean near 0 would give an arbitrary ratio
_EPSILON = 1e-6


def count_doublings(context: FitContext) -> float:
    """Return the base-2 logarithm of the final model's training rows over those of a fold."""
    splits = context.splits
    fold_row_count = np.mean([splits.mark_trainable(fold).sum() for fold in splits.folds])
    return min(math.log2(splits.train_row_count / fold_row_count), _MAX_DOUBLING_COUNT)


def extrapolate_values(
    values: FloatArray, full_values: FloatArray, half_values: FloatArray, context: FitContext
) -> FloatArray:
    """Return out-of-fold values [rows] with the mean and deviation of the final model's size.

    full_values and half_values are [paired rows], from the folds' fits and from fits on half of
    their training rows. Both moments change by a factor, so that the fraction of unknown words
    does not pass below 0 once a small vocabulary is complete.
    """
    if len(full_values) < _MIN_ROW_COUNT:
        return values
    full_moments, half_moments = (
        np.abs([paired.mean(), paired.std()]) + _EPSILON for paired in (full_values, half_values)
    )
    ratios = np.clip(full_moments / half_moments, 1 / _MAX_RATIO, _MAX_RATIO)
    mean_factor, deviation_factor = ratios ** (_DAMPING * count_doublings(context))
    mean = values.mean()
    extrapolated: FloatArray = mean_factor * mean + deviation_factor * (values - mean)
    return extrapolated


def extrapolate_logit_statistic(
    compute_statistic: Callable[[FloatArray], FloatArray], ensemble: Ensemble, context: FitContext
) -> FloatArray:
    """Return a statistic [stacked rows] of the stack's logits, as the final members would give it.

    A member without a reduced fit contributes no change, which is exact for a fine-tuned network.
    """
    row_indices, member_logits, _ = ensemble.stacked
    kept_results = [
        result for result in ensemble.member_results if result.name in ensemble.member_weights
    ]
    half_logits = member_logits.copy()
    is_paired = np.zeros(len(row_indices), bool)
    for member_index, result in enumerate(kept_results):
        reduced_fit = result.fitted.reduced_fit
        if reduced_fit is not None:  # Every reduced fit of a run covers the same rows.
            _, positions, reduced_positions = np.intersect1d(
                row_indices, reduced_fit.row_indices, return_indices=True
            )
            half_logits[member_index, positions] = reduced_fit.logits[reduced_positions]
            is_paired[positions] = True
    values = compute_statistic(ensemble.stacker.combine(member_logits))
    half_values = compute_statistic(ensemble.stacker.combine(half_logits[:, is_paired]))
    return extrapolate_values(values, values[is_paired], half_values, context)
