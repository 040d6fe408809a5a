"""Split texts into words, and hash words, bigrams and character n-grams in vectorized NumPy.

Saved compact models depend on the value of every constant here.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textlathe.inference.scorers.character_classes import LETTER, SPACE, classify_code_points
from textlathe.runtime.array_types import IntArray

type _UInt64Array = NDArray[np.uint64]  # arithmetic on it wraps modulo 2**64

BUCKET_BITS = 22
MAX_CHARACTER_COUNT = 4000  # the leading characters of each text that are read
_CHARACTER_NGRAM_SIZE = 4  # including the boundaries of the word
_MAX_NGRAMS_PER_WORD = 20  # so that encoded binary data cannot outweigh the rest of a text
_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 / golden ratio, which is odd and therefore invertible
_XORSHIFT_BITS = 29
# These are added to hashes, so that the kinds of feature get different buckets.
_BIGRAM_SALT = 1
_NGRAM_SALT = 2
_PREFIX_SALT = 4
_SUFFIX_SALT = 8


class Occurrences(NamedTuple):
    """The occurrences of one kind of feature."""

    buckets: IntArray
    row_indices: IntArray


class WordSpans:
    """The words of some texts, as spans of their normalized concatenation.

    Attributes:
        row_indices: The index [words] of each word's text.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        normalized_texts = [
            unicodedata.normalize("NFKC", text[:MAX_CHARACTER_COUNT]).lower() for text in texts
        ]
        self._text = " ".join(["", *normalized_texts, ""])
        encoded = self._text.encode("utf-32-le", "surrogatepass")
        code_points = np.frombuffer(encoded, np.uint32).astype(np.int64)
        classes = classify_code_points(code_points)
        is_letter = classes == LETTER
        is_boundary = ~(is_letter[:-1] & is_letter[1:])  # after each character
        self._starts = np.flatnonzero(is_boundary & (classes[1:] != SPACE)) + 1
        self._ends = np.flatnonzero(is_boundary & (classes[:-1] != SPACE)) + 1
        row_ends = np.cumsum([0, *(len(text) + 1 for text in normalized_texts)])
        word_counts = np.diff(self._starts.searchsorted(row_ends, "right"))
        self.row_indices = np.repeat(np.arange(len(texts)), word_counts)

        # The polynomial hash of any span is a difference of two prefix sums, rescaled.
        self._powers = np.cumprod(np.full(len(code_points), _MULTIPLIER, np.uint64))
        self._prefix_sums = np.cumsum(code_points.view(np.uint64) * self._powers)
        self._inverse_power = np.uint64(pow(_MULTIPLIER, -len(code_points), 2**64))
        self._word_hashes = self._hash_spans(self._starts, self._ends)

    def list_words(self, word_indices: IntArray) -> list[str]:
        """Return the normalized words at word_indices."""
        spans = zip(self._starts[word_indices], self._ends[word_indices], strict=True)
        return [self._text[start:end] for start, end in spans]

    def hash_words(self) -> Occurrences:
        """Return one occurrence for each word."""
        return Occurrences(_compute_buckets(self._word_hashes), self.row_indices)

    def hash_bigrams(self) -> Occurrences:
        """Return one occurrence for each pair of adjacent words in a text."""
        hashes = self._word_hashes[:-1] * _MULTIPLIER + self._word_hashes[1:] + _BIGRAM_SALT
        is_within_row = self.row_indices[:-1] == self.row_indices[1:]
        return Occurrences(
            _compute_buckets(hashes[is_within_row]), self.row_indices[1:][is_within_row]
        )

    def hash_character_ngrams(self, word_indices: IntArray | slice = slice(None)) -> Occurrences:
        """Return the character n-grams of the words at word_indices, by default of all words."""
        word_starts = self._starts[word_indices]
        word_ends = self._ends[word_indices]
        padded_lengths = word_ends - word_starts + 2
        counts = np.clip(padded_lengths - _CHARACTER_NGRAM_SIZE + 1, 0, _MAX_NGRAMS_PER_WORD)
        # From here on, each array has one element for each n-gram.
        offsets = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        starts = np.repeat(word_starts - 1, counts) + offsets
        ends = starts + _CHARACTER_NGRAM_SIZE
        is_prefix = offsets == 0
        is_suffix = ends > np.repeat(word_ends, counts)
        salts = _NGRAM_SALT + _PREFIX_SALT * is_prefix + _SUFFIX_SALT * is_suffix
        hashes = self._hash_spans(starts + is_prefix, ends - is_suffix) + salts.astype(np.uint64)
        return Occurrences(
            _compute_buckets(hashes), np.repeat(self.row_indices[word_indices], counts)
        )

    def _hash_spans(self, starts: IntArray, ends: IntArray) -> _UInt64Array:
        sums = self._prefix_sums[ends - 1] - self._prefix_sums[starts - 1]
        hashes: _UInt64Array = sums * self._powers[-1 - starts] * self._inverse_power
        return hashes ^ (hashes >> _XORSHIFT_BITS)


def _compute_buckets(hashes: _UInt64Array) -> IntArray:
    buckets: IntArray = (hashes * _MULTIPLIER >> 64 - BUCKET_BITS).view(np.int64)
    return buckets
