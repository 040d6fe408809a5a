"""Handle the headers that occur among the rows of a table when files are concatenated."""

from collections.abc import Iterator

from textlathe.data.io.cells import Cell, format_cell
from textlathe.data.io.table import NumberedRow, Table
from textlathe.data.schema.column_names import (
    KNOWN_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    normalize_column_name,
)
from textlathe.runtime.formatting import format_count

_MAX_PADDING_LENGTH = 20  # characters by which a repeated name may exceed the longest name


def resolve_repeated_headers(table: Table) -> None:
    """Skip each repeat of the header, and read the rows below it in its column order."""
    if not table.has_keyed_columns and table.has_header and len(table.header) > 1:
        table.rows = _align_rows(table.rows, table)


def _align_rows(rows: Iterator[NumberedRow], table: Table) -> Iterator[NumberedRow]:
    header_keys = list(map(normalize_column_name, table.header))
    possible_keys = KNOWN_NAMES.union(header_keys)
    max_length = max(map(len, table.header)) + _MAX_PADDING_LENGTH
    column_order: list[int] | None = None  # None while the columns are in the header's order
    repeat_count = 0
    has_warned_other_names = False
    for row_number, cells in rows:
        keys = _parse_names(cells, possible_keys, max_length)
        if any(keys) and sorted(keys) == sorted(header_keys):
            column_order = None if keys == header_keys else _match_columns(header_keys, keys)
            if column_order is None:
                repeat_count += 1
            else:
                table.warnings.append(
                    "The header is repeated in another column order "
                    f"({table.location_unit} {row_number}). Read the rows below it in that order."
                )
            continue
        if not has_warned_other_names and _has_text_and_label_names(keys):
            has_warned_other_names = True
            table.warnings.append(
                f"Read {table.location_unit} {row_number} as data, although it holds only column "
                "names. If another file starts there, pass the files separately."
            )
        if column_order is not None:
            cells = [cells[index] for index in column_order]
        yield row_number, cells
    if repeat_count:
        table.warnings.append(f"Skipped {format_count(repeat_count, 'row')} equal to the header.")


def _parse_names(cells: list[Cell], possible_keys: frozenset[str], max_length: int) -> list[str]:
    """Return each cell as a normalized name, or an empty list if one is not in possible_keys."""
    keys = []
    for text in map(format_cell, cells):
        if len(text) > max_length:  # avoids normalizing the text of every row
            return []
        key = normalize_column_name(text)
        if key not in possible_keys:
            return []
        keys.append(key)
    return keys


def _has_text_and_label_names(keys: list[str]) -> bool:
    return not (TEXT_NAMES.isdisjoint(keys) or LABEL_NAMES.isdisjoint(keys))


def _match_columns(header_keys: list[str], keys: list[str]) -> list[int]:
    """Return the index in keys of each header key. Equal names keep their order."""
    indices_by_key: dict[str, list[int]] = {}
    for index, key in enumerate(keys):
        indices_by_key.setdefault(key, []).append(index)
    return [indices_by_key[key].pop(0) for key in header_keys]
