"""Handle the irregular rows and columns that a delimited file or a sheet has below its header."""

import re
from collections.abc import Iterator
from itertools import islice

from textlathe.data.io.cells import format_cell, is_blank
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.schema.column_names import normalize_column_name
from textlathe.data.schema.column_statistics import get_non_blank_values
from textlathe.runtime.formatting import format_count

_EXAMPLE_COUNT = 3  # rows that a warning lists
_MAX_CELL_LENGTH = 200  # characters; bounds the cost of normalizing a cell
_MARKDOWN_RULE = re.compile(r":?-{3,}:?")


def skip_survey_header_rows(table: Table) -> None:
    """Skip the question row and the ImportId row that Qualtrics writes below its header."""
    if table.has_keyed_columns or not table.has_header:
        return
    skipped_count = 0
    header_keys = list(map(normalize_column_name, table.header))
    for row_number, row in enumerate(table.peek_rows(2), 1):
        texts = [format_cell(cell)[:_MAX_CELL_LENGTH] for cell in row]
        is_import_row = any(text.startswith('{"ImportId"') for text in texts)
        # Its workbooks have no ImportId row. Their question row has "Start Date" for StartDate.
        is_question_row = any(
            key in ("startdate", "responseid") and normalize_column_name(text) == key
            for key, text in zip(header_keys, texts, strict=True)
        )
        if is_import_row or is_question_row:
            skipped_count = row_number
    if skipped_count:
        table.rows = islice(table.rows, skipped_count, None)
        table.warnings.append(f"Skipped {format_count(skipped_count, 'survey header row')}.")


def skip_markdown_rule(table: Table) -> None:
    """Skip the row of dashes below the header of a Markdown table."""
    if table.has_keyed_columns or len(table.header) < 2:
        return
    values = get_non_blank_values([cell for row in table.peek_rows(1) for cell in row])
    if len(values) > 1 and all(map(_MARKDOWN_RULE.fullmatch, values)):
        next(table.rows)
        table.warnings.append("Skipped 1 row of dashes below the header.")


def warn_unnamed_columns(table: Table) -> None:
    """Add a warning, once the rows are read, if some have content in a column without a name."""
    is_named = [bool(name.strip()) for name in table.header]
    # An unnamed column before the first named one is a data frame's index.
    first_named_index = is_named.index(True) if any(is_named) else len(is_named)
    unnamed_indices = [
        index for index in range(first_named_index, len(is_named)) if not is_named[index]
    ]
    if not unnamed_indices:
        return

    def count_rows(rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
        row_count = 0
        examples = []
        for row_number, cells in rows:
            if not all(is_blank(cells[index]) for index in unnamed_indices):
                row_count += 1
                if row_count <= _EXAMPLE_COUNT:
                    examples.append(f"{table.location_unit} {row_number}")
            yield row_number, cells
        if row_count:
            table.warnings.append(
                "A column without a name, which is not read, has content in "
                f"{format_count(row_count, 'row')}, such as {', '.join(examples)}. If a text "
                "continues there, join its cells."
            )

    table.rows = count_rows(table.rows)
