"""Match the labels of corrections, which a person may have typed, to the training labels."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from textlathe.data.dataset import LabeledDataset
from textlathe.data.inputs import normalize_text
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count, format_list
from textlathe.tasks.labels import Label, Target, format_label, get_target_labels

_MIN_MISSPELLING_SIMILARITY = 0.8
_MAX_EXAMPLE_COUNT = 8


def match_correction_labels(
    corrections: LabeledDataset, training: LabeledDataset, warn: Callable[[str], None]
) -> LabeledDataset:
    """Return corrections with the spelling and the type of the labels in training.

    Raises:
        InputError: A correction does not fit the task, such as two labels for single-label data.
    """
    known_labels = training.list_labels()
    matches = _match_labels(corrections.list_labels(), known_labels)
    new_labels = set(matches.values()) - set(known_labels)
    is_multi_label = training.is_multi_label
    has_indicator_columns = len(training.columns.label) > 1

    targets: list[Target] = []
    for row_index, target in enumerate(corrections.targets):
        labels = tuple(dict.fromkeys(matches[label] for label in get_target_labels(target)))
        if not is_multi_label and len(labels) != 1:
            raise InputError(
                f"{corrections.format_full_location(row_index)}: the correction has "
                f"{format_count(len(labels), 'label')}, but each row of {training.name} has one."
            )
        if has_indicator_columns and not new_labels.isdisjoint(labels):
            names = format_list(format_label(label) for label in labels if label in new_labels)
            raise InputError(
                f"{corrections.format_full_location(row_index)}: {names} is not among the 0/1 "
                f"label columns of {training.name}. Add a column for a new label."
            )
        targets.append(labels if is_multi_label else labels[0])

    if new_labels:
        warn(_format_new_labels(corrections.name, new_labels, known_labels))
    return replace(corrections, targets=targets)


def _match_labels(labels: Sequence[Label], known_labels: Sequence[Label]) -> dict[Label, Label]:
    """Map each label to the only known label from which it differs in case or spacing, if any."""
    labels_by_key = defaultdict(list)
    for label in known_labels:
        labels_by_key[normalize_text(format_label(label))].append(label)
    has_integer_labels = all(type(label) is int for label in known_labels)
    matches: dict[Label, Label] = {}
    for label in labels:
        name = format_label(label)
        similar_labels = labels_by_key[normalize_text(name)]
        if len(similar_labels) == 1:
            matches[label] = similar_labels[0]
        else:  # A CSV file has only strings.
            matches[label] = int(name) if has_integer_labels and name.isdecimal() else label
    return matches


def _format_new_labels(
    source_name: str, new_labels: set[Label], known_labels: Sequence[Label]
) -> str:
    new_names = sorted(map(format_label, new_labels))
    message = (
        f"{source_name}: {format_count(len(new_names), 'new label')}, which the training data "
        f"lacks: {format_list(new_names, _MAX_EXAMPLE_COUNT)}."
    )
    known_names = list(map(format_label, known_labels))
    for name in new_names[:_MAX_EXAMPLE_COUNT]:
        for match in difflib.get_close_matches(name, known_names, 1, _MIN_MISSPELLING_SIMILARITY):
            message += f" Check whether {name!r} is a misspelling of {match!r}."
    return message
