"""Calibration error, and the confidence thresholds of selective prediction."""

from numbers import Real
from typing import NamedTuple, Self, TypedDict

import numpy as np

from textlathe.errors import InputError
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.intervals import compute_cumulative_bounds

_BIN_COUNT = 15
_MAX_THRESHOLD_COUNT = 200  # bounds the size of the manifest


class CalibrationBin(TypedDict):
    rows: int
    confidence: float  # the mean
    accuracy: float


class Calibration(TypedDict):
    calibration_error: float
    reliability: list[CalibrationBin]


class Coverage(TypedDict):
    """The effect of a threshold on some rows. All are None if no threshold exists."""

    threshold: float | None
    answered: float | None  # the fraction of the rows at or above threshold
    accuracy: float | None  # on those rows


class ConfidenceThreshold(NamedTuple):
    """The confidence at which predictions reach a requested accuracy.

    Attributes:
        confidence: The threshold. The model abstains on rows with a lower confidence.
        answered: The fraction of the validation rows at or above the threshold.
        accuracy: The 90% lower confidence bound of the accuracy on those rows.
    """

    confidence: float
    answered: float
    accuracy: float


def compute_calibration_bins(confidence: FloatArray, is_correct: BoolArray) -> Calibration:
    """Return the expected calibration error and its non-empty bins, which have equal widths."""
    bin_indices = np.minimum((confidence * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
    row_counts = np.bincount(bin_indices, minlength=_BIN_COUNT)
    confidence_sums = np.bincount(bin_indices, confidence, _BIN_COUNT)
    correct_counts = np.bincount(bin_indices, is_correct, _BIN_COUNT)
    return {
        "calibration_error": float(abs(confidence_sums - correct_counts).sum() / len(is_correct)),
        "reliability": [
            {
                "rows": int(row_counts[index]),
                "confidence": float(confidence_sums[index] / row_counts[index]),
                "accuracy": float(correct_counts[index] / row_counts[index]),
            }
            for index in np.flatnonzero(row_counts)
        ],
    }


class RiskCoverageCurve(tuple[ConfidenceThreshold, ...]):
    """Confidence thresholds in descending order, each with its coverage and accuracy bound."""

    @classmethod
    def fit(
        cls,
        confidence: FloatArray,
        is_correct: BoolArray,
        group_ids: IntArray | None = None,
        is_rejected: BoolArray | None = None,
    ) -> Self:
        """Fit the curve on out-of-fold predictions. Every argument is [rows].

        Args:
            confidence: The probability of each prediction.
            is_correct: Whether each prediction equals its target.
            group_ids: The groups within which rows are correlated, or None for independent rows.
            is_rejected: The rows on which the model abstains whatever their confidence.
        """
        total_row_count = len(confidence)
        order = np.argsort(-confidence, kind="stable")
        if is_rejected is not None:
            order = order[~is_rejected[order]]
        if not len(order):
            return cls()
        confidence = confidence[order]
        row_counts = np.arange(1, len(order) + 1)
        sorted_group_ids = None if group_ids is None else group_ids[order]
        bounds = compute_cumulative_bounds(is_correct[order], sorted_group_ids)
        # No threshold can separate rows of equal confidence.
        bounds[:-1][confidence[1:] == confidence[:-1]] = -1
        # A threshold is dominated if a lower one has at least the same bound.
        best_later_bounds = np.append(np.maximum.accumulate(bounds[::-1])[::-1][1:], -1)
        candidates = np.flatnonzero(bounds > best_later_bounds)
        positions = np.linspace(0, len(candidates) - 1, _MAX_THRESHOLD_COUNT).round().astype(int)
        return cls(
            ConfidenceThreshold(
                confidence=float(confidence[index]),
                answered=float(row_counts[index] / total_row_count),
                accuracy=float(bounds[index]),
            )
            for index in candidates[np.unique(positions)]
        )

    def find_threshold(self, min_accuracy: float) -> ConfidenceThreshold | None:
        """Return the lowest threshold whose accuracy bound reaches min_accuracy, if any."""
        return next((entry for entry in reversed(self) if entry.accuracy >= min_accuracy), None)

    def require_threshold(self, min_accuracy: float) -> ConfidenceThreshold:
        """Return the result of find_threshold, or raise InputError if there is none."""
        if not (isinstance(min_accuracy, Real) and 0 < min_accuracy < 1):
            raise InputError(
                f"min_accuracy must be a fraction below 1, such as 0.95, not {min_accuracy!r}."
            )
        if not self:
            raise InputError("This model was saved without thresholds. Train it again to get them.")
        threshold = self.find_threshold(min_accuracy)
        if threshold is None:
            max_bound = np.floor(1000 * self[0].accuracy) / 1000
            raise InputError(
                f"min_accuracy={min_accuracy:g} exceeds {max_bound:g}, the highest 90% lower "
                "confidence bound on the validation rows. Lower it, or train on more rows."
            )
        return threshold


def compute_coverage(
    confidence: FloatArray, is_correct: BoolArray, threshold: ConfidenceThreshold | None
) -> Coverage:
    """Return the fraction of these rows that threshold accepts, and the accuracy on them."""
    if threshold is None:
        return {"threshold": None, "answered": None, "accuracy": None}
    is_accepted = confidence >= threshold.confidence
    return {
        "threshold": threshold.confidence,
        "answered": float(is_accepted.mean()),
        "accuracy": float(is_correct[is_accepted].mean()) if is_accepted.any() else None,
    }
