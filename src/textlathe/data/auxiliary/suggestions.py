"""Suggest --group-column and --date-column for unused columns that look like a group or a date."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from textlathe.data.auxiliary.cell_column import is_placeholder
from textlathe.data.auxiliary.dates import parse_date_cell
from textlathe.data.io.cells import Cell, format_cell
from textlathe.data.io.table import NumberedRow
from textlathe.data.schema.column_names import LABEL_NAMES
from textlathe.data.schema.column_resolution import ColumnIndices
from textlathe.data.schema.column_statistics import SAMPLE_ROW_COUNT
from textlathe.data.schema.columns import AuxiliaryRole
from textlathe.runtime.array_types import IntArray

# The words of column names, in lowercase.
_ENTITY_WORDS = frozenset({
    "account", "article", "asin", "author", "buyer", "case", "chat", "client", "company", "contact",
    "conversation", "customer", "dialog", "dialogue", "doc", "document", "email", "group", "member",
    "order", "participant", "patient", "person", "post", "product", "reporter", "requester",
    "respondent", "reviewer", "sender", "session", "sku", "speaker", "student", "thread", "ticket",
    "user", "auteur", "autor", "cliente", "kunde", "kunden", "usuario",
})  # fmt: skip
_ID_WORDS = frozenset({"id", "uuid", "guid"})
_ENTITY_SUFFIXES = (*_ID_WORDS, "key", "name", "no", "nr", "number", "nummer", "ref")
# An id of these is a category, however many values it has.
_CATEGORY_WORDS = LABEL_NAMES | {
    "agent", "annotator", "assignee", "channel", "country", "department", "language", "priority",
    "queue", "status", "subcategory", "team", "type",
}  # fmt: skip
_DATE_WORDS = frozenset({
    "created", "date", "datetime", "datum", "day", "fecha", "month", "opened", "time", "timestamp",
    "ts", "year",
})  # fmt: skip
_CREATION_WORDS = frozenset({"created", "creation", "opened", "posted", "received", "submitted"})
_BIRTH_WORDS = frozenset({"birth", "birthdate", "birthday", "born", "dob", "geburtsdatum"})

_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")  # splits camel case too
_IDENTIFIER = re.compile(r"[^\s@]+@[^\s@]+|[A-Za-z]{1,5}[-_]?\d{4,}")  # an address, or "C00026"
_DATE_WITH_YEAR = re.compile(r"(?![\d.,]*$).*\b(19|20)\d\d(?!\d)|\d\d?/\d\d?/\d\d\b")
_SAMPLE_VALUE_COUNT = 50
_MIN_MATCH_FRACTION = 0.9
_MIN_GROUP_COUNT = 10  # With fewer values a column is a category, and cannot fill the folds.
_MIN_REPEATED_FRACTION = 0.1  # of the rows; a row id repeats less often, in duplicated rows


@dataclass(frozen=True)
class ColumnSuggestion:
    """An unused column that looks like a group or a date."""

    role: AuxiliaryRole
    name: str
    group_count: int | None = None

    def format_flag(self) -> str:
        """Return the flag and its value, quoted for a shell."""
        return f"--{self.role}-column {shlex.quote(self.name)}"

    def format_keyword(self) -> str:
        """Return the keyword argument of TextClassifier."""
        return f"{self.role}_column={self.name!r}"

    def format_advice(self, option: str) -> str:
        """Return a message that ends with option, the result of format_flag or format_keyword."""
        if self.role == "date":
            return f"Column {self.name!r} holds dates. To validate on the latest rows, add {option}"
        return (
            f"Column {self.name!r} divides the rows into {self.group_count:,} groups. To measure "
            f"the accuracy on new groups, add {option}"
        )


class UnusedColumnProfile:
    """The candidates among the unused columns of one table.

    A sample decides which columns are candidates. It cannot show whether ids repeat, because the
    rows of a group can be far apart, so add_rows must receive all rows.

    Attributes:
        date_names: The columns that hold dates.
        hash_batches: The hashes of the values in each column that may identify groups, by name.
    """

    def __init__(self, column_indices: ColumnIndices) -> None:
        table = column_indices.table
        sample_rows = table.peek_rows(SAMPLE_ROW_COUNT)
        self.date_names: list[str] = []
        self.hash_batches: dict[str, list[IntArray]] = {}
        self._group_indices: dict[str, int] = {}
        for index in column_indices.list_unused_indices():
            name = table.header[index].strip()
            values = _sample_values([row[index] for row in sample_rows])
            if _is_date_column(name, values):
                self.date_names.append(name)
            elif _is_id_column(name, values):
                self._group_indices[name] = index

    def add_rows(self, rows: Sequence[NumberedRow]) -> None:
        for name, index in self._group_indices.items():
            texts = (format_cell(cells[index]) for _, cells in rows)
            hashes = np.fromiter((hash(text) for text in texts if text), np.int64)
            self.hash_batches.setdefault(name, []).append(hashes)


def suggest_columns(profiles: Sequence[UnusedColumnProfile]) -> list[ColumnSuggestion]:
    """Return at most one group column and one date column, which all of the tables have."""
    suggestions = []
    group_names = [
        name
        for name in profiles[0].hash_batches
        if all(name in profile.hash_batches for profile in profiles)
    ]
    for name in sorted(group_names, key=lambda name: not _names_entity(name)):
        batches = [batch for profile in profiles for batch in profile.hash_batches[name]]
        _, group_sizes = np.unique(np.concatenate(batches), return_counts=True)
        # The largest group is left out, because it can be a placeholder such as "NULL".
        repeated_row_count = group_sizes[group_sizes > 1].sum() - group_sizes.max(initial=0)
        has_repeats = repeated_row_count >= _MIN_REPEATED_FRACTION * group_sizes.sum()
        if len(group_sizes) >= _MIN_GROUP_COUNT and has_repeats:
            suggestions.append(ColumnSuggestion("group", name, len(group_sizes)))
            break

    date_names = [
        name
        for name in profiles[0].date_names
        if all(name in profile.date_names for profile in profiles)
    ]
    if date_names:
        name = min(date_names, key=lambda name: _CREATION_WORDS.isdisjoint(_split_name(name)))
        suggestions.append(ColumnSuggestion("date", name))
    return suggestions


def _sample_values(cells: list[Cell]) -> list[Cell]:
    """Return evenly spaced cells that are not missing."""
    step = math.ceil(len(cells) / _SAMPLE_VALUE_COUNT) or 1
    return [cell for cell in cells[::step] if not is_placeholder(cell)]


def _split_name(name: str) -> list[str]:
    return [word.lower() for word in _NAME_WORD.findall(name)]


def _names_entity(name: str) -> bool:
    """Return True for "author", "Customer ID" and "username", but not for "customer_age"."""
    last_word = "".join(_split_name(name)[-1:])
    last_two_words = "".join(_split_name(name)[-2:])
    return last_word in _ENTITY_WORDS or any(
        words.removesuffix(suffix) in _ENTITY_WORDS
        for words in (last_word, last_two_words)
        for suffix in _ENTITY_SUFFIXES
    )


def _is_id_column(name: str, values: Sequence[Cell]) -> bool:
    words = _split_name(name)
    if not values or not _CATEGORY_WORDS.isdisjoint(words):
        return False
    if _names_entity(name) or not _ID_WORDS.isdisjoint(words):
        return True
    match_count = sum(isinstance(v, str) and bool(_IDENTIFIER.fullmatch(v)) for v in values)
    return match_count >= _MIN_MATCH_FRACTION * len(values)


def _is_date_column(name: str, values: Sequence[Cell]) -> bool:
    words = _split_name(name)
    if not _BIRTH_WORDS.isdisjoint(words) or len(set(map(format_cell, values))) < 2:
        return False
    # Without such a name, numbers such as amounts and versions would pass as dates.
    has_date_name = not _DATE_WORDS.isdisjoint(words)
    candidates = [
        value
        for value in values
        if has_date_name or isinstance(value, date) or _DATE_WITH_YEAR.match(format_cell(value))
    ]
    min_match_count = _MIN_MATCH_FRACTION * len(values)
    return len(candidates) >= min_match_count and sum(map(_is_date, candidates)) >= min_match_count


def _is_date(cell: Cell) -> bool:
    timestamp = parse_date_cell(cell, "day-month-year") or parse_date_cell(cell, "month-day-year")
    return timestamp is not None and not math.isnan(timestamp)
