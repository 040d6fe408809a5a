"""Read CSV, TSV and other delimited text.

Every cell stays a string. A row that does not match the header's width raises InputError, because
skipping or repairing it could pair a text with another column's value.
"""

import csv
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from textlathe.data.io.cells import is_blank
from textlathe.data.io.csv_dialect import CsvDialect
from textlathe.data.io.header_sample import MAX_COLUMN_COUNT
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.io.text_file import TextFile
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count

SUFFIXES = (".csv", ".tsv", ".tab")
_QUOTED_CELL = re.compile(r'"[^"]*(?:""[^"]*)*"')

type _Records = Iterator[tuple[int, list[str]]]  # each record's first line number, and its cells


def read_delimited(text_file: TextFile, dialect: CsvDialect) -> Table:
    """Return the table that starts at the header line of dialect."""
    if dialect.column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{text_file.name}: the header has {dialect.column_count:,} columns; the limit is "
            f"{MAX_COLUMN_COUNT:,}. Put each row on a line of its own."
        )
    if dialect.ambiguity:
        raise InputError(f"{text_file.name}: {dialect.ambiguity}")
    records = _iterate_records(text_file, dialect)
    _, header = next(records)
    return Table(
        text_file.name,
        header,
        _iterate_validated_rows(records, header, text_file),
        uses_semicolons=dialect.delimiter == ";",
        warnings=list(dialect.warnings),
    )


def _iterate_records(text_file: TextFile, dialect: CsvDialect) -> _Records:
    """Yield the header and each record below it."""
    has_literal_quotes = dialect.delimiter == "\t" and _has_literal_quotes(text_file, dialect)
    reader = csv.reader(
        islice(text_file.iterate_lines(), dialect.preamble_line_count, None),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_NONE if has_literal_quotes else csv.QUOTE_MINIMAL,
        skipinitialspace=dialect.skip_initial_space,
        strict=True,
    )
    line_number = dialect.preamble_line_count + 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = dialect.preamble_line_count + reader.line_num + 1
    except csv.Error as error:
        if "end of data" in str(error) or "field limit" in str(error):
            cause = "a quote is never closed"
        else:
            cause = "a quote is never closed, or text follows the closing quote"
        raise InputError(
            f"{text_file.name}, line {line_number}: {cause}. Inside a quoted cell, write a quote "
            'as "".'
        ) from error


def _has_literal_quotes(text_file: TextFile, dialect: CsvDialect) -> bool:
    """Return whether the quotes in a TSV file belong to the texts.

    Many TSV files do not use quoting. The evidence is that every line is a complete row, and that
    some cell starts with a quote but is not a validly quoted cell.
    """
    has_invalid_quoting = False
    with closing(text_file.iterate_lines()) as lines:
        for line in islice(lines, dialect.preamble_line_count, None):
            cells = line.rstrip("\r\n").split("\t")
            if len(cells) != dialect.column_count and line.strip():
                return False
            has_invalid_quoting = has_invalid_quoting or any(
                cell.startswith('"') and not _QUOTED_CELL.fullmatch(cell) for cell in cells
            )
    return has_invalid_quoting


def _iterate_validated_rows(
    records: _Records, header: list[str], text_file: TextFile
) -> Iterator[NumberedRow]:
    """Yield the records at the header's width, and skip blank lines between rows of several cells.

    Only blank cells beyond the header are dropped. A record with content is padded only under
    trailing columns without a name.
    """
    column_count = len(header)
    min_cell_count = max(
        (index + 1 for index, name in enumerate(header) if name.strip()), default=0
    )
    for line_number, cells in records:
        if column_count > 1 and len(cells) < 2 and all(map(is_blank, cells)):
            continue
        if len(cells) != column_count:
            hint = None
            if len(cells) < min_cell_count and not all(map(is_blank, cells)):
                _check_bare_carriage_return(text_file, line_number)
                hint = "Add the missing cells, or put quotes around a text that holds a line break."
            elif not all(map(is_blank, cells[column_count:])):
                hint = "Put quotes around a text that holds the separator."
            if hint:
                raise InputError(
                    f"{text_file.name}, line {line_number}: {format_count(len(cells), 'cell')} "
                    f"where the header has {column_count}. {hint}"
                )
            padding = [""] * (column_count - len(cells))
            cells = cells[:column_count] + padding
        yield line_number, list(cells)


def _check_bare_carriage_return(text_file: TextFile, short_line_number: int) -> None:
    """Raise InputError if a carriage return inside a cell caused the row that has too few cells."""
    with closing(text_file.iterate_lines()) as lines:
        ends_with_return = [line.endswith("\r") for line in islice(lines, short_line_number)]
    if ends_with_return[0]:  # the file uses carriage returns as its line endings
        return
    # The short row is the part after the carriage return, or the part before it.
    for line_number in (short_line_number - 1, short_line_number):
        if ends_with_return[line_number - 1]:
            raise InputError(
                f"{text_file.name}, line {line_number}: a carriage return (\\r) in an unquoted "
                "cell splits the row. Remove it, or put quotes around that cell."
            )
