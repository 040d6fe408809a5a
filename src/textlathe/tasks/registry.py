"""Create a task from training targets, or from its record in a manifest."""

from collections.abc import Sequence

from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list
from textlathe.storage.manifest import TaskRecord
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.labels import Target, format_label, get_target_labels
from textlathe.tasks.multi_label import MultiLabelTask
from textlathe.tasks.multiclass import MulticlassTask

MAX_LABEL_COUNT = 10_000
# A column looks like an identifier if it has more distinct values than both of these allow.
_MIN_IDENTIFIER_COUNT = 100
_MIN_IDENTIFIER_FRACTION = 0.8  # of all label occurrences


def infer_task(
    targets: Sequence[Target], label_columns: tuple[str, ...], source_name: str
) -> ClassificationTask:
    """Return the task for targets, which were read from label_columns of source_name."""
    if len(label_columns) > 1:
        return MultiLabelTask(label_columns)
    label_sets = list(map(get_target_labels, targets))
    labels = {format_label(label): label for label_set in label_sets for label in label_set}
    if len(labels) < 2:
        found = f"only one label, {next(iter(labels))}" if labels else "no label"
        raise InputError(f"The data has {found}; a classifier needs two.")
    if len(set(map(frozenset, label_sets))) == 1:
        raise InputError(f"{source_name}: every row has the same labels, {format_list(labels, 8)}.")
    occurrence_count = sum(map(len, label_sets))
    identifier_count = max(_MIN_IDENTIFIER_COUNT, _MIN_IDENTIFIER_FRACTION * occurrence_count)
    if len(labels) > min(MAX_LABEL_COUNT, identifier_count):
        limit = f" The limit is {MAX_LABEL_COUNT:,}." if len(labels) > MAX_LABEL_COUNT else ""
        raise InputError(
            f"{source_name}: column {label_columns[0]!r} has {len(labels):,} different labels in "
            f"{len(targets):,} rows, like an id or a text.{limit} Name another with --label."
        )
    # The order that scikit-learn's scorers assume: numbers by value, then strings.
    sorted_labels = sorted(labels.values(), key=lambda label: (isinstance(label, str), label))
    if all(len(label_set) == 1 for label_set in label_sets):
        return MulticlassTask(tuple(sorted_labels))
    return MultiLabelTask(tuple(sorted_labels))


def load_task(record: TaskRecord) -> ClassificationTask:
    """Invert Task.to_dict."""
    labels = tuple(record["labels"])
    positive_index = labels.index(record["positive_label"]) if "positive_label" in record else None
    if record["type"] == "multiclass":
        return MulticlassTask(labels, positive_index=positive_index)
    thresholds = None if record["thresholds"] is None else tuple(record["thresholds"])
    return MultiLabelTask(labels, thresholds, positive_index=positive_index)
