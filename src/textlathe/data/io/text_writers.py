"""Write CSV, TSV and JSON Lines, encoded as UTF-8."""

import codecs
import csv
import io
import json
import math
import sys
from typing import IO

from textlathe.data.io.cells import Cell, format_cell
from textlathe.data.io.formula_escaping import escape_formula
from textlathe.data.schema.column_names import deduplicate_column_names


class DelimitedWriter:
    """A writer of CSV or TSV for spreadsheet programs, with a byte order mark and CRLF."""

    def __init__(self, file: IO[bytes], header: list[str], delimiter: str) -> None:
        self._file = file
        self._delimiter = delimiter
        file.write(codecs.BOM_UTF8)  # without it, Excel assumes a legacy encoding
        self.write_rows([list(header)])

    def write_rows(self, rows: list[list[Cell]]) -> None:
        text = "".join(_format_row(row, self._delimiter) + "\r\n" for row in rows)
        self._file.write(text.encode())


class StandardOutputWriter:
    """A writer of CSV for the next program in a pipe, without a byte order mark and with LF."""

    def __init__(self, header: list[str]) -> None:
        self.write_rows([list(header)])

    def write_rows(self, rows: list[list[Cell]]) -> None:
        text = "".join(_format_row(row, ",") + "\n" for row in rows)
        if hasattr(sys.stdout, "buffer"):
            # Bytes are not subject to the console's encoding and newline translation.
            sys.stdout.flush()
            sys.stdout.buffer.write(text.encode())
        else:  # a notebook's output stream accepts only text
            sys.stdout.write(text)
        sys.stdout.flush()


class JsonLinesWriter:
    """A writer of one JSON object per row. Blank and repeated column names get unique keys."""

    def __init__(self, file: IO[bytes], header: list[str]) -> None:
        self._file = file
        self._keys = deduplicate_column_names(header)

    def write_rows(self, rows: list[list[Cell]]) -> None:
        for row in rows:
            record = dict(zip(self._keys, map(_replace_non_finite, row), strict=True))
            line = json.dumps(record, ensure_ascii=False, default=format_cell)
            self._file.write(line.encode() + b"\n")


def _format_row(row: list[Cell], delimiter: str) -> str:
    """Return row as one delimited record, without a line terminator."""
    # csv quotes a carriage return only if its line terminator has one, so the default CRLF is
    # written and then removed.
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerow(
        escape_formula(format_cell(cell)) for cell in row
    )
    return buffer.getvalue().removesuffix("\r\n")


def _replace_non_finite(cell: Cell) -> Cell:
    """Replace NaN with None and infinities with strings, at any depth, as JSON has neither."""
    if isinstance(cell, list | tuple):
        return [_replace_non_finite(item) for item in cell]
    if isinstance(cell, dict):
        return {key: _replace_non_finite(item) for key, item in cell.items()}
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else format_cell(cell)
    return cell
