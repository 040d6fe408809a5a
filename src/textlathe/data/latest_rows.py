"""Choose the latest rows, on which a split by date validates the models of the earlier ones."""

from typing import NamedTuple

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray

_MAX_LATE_FRACTION = 0.2
# A fold's model cannot train on the earlier rows of the fold's groups. The late rows are divided
# into as few folds as keep that loss within this fraction of the earlier rows.
_MAX_EXCLUDED_FRACTION = 0.2
# A class with less than this fraction of its rows before the cutoff is new. The stacker would
# compensate for the missing rows, and so overpredict the class in the final model, which has them.
_MIN_EARLY_CLASS_FRACTION = 0.2


class LatestRows(NamedTuple):
    is_late: BoolArray  # [rows]
    fold_count: int


def select_latest_rows(
    timestamps: FloatArray,
    group_ids: IntArray,
    stratification_keys: IntArray,
    *,
    holdout_size: int,
    max_fold_count: int,
) -> LatestRows:
    """Return the rows from a cutoff on, and the number of folds to divide them into.

    There are about holdout_size late rows for each fold, but no more than a fifth of all rows.
    timestamps [rows] must have two distinct values. A row whose timestamp is NaN is never late.
    """
    for fold_count in range(1, max_fold_count + 1):
        late_count = min(fold_count * holdout_size, _MAX_LATE_FRACTION * len(timestamps))
        is_late = timestamps >= _find_cutoff(timestamps, late_count)
        is_excluded = np.isin(group_ids[~is_late], group_ids[is_late])
        if is_excluded.mean() <= _MAX_EXCLUDED_FRACTION * fold_count:
            break

    late_counts = np.bincount(stratification_keys, is_late)
    is_new_class = late_counts > (1 - _MIN_EARLY_CLASS_FRACTION) * np.bincount(stratification_keys)
    for key in np.flatnonzero(is_new_class):  # whose earlier half then trains
        row_indices = np.flatnonzero(is_late & (stratification_keys == key))
        by_time = row_indices[np.lexsort([group_ids[row_indices], timestamps[row_indices]])]
        is_late[by_time[: (len(by_time) + 1) // 2]] = False
    return LatestRows(is_late, fold_count)


def _find_cutoff(timestamps: FloatArray, late_count: float) -> float:
    """Return the timestamp from which about late_count rows follow. It divides no tie."""
    values, counts = np.unique(timestamps[~np.isnan(timestamps)], return_counts=True)
    late_counts = counts[::-1].cumsum()[::-1]
    errors = np.abs(np.log(late_counts[1:] / late_count))  # The first value leaves no earlier row.
    return float(values[1 + errors.argmin()])
