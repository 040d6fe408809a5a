"""Find the classes that need rows, and the pairs of classes that could be merged.

design_effect is the factor by which correlated rows inflate the variance of a proportion.
"""

from collections.abc import Mapping

from textlathe.runs.next_steps import AddClassRowsStep, ConfusedPair, MergeClassesStep, SmallClass
from textlathe.tasks.intervals import Z_TWO_SIDED_95, compute_wilson_interval
from textlathe.tasks.metrics import ClassificationMetrics

# A class is small if it is below both limits.
_MAX_FRACTION_OF_MEAN = 0.6
_MAX_SMALL_CLASS_ROWS = 1000
_MIN_MEASURABLE_ROWS = 5
_MIN_RECALL_GAP = 0.05  # between the overall recall and the class's

_MIN_MERGE_CLASS_COUNT = 3
_MIN_SWAPPED_ROWS = 10
_MIN_SWAPPED_FRACTION = 0.08  # for the lower confidence bound
# A small class that is absorbed by a large one is confused in one direction, and needs rows.
_MIN_DIRECTION_FRACTION = 0.04
# A weak model confuses every pair. These compare a pair's confusions with the other errors.
_MIN_FRACTION_OF_PAIR_ERRORS = 0.5
_MIN_ERROR_RATE_RATIO = 1.5


def suggest_class_rows(
    metrics: ClassificationMetrics, label_counts: Mapping[str, int], design_effect: float = 1
) -> AddClassRowsStep | None:
    """Return the small classes whose recall is significantly low, or cannot be measured."""
    mean_row_count = sum(label_counts.values()) / len(label_counts)
    max_row_count = min(_MAX_FRACTION_OF_MEAN * mean_row_count, _MAX_SMALL_CLASS_ROWS)
    overall_recall = metrics["weighted_recall"]
    classes: list[SmallClass] = []
    for entry in metrics["per_class"]:
        train_row_count = label_counts.get(entry["label"], 0)
        recall = entry["recall"]
        if not 0 < train_row_count <= max_row_count:
            continue
        if train_row_count < _MIN_MEASURABLE_ROWS:
            classes.append(
                SmallClass(label=entry["label"], train_rows=train_row_count, recall=None)
            )
        elif recall is not None and entry["rows"] >= _MIN_MEASURABLE_ROWS:
            _, upper_bound = compute_wilson_interval(
                recall, entry["rows"] / design_effect, Z_TWO_SIDED_95
            )
            if upper_bound < overall_recall and recall <= overall_recall - _MIN_RECALL_GAP:
                classes.append(
                    SmallClass(label=entry["label"], train_rows=train_row_count, recall=recall)
                )
    if not classes:
        return None
    classes.sort(key=lambda entry: (entry["recall"] is None, entry["recall"], entry["train_rows"]))
    return {
        "kind": "add_class_rows",
        "classes": classes,
        "overall_recall": overall_recall,
        "mean_class_rows": round(mean_row_count),
    }


def suggest_merges(
    metrics: ClassificationMetrics, design_effect: float = 1
) -> MergeClassesStep | None:
    """Return the pairs whose rows are swapped in both directions, far more than other rows."""
    classes = metrics["per_class"]
    if metrics["confusion"] is None or len(classes) < _MIN_MERGE_CLASS_COUNT:
        return None
    cell_counts = {(true, predicted): count for true, predicted, count in metrics["confusion"]}
    error_counts = [
        entry["rows"] - cell_counts.get((index, index), 0) for index, entry in enumerate(classes)
    ]
    pairs: list[ConfusedPair] = []
    for (first, second), forward_count in cell_counts.items():
        backward_count = cell_counts.get((second, first), 0)
        swapped_count = forward_count + backward_count
        if first >= second or not backward_count or swapped_count < _MIN_SWAPPED_ROWS:
            continue
        first_rows = classes[first]["rows"]
        second_rows = classes[second]["rows"]
        row_count = first_rows + second_rows
        lower_bound, _ = compute_wilson_interval(
            swapped_count / row_count, row_count / design_effect, Z_TWO_SIDED_95
        )
        other_error_rate = (sum(error_counts) - swapped_count) / metrics["rows"]
        pair_error_count = error_counts[first] + error_counts[second]
        direction_fraction = min(forward_count / first_rows, backward_count / second_rows)
        if (
            lower_bound >= max(_MIN_SWAPPED_FRACTION, _MIN_ERROR_RATE_RATIO * other_error_rate)
            and direction_fraction >= _MIN_DIRECTION_FRACTION
            and swapped_count > _MIN_FRACTION_OF_PAIR_ERRORS * pair_error_count
        ):
            labels = [classes[first]["label"], classes[second]["label"]]
            pairs.append(ConfusedPair(labels=labels, rows=row_count, swapped_rows=swapped_count))
    pairs.sort(key=lambda pair: -pair["swapped_rows"] / pair["rows"])
    return {"kind": "merge_classes", "pairs": pairs} if pairs else None
