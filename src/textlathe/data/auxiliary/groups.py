"""Convert the cells of a group column, such as customer ids, to integer group ids."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from textlathe.data.auxiliary.cell_column import is_placeholder
from textlathe.data.inputs import normalize_text
from textlathe.data.io.cells import Cell, format_cell
from textlathe.runtime.array_types import IntArray

# A spreadsheet drops the leading zeros of an id, and pandas appends ".0" if another id is blank.
_INTEGER = re.compile(r"0*(\d+?)(?:\.0+|,00?)?")


def assign_group_ids(cells: Sequence[Cell]) -> IntArray:
    """Return ids [rows] that count from 0 in order of appearance. A blank gets a new id."""
    ids_by_key: dict[str | int, int] = {}
    keys = (key or row_index for row_index, key in enumerate(_compute_group_keys(cells)))
    return np.array([ids_by_key.setdefault(key, len(ids_by_key)) for key in keys], np.int64)


def _compute_group_keys(cells: Sequence[Cell]) -> list[str]:
    """Return for each cell a key that all spellings of its value share, or "" if it is missing.

    The keys ignore case, spacing and number format. Merging two groups by mistake is harmless,
    whereas dividing one lets its rows leak across a split.
    """
    texts = [_format_id(cell) for cell in cells]
    keys_by_text = {text: _compute_key(text) for text in set(texts)}
    # Beside codes such as "EU", "NA" is a code too, and not R's missing value.
    if any(text.isalpha() and text.isupper() and key for text, key in keys_by_text.items()):
        keys_by_text["NA"] = "na"
    return [keys_by_text[text] for text in texts]


def _format_id(cell: Cell) -> str:
    if isinstance(cell, float) and cell.is_integer():  # str would write 1e+16
        return str(int(cell))
    return format_cell(cell).strip()


def _compute_key(text: str) -> str:
    if is_placeholder(text):
        return ""
    key = normalize_text(unicodedata.normalize("NFKC", text))
    integer_match = _INTEGER.fullmatch(key)
    return integer_match[1] if integer_match else key
