"""Reject text formats that resemble a table, and that the CSV reader would misread."""

import re
from contextlib import closing
from itertools import islice, pairwise

from textlathe.data.io.text_file import TextFile
from textlathe.errors import InputError

_MARKUP_START = re.compile(r"<(\?xml|!doctype|html|table)\b", re.IGNORECASE)
# The rule below the header in psql's and mysql's output, with ASCII or box-drawing characters.
_ALIGNED_RULE = re.compile(r"[+|├]?[-─]{2,}([+┼][-─]{2,})+[+|┤]?")
_ALIGNED_RULE_SEARCH_LINE_COUNT = 5


def reject_markup(first_line: str, name: str) -> None:
    """Raise InputError if first_line starts HTML, XML or a Markdown code fence."""
    if first_line.startswith("```"):
        raise InputError(
            f"{name}: the content is inside a Markdown code fence. Remove the lines that start "
            "with ```."
        )
    if _MARKUP_START.match(first_line):
        raise InputError(
            f"{name}: the content is HTML or XML, which is not supported. Open it in a "
            "spreadsheet program and save it as .xlsx or CSV, or export the data as CSV."
        )


def reject_aligned_output(text_file: TextFile) -> None:
    """Raise InputError for a database client's table, which pads, wraps and never quotes cells."""
    with closing(text_file.iterate_lines()) as lines:
        for line, next_line in pairwise(islice(lines, _ALIGNED_RULE_SEARCH_LINE_COUNT)):
            is_header = line.startswith((" ", "|", "│")) and ("|" in line or "│" in line)
            if is_header and _ALIGNED_RULE.fullmatch(next_line.strip()):
                raise InputError(
                    f"{text_file.name}: the content is the aligned output of a database client "
                    "such as psql, which does not preserve cell boundaries. Export the query as "
                    "CSV or TSV, for example with psql --csv or mysql --batch."
                )
