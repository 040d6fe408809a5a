"""Detect the delimiter and the header line of a delimited text file.

A sample of lines is parsed with each candidate delimiter. The one whose header has the most
recognized column names is chosen, and ties go to the one with the most consistent row widths.
"""

import csv
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

from textlathe.data.io import header_detection
from textlathe.data.io.header_detection import SAMPLE_ROW_COUNT, NameMatches
from textlathe.data.io.text_file import MAX_LINE_LENGTH, TextFile

_DELIMITERS = "\t,;|"
_NO_DELIMITER = "\ud800"  # a lone surrogate, which no decoded text contains
_SAMPLE_LINE_COUNT = 5000  # more than SAMPLE_ROW_COUNT, because a quoted cell can span lines
# Thresholds on CsvDialect.regularity.
_MIN_REGULARITY_BELOW_TITLES = 0.5  # for the names in a header that is not the first row to count
_MIN_REGULARITY_WITHOUT_NAMES = 0.7  # for a file without recognized names to be split at all
_HIGH_REGULARITY = 0.9
# Row counts, including the header, from which a high regularity is unlikely to be a coincidence.
_MIN_REGULAR_ROW_COUNT = 3
_MIN_REGULAR_ROW_COUNT_WITHOUT_NAMES = 5


@dataclass(frozen=True, kw_only=True)
class CsvDialect:
    """The result of parsing the first lines of a file with one delimiter.

    Attributes:
        delimiter: The character between cells.
        skip_initial_space: Whether a space follows each delimiter, as in "a, b, c".
        preamble_line_count: The number of lines above the header.
        column_count: The number of cells in the header.
        name_matches: How many of the header's cells are recognized column names.
        regularity: The fraction of rows with column_count cells, or 0 for a single column.
        has_table_shape: Whether a header is above rows of its own width, whatever its names are.
        is_table: Whether the content alone shows the file to be a table, and not lines of prose.
        warnings: The warnings about the choice of the header.
        ambiguity: The reason why no header can be chosen, or None.
    """

    delimiter: str
    skip_initial_space: bool
    preamble_line_count: int
    column_count: int
    name_matches: NameMatches
    regularity: float
    has_table_shape: bool
    is_table: bool
    warnings: list[str]
    ambiguity: str | None


def detect_dialect(text_file: TextFile, expected_names: set[str]) -> CsvDialect:
    """Return the most likely dialect. expected_names holds normalized column names."""
    csv.field_size_limit(MAX_LINE_LENGTH)
    lines = _read_sample_lines(text_file)
    dialects = [_evaluate_delimiter(lines, delimiter, expected_names) for delimiter in _DELIMITERS]
    if any(dialect.has_table_shape for dialect in dialects):
        # Otherwise a title such as "Feedback" could be chosen as the header of a single column.
        dialects = [dialect for dialect in dialects if dialect.column_count > 1]
    best = max(
        dialects,
        key=lambda dialect: (
            dialect.name_matches,
            dialect.regularity,
            -dialect.preamble_line_count,
        ),
    )
    is_irregular = not best.name_matches.total and best.regularity < _MIN_REGULARITY_WITHOUT_NAMES
    if best.column_count == 1 or is_irregular:
        # A file of one column usually does not quote its commas, so its lines are not split.
        return _evaluate_delimiter(lines, _NO_DELIMITER, expected_names)
    return best


def _read_sample_lines(text_file: TextFile) -> list[str]:
    """Return the first lines, with at most MAX_LINE_LENGTH characters in total."""
    sample_lines = []
    total_length = 0
    with closing(text_file.iterate_lines()) as lines:
        for line in islice(lines, _SAMPLE_LINE_COUNT):
            total_length += len(line)
            if total_length > MAX_LINE_LENGTH:
                break
            sample_lines.append(line)
    return sample_lines


def _evaluate_delimiter(lines: list[str], delimiter: str, expected_names: set[str]) -> CsvDialect:
    """Split lines at delimiter, find the header, and measure how well the rows match it."""
    rows, first_line_indices = _parse_sample_rows(lines, delimiter)
    header = header_detection.find_header(rows, expected_names)
    names = rows[header.row_index]
    column_count = len(names)
    preamble_line_count = first_line_indices[header.row_index]
    skip_initial_space = column_count > 1 and all(name.startswith(" ") for name in names[1:])

    reader = csv.reader(
        lines[preamble_line_count:], delimiter=delimiter, skipinitialspace=skip_initial_space
    )
    row_widths = [len(row) for row in islice(reader, SAMPLE_ROW_COUNT) if row] or [0]
    regularity = row_widths.count(column_count) / len(row_widths) if column_count > 1 else 0.0
    is_regular = regularity > _HIGH_REGULARITY and len(row_widths) >= _MIN_REGULAR_ROW_COUNT
    has_table_shape = (
        is_regular
        and len(row_widths) >= _MIN_REGULAR_ROW_COUNT_WITHOUT_NAMES
        and not (skip_initial_space or header.resembles_data)
    )

    has_titles = any(any(row) for row in rows[: header.row_index])
    matches = header.name_matches
    if has_titles and regularity < _MIN_REGULARITY_BELOW_TITLES and delimiter != _NO_DELIMITER:
        # An incorrect delimiter has split a text at a word that happens to be a column name.
        matches = NameMatches(expected_count=0, known_count=0)
    starts_with_names = (
        not has_titles
        and not header.resembles_data
        and (matches.expected_count > 0 or matches.known_count > 1)
    )
    is_table = starts_with_names or (is_regular and (matches.total > 0 or header.is_ambiguous))

    def format_location(row_index: int) -> str:
        return f"line {first_line_indices[row_index] + 1}"

    return CsvDialect(
        delimiter=delimiter,
        skip_initial_space=skip_initial_space,
        preamble_line_count=preamble_line_count,
        column_count=column_count,
        name_matches=matches,
        regularity=regularity,
        has_table_shape=has_table_shape,
        is_table=is_table,
        warnings=header_detection.format_header_warnings(header, rows, format_location),
        ambiguity=header_detection.format_ambiguity(header, format_location),
    )


def _parse_sample_rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """Return the first rows, and for each the index in lines at which it starts."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = []
    first_line_indices = [0]
    for row in islice(reader, SAMPLE_ROW_COUNT):
        rows.append(row)
        first_line_indices.append(reader.line_num)
    return rows, first_line_indices
