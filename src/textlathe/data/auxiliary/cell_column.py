"""The unparsed cells of an auxiliary column."""

from collections.abc import Callable
from dataclasses import dataclass

from textlathe.data.io.cells import Cell, format_cell, is_blank
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list

# What R, pandas, databases, spreadsheets and people write in place of a missing value.
_PLACEHOLDERS = frozenset(
    {"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?", "unknown"}
)


def is_placeholder(cell: Cell) -> bool:
    """Return whether cell is blank, or is a marker of a missing value such as "NULL"."""
    return is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in _PLACEHOLDERS)


@dataclass(frozen=True)
class CellColumn:
    """One cell for each row of a dataset, with what an error message needs to refer to it.

    Attributes:
        name: The source of the cells, such as "column 'created_at'" or "sample_weight".
        cells: The cells, as the reader returned them.
        format_location: Maps a row index to its location, such as "a.csv, line 7".
    """

    name: str
    cells: list[Cell]
    format_location: Callable[[int], str]

    def format_value(self, row_index: int) -> str:
        """Return the quoted, and possibly truncated, text of a cell."""
        return format_list([format_cell(self.cells[row_index]).strip()])

    def build_error(self, row_index: int, problem: str) -> InputError:
        """Return an error that names a cell's location and value, followed by problem."""
        location = self.format_location(row_index)
        if is_blank(self.cells[row_index]):
            return InputError(f"{location}: {self.name} has a blank value, {problem}")
        return InputError(f"{location}: {self.name} has {self.format_value(row_index)}, {problem}")
