"""Resolve the text, pair and label columns of a table to indices, by which its rows are read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from textlathe.data.inputs import InputBatch
from textlathe.data.io.cells import Cell, format_cell
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.schema.column_pool import ColumnPool
from textlathe.data.schema.columns import (
    ANY_COLUMNS,
    NO_AUXILIARY_COLUMNS,
    AuxiliaryColumns,
    AuxiliaryRole,
    Columns,
)
from textlathe.data.schema.input_selection import assign_input_columns
from textlathe.data.schema.label_selection import (
    assign_inferred_label_column,
    assign_named_label_columns,
)
from textlathe.errors import InputError

MAX_TEXT_CHARACTERS = 20_000_000


def join_text_columns(texts: Iterable[str]) -> str:
    """Return the non-empty texts of a row's columns as one text, separated by line breaks."""
    return "\n".join(filter(None, texts))


@dataclass(frozen=True, kw_only=True)
class ColumnIndices:
    """A table with the indices of its columns by role. The roles are those of `Columns`."""

    table: Table
    text: list[int]
    pair: int | None
    label: list[int] = field(default_factory=list)
    # Further columns with the name of the one label column. Each holds one more label.
    repeated_label: list[int] = field(default_factory=list)
    auxiliary: dict[AuxiliaryRole, int] = field(default_factory=dict)

    @property
    def columns(self) -> Columns:
        """The names of the columns, as the table spells them."""
        names = [name.strip() for name in self.table.header]
        return Columns(
            text=tuple(names[index] for index in self.text),
            pair=None if self.pair is None else names[self.pair],
            label=tuple(names[index] for index in self.label),
        )

    @property
    def auxiliary_columns(self) -> AuxiliaryColumns:
        """The names of the auxiliary columns, as the table spells them."""
        return {role: self.table.header[index].strip() for role, index in self.auxiliary.items()}

    def list_unused_indices(self) -> list[int]:
        """Return the indices of the columns that have a name and no role."""
        used_indices = {*self.text, self.pair, *self.label, *self.repeated_label}
        used_indices.update(self.auxiliary.values())
        named_indices = (index for index, name in enumerate(self.table.header) if name.strip())
        return [index for index in named_indices if index not in used_indices]

    def extract_auxiliary_cells(
        self, rows: Sequence[NumberedRow]
    ) -> dict[AuxiliaryRole, list[Cell]]:
        """Return the cells of rows in each auxiliary column."""
        return {role: [cells[index] for _, cells in rows] for role, index in self.auxiliary.items()}

    def extract_inputs(self, rows: Sequence[NumberedRow]) -> InputBatch:
        """Return the model inputs of rows, or raise InputError if a cell cannot be a text."""
        first_texts = self._extract_texts(rows, self.text)
        if self.pair is None:
            return InputBatch(first_texts)
        return InputBatch(first_texts, self._extract_texts(rows, [self.pair]))

    def _extract_texts(self, rows: Sequence[NumberedRow], column_indices: list[int]) -> list[str]:
        if len(column_indices) == 1:  # Most cells are texts already, and are checked together.
            (index,) = column_indices
            texts: list[Any] = [cells[index] for _, cells in rows]
            if set(map(type, texts)) == {str} and max(map(len, texts)) <= MAX_TEXT_CHARACTERS:
                return texts
        return [self._extract_text(row, column_indices) for row in rows]

    def _extract_text(self, row: NumberedRow, column_indices: list[int]) -> str:
        row_number, cells = row
        for index in column_indices:
            if isinstance(cells[index], list | tuple | dict):
                raise InputError(
                    f"{self.table.format_location(row_number)}: column "
                    f"{self.table.header[index]!r} holds a list or an object instead of a text."
                )
        text = join_text_columns(format_cell(cells[index]) for index in column_indices)
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(
                f"{self.table.format_location(row_number)}: a text of {len(text):,} characters; "
                f"the limit is {MAX_TEXT_CHARACTERS:,}. Check for an unclosed quote that joins "
                "many rows into one."
            )
        return text


def resolve_columns(
    table: Table,
    columns: Columns,
    model_columns: Columns | None,
    *,
    is_labeled: bool,
    auxiliary_columns: AuxiliaryColumns = NO_AUXILIARY_COLUMNS,
    requires_auxiliary: bool = True,
) -> ColumnIndices:
    """Assign each role the user's column, or else the model's, or else an inferred one.

    Args:
        table: The table. Its first rows are inspected, but not consumed.
        columns: The columns that the user named.
        model_columns: The columns that a model was trained on, or those of an earlier shard.
        is_labeled: Whether to resolve the label columns too.
        auxiliary_columns: The group, date and weight columns that the user named.
        requires_auxiliary: Whether it is an error if the table lacks one of those.

    Raises:
        InputError: A column is missing or ambiguous, or the table has no header row.
    """
    pool = ColumnPool(table, is_labeled=is_labeled)
    auxiliary = _assign_auxiliary_columns(pool, auxiliary_columns, is_required=requires_auxiliary)
    if not is_labeled:
        text_indices, pair_index = assign_input_columns(pool, columns, model_columns)
        return ColumnIndices(table=table, text=text_indices, pair=pair_index, auxiliary=auxiliary)

    # A named label column is assigned first, so that it cannot be inferred to be the text.
    named_labels = assign_named_label_columns(pool, columns, model_columns or ANY_COLUMNS)
    text_indices, pair_index = assign_input_columns(pool, columns, model_columns)
    labels = named_labels or assign_inferred_label_column(pool)
    return ColumnIndices(
        table=table,
        text=text_indices,
        pair=pair_index,
        label=labels.indices,
        repeated_label=labels.repeated_indices,
        auxiliary=auxiliary,
    )


def _assign_auxiliary_columns(
    pool: ColumnPool, names: AuxiliaryColumns, *, is_required: bool
) -> dict[AuxiliaryRole, int]:
    """Remove the named columns from pool, so that none is inferred to be the text or the label."""
    indices_by_name: dict[str, int] = {}  # One column can have two roles, such as group and date.
    for role, name in names.items():
        if name in indices_by_name:
            continue
        if pool.find_by_name(name):
            indices_by_name[name] = pool.assign_column(name)
        elif is_required:
            raise pool.build_error(f"the {role} column {name!r} is missing")
    return {role: indices_by_name[name] for role, name in names.items() if name in indices_by_name}
