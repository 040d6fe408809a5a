"""Select, order and shade the cells of a confusion matrix, so that it stays legible when large."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from textlathe.tasks.metrics import ClassificationMetrics

# Up to this many classes are easy to scan, and are often ordinal, such as 1 to 5 stars.
_MAX_FIXED_ORDER_CLASSES = 5
_MAX_FULL_MATRIX_CLASSES = 80  # as many columns as fit across the page in the smallest font
_SUBSET_CLASS_COUNT = 30  # of a matrix that is too large


class ConfusionCount(NamedTuple):
    """A nonempty cell of the full matrix. Class indices refer to the metrics' `per_class`."""

    true_index: int
    predicted_index: int
    row_count: int
    fraction: float  # of the true class's rows

    @property
    def is_error(self) -> bool:
        return self.true_index != self.predicted_index


class GridCell(NamedTuple):
    row: int
    column: int
    intensity: float  # from 0 to 1
    confusion: ConfusionCount


class ConfusionLayout(NamedTuple):
    class_indices: list[int]  # of the displayed rows and columns, in order
    cells: list[GridCell]
    max_error_fraction: float  # at which an error cell has intensity 1
    is_reordered: bool
    errors: list[ConfusionCount]  # of all classes, the most frequent first


def build_confusion_layout(metrics: ClassificationMetrics) -> ConfusionLayout | None:
    """Return the layout of the confusion matrix in metrics, or None for a multi-label task."""
    if not metrics["confusion"]:
        return None
    class_sizes = [entry["rows"] for entry in metrics["per_class"]]
    counts = [
        ConfusionCount(true_index, predicted_index, row_count, row_count / class_sizes[true_index])
        for true_index, predicted_index, row_count in metrics["confusion"]
    ]
    errors = [count for count in counts if count.is_error]
    errors.sort(key=lambda error: (-error.row_count, -error.fraction))

    class_indices = list(range(len(class_sizes)))
    if len(class_indices) > _MAX_FULL_MATRIX_CLASSES:
        class_indices = _select_most_confused_classes(errors, class_sizes)
    displayed_errors = _filter_by_classes(errors, class_indices)
    is_reordered = len(class_indices) > _MAX_FIXED_ORDER_CLASSES and bool(errors)
    max_error_fraction = 1.0
    if is_reordered:
        class_indices = _order_by_confusion(class_indices, displayed_errors)
        # Errors that spread over many classes would be invisible on the diagonal's scale.
        max_error_fraction = max(error.fraction for error in displayed_errors)

    positions = {class_index: position for position, class_index in enumerate(class_indices)}
    cells = []
    for count in _filter_by_classes(counts, class_indices):
        intensity = count.fraction
        if is_reordered and count.is_error:
            intensity = math.sqrt(count.fraction / max_error_fraction)
        row = positions[count.true_index]
        column = positions[count.predicted_index]
        cells.append(GridCell(row, column, round(intensity, 2), count))
    return ConfusionLayout(class_indices, cells, max_error_fraction, is_reordered, errors)


def _filter_by_classes(
    counts: Sequence[ConfusionCount], class_indices: Sequence[int]
) -> list[ConfusionCount]:
    selected = set(class_indices)
    return [count for count in counts if {count.true_index, count.predicted_index} <= selected]


def _select_most_confused_classes(
    errors: Sequence[ConfusionCount], class_sizes: Sequence[int]
) -> list[int]:
    """Return the classes of the most frequent errors, then the largest classes."""
    confused = [index for error in errors for index in (error.true_index, error.predicted_index)]
    largest = sorted(range(len(class_sizes)), key=lambda index: -class_sizes[index])
    return list(dict.fromkeys(confused + largest))[:_SUBSET_CLASS_COUNT]


def _order_by_confusion(
    class_indices: Sequence[int], errors: Sequence[ConfusionCount]
) -> list[int]:
    """Return an order in which frequently confused classes are close.

    Each class starts as a sequence of its own. For each pair of classes, from the most confused,
    their sequences are concatenated in the orientation that puts the two closest together.
    """
    pair_counts: Counter[tuple[int, ...]] = Counter()
    for error in errors:
        pair_counts[tuple(sorted((error.true_index, error.predicted_index)))] += error.row_count

    sequences: dict[int, tuple[int, ...]] = {index: (index,) for index in class_indices}
    for (first, second), _ in pair_counts.most_common():
        left = sequences[first]
        right = sequences[second]
        if left == right:
            continue
        orientations = product((left, left[::-1]), (right, right[::-1]))
        merged = min(
            (head + tail for head, tail in orientations),
            key=lambda sequence: sequence.index(second) - sequence.index(first),
        )
        sequences.update(dict.fromkeys(merged, merged))
    longest_first = sorted(dict.fromkeys(sequences.values()), key=len, reverse=True)
    return [index for sequence in longest_first for index in sequence]
