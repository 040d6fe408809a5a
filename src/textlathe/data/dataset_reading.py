"""Assemble a labeled dataset from the tables of one or more sources."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textlathe.data.auxiliary.suggestions import suggest_columns
from textlathe.data.dataset import LabeledDataset
from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell
from textlathe.data.io.sources import ReadOptions, open_tables
from textlathe.data.labeled_table import LabeledTable, read_labeled_table
from textlathe.data.schema.column_resolution import resolve_columns
from textlathe.data.schema.columns import (
    ANY_COLUMNS,
    NO_AUXILIARY_COLUMNS,
    AuxiliaryColumns,
    AuxiliaryRole,
    Columns,
)
from textlathe.data.schema.label_resolution import resolve_labels
from textlathe.errors import InputError
from textlathe.tasks.labels import Label


def read_dataset(
    sources: Sequence[str],
    columns: Columns = ANY_COLUMNS,
    *,
    sheet: str | None = None,
    split: str = "train",
    model_columns: Columns | None = None,
    model_labels: Sequence[Label] | None = None,
    auxiliary_columns: AuxiliaryColumns = NO_AUXILIARY_COLUMNS,
) -> LabeledDataset:
    """Read sources as one dataset. Rows without a label are excluded and counted.

    Args:
        sources: Paths, glob patterns, dataset names, or "-" for standard input.
        columns: The columns that the user named. The other roles are inferred.
        sheet: The worksheet to read from a workbook.
        split: The split to read from a source that has several.
        model_columns: The columns that a model was trained on, when reading data to evaluate it.
        model_labels: That model's labels, to which equivalent spellings are converted.
        auxiliary_columns: The group, date and weight columns, for prepare_training_data to parse.
            With model_columns they are optional.

    Raises:
        InputError: A source is unreadable, its columns are ambiguous, or no row has a label.
    """
    options = ReadOptions(
        columns=columns,
        model_columns=model_columns,
        sheet=sheet,
        split=split,
        is_labeled=True,
        auxiliary_columns=auxiliary_columns,
    )
    tables: list[LabeledTable] = []
    source_count = 0
    for source in open_tables(sources, options):
        source_count += 1
        if not source.peek_rows(1):  # One shard of several may be empty.
            continue
        expected_columns = tables[0].columns if tables else model_columns
        column_indices = resolve_columns(
            source,
            columns,
            expected_columns,
            is_labeled=True,
            auxiliary_columns=auxiliary_columns,
            requires_auxiliary=model_columns is None,
        )
        first_columns = tables[0].columns if tables else column_indices.columns
        tables.append(
            read_labeled_table(column_indices, model_columns or first_columns, model_labels or ())
        )

    name = sources[0] if len(sources) == 1 else f"{sources[0]} and {len(sources) - 1} more"
    return assemble_dataset(name, tables, model_labels, has_several_sources=source_count > 1)


def assemble_dataset(
    name: str,
    tables: Sequence[LabeledTable],
    model_labels: Sequence[Label] | None,
    *,
    has_several_sources: bool,
) -> LabeledDataset:
    """Return the labeled rows of tables as one dataset. See read_dataset."""
    targets, respelled_labels = resolve_labels([table.targets for table in tables], model_labels)
    if not targets:
        raise InputError(f"{name}: no data rows.")
    first_table = tables[0]
    labeled_indices = [index for index, target in enumerate(targets) if target is not None]
    if not labeled_indices:
        raise InputError(f"{name}: no row has a label in column {first_table.columns.label[0]!r}.")

    location_prefixes = {0: first_table.source.location_unit}
    if has_several_sources:
        location_prefixes = _build_location_prefixes(tables, labeled_indices)
    return LabeledDataset(
        name=name,
        inputs=InputBatch.concatenate([table.inputs for table in tables]).take(labeled_indices),
        targets=[target for target in targets if target is not None],
        columns=first_table.columns,
        available_columns=list(filter(None, map(str.strip, first_table.source.header))),
        unlabeled_row_count=len(targets) - len(labeled_indices),
        row_numbers=np.concatenate([table.row_numbers for table in tables])[labeled_indices],
        location_prefixes=location_prefixes,
        respelled_labels=respelled_labels,
        warnings=[warning for table in tables for warning in table.source.format_warnings()],
        auxiliary_columns=first_table.auxiliary_columns,
        auxiliary_cells={
            role: _take_auxiliary_cells(tables, role, labeled_indices)
            for role in first_table.auxiliary_cells
        },
        suggested_columns=[
            suggestion
            for suggestion in suggest_columns([table.unused_columns for table in tables])
            if suggestion.role not in first_table.auxiliary_columns
        ],
    )


def _take_auxiliary_cells(
    tables: Sequence[LabeledTable], role: AuxiliaryRole, row_indices: list[int]
) -> list[Cell]:
    cells: list[Cell] = []
    for table in tables:
        cells += table.auxiliary_cells.get(role) or [None] * len(table.targets)
    return [cells[index] for index in row_indices]


def _build_location_prefixes(
    tables: Sequence[LabeledTable], labeled_indices: list[int]
) -> dict[int, str]:
    """Return a prefix such as "a.csv, line" for each table, by its first index in the dataset."""
    names = [Path(table.source.name).name for table in tables]
    if len(set(names)) < len(names):  # Only the directories distinguish the files.
        names = [table.source.name for table in tables]
    prefixes = {}
    row_offset = 0  # counts unlabeled rows too, as the values of labeled_indices do
    for name, table in zip(names, tables, strict=True):
        prefixes[bisect_left(labeled_indices, row_offset)] = f"{name}, {table.source.location_unit}"
        row_offset += len(table.targets)
    return prefixes
