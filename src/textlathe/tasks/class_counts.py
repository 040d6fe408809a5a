"""Count the correct, actual and predicted rows of each class, from which F1 follows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textlathe.runtime.array_types import FloatArray, IntArray


class ClassCounts(NamedTuple):
    """Row counts, each [classes]. A derived metric is NaN where it is undefined."""

    correct: NDArray[Any]
    actual: NDArray[Any]
    predicted: NDArray[Any]

    @property
    def precision(self) -> FloatArray:
        return _divide_or_nan(self.correct, self.predicted)

    @property
    def recall(self) -> FloatArray:
        return _divide_or_nan(self.correct, self.actual)

    @property
    def f1(self) -> FloatArray:
        return _divide_or_nan(2 * self.correct, self.actual + self.predicted)

    def compute_macro_average(self, values: FloatArray) -> float:
        """Average over the classes that occur or were predicted. NaN counts as 0."""
        class_count = int(np.count_nonzero(self.actual + self.predicted))
        return float(np.nansum(values) / max(class_count, 1))

    def compute_weighted_average(self, values: FloatArray) -> float:
        return float(np.nansum(values * self.actual) / max(self.actual.sum(), 1))


def count_by_class(
    targets: IntArray, predictions: IntArray, class_count: int, weights: NDArray[Any] | None = None
) -> ClassCounts:
    if targets.ndim == 2:
        return ClassCounts(
            correct=_sum_rows(targets & predictions, weights),
            actual=_sum_rows(targets, weights),
            predicted=_sum_rows(predictions, weights),
        )
    is_correct = targets == predictions
    correct_weights = is_correct if weights is None else is_correct * weights
    return ClassCounts(
        correct=np.bincount(targets, correct_weights, class_count),
        actual=np.bincount(targets, weights, class_count),
        predicted=np.bincount(predictions, weights, class_count),
    )


def _sum_rows(indicators: IntArray, weights: NDArray[Any] | None) -> NDArray[Any]:
    return np.asarray(indicators.sum(axis=0) if weights is None else weights @ indicators)


def _divide_or_nan(numerator: NDArray[Any], denominator: NDArray[Any]) -> FloatArray:
    quotient: FloatArray = numerator / np.where(denominator > 0, denominator, np.nan)
    return quotient
