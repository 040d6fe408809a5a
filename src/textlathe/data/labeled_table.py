"""Read the inputs and targets of one table whose columns have been resolved."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from operator import itemgetter

import numpy as np

from textlathe.data.auxiliary.suggestions import UnusedColumnProfile
from textlathe.data.inputs import InputBatch
from textlathe.data.io.annotation_tables import clear_unaccepted_labels
from textlathe.data.io.cells import Cell, is_blank
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.schema.column_resolution import ColumnIndices
from textlathe.data.schema.columns import AuxiliaryColumns, AuxiliaryRole, Columns
from textlathe.data.schema.label_cells import (
    match_column_names,
    parse_indicator_cells,
    parse_target_cell,
)
from textlathe.data.schema.label_columns import (
    format_suspect_label_warnings,
    reject_indicator_pairs,
    split_joined_labels,
)
from textlathe.runtime.array_types import IntArray
from textlathe.tasks.labels import Label, Target

# Rows are read in batches, so that the unused columns of a wide table are never all in memory.
_BATCH_SIZE = 4096


@dataclass(frozen=True)
class LabeledTable:
    """The non-blank rows of one table, before labels are unified across tables."""

    source: Table
    columns: Columns
    inputs: InputBatch
    targets: list[Target | None]  # None for an unlabeled row
    row_numbers: IntArray  # in source.location_unit, such as line numbers
    auxiliary_columns: AuxiliaryColumns
    auxiliary_cells: dict[AuxiliaryRole, list[Cell]]
    unused_columns: UnusedColumnProfile


def read_labeled_table(
    column_indices: ColumnIndices, reference_columns: Columns, model_labels: Sequence[Label]
) -> LabeledTable:
    """Consume the rows of column_indices.table, and append any warnings to that table's.

    Args:
        column_indices: The table and the roles of its columns.
        reference_columns: The columns of the model or of the first table. Indicator columns take
            their spelling from these, because their names become labels.
        model_labels: The labels of a trained model, which are never split into several.
    """
    table = column_indices.table
    columns = column_indices.columns
    parser = _TargetParser(column_indices, reference_columns)
    clear_unaccepted_labels(table, column_indices.label)

    input_batches = [column_indices.extract_inputs([])]  # in case every row is blank
    targets: list[Target | None] = []
    row_numbers = array("q")
    auxiliary_cells = column_indices.extract_auxiliary_cells([])
    unused_columns = UnusedColumnProfile(column_indices)
    non_blank_rows = (row for row in table.rows if not all(map(is_blank, row[1])))
    for rows in batched(non_blank_rows, _BATCH_SIZE, strict=False):
        input_batches.append(column_indices.extract_inputs(rows))
        targets += parser.parse_rows(rows)
        row_numbers.extend([row_number for row_number, _ in rows])
        for role, cells in column_indices.extract_auxiliary_cells(rows).items():
            auxiliary_cells[role] += cells
        unused_columns.add_rows(rows)

    if len(columns.label) == 1:  # Some formats are recognizable only from the whole column.
        reject_indicator_pairs(targets, lambda index: table.format_location(row_numbers[index]))
        targets = split_joined_labels(targets, columns.label[0], model_labels, table.warnings)
        table.warnings += format_suspect_label_warnings(targets)
    return LabeledTable(
        source=table,
        columns=columns,
        inputs=InputBatch.concatenate(input_batches),
        targets=targets,
        row_numbers=np.frombuffer(row_numbers, np.int64),
        auxiliary_columns=column_indices.auxiliary_columns,
        auxiliary_cells=auxiliary_cells,
        unused_columns=unused_columns,
    )


class _TargetParser:
    """Parses the label cells of rows, each distinct combination only once."""

    def __init__(self, column_indices: ColumnIndices, reference_columns: Columns) -> None:
        self._indices = column_indices
        self._names = match_column_names(column_indices.columns.label, reference_columns.label)
        self._cache: dict[str, Target | None] = {}

    def parse_rows(self, rows: Sequence[NumberedRow]) -> list[Target | None]:
        get_label_cells = itemgetter(*self._indices.label, *self._indices.repeated_label)
        targets = []
        for row in rows:
            # Cells can be unhashable, and 1, 1.0 and True must stay distinct.
            key = repr(get_label_cells(row[1]))
            if key not in self._cache:
                self._cache[key] = self._parse_row(row)
            targets.append(self._cache[key])
        return targets

    def _parse_row(self, row: NumberedRow) -> Target | None:
        row_number, cells = row
        label_cells = [cells[index] for index in self._indices.label]
        if self._indices.repeated_label:  # Merge the columns into one cell that holds a list.
            label_cells += [cells[index] for index in self._indices.repeated_label]
            labels = [cell for cell in label_cells if not is_blank(cell)]
            label_cells = [labels or None]

        location = self._indices.table.format_location(row_number)
        if len(label_cells) > 1:
            return parse_indicator_cells(label_cells, self._names, location)
        return parse_target_cell(label_cells[0], location, self._names[0])
