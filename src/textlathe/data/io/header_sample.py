"""Predicates on the first rows of a table that distinguish titles, the header and data."""

import re
from collections import Counter
from collections.abc import Sequence

from textlathe.data.io.cells import Cell, format_cell, is_blank
from textlathe.data.schema.column_names import KNOWN_NAMES, LABEL_NAMES, normalize_column_name
from textlathe.data.schema.column_statistics import is_categorical, is_free_text

MAX_COLUMN_COUNT = 100_000
_MAX_CELL_LENGTH = 200  # characters; bounds the cost of the regular expressions
# The rows that contrasts_with_rows_below needs, and the fraction of them that must resemble data.
_MIN_CONTRAST_ROW_COUNT = 5
_MIN_DATA_ROW_FRACTION = 0.9
# A number or a date, three or more words, a final punctuation mark, or a long unspaced text.
_DATA_VALUE = re.compile(r"[^\w]*\d[\d\W_T]*|\S+\s+\S+\s+\S.*|.{5,}[.!?。]|[^\x00-\x7f]{16,}", re.S)
_YEAR = re.compile(r"\b(19|20)\d\d\b")
_DATE = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}([ T].*)?")


class HeaderSample:
    """The first rows of a table. The parameter index of each method is an index into rows.

    Attributes:
        expected_names: The normalized column names that the user or the model specifies.
        rows: For each row, the stripped text of its non-blank cells by column index.
        first_full_width_index: The index of the first full-width row, or 0 if there is none.
    """

    def __init__(self, rows: Sequence[Sequence[Cell]], expected_names: set[str]) -> None:
        self.expected_names = expected_names
        self._raw_rows = rows
        self.rows = [
            {
                column: format_cell(cell)[:_MAX_CELL_LENGTH].strip()
                for column, cell in enumerate(row[:MAX_COLUMN_COUNT])
                if not is_blank(cell)
            }
            for row in rows
        ]
        # A row's shape is its last non-blank column, and whether it has one cell or at least two.
        shape_counts = Counter((max(row), min(len(row), 2)) for row in self.rows if row)
        most_common_shape = shape_counts.most_common(1)[0][0] if shape_counts else (0, 0)
        self._last_column, self._min_width = most_common_shape
        self.first_full_width_index = next(filter(self.is_full_width, range(len(rows))), 0)

    def is_full_width(self, index: int) -> bool:
        """Return whether the row extends at least as far as the rows of the most common shape."""
        row = self.rows[index]
        width = len(row)
        if 0 not in row and self._starts_with_integer(index + 1):
            width += 1  # the header of a data frame's index column is blank
        return bool(row) and width >= self._min_width and max(row) >= self._last_column

    def get_indices_above(self, index: int) -> list[int]:
        """Return the indices of the non-blank rows from the first full-width row up to index."""
        indices = range(self.first_full_width_index, index)
        return [above_index for above_index in indices if self.rows[above_index]]

    def get_names(self, index: int) -> dict[str, int]:
        """Return the column index of each recognized name in the row, by normalized name.

        A value that recurs in its column, such as the label "question", is not a name.
        """
        return {
            normalize_column_name(text): column
            for column, text in self.rows[index].items()
            if self._is_name(text) and not self._recurs_below(index, column, index)
        }

    def resembles_data(self, index: int) -> bool:
        """Return whether a cell other than a name has the form of data, or recurs below."""
        return any(
            _DATA_VALUE.fullmatch(text) or self._recurs_below(index, column, index)
            for column, text in self.rows[index].items()
            if not self._is_name(text)
        )

    def has_data_rows_above(self, index: int) -> bool:
        """Return whether most rows above index, except the first, share a value with later rows."""
        shares_value = [
            any(self._recurs_below(above_index, column, index) for column in self.rows[above_index])
            for above_index in self.get_indices_above(index)[1:]
        ]
        return 2 * sum(shares_value) > len(shares_value)

    def follows_blank_separator(self, index: int) -> bool:
        """Return whether a blank row precedes index, other than in a double-spaced file."""
        is_double_spaced = not any(self.rows[index + 1 : index + 2]) and any(self.rows[index + 2 :])
        return not self.rows[index - 1] and not is_double_spaced

    def is_split_sentence(self, index: int) -> bool:
        """Return whether a space follows each delimiter in this row, but not in the next rows."""
        return self._has_space_after_delimiters(index) and not any(
            map(self._has_space_after_delimiters, (index + 1, index + 2))
        )

    def is_dated_title(self, index: int) -> bool:
        """Return True for "Export, May 2026" and for "Exported,2026-05-01"."""
        values = list(self.rows[index].values())
        if self.is_split_sentence(index):
            return any(map(_YEAR.search, values))
        return len(values) == 2 and _DATE.fullmatch(values[1]) is not None

    def is_metadata_row(self, index: int) -> bool:
        """Return True for a title, a comment, or a key with a colon beside its value."""
        first_value, *other_values = self.rows[index].values()
        if not other_values or self.is_dated_title(index):
            return True
        if first_value.startswith("#"):
            return self.is_split_sentence(index)
        is_key = first_value.endswith(":")
        return is_key and len(other_values) == 1 and not other_values[0].endswith(":")

    def has_name_above_free_text(self, index: int) -> bool:
        """Return whether a name such as "text" is above a column of free text."""
        columns = self._get_text_name_columns(index)
        return any(is_free_text(self._get_values_below(index, column)) for column in columns)

    def has_name_above_labels(self, index: int) -> bool:
        """Return whether a name such as "label" is above a categorical column."""
        return any(
            name in LABEL_NAMES and is_categorical(self._get_values_below(index, column))
            for name, column in self.get_names(index).items()
        )

    def has_misplaced_text_name(self, index: int) -> bool:
        """Return whether names such as "text" are only above columns that do not hold the texts."""
        columns = self._get_text_name_columns(index)
        if not columns or self.has_name_above_free_text(index):
            return False
        if all(is_categorical(self._get_values_below(index, column)) for column in columns):
            return True
        return any(
            is_free_text(self._get_values_below(index, column)) for column in self.rows[index]
        )

    def has_word_above_numbers(self, index: int) -> bool:
        """Return whether a column holds only integers below the row, and none down to it."""
        for column, text in self.rows[index].items():
            if not text.isalpha() or self._is_name(text):
                continue
            values_below = self._get_values_below(index, column)
            has_only_integers_below = bool(values_below) and all(map(str.isdigit, values_below))
            if has_only_integers_below and not any(
                row.get(column, "").isdigit() for row in self.rows[: index + 1]
            ):
                return True
        return False

    def contrasts_with_rows_below(self, index: int) -> bool:
        """Return whether the row has new words where later rows have texts and repeated values."""
        rows_below = list(filter(None, self.rows[index + 1 :]))
        if len(rows_below) < _MIN_CONTRAST_ROW_COUNT or self.resembles_data(index):
            return False
        data_row_count = sum(any(map(_DATA_VALUE.fullmatch, row.values())) for row in rows_below)
        return data_row_count >= _MIN_DATA_ROW_FRACTION * len(rows_below) and (
            self.has_word_above_numbers(index)
            or any(
                is_categorical(self._get_values_below(index, column)) for column in self.rows[index]
            )
        )

    def _get_text_name_columns(self, index: int) -> list[int]:
        return [column for name, column in self.get_names(index).items() if name not in LABEL_NAMES]

    def _get_values_below(self, index: int, column: int) -> list[str]:
        return [row[column] for row in self.rows[index + 1 :] if column in row]

    def _has_space_after_delimiters(self, index: int) -> bool:
        cells = self._raw_rows[index][1:] if index < len(self._raw_rows) else []
        return bool(cells) and all(format_cell(cell).startswith(" ") for cell in cells)

    def _starts_with_integer(self, index: int) -> bool:
        return index < len(self.rows) and self.rows[index].get(0, "").isdigit()

    def _is_name(self, text: str) -> bool:
        key = normalize_column_name(text)
        return key in self.expected_names or key in KNOWN_NAMES

    def _recurs_below(self, index: int, column: int, boundary_index: int) -> bool:
        """Return whether a cell's value occurs in its column below the row at boundary_index."""
        row = self.rows[index]
        # A row of the same names is the repeated header of a concatenated file.
        return any(
            other_row.get(column) == row[column]
            and set(map(normalize_column_name, other_row.values()))
            != set(map(normalize_column_name, row.values()))
            for other_row in self.rows[boundary_index + 1 :]
        )
