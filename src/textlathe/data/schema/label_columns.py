"""Recognize label formats that are ambiguous in one cell, from the targets of a whole column."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from textlathe.data.schema.column_names import PLURAL_LABEL_NAMES, normalize_column_name
from textlathe.data.schema.label_cells import format_indicator_vector_error, parse_unquoted_list
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count
from textlathe.tasks.labels import Label, Target, format_label, get_target_labels

_HASH_SEPARATOR = re.compile(r"(?<=\S)#(?=[^\s#/])")  # not in "C#", "C#/F#" or "issue #7"
_HASH_JOINED_COLUMN_KEYS = PLURAL_LABEL_NAMES | {"label"}


def split_joined_labels(
    targets: list[Target | None],
    column_name: str,
    model_labels: Sequence[Label],
    warnings: list[str],
) -> list[Target | None]:
    """Return targets with "[a, b]" or doccano's "a#b" as tuples, if the column has that format.

    One of model_labels is never split. If any target is, a warning is appended to warnings.
    """
    model_names = set(map(format_label, model_labels))
    names = {target for target in targets if isinstance(target, str)} - model_names
    labels_by_name = _parse_bracketed_names(names, model_names)
    if not labels_by_name and normalize_column_name(column_name) in _HASH_JOINED_COLUMN_KEYS:
        labels_by_name = _parse_hash_joined_names(names, model_names)
    if not labels_by_name:
        return targets
    example = max(sorted(labels_by_name), key=lambda name: len(labels_by_name[name]))
    warnings.append(f"Read cells such as {example!r} as several labels.")
    return [
        labels_by_name.get(target, target) if isinstance(target, str) else target
        for target in targets
    ]


def reject_indicator_pairs(
    targets: Sequence[Target | None], format_location: Callable[[int], str]
) -> None:
    """Raise InputError if the targets are the one-hot vectors [1, 0] and [0, 1].

    format_location returns the source location of the target at an index.
    """
    if set(targets) - {None} == {(0, 1), (1, 0)}:
        first_index = next(index for index, target in enumerate(targets) if target is not None)
        message = format_indicator_vector_error(targets[first_index], format_location(first_index))
        raise InputError(f"{message} Read as names, they would give every row the same labels.")


def format_suspect_label_warnings(targets: Sequence[Target | None]) -> list[str]:
    """Return warnings about the values that are read as labels, but often mean "unlabeled"."""
    target_counts = Counter(target for target in targets if target is not None)
    warnings = []
    empty_list_count = target_counts[()]
    if empty_list_count and max(len(get_target_labels(target)) for target in target_counts) == 1:
        warnings.append(
            f"An empty list, in {format_count(empty_list_count, 'row')}, means that no label "
            "applies, which makes the task multi-label. If those rows are unlabeled, remove them."
        )
    if placeholder_count := _count_minus_one_placeholders(target_counts):
        warnings.append(
            f"-1, in {format_count(placeholder_count, 'row')}, is read as a label. Beside class "
            "indices from 0 it often means no label; if so, clear those cells."
        )
    return warnings


def _count_minus_one_placeholders(target_counts: Counter[Target]) -> int:
    """Return the row count of -1 if it is rare and the other labels are class indices, or 0."""
    name_counts = Counter[str]()
    for target, count in target_counts.items():
        if not isinstance(target, tuple):
            name_counts[format_label(target).removesuffix(".0")] += count
    minus_one_count = name_counts.pop("-1", 0)
    if len(name_counts) < 2 or "0" not in name_counts or not all(map(str.isdecimal, name_counts)):
        return 0
    mean_class_size = name_counts.total() / len(name_counts)
    return minus_one_count if 2 * minus_one_count < mean_class_size else 0


def _parse_bracketed_names(names: set[str], model_names: set[str]) -> dict[str, tuple[str, ...]]:
    """Return the items of each name, if all names are lists and some of them share an item."""
    items_by_name = {}
    for name in names:
        items = parse_unquoted_list(name)
        if items is None or not any(map(str.isalpha, name)):  # "[0, 5]" is a range.
            return {}
        items_by_name[name] = tuple(dict.fromkeys(items))
    item_counts = Counter(item for items in items_by_name.values() for item in items)
    if model_names.issuperset(item_counts):
        return items_by_name
    # Without a shared item, a name such as "[NEUTRAL]" is one label.
    has_shared_item = item_counts.total() > len(item_counts)
    is_range_column = all(len(items) == 2 for items in items_by_name.values())
    return items_by_name if has_shared_item and not is_range_column else {}


def _parse_hash_joined_names(names: set[str], model_names: set[str]) -> dict[str, tuple[str, ...]]:
    """Return the parts of the names that contain "#", if most parts are independent labels."""
    parts_by_name = {name: _HASH_SEPARATOR.split(name) for name in names}
    parts_by_name = {name: parts for name, parts in parts_by_name.items() if len(parts) > 1}
    first_parts = {parts[0] for parts in parts_by_name.values()}
    later_parts = {part for parts in parts_by_name.values() for part in parts[1:]}
    # The levels of a hierarchy, as in "FOOD#QUALITY", never occur alone or swap positions.
    all_parts = first_parts | later_parts
    independent_parts = (all_parts & (names | model_names)) | (first_parts & later_parts)
    if 2 * len(independent_parts) <= len(all_parts):
        return {}
    return {name: tuple(dict.fromkeys(parts)) for name, parts in parts_by_name.items()}
