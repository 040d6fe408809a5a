"""The unlabeled rows that `drift` reads from a file or from Python, with their groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

from textlathe.data.auxiliary.groups import assign_group_ids
from textlathe.data.frames import convert_to_cells, convert_to_inputs
from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell
from textlathe.data.prediction_input import PredictionInput
from textlathe.data.python_values import read_frame_rows
from textlathe.data.row_groups import group_rows
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.runtime.array_types import IntArray
from textlathe.runtime.formatting import format_list


@dataclass(frozen=True, eq=False)
class NewRows:
    """Unlabeled rows to compare with a profile.

    Attributes:
        inputs: Their texts.
        group_cells: Each row's customer or thread, or None if it has none.
        locations: Each row's location, such as "a.csv, line 7". It is empty for Python values.
    """

    inputs: InputBatch
    group_cells: list[Cell]
    locations: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.inputs)

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        return cls(
            InputBatch.concatenate([batch.inputs for batch in batches]),
            list(chain.from_iterable(batch.group_cells for batch in batches)),
            list(chain.from_iterable(batch.locations for batch in batches)),
        )

    def take(self, row_indices: IntArray) -> Self:
        group_cells = [self.group_cells[index] for index in row_indices]
        locations = [self.locations[index] for index in row_indices] if self.locations else []
        return type(self)(self.inputs.take(row_indices), group_cells, locations)

    def find_groups(self) -> IntArray:
        """Return an id [rows] that near-duplicates, and rows with equal group_cells, share."""
        # Predicted labels are not passed. A group that is most of one label would be divided, and
        # would then look like a label shift.
        user_group_ids = assign_group_ids(self.group_cells)
        return group_rows(self.inputs, user_group_ids=user_group_ids).group_ids


def read_new_rows(
    source: PredictionInput, group_column: str | None, *, default_group_column: str | None
) -> Iterator[NewRows]:
    """Yield the batches of source. It must have group_column, but may lack the default one."""
    column_index = _find_column(source.header, group_column or default_group_column)
    if column_index is None and group_column is not None:
        raise InputError(
            f"--group-column {group_column!r} is not a column of the data. Its columns are "
            f"{format_list(source.header)}."
        )
    for (rows, inputs), locations in source.iterate_with_locations():
        yield NewRows(inputs, _get_cells(rows, column_index), locations)


def convert_to_new_rows(
    X: object, groups: object, model_columns: Columns, *, default_group_column: str | None
) -> NewRows:
    """Return the rows of X. Without groups, a data frame may have default_group_column."""
    inputs, _ = convert_to_inputs(X, model_columns=model_columns)
    if groups is not None:
        return NewRows(inputs, convert_to_cells(groups, "groups", len(inputs)))
    if default_group_column is not None and hasattr(X, "columns"):
        header, rows = read_frame_rows(X)
        return NewRows(inputs, _get_cells(rows, _find_column(header, default_group_column)))
    return NewRows(inputs, [None] * len(inputs))


def _get_cells(rows: list[list[Cell]], column_index: int | None) -> list[Cell]:
    return [None if column_index is None else row[column_index] for row in rows]


def _find_column(header: Sequence[str], name: str | None) -> int | None:
    keys = [normalize_column_name(column) for column in header]
    if name is None or normalize_column_name(name) not in keys:
        return None
    return keys.index(normalize_column_name(name))
