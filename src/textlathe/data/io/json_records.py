"""Read JSON Lines, or a JSON document, as a table with one column for each key."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from textlathe.data.io.annotation_records import AnnotationSummary, flatten_records
from textlathe.data.io.json_layouts import extract_records
from textlathe.data.io.json_parser import parse_json
from textlathe.data.io.table import Table
from textlathe.data.io.text_file import TextFile
from textlathe.errors import InputError

SUFFIXES = (".json", ".jsonl", ".ndjson")
_MAX_LINE_LENGTH = 250_000_000  # characters; a whole document is often a single line
# An object's first key, optionally inside an array, or the first line of an indented array.
_RECORD_START = re.compile(r'\[?\s*\{\s*"[^"]*"\s*:|\[\s*\{?$')
_COMPLETE_VALUE = re.compile(r'\{.*\}|".*"|\[.*\]')

type _NumberedRecords = Iterable[tuple[int, Any]]


def is_record_start(first_line: str) -> bool:
    """Return whether first_line begins JSON records, for a file whose suffix does not show it."""
    return _RECORD_START.match(first_line) is not None


def read_json(text_file: TextFile) -> Table:
    """Read JSON Lines or a document, by content, because many .json files hold JSON Lines."""
    name = text_file.name
    if _is_json_lines(text_file):
        return _build_table(name, lambda: _iterate_line_records(text_file), location_unit="line")
    lines = text_file.iterate_lines(_MAX_LINE_LENGTH)
    document = parse_json("".join(lines), name, first_line_number=1)
    records = extract_records(document, name)
    return _build_table(name, lambda: enumerate(records, 1), location_unit="record")


def _is_json_lines(text_file: TextFile) -> bool:
    """Return whether the file has several non-blank lines, and the first one is a record."""
    with closing(text_file.iterate_lines(_MAX_LINE_LENGTH)) as lines:
        non_blank_lines = (line for line in lines if not line.isspace())
        first_line = next(non_blank_lines, "").strip()
        if next(non_blank_lines, None) is None:
            return False
    if _COMPLETE_VALUE.fullmatch(first_line):
        return True
    # A truncated first record is then reported at its own line.
    return first_line.startswith('{"') and not text_file.name.lower().endswith(".json")


def _iterate_line_records(text_file: TextFile) -> _NumberedRecords:
    for line_number, line in enumerate(text_file.iterate_lines(_MAX_LINE_LENGTH), 1):
        if line.strip():
            yield line_number, parse_json(line.rstrip(), text_file.name, line_number)


def _build_table(
    name: str, iterate_records: Callable[[], _NumberedRecords], location_unit: str
) -> Table:
    """Return the records as a table. iterate_records is called for each of two passes."""
    location_prefix = f"{name}, {location_unit}"
    # The header needs a pass of its own, because a key can first appear in the last record.
    summary = AnnotationSummary()
    first_pass = _iterate_objects(iterate_records(), location_prefix, summary)
    header = list(dict.fromkeys(key for _, record in first_pass for key in record))
    if not header:
        raise InputError(f"{name}: no data rows.")
    # A separate summary, so that disagreements are not counted twice.
    second_pass = _iterate_objects(iterate_records(), location_prefix, AnnotationSummary())
    return Table(
        name,
        header,
        ((number, [record.get(key) for key in header]) for number, record in second_pass),
        location_unit=location_unit,
        has_keyed_columns=True,
        annotation_columns=tuple(summary.control_names),
        warnings=summary.format_warnings(),
    )


def _iterate_objects(
    records: _NumberedRecords, location_prefix: str, summary: AnnotationSummary
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each record as a dict of cells. A bare string becomes {"text": string}."""
    for record_number, record in flatten_records(records, location_prefix, summary):
        if isinstance(record, str):
            yield record_number, {"text": record}
        elif isinstance(record, dict):
            yield record_number, record
        else:
            raise InputError(
                f"{location_prefix} {record_number}: expected an object that names its columns, "
                'such as {"text": "...", "label": "..."}.'
            )
