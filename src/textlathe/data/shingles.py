"""Hash texts into shingles: overlapping runs of about two words, in vectorized NumPy.

Shingles ignore case, punctuation and the values of numbers, in which copies of a text often differ.
"""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textlathe.runtime.array_types import IntArray

type HashArray = NDArray[np.uint64]  # arithmetic on it wraps modulo 2**64

# Character classes. A run of letters and digits is one token, and so is each character of a script
# that has no spaces between its words.
_SEPARATOR = 0
_UNSPACED_LETTER = 1  # Thai, Lao, Tibetan, Myanmar and Khmer
_IDEOGRAPH = 2  # including kana and emoji
_LETTER = 3
_DIGIT = 4  # A token with a digit is a number, such as an id or an amount.
_UNSPACED_SCRIPTS = ("THAI", "LAO", "TIBETAN", "MYANMAR", "KHMER")
_IDEOGRAPHIC_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "IDEOGRAPHIC")

# A shingle is two words, three ideographs or six unspaced letters, which are about equally rare.
_SHINGLE_SIZE = 6
_TOKEN_SIZES = np.array([0, 1, 2, 3, 3], np.int8)  # by character class
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio, which is odd


class _Tokens(NamedTuple):
    hashes: HashArray
    classes: NDArray[np.int8]
    text_indices: IntArray


def hash_shingles(texts: Sequence[str]) -> tuple[HashArray, IntArray]:
    """Return the hash of each shingle in texts, and the index of its text.

    A text that has tokens, but too few for a shingle, gets one shingle of those tokens.
    """
    tokens = _hash_tokens(texts)
    token_sizes = _TOKEN_SIZES[tokens.classes]
    hashes = _mix_bits(tokens.hashes)  # of the shingle that starts at each token
    sizes = token_sizes.copy()
    for offset in range(1, _SHINGLE_SIZE):
        is_same_text = tokens.text_indices[:-offset] == tokens.text_indices[offset:]
        starts = np.flatnonzero(is_same_text & (sizes[:-offset] < _SHINGLE_SIZE))
        hashes[starts] = _mix_bits(hashes[starts] + tokens.hashes[starts + offset])
        sizes[starts] += token_sizes[starts + offset]
    is_kept = (sizes >= _SHINGLE_SIZE) | (np.diff(tokens.text_indices, prepend=-1) != 0)
    return hashes[is_kept], tokens.text_indices[is_kept]


def _hash_tokens(texts: Sequence[str]) -> _Tokens:
    normalized_texts = [unicodedata.normalize("NFKC", text).casefold() + " " for text in texts]
    encoded = "".join(normalized_texts).encode("utf-32-le", "surrogatepass")
    code_points = np.frombuffer(encoded, np.uint32)
    classes = _classify_code_points(code_points)

    # A segment is a token or a single separator.
    is_in_word = classes >= _LETTER
    starts = np.flatnonzero(~(is_in_word & np.roll(is_in_word, 1)))
    lengths = np.diff(starts, append=len(code_points))
    offsets = np.arange(len(code_points)) - np.repeat(starts, lengths)
    powers = np.cumprod(np.full(lengths.max(), _HASH_MULTIPLIER))
    hashes = np.add.reduceat(code_points * powers[offsets], starts)
    segment_classes = np.maximum.reduceat(classes, starts)
    is_token = segment_classes != _SEPARATOR
    text_ends = np.cumsum([len(text) for text in normalized_texts])
    text_indices = np.searchsorted(text_ends, starts[is_token], side="right")
    tokens = _Tokens(hashes[is_token], segment_classes[is_token], text_indices)

    # All numbers are one token, even those with separators, such as "1,200.50" or a date.
    is_number = tokens.classes == _DIGIT
    tokens.hashes[is_number] = 1
    continues_text = np.diff(text_indices, prepend=-1) == 0
    is_kept = ~(is_number & np.roll(is_number, 1) & continues_text)
    return _Tokens(tokens.hashes[is_kept], tokens.classes[is_kept], text_indices[is_kept])


def _classify_code_points(code_points: NDArray[np.uint32]) -> NDArray[np.int8]:
    distinct_code_points = np.flatnonzero(np.bincount(code_points))
    class_table = np.zeros(distinct_code_points[-1] + 1, np.int8)
    class_table[distinct_code_points] = [
        _classify_character(chr(code_point)) for code_point in distinct_code_points
    ]
    return class_table[code_points]


@cache
def _classify_character(character: str) -> int:
    category = unicodedata.category(character)
    if category == "Nd":
        return _DIGIT
    if category == "So":
        return _IDEOGRAPH
    if category[0] not in "LMN":
        return _SEPARATOR
    name = unicodedata.name(character, "")
    if name.startswith(_UNSPACED_SCRIPTS):
        return _UNSPACED_LETTER
    return _IDEOGRAPH if name.startswith(_IDEOGRAPHIC_SCRIPTS) else _LETTER


def _mix_bits(hashes: HashArray) -> HashArray:
    return (hashes ^ (hashes >> np.uint64(29))) * _HASH_MULTIPLIER
