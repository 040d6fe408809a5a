"""Measure how much of a text's wording occurs in the training rows, by hashed n-grams.

The buckets are a subset of those of the `ngram` member. The vocabulary does not depend on that
member, so every classifier has one.
"""

import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.ngram_hashing import BLOCK_BITS, count_ngrams, is_word
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix

# Saved detectors depend on the value of every constant here.
CHARACTER_SPAN = 600  # the leading characters of each text that are read
_CHARACTER_NGRAM_SIZES = (4,)  # Shorter ones also occur in gibberish and in other languages.
# Unicode categories: letters, marks, numbers, and the symbols that include emoji.
_CONTENT_CATEGORIES = ("L", "M", "N", "So")
# Some n-grams of gibberish match by chance: a few because the training texts contain them, and
# others by hash collision, as often as a bucket is occupied. A text needs more matches than that.
_RANDOM_MATCH_FRACTION = 0.05
_COLLISION_MARGIN = 3
# A few words say little, so each text is extended by this many n-grams of typical coverage.
_PRIOR_NGRAM_COUNT = 5


def hash_ngrams(inputs: InputBatch) -> CsrMatrix:
    """Return the counts [rows, buckets] of word and character n-grams, without punctuation."""
    text_fields = [
        _remove_punctuation([text.lstrip()[:CHARACTER_SPAN] for text in texts])
        for texts in inputs.text_fields
    ]
    return count_ngrams(
        inputs.replace_text(text_fields), CHARACTER_SPAN, CHARACTER_SPAN, _CHARACTER_NGRAM_SIZES
    )


def find_blank_rows(inputs: InputBatch) -> BoolArray:
    """Return whether each row has nothing but white space and punctuation, without hashing it."""
    texts = _remove_punctuation(["".join(row) for row in inputs.iterate_rows()])
    return np.array([not text.strip() for text in texts], bool)


def _remove_punctuation(texts: list[str]) -> list[str]:
    translation_table = {
        ord(character): " "
        for character in set("".join(texts))
        if not unicodedata.category(character).startswith(_CONTENT_CATEGORIES)
    }
    return [text.translate(translation_table) for text in texts]


def find_blank_fields(counts: CsrMatrix) -> BoolArray:
    """Return whether each text has no n-gram, as [rows, text fields], for hash_ngrams' counts."""
    field_bits = BLOCK_BITS + 1  # a block of words and a block of characters
    row_count, bucket_count = counts.shape
    field_count = bucket_count >> field_bits
    is_blank = np.ones((row_count, field_count + 1), bool)  # with the last block of a pair
    is_blank[counts.compute_row_indices(), counts.indices >> field_bits] = False
    return is_blank[:, :field_count]


class LexicalNovelty(NamedTuple):
    """Fractions [rows] of each text's IDF weight, averaged over word and character n-grams."""

    unknown_to_class: FloatArray  # not covered by the training rows of the predicted class
    unknown_to_model: FloatArray  # not in the vocabulary
    has_known_feature: BoolArray  # also false for a pair that lacks a required text


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The hashed n-grams of the training rows, with the number of rows that contain each."""

    buckets: IntArray  # [features], in ascending order
    # [features + 1]. The last entry is the weight of every n-gram that is not in buckets.
    idf: FloatArray
    class_row_counts: CsrMatrix  # [features + 1, classes] in uint8; the last row is empty
    typical_coverage: FloatArray  # [2], of a new text's character n-grams and word n-grams
    is_required_field: BoolArray  # [text fields], false if that text of a pair is often blank

    def measure_novelty(self, counts: CsrMatrix, class_indices: IntArray) -> LexicalNovelty:
        """Compare the rows of counts, from hash_ngrams, with the classes at class_indices."""
        row_count, bucket_count = counts.shape
        # Each of these arrays has one element for each stored entry of counts.
        row_indices = counts.compute_row_indices()
        feature_indices = self._find_feature_indices(counts.indices)
        is_known = feature_indices < len(self.buckets)
        weights = self.idf[feature_indices]
        class_counts = self.class_row_counts.get_values(feature_indices, class_indices[row_indices])
        group_indices = 2 * row_indices + is_word(counts.indices)

        def sum_by_group(values: FloatArray) -> FloatArray:
            """Return [rows, 2]: the sums for the character n-grams and for the word n-grams."""
            return np.bincount(group_indices, values, 2 * row_count).reshape(row_count, 2)

        total_weights = sum_by_group(weights)
        unknown_weight = self.idf[-1]
        # An n-gram that one row of the class contains is half covered.
        class_weights = sum_by_group(weights * class_counts / (class_counts + 1.0))
        class_coverage = class_weights / (total_weights + unknown_weight)
        prior_weight = _PRIOR_NGRAM_COUNT * unknown_weight
        known_weights = sum_by_group(weights * is_known) + prior_weight * self.typical_coverage
        model_coverage = known_weights / (total_weights + prior_weight)

        occupancy = len(self.buckets) / bucket_count
        random_match_fraction = _RANDOM_MATCH_FRACTION + _COLLISION_MARGIN * occupancy
        known_counts = np.bincount(row_indices, is_known, row_count)
        lacks_field = (find_blank_fields(counts) & self.is_required_field).any(axis=1)
        return LexicalNovelty(
            unknown_to_class=1 - class_coverage.mean(axis=1),
            unknown_to_model=1 - model_coverage.mean(axis=1),
            has_known_feature=(known_counts > random_match_fraction * np.diff(counts.indptr))
            & ~lacks_field,
        )

    def _find_feature_indices(self, buckets: IntArray) -> IntArray:
        """Return the index of each of buckets in self.buckets, or len(self.buckets) if absent."""
        feature_count = len(self.buckets)
        if not feature_count:
            return np.zeros(len(buckets), int)
        indices = self.buckets.searchsorted(buckets)
        return np.where(self.buckets.take(indices, mode="clip") == buckets, indices, feature_count)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "buckets": self.buckets,
            "idf": self.idf,
            "typical_coverage": self.typical_coverage,
            "is_required_field": self.is_required_field,
            "class_row_counts_data": self.class_row_counts.data,
            "class_row_counts_indices": self.class_row_counts.indices,
            "class_row_counts_indptr": self.class_row_counts.indptr,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[Any]], class_count: int) -> Self:
        class_row_counts = CsrMatrix(
            arrays["class_row_counts_data"],
            arrays["class_row_counts_indices"],
            arrays["class_row_counts_indptr"],
            shape=(len(arrays["idf"]), class_count),
        )
        class_row_counts.validate()
        return cls(
            buckets=arrays["buckets"],
            idf=arrays["idf"],
            class_row_counts=class_row_counts,
            typical_coverage=arrays["typical_coverage"],
            is_required_field=arrays["is_required_field"],
        )
