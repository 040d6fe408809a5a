"""Write an .xlsx workbook in which no text is converted to a formula, a number or a link."""

import datetime
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from textlathe.data.io.cells import Cell, format_cell
from textlathe.errors import InputError

# Excel's limits.
_MAX_ROW_COUNT = 1_048_576
_MAX_COLUMN_COUNT = 16_384
_MAX_CELL_LENGTH = 32_767
_MAX_EXACT_INTEGER = 10**15 - 1  # Excel keeps 15 digits, and would round a longer ID
_MIN_YEAR = 1900

_STATUS_TRUNCATED = -2  # what write_string returns for a string above _MAX_CELL_LENGTH
_DATE_FORMATS = {  # datetime is a subclass of date, so it must come first
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class SheetWriter:
    """A writer of rows to a new sheet. A value that Excel has no exact type for becomes text."""

    def __init__(self, workbook: xlsxwriter.Workbook, name: str, header: list[str]) -> None:
        self._name = name
        self._header = header
        self._sheet = workbook.add_worksheet()
        self._sheet.freeze_panes(1, 0)
        self._date_formats = {
            date_type: workbook.add_format({"num_format": number_format})
            for date_type, number_format in _DATE_FORMATS.items()
        }
        self._row_index = 0

    def write_rows(self, rows: list[list[Cell]]) -> None:
        if self._row_index + len(rows) > _MAX_ROW_COUNT or len(self._header) > _MAX_COLUMN_COUNT:
            raise self._build_limit_error(
                f"a sheet holds at most {_MAX_ROW_COUNT:,} rows and {_MAX_COLUMN_COUNT:,} columns"
            )
        for row in rows:
            for column_index, cell in enumerate(row):
                self._write_cell(column_index, cell)
            self._row_index += 1

    def _write_cell(self, column_index: int, cell: Cell) -> None:
        row_index = self._row_index
        if isinstance(cell, bool):
            self._sheet.write_boolean(row_index, column_index, cell)
        elif _is_excel_number(cell):
            self._sheet.write_number(row_index, column_index, cell)
        elif date_type := _get_date_type(cell):
            self._sheet.write_datetime(row_index, column_index, cell, self._date_formats[date_type])
        elif text := format_cell(cell):
            status = self._sheet.write_string(row_index, column_index, text)
            if status == _STATUS_TRUNCATED:
                raise self._build_limit_error(
                    f"row {row_index + 1}, column {self._header[column_index]!r} is longer than "
                    f"the {_MAX_CELL_LENGTH:,} characters of an Excel cell"
                )

    def _build_limit_error(self, cause: str) -> InputError:
        return InputError(f"{self._name}: {cause}. Write .csv, .jsonl or .parquet instead.")


@contextmanager
def open_workbook(file: IO[bytes], name: str, header: list[str]) -> Iterator[SheetWriter]:
    """Yield a writer of the rows below header, and write file when the block exits."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        workbook = xlsxwriter.Workbook(file, options)
        try:
            writer = SheetWriter(workbook, name, header)
            writer.write_rows([list(header)])
            yield writer
        except BaseException:
            with suppress(FileCreateError):
                workbook.close()  # the only way to close its temporary files
            raise
        try:
            workbook.close()
        except FileCreateError as error:
            raise OSError(str(error)) from error


def _is_excel_number(cell: Cell) -> bool:
    if isinstance(cell, int):
        return abs(cell) <= _MAX_EXACT_INTEGER
    return isinstance(cell, float) and math.isfinite(cell)


def _get_date_type(cell: Cell) -> type | None:
    """Return the key of _DATE_FORMATS for cell, or None if Excel cannot store it as a date."""
    if getattr(cell, "tzinfo", None) or getattr(cell, "year", _MIN_YEAR) < _MIN_YEAR:
        return None
    return next((date_type for date_type in _DATE_FORMATS if isinstance(cell, date_type)), None)
