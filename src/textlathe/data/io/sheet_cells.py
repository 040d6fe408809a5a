"""Convert a sheet that calamine has loaded to a table."""

from collections.abc import Iterator
from itertools import pairwise

from python_calamine import CalamineSheet, CellError

from textlathe.data.io import header_detection
from textlathe.data.io.cells import Cell, format_cell, is_blank
from textlathe.data.io.sheet_scan import CellRange, format_cell_reference
from textlathe.data.io.table import NumberedRow, Table
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count, format_list

# A longer run of blank rows or columns is the gap before a stray cell, not a part of the table.
_MAX_BLANK_RUN = 100
_EXAMPLE_COUNT = 3  # cells that a warning lists
_EXACT_INTEGER_LIMIT = 2**53  # float64 represents every integer below it

type _SparseRows = dict[int, dict[int, Cell]]  # non-empty cells by row index and column index


def build_table(
    sheet: CalamineSheet, merged_ranges: list[CellRange], name: str, expected_names: set[str]
) -> Table:
    """Return the rows below the header, without stray cells and long blank gaps."""
    warnings: list[str] = []
    cells = _read_cells(sheet, warnings)
    _remove_stray_cells(cells, warnings)
    if not cells:
        raise InputError(f"{name}: the sheet is empty.")
    row_indices = _fill_short_gaps(list(cells))
    gap_row_count = row_indices[-1] - row_indices[0] + 1 - len(row_indices)
    if gap_row_count:
        warnings.append(f"Skipped {format_count(gap_row_count, 'blank row')} in long gaps.")
    column_indices = _fill_short_gaps(sorted({column for row in cells.values() for column in row}))

    def get_row(index: int) -> list[Cell]:
        return list(map(cells.get(index, {}).get, column_indices))

    sample = list(map(get_row, row_indices[: header_detection.SAMPLE_ROW_COUNT]))

    def format_location(sample_index: int) -> str:
        return f"row {row_indices[sample_index] + 1}"

    header = header_detection.find_header(sample, expected_names)
    if ambiguity := header_detection.format_ambiguity(header, format_location):
        raise InputError(f"{name}: {ambiguity}")
    warnings += header_detection.format_header_warnings(header, sample, format_location)
    _fill_merged_cells(cells, merged_ranges, header_row=row_indices[header.row_index])
    rows: Iterator[NumberedRow] = (
        (index + 1, get_row(index)) for index in row_indices[header.row_index + 1 :]
    )
    column_names = list(map(format_cell, sample[header.row_index]))
    return Table(name, column_names, rows, location_unit="row", warnings=warnings)


def _read_cells(sheet: CalamineSheet, warnings: list[str]) -> _SparseRows:
    """Return the rows that have content. Error cells are read as blank, with a warning."""
    # iter_rows starts at the sheet's first row, but at its first non-empty column.
    _, first_column = sheet.start or (0, 0)
    cells: _SparseRows = {}
    errors = []
    for index, values in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
        if values.count(None) == len(values):
            continue
        row: dict[int, Cell] = {}
        for column, value in enumerate(values, first_column):
            if isinstance(value, CellError):
                errors.append(f"{value.value} in {format_cell_reference(index, column)}")
                row[column] = None
            elif value is not None and value != "":
                row[column] = _normalize_number(value)
        if any(value is None or not is_blank(value) for value in row.values()):
            cells[index] = row
    if errors:
        # inference.label_redaction matches this wording, to keep the cell references.
        warnings.append(
            f"Read {format_count(len(errors), 'error cell')} as blank: "
            f"{format_list(errors, _EXAMPLE_COUNT)}."
        )
    return cells


def _normalize_number(cell: Cell) -> Cell:
    """Return a whole number as an int, as Excel displays it, although it stores a float."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_INTEGER_LIMIT:
        return int(cell)
    return cell


def _remove_stray_cells(cells: _SparseRows, warnings: list[str]) -> None:
    """Remove the trailing rows that hold one cell each, far below the row before."""
    references = []
    for previous_index, index in reversed(list(pairwise(cells))):
        if index - previous_index <= _MAX_BLANK_RUN or len(cells[index]) > 1:
            break
        (column,) = cells.pop(index)
        references.append(format_cell_reference(index, column))
    if references:
        # inference.label_redaction matches this wording, to keep the cell references.
        warnings.append(
            f"Skipped {format_count(len(references), 'stray cell')} far below the table: "
            f"{format_list(references, _EXAMPLE_COUNT)}."
        )


def _fill_short_gaps(indices: list[int]) -> list[int]:
    """Return the sorted indices and those between them, except in gaps above _MAX_BLANK_RUN."""
    filled_indices = indices[:1]
    for previous_index, index in pairwise(indices):
        start = previous_index + 1 if index - previous_index <= _MAX_BLANK_RUN else index
        filled_indices.extend(range(start, index + 1))
    return filled_indices


def _fill_merged_cells(cells: _SparseRows, merged_ranges: list[CellRange], header_row: int) -> None:
    """Repeat the value of a cell that is merged over several data rows in each of them."""
    end_row = max(cells)
    for (first_row, column), (last_row, _) in merged_ranges:
        value = cells.get(first_row, {}).get(column)
        if first_row > header_row and value is not None:
            for index in range(first_row + 1, min(last_row, end_row) + 1):
                if index in cells:
                    cells[index][column] = value
