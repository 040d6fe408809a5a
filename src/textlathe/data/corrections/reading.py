"""Read corrections from tables, including edited outputs of `predict` and `label-errors`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from textlathe.data.dataset import LabeledDataset
from textlathe.data.dataset_reading import assemble_dataset
from textlathe.data.io.cells import is_blank
from textlathe.data.io.excel import read_secondary_source
from textlathe.data.io.formula_escaping import unescape_formulas
from textlathe.data.io.sources import ReadOptions, open_tables
from textlathe.data.io.table import Table
from textlathe.data.labeled_table import LabeledTable, read_labeled_table
from textlathe.data.schema.column_names import CORRECTION_NAMES, LABEL_NAMES, PREDICTION_NAMES
from textlathe.data.schema.column_pool import ColumnPool
from textlathe.data.schema.column_resolution import resolve_columns
from textlathe.data.schema.column_statistics import get_non_blank_values
from textlathe.data.schema.columns import ANY_COLUMNS, Columns
from textlathe.data.schema.label_cells import parse_target_cell
from textlathe.tasks.labels import Label, format_label

_CHECKBOX_VALUES = frozenset({"yes", "no", "y", "n", "true", "false", "x", "1", "0"})


def read_corrections(
    sources: Sequence[str], training: LabeledDataset, *, sheet: str | None = None
) -> list[LabeledDataset]:
    """Return the labeled rows of each table in sources that has any.

    Each table has its own columns: those of training where it has them, or else inferred ones.
    """
    return [
        dataset
        for source in sources
        for dataset in read_secondary_source(partial(_read_source, source, training), sheet)
    ]


def _read_source(
    source: str, training: LabeledDataset, *, sheet: str | None
) -> list[LabeledDataset]:
    options = ReadOptions(
        columns=ANY_COLUMNS,
        model_columns=training.columns,
        sheet=sheet,
        split="train",
        is_labeled=True,
        auxiliary_columns=training.auxiliary_columns,
    )
    labels = training.list_labels()
    datasets = []
    for table in open_tables([source], options):
        labeled_table = _read_table(table, training, labels) if table.peek_rows(1) else None
        if labeled_table and any(target is not None for target in labeled_table.targets):
            datasets.append(
                assemble_dataset(table.name, [labeled_table], labels, has_several_sources=True)
            )
        else:  # A month without corrections must not stop a scheduled run.
            options.log(f"{table.name}: no row has a label, so it corrects nothing.")
    return datasets


def _read_table(table: Table, training: LabeledDataset, labels: Sequence[Label]) -> LabeledTable:
    table.rows = (
        (row_number, [unescape_formulas(cell) if isinstance(cell, str) else cell for cell in cells])
        for row_number, cells in table.rows
    )
    pool = ColumnPool(table, is_labeled=True)
    # label-errors writes the columns of a joined text as one.
    has_joined_text = not pool.has_columns(training.columns.text) and pool.has_columns(["text"])
    columns = Columns(
        text=("text",) if has_joined_text else (),
        pair="pair" if training.columns.pair and pool.has_columns(["pair"]) else None,
        label=_choose_label_columns(pool, training, labels),
    )
    column_indices = resolve_columns(
        table,
        columns,
        training.columns,
        is_labeled=True,
        auxiliary_columns=training.auxiliary_columns,
        requires_auxiliary=False,
    )
    labeled_table = read_labeled_table(column_indices, training.columns, labels)
    return _split_label_lists(labeled_table, labels) if training.is_multi_label else labeled_table


def _choose_label_columns(
    pool: ColumnPool, training: LabeledDataset, labels: Sequence[Label]
) -> tuple[str, ...]:
    """Return the columns that hold the corrected labels, or raise InputError."""
    header = pool.table.header
    label_names = training.columns.label
    if len(label_names) > 1 and pool.has_columns(label_names):
        return label_names
    # A person may have filled in only the last rows of a column, so a sample is not enough.
    rows = pool.table.peek_rows(sys.maxsize)
    known_names = {format_label(label).casefold() for label in labels}

    def has_values(index: int) -> bool:
        return not all(is_blank(row[index]) for row in rows)

    def has_known_label(index: int) -> bool:
        values = get_non_blank_values(pool.get_sample_cells(index))
        return not known_names.isdisjoint(map(str.casefold, values))

    def is_checkbox(index: int) -> bool:  # such as a column "corrected" of yes and no
        values = set(map(str.casefold, get_non_blank_values([row[index] for row in rows])))
        return values <= _CHECKBOX_VALUES and values.isdisjoint(known_names)

    reserved_names = (*training.columns.input_names, *training.auxiliary_columns.values())
    reserved_indices = {index for name in reserved_names for index in pool.find_by_name(name)}
    other_indices = [index for index in pool.unassigned_indices if index not in reserved_indices]
    candidates_by_priority = (
        [index for index in pool.find_by_keys(CORRECTION_NAMES) if not is_checkbox(index)],
        pool.find_by_name(label_names[0])[:1] if len(label_names) == 1 else [],
        pool.find_by_keys({"label"}),
        pool.find_by_keys(PREDICTION_NAMES),
        pool.find_by_keys(LABEL_NAMES),
        list(filter(has_known_label, other_indices)),
    )
    for candidates in candidates_by_priority:
        matches = [index for index in candidates if index in other_indices and has_values(index)]
        if len(matches) == 1:
            if candidates is not candidates_by_priority[0]:
                _reject_conflicting_predictions(pool, matches[0], other_indices)
            return (header[matches[0]],)
        if matches:
            break
    else:
        if pool.has_columns(label_names):  # which is blank
            return label_names
        if len(other_indices) == 1:
            return (header[other_indices[0]],)
    raise pool.build_error(
        "the column with the corrected labels is not obvious. Rename it to 'correction'"
    )


def _reject_conflicting_predictions(
    pool: ColumnPool, label_index: int, other_indices: Sequence[int]
) -> None:
    """Raise InputError if an output of `predict` has labels that differ from its predictions.

    Either column may hold the edits: an edited prediction looks like an error of the model.
    """
    header = pool.table.header
    for index in set(pool.find_by_keys({"prediction"})).intersection(other_indices):
        if any(
            not is_blank(row[index]) and row[index] != row[label_index]
            for row in pool.table.peek_rows(sys.maxsize)
        ):
            raise pool.build_error(
                f"the columns {header[label_index]!r} and {header[index]!r} differ, and either "
                "could hold the corrected labels. Delete the one that you did not edit"
            )


def _split_label_lists(table: LabeledTable, labels: Sequence[Label]) -> LabeledTable:
    """Read "a, b" as two labels, although a column such as "prediction" has a singular name."""
    known_names = set(map(format_label, labels))
    targets = [
        parse_target_cell(target, table.source.format_location(row_number), "labels")
        if isinstance(target, str) and target not in known_names
        else target
        for target, row_number in zip(table.targets, table.row_numbers, strict=True)
    ]
    return replace(table, targets=targets)
