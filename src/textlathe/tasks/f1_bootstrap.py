"""The bootstrap interval of macro F1."""

import numpy as np

from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.tasks.class_counts import ClassCounts, count_by_class
from textlathe.tasks.intervals import Z_TWO_SIDED_95, clip_interval

# The number of resamples is this many draws divided by the size of one, within the limits.
_BOOTSTRAP_DRAW_COUNT = 2_000_000
_MIN_RESAMPLE_COUNT = 50
_MAX_RESAMPLE_COUNT = 1000


def compute_macro_f1_interval(counts: ClassCounts, resampled_f1: FloatArray) -> list[float]:
    """Return macro F1 plus and minus 1.96 bootstrap standard errors.

    With many rare classes the resampled values are biased downward, so a percentile interval
    could exclude the estimate itself.
    """
    macro_f1 = counts.compute_macro_average(counts.f1)
    margin = Z_TWO_SIDED_95 * float(np.std(resampled_f1, ddof=1))
    return clip_interval(macro_f1 - margin, macro_f1 + margin)


def resample_multiclass_f1(confusion: IntArray, class_count: int) -> FloatArray:
    """Resample the cells of the confusion matrix, so that the cost is independent of the rows."""
    targets, predictions, cell_row_counts = confusion.T
    row_count = int(cell_row_counts.sum())
    resample_count = _choose_resample_count(len(confusion))
    rng = np.random.default_rng(0)
    weights = rng.multinomial(row_count, cell_row_counts / row_count, resample_count)
    # Each resample has its own range of class indices, so that one call counts all of them.
    offsets = class_count * np.arange(resample_count)[:, None]
    counts = count_by_class(
        (offsets + targets).ravel(),
        (offsets + predictions).ravel(),
        resample_count * class_count,
        weights.ravel(),
    )
    return _compute_resampled_f1(ClassCounts(*np.reshape(counts, (3, -1, class_count))))


def resample_multi_label_f1(targets: IntArray, predictions: IntArray) -> FloatArray:
    """Use the Poisson bootstrap, in which all resamples are one matrix multiplication."""
    shape = _choose_resample_count(len(targets)), len(targets)
    weights = np.random.default_rng(0).poisson(size=shape).astype(np.float32)  # [resamples, rows]
    correct = weights @ (targets & predictions).astype(np.float32)  # [resamples, labels]
    actual = weights @ targets.astype(np.float32)
    predicted = weights @ predictions.astype(np.float32)
    return _compute_resampled_f1(ClassCounts(correct, actual, predicted))


def _compute_resampled_f1(counts: ClassCounts) -> FloatArray:
    """Return the macro F1 [resamples] for counts that are each [resamples, classes]."""
    class_counts = np.count_nonzero(counts.actual + counts.predicted, axis=1)
    macro_f1: FloatArray = np.nansum(counts.f1, axis=1) / np.maximum(class_counts, 1)
    return macro_f1


def _choose_resample_count(resample_size: int) -> int:
    resample_count = _BOOTSTRAP_DRAW_COUNT // resample_size
    return min(max(resample_count, _MIN_RESAMPLE_COUNT), _MAX_RESAMPLE_COUNT)
