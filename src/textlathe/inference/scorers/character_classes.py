"""The classes of characters by which texts are split into words. Saved models depend on them."""

import unicodedata

import numpy as np

from textlathe.runtime.array_types import IntArray

# A run of letters is one word, and so is each standalone character.
SPACE = 0
LETTER = 1  # including digits and combining marks
STANDALONE = 2  # punctuation, symbols and ideographs
_FIRST_IDEOGRAPH = "\u2e80"


def classify_code_points(code_points: IntArray) -> IntArray:
    """Return the class of each of code_points."""
    counts = np.bincount(code_points)
    distinct_code_points = np.flatnonzero(counts)
    class_table = np.zeros(len(counts), np.int8)
    class_table[distinct_code_points] = [
        _classify_character(chr(code_point)) for code_point in distinct_code_points
    ]
    return class_table.take(code_points)


def _classify_character(character: str) -> int:
    if character.isspace():
        return SPACE
    category = unicodedata.category(character)
    # Chinese and Japanese have no spaces between words, so each character counts as one.
    is_ideograph = category == "Lo" and character >= _FIRST_IDEOGRAPH
    return LETTER if category[0] in "LMN" and not is_ideograph else STANDALONE
