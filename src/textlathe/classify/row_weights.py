"""Compute each row's weight in the training loss, from the user's weights and corrections."""

import numpy as np

from textlathe.data.dataset import LabeledDataset
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray

# A correction often contradicts similar rows. Of 20 such corrections, ngram and a probe followed 7
# at a weight of 1, and 15 at this weight. Higher weights did not add any.
_CORRECTION_WEIGHT = 4
# More corrections than this would shift the class frequencies, and need no emphasis to be learned.
_MAX_CORRECTED_FRACTION = 0.1


def select_emphasized_rows(dataset: LabeledDataset) -> BoolArray:
    """Return the corrected rows [training rows], or none if they are much of the data.

    The splits keep these rows out of the folds, so that every member trains on them and their
    weight reaches neither the stacker nor the thresholds.
    """
    is_corrected = dataset.is_corrected
    if is_corrected.mean() > _MAX_CORRECTED_FRACTION:
        return np.zeros_like(is_corrected)
    return is_corrected


def compute_row_weights(
    user_weights: FloatArray | None, is_emphasized: BoolArray, keys: IntArray
) -> FloatArray | None:
    """Return a weight for each stratification key, or None if all rows have the same weight.

    The user's weights get a mean of 1 over the training rows. A validation row gets the mean weight
    of its class: the stacker is fitted on those rows, and would otherwise undo the weighting.
    """
    if user_weights is None and not is_emphasized.any():
        return None
    weights: FloatArray = np.ones(len(is_emphasized))
    if user_weights is not None:
        weights = user_weights / user_weights.max()  # the sum of huge weights would overflow
        weights /= weights.mean()
    train_keys, validation_keys = np.split(keys, [len(weights)])
    class_sums = np.bincount(train_keys, weights, minlength=keys.max() + 1)
    class_counts = np.bincount(train_keys, minlength=keys.max() + 1)
    class_means = np.where(class_counts, class_sums / class_counts.clip(min=1), 1)
    weights[is_emphasized] *= _CORRECTION_WEIGHT
    return np.concatenate([weights, class_means[validation_keys]])
