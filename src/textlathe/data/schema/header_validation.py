"""Detect that the header of a table is really its first data row, which must not be dropped."""

from textlathe.data.schema.column_names import KNOWN_NAMES
from textlathe.data.schema.column_pool import ColumnPool
from textlathe.data.schema.column_statistics import get_non_blank_values, is_categorical
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_list

_MIN_SENTENCE_WORD_COUNT = 4
_SENTENCE_TERMINATORS = (".", "!", "?", "。")


def reject_recurring_header(pool: ColumnPool) -> None:
    """Raise InputError if a column's name is also one of its values, and no name is known."""
    table = pool.table
    if table.has_keyed_columns or not table.has_header:
        return
    if len(pool.keys) == 1 and (pool.keys[0] in KNOWN_NAMES or pool.is_labeled):
        return  # For labeled data, reject_unseparated_header gives the more specific error.
    recurring_indices = {
        index
        for index in pool.unassigned_indices
        if table.header[index].strip() in get_non_blank_values(pool.get_sample_cells(index))
    }
    # A known name that recurs in a categorical column, such as "question", is a label.
    has_known_name = any(
        key in KNOWN_NAMES
        and not (index in recurring_indices and is_categorical(pool.get_sample_cells(index)))
        for index, key in enumerate(pool.keys)
    )
    if recurring_indices and not has_known_name:
        raise _build_missing_header_error(pool)


def reject_sentence_header(pool: ColumnPool) -> None:
    """Raise InputError if a column's name is a sentence, and no name is known."""
    if _is_possibly_data_row(pool) and any(map(_is_sentence, pool.table.header)):
        raise _build_missing_header_error(pool)


def reject_unseparated_header(pool: ColumnPool) -> None:
    """Raise InputError if labeled data was read as a single column with an unknown name."""
    if _is_possibly_data_row(pool) and len(pool.keys) == 1:
        raise InputError(
            f"{pool.table.name}: no header row and no known separator; it starts with "
            f"{format_list(pool.table.header)}. Separate each text from its label with a comma, a "
            "tab, a semicolon or |, below a first row such as text,label."
        )


def _is_possibly_data_row(pool: ColumnPool) -> bool:
    return not pool.table.has_keyed_columns and KNOWN_NAMES.isdisjoint(pool.keys)


def _is_sentence(name: str) -> bool:
    has_terminator = name.strip().endswith(_SENTENCE_TERMINATORS)
    return has_terminator or len(name.split()) >= _MIN_SENTENCE_WORD_COUNT


def _build_missing_header_error(pool: ColumnPool) -> InputError:
    roles = "text and label columns" if pool.is_labeled else "text column"
    first_row = format_list(name.strip() for name in pool.table.header)
    return InputError(
        f"{pool.table.name}: no header row with the {roles}; it starts with {first_row}. Add a "
        "first row that names the columns or, if that is the header, name the text column with "
        "--text."
    )
