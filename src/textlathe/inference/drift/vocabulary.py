"""Record the frequent training words as hashes, and find the frequent words that they lack.

A word is counted once for each group of rows, so a template or a thread cannot make it frequent.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from textlathe.data.inputs import InputBatch
from textlathe.inference.word_segmentation import segment_text
from textlathe.runs.drift_results import NewWord
from textlathe.runtime.array_types import IntArray

# Saved models depend on these two values.
_MAX_TEXT_CHARACTERS = 1000  # words are read from the start of each text
_HASH_BITS = 24  # at most 0.3% of new words collide with a recorded one

_MIN_GROUP_COUNT = 3  # a rarer word may be a name or a secret, and leaves no trace
_MAX_WORD_COUNT = 50_000
_MAX_WORD_CHARACTERS = 40
_MAX_P_VALUE = 0.02  # of a listed word, if it were as frequent in the new texts as in training
_EXCERPT_MARGIN = 60  # in characters, on each side of a word


@dataclass(frozen=True, eq=False)
class HashedVocabulary:
    """The words that occur in at least min_group_count of group_count training groups."""

    hashes: NDArray[np.uint32]  # sorted, so they reveal no frequency and no row
    group_count: int
    min_group_count: int

    @classmethod
    def fit(cls, inputs: InputBatch, group_ids: IntArray) -> Self:
        counts, _ = _count_words(inputs, group_ids)
        min_group_count = _MIN_GROUP_COUNT
        if len(counts) > _MAX_WORD_COUNT:
            _, first_omitted_count = counts.most_common(_MAX_WORD_COUNT + 1)[-1]
            min_group_count = max(min_group_count, first_omitted_count + 1)
        words = [word for word, count in counts.items() if count >= min_group_count]
        return cls(np.unique(_hash_words(words)), len(np.unique(group_ids)), min_group_count)

    def find_new_words(
        self, inputs: InputBatch, group_ids: IntArray, max_count: int
    ) -> list[NewWord]:
        """Return the unrecorded words that are significantly more frequent in inputs.

        The most frequent word comes first.
        """
        from scipy import special  # deferred, because prediction does not need it

        counts, first_texts = _count_words(inputs, group_ids)
        words = [word for word, _ in counts.most_common()]
        group_counts = np.array([counts[word] for word in words])
        new_group_count = len(np.unique(group_ids))
        new_fraction = new_group_count / (new_group_count + self.group_count)
        # The binomial tail, given that the word was as frequent as an unrecorded one can be.
        p_values = special.betainc(group_counts, self.min_group_count, new_fraction)
        is_new = (
            ~np.isin(_hash_words(words), self.hashes)
            & (p_values < _MAX_P_VALUE)
            & (group_counts >= _MIN_GROUP_COUNT)
        )
        new_words = [words[index] for index in np.flatnonzero(is_new)[:max_count]]
        return [
            NewWord(word, counts[word], _cut_excerpt(first_texts[word], word)) for word in new_words
        ]


def _count_words(inputs: InputBatch, group_ids: IntArray) -> tuple[Counter[str], dict[str, str]]:
    """Return the number of groups with each word, and the first text with it.

    The first row of a group represents it.
    """
    counts = Counter[str]()
    first_texts: dict[str, str] = {}
    row_indices = np.sort(np.unique(group_ids, return_index=True)[1])
    for texts in inputs.take(row_indices).iterate_rows():
        prefixes = (text[:_MAX_TEXT_CHARACTERS] for text in texts)
        text = unicodedata.normalize("NFKC", " ".join(prefixes))
        segments = dict.fromkeys(segment_text(text.lower()), text)
        counts.update(segments.keys())
        for segment in segments:
            first_texts.setdefault(segment, text)
    word_counts = Counter({word: count for word, count in counts.items() if _is_word(word)})
    return word_counts, first_texts


def _is_word(segment: str) -> bool:
    """Exclude punctuation, and numbers such as dates and order numbers, which are always new."""
    return len(segment) <= _MAX_WORD_CHARACTERS and any(map(str.isalpha, segment))


def _hash_words(words: list[str]) -> NDArray[np.uint32]:
    hashes = [xxhash.xxh3_64_intdigest(word.encode()) >> (64 - _HASH_BITS) for word in words]
    return np.array(hashes, np.uint32)


def _cut_excerpt(text: str, word: str) -> str:
    segments = segment_text(text.lower())
    offset = sum(map(len, segments[: segments.index(word)]))
    start = max(offset - _EXCERPT_MARGIN, 0)
    stop = offset + len(word) + _EXCERPT_MARGIN
    prefix = "…" if start else ""
    suffix = "…" if stop < len(text) else ""
    return prefix + text[start:stop] + suffix
