"""Classification metrics in NumPy alone, because scikit-learn takes seconds to import."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.calibration import Calibration, compute_calibration_bins
from textlathe.tasks.class_counts import ClassCounts, count_by_class
from textlathe.tasks.f1_bootstrap import (
    compute_macro_f1_interval,
    resample_multi_label_f1,
    resample_multiclass_f1,
)
from textlathe.tasks.intervals import Z_TWO_SIDED_95, clip_interval, compute_wilson_interval
from textlathe.tasks.precision_recall import (
    PrecisionRecallPoint,
    compute_average_precision,
    compute_precision_recall_curve,
)

_MIN_PROBABILITY = 1e-15  # keeps the log loss finite where a target has probability 0
_MAX_LOSS = 40  # in nats; the perplexity of a diverged model would overflow


class ClassMetrics(TypedDict):
    """The metrics of one class. An undefined metric is None."""

    label: str
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None
    threshold: NotRequired[float]  # multi-label only


class _CommonMetrics(TypedDict):
    rows: int
    accuracy: float
    accuracy_interval: list[float]
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float
    micro_f1: NotRequired[float | None]  # multi-label only
    roc_auc: float | None
    per_class: list[ClassMetrics]


class _BinaryMetrics(TypedDict):
    """The metrics of positive_label against the rest. All are None without a positive label."""

    positive_label: str | None
    binary_precision: float | None
    binary_recall: float | None
    binary_f1: float | None
    average_precision: float | None
    precision_recall_curve: list[PrecisionRecallPoint] | None


class ClassificationMetrics(_CommonMetrics, _BinaryMetrics, Calibration):
    """All metrics of one evaluation, as JSON holds them. Intervals are at 95%."""

    macro_f1_interval: list[float]
    log_loss: float
    # [true index, predicted index, row count] for each non-empty cell; None if multi-label.
    confusion: list[list[int]] | None


class _LabelScores(NamedTuple):
    """The inputs of the metrics that rank rows by the probability of one label."""

    probabilities: FloatArray  # [rows, the model's labels]
    has_label: Callable[[int], BoolArray]  # maps a label's index to a mask [rows]

    def compute_per_class(
        self, compute_metric: Callable[[FloatArray, BoolArray], float], class_count: int
    ) -> FloatArray:
        """Return values [class_count], which are NaN for the labels that the model lacks."""
        values = np.full(class_count, np.nan)
        for index, scores in enumerate(self.probabilities.T):
            values[index] = compute_metric(scores, self.has_label(index))
        return values


def compute_accuracy(
    targets: IntArray, predictions: IntArray, weights: FloatArray | None = None
) -> float:
    """Return the exact-match accuracy of class indices [rows] or indicators [rows, labels]."""
    is_correct = (targets == predictions).reshape(len(targets), -1).all(axis=1)
    return float(np.average(is_correct, weights=weights))


def compute_macro_f1(
    targets: IntArray, predictions: IntArray, weights: FloatArray | None = None
) -> float:
    return compute_summary_metrics(targets, predictions, weights)["macro_f1"]


def compute_summary_metrics(
    targets: IntArray, predictions: IntArray, weights: FloatArray | None = None
) -> dict[str, float]:
    """Return the accuracy, macro F1 and weighted F1."""
    class_count = int(max(targets.max(), predictions.max())) + 1
    counts = count_by_class(targets, predictions, class_count, weights)
    return {
        "accuracy": compute_accuracy(targets, predictions, weights),
        "macro_f1": counts.compute_macro_average(counts.f1),
        "weighted_f1": counts.compute_weighted_average(counts.f1),
    }


def compute_perplexity(loss: float) -> float:
    """Return the perplexity for a mean loss in nats."""
    return math.exp(min(loss, _MAX_LOSS))


def compute_multiclass_metrics(
    targets: IntArray,
    predictions: IntArray,
    probabilities: FloatArray,
    names: Sequence[str],
    positive_index: int | None = None,
) -> ClassificationMetrics:
    """Return all metrics for the class indices targets and predictions, both [rows].

    Names beyond the classes are labels that the model lacks; their rows count as errors.
    """
    if len(targets) == 0:
        raise ValueError("there are no rows to score")
    targets = targets.astype(np.int64)  # the cell indices below would overflow a narrow type
    counts = count_by_class(targets, predictions, len(names))
    cells, cell_row_counts = np.unique(targets * len(names) + predictions, return_counts=True)
    confusion = np.column_stack([*np.divmod(cells, len(names)), cell_row_counts])  # [cells, 3]
    label_scores = _LabelScores(probabilities, lambda index: targets == index)
    is_correct = targets == predictions
    confidence = probabilities[np.arange(len(predictions)), predictions]
    common_metrics = _build_common_metrics(counts, is_correct, label_scores, names)
    resampled_f1 = resample_multiclass_f1(confusion, len(names))
    return {
        **common_metrics,
        "macro_f1_interval": compute_macro_f1_interval(counts, resampled_f1),
        **_build_binary_metrics(common_metrics["per_class"], label_scores, positive_index),
        "log_loss": _compute_log_loss(targets, probabilities),
        "confusion": confusion.tolist(),
        **compute_calibration_bins(confidence, is_correct),
    }


def compute_multi_label_metrics(
    targets: IntArray,
    predictions: IntArray,
    probabilities: FloatArray,
    names: Sequence[str],
    positive_index: int | None = None,
) -> ClassificationMetrics:
    """Return all metrics for the indicators targets and predictions, both [rows, names]."""
    counts = count_by_class(targets, predictions, len(names))
    label_count = probabilities.shape[1]  # without the labels that the model lacks
    label_scores = _LabelScores(probabilities, lambda index: targets[:, index] > 0)
    padded = np.pad(probabilities, ((0, 0), (0, len(names) - label_count)))
    target_probabilities = np.where(targets, padded, 1 - padded).clip(_MIN_PROBABILITY)
    total_counts = ClassCounts(*(count.sum(keepdims=True) for count in counts))
    is_correct = np.asarray((targets == predictions).all(axis=1))
    is_predicted = predictions[:, :label_count]
    confidence = np.where(is_predicted, probabilities, 1 - probabilities).prod(axis=1)
    resampled_f1 = resample_multi_label_f1(targets, predictions)
    common_metrics = _build_common_metrics(counts, is_correct, label_scores, names)
    common_metrics["micro_f1"] = _convert_nan_to_none(total_counts.f1[0])
    return {
        **common_metrics,
        "macro_f1_interval": compute_macro_f1_interval(counts, resampled_f1),
        **_build_binary_metrics(common_metrics["per_class"], label_scores, positive_index),
        "log_loss": abs(float(np.log(target_probabilities).mean())),
        "confusion": None,
        **compute_calibration_bins(confidence, is_correct),
    }


def _build_common_metrics(
    counts: ClassCounts, is_correct: BoolArray, label_scores: _LabelScores, names: Sequence[str]
) -> _CommonMetrics:
    accuracy = float(is_correct.mean())
    lower, upper = compute_wilson_interval(accuracy, len(is_correct), Z_TWO_SIDED_95)
    precision = counts.precision
    recall = counts.recall
    f1 = counts.f1
    roc_auc = label_scores.compute_per_class(_compute_roc_auc, len(names))
    average_precision = label_scores.compute_per_class(compute_average_precision, len(names))
    return {
        "rows": len(is_correct),
        "accuracy": accuracy,
        "accuracy_interval": clip_interval(lower, upper),
        "macro_precision": counts.compute_macro_average(precision),
        "macro_recall": counts.compute_macro_average(recall),
        "macro_f1": counts.compute_macro_average(f1),
        "weighted_precision": counts.compute_weighted_average(precision),
        "weighted_recall": counts.compute_weighted_average(recall),
        "weighted_f1": counts.compute_weighted_average(f1),
        "roc_auc": None if np.isnan(roc_auc).all() else float(np.nanmean(roc_auc)),
        "per_class": [
            {
                "label": name,
                "rows": int(counts.actual[index]),
                "precision": _convert_nan_to_none(precision[index]),
                "recall": _convert_nan_to_none(recall[index]),
                "f1": _convert_nan_to_none(f1[index]),
                "roc_auc": _convert_nan_to_none(roc_auc[index]),
                "average_precision": _convert_nan_to_none(average_precision[index]),
            }
            for index, name in enumerate(names)
        ],
    }


def _build_binary_metrics(
    per_class: Sequence[ClassMetrics], label_scores: _LabelScores, positive_index: int | None
) -> _BinaryMetrics:
    if positive_index is None:
        return {
            "positive_label": None,
            "binary_precision": None,
            "binary_recall": None,
            "binary_f1": None,
            "average_precision": None,
            "precision_recall_curve": None,
        }
    positive_class = per_class[positive_index]
    return {
        "positive_label": positive_class["label"],
        "binary_precision": positive_class["precision"],
        "binary_recall": positive_class["recall"],
        "binary_f1": positive_class["f1"],
        "average_precision": positive_class["average_precision"],
        "precision_recall_curve": compute_precision_recall_curve(
            label_scores.probabilities[:, positive_index], label_scores.has_label(positive_index)
        ),
    }


def _compute_roc_auc(scores: FloatArray, is_positive: BoolArray) -> float:
    """Return the probability that a positive row outscores a negative one. A tie counts half."""
    if is_positive.all() or not is_positive.any():
        return math.nan
    positive_scores = scores[is_positive]
    negative_scores = np.sort(scores[~is_positive])
    lower_counts = np.searchsorted(negative_scores, positive_scores, "left")
    lower_or_equal_counts = np.searchsorted(negative_scores, positive_scores, "right")
    return float(np.mean(lower_counts + lower_or_equal_counts) / (2 * len(negative_scores)))


def _compute_log_loss(targets: IntArray, probabilities: FloatArray) -> float:
    known_indices = np.flatnonzero(targets < probabilities.shape[1])
    target_probabilities = np.zeros(len(targets))
    target_probabilities[known_indices] = probabilities[known_indices, targets[known_indices]]
    return abs(float(np.log(target_probabilities.clip(_MIN_PROBABILITY, 1)).mean()))


def _convert_nan_to_none(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
