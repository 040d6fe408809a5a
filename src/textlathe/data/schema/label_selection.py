"""Select the columns that hold a table's labels."""

from typing import NamedTuple

from textlathe.data.io import annotation_tables
from textlathe.data.io.cells import is_blank
from textlathe.data.schema.column_names import (
    LABEL_NAMES,
    PLURAL_LABEL_NAMES,
    normalize_column_name,
)
from textlathe.data.schema.column_pool import ColumnPool
from textlathe.data.schema.column_statistics import get_non_blank_values, is_categorical
from textlathe.data.schema.columns import Columns
from textlathe.data.schema.header_validation import (
    reject_sentence_header,
    reject_unseparated_header,
)


class LabelSelection(NamedTuple):
    """Column indices, as in the fields `label` and `repeated_label` of `ColumnIndices`."""

    indices: list[int]
    repeated_indices: list[int]


def assign_named_label_columns(
    pool: ColumnPool, columns: Columns, model_columns: Columns
) -> LabelSelection | None:
    """Assign the label columns that the user named, or else the model's. Return None if neither."""
    names = columns.label
    is_used_as_input = not set(model_columns.label).isdisjoint(columns.input_names)
    if not names and not is_used_as_input and pool.has_columns(model_columns.label):
        names = model_columns.label
    if not names:
        return None
    if len(names) == 1:
        return _assign_label_column(pool, names[0])
    return LabelSelection([pool.assign_column(name) for name in names], repeated_indices=[])


def assign_inferred_label_column(pool: ColumnPool) -> LabelSelection:
    """Assign the only plausible label column, or raise InputError."""
    table = pool.table
    choice_index = annotation_tables.find_choice_column(table)
    if choice_index is not None:
        return LabelSelection([choice_index], repeated_indices=[])

    candidates = pool.find_candidates()
    matches = (
        pool.find_by_keys(set(map(normalize_column_name, table.annotation_columns)))
        or pool.find_by_keys({"label"})
        or pool.find_by_keys(LABEL_NAMES)
        or [index for index in candidates if is_categorical(pool.get_sample_cells(index))]
    )
    if not matches and pool.metadata_keys:  # The rest of a tool's export is the annotation.
        matches = candidates
    if len({table.header[index].strip() for index in matches}) > 1:
        raise pool.build_error(
            "the label column is not obvious. Name it with --label (repeat it if each label has a "
            "0/1 column)"
        )
    if matches:
        return _assign_label_column(pool, table.header[matches[0]])

    reject_unseparated_header(pool)
    reject_sentence_header(pool)
    if pool.unassigned_indices:
        raise pool.build_error("no label column found. Name it with --label")
    raise pool.build_error("no label column")


def _assign_label_column(pool: ColumnPool, name: str) -> LabelSelection:
    """Assign the column with this name, and its repeats if each holds one more label (Jira)."""
    matches = pool.find_by_name(name)
    repeated_indices = []
    if len(matches) > 1 and _is_label_list(pool, matches):
        repeated_indices = matches[1:]
        for index in repeated_indices:
            pool.unassigned_indices.remove(index)
        pool.table.warnings.append(
            f"Read the {len(matches):,} columns named {name!r} as one list of labels."
        )
    return LabelSelection([pool.assign_column(name)], repeated_indices)


def _is_label_list(pool: ColumnPool, column_indices: list[int]) -> bool:
    """Return whether columns of one name hold a variable-length list of labels.

    The columns of two annotators would agree in some row, and those of two hierarchy levels would
    have no blank cell.
    """
    for row in pool.sample_rows:
        values = get_non_blank_values([row[index] for index in column_indices])
        if len(set(values)) < len(values):
            return False
    has_blank_cell = any(map(is_blank, pool.get_sample_cells(column_indices[-1])))
    return has_blank_cell or pool.keys[column_indices[0]] in PLURAL_LABEL_NAMES
