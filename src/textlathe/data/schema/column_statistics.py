"""Classify a column by a sample of its cells, for tables whose column names are uninformative."""

from collections.abc import Sequence
from statistics import fmean

from textlathe.data.io.cells import Cell, format_cell, is_blank

SAMPLE_ROW_COUNT = 2000
_PHRASE_PREFIX_CHARACTERS = 200
_MIN_UNSPACED_PHRASE_CHARACTERS = 4


def get_non_blank_values(cells: Sequence[Cell]) -> list[str]:
    """Return the non-blank cells as stripped strings."""
    return [format_cell(cell).strip() for cell in cells if not is_blank(cell)]


def compute_mean_length(cells: Sequence[Cell]) -> float:
    """Return the mean number of characters, or 0 if there are no cells."""
    return fmean([len(format_cell(cell)) for cell in cells] or [0])


def is_categorical(cells: Sequence[Cell]) -> bool:
    """Return whether the non-blank values occur at least twice on average."""
    values = get_non_blank_values(cells)
    return 0 < 2 * len(set(values)) <= len(values)


def is_free_text(cells: Sequence[Cell]) -> bool:
    """Return whether most non-blank cells are phrases, and the column is not categorical."""
    phrase_count = sum(isinstance(cell, str) and _is_phrase(cell) for cell in cells)
    return 2 * phrase_count > len(get_non_blank_values(cells)) and not is_categorical(cells)


def _is_phrase(text: str) -> bool:
    """Return whether text consists of words, unlike an id, a date or a URL."""
    prefix = text[:_PHRASE_PREFIX_CHARACTERS].strip()
    is_mostly_letters = 2 * sum(map(str.isalpha, prefix)) >= len(prefix)
    # Chinese, Japanese and Thai have no spaces between words.
    is_unspaced_script = len(prefix) >= _MIN_UNSPACED_PHRASE_CHARACTERS and not prefix.isascii()
    return is_mostly_letters and (" " in prefix or is_unspaced_script)
