"""Count word and character n-grams with the hashing trick, in vectorized NumPy.

No Python loop runs over words or n-grams, and a model stores bucket indices, never words. The
buckets form blocks of equal size: for each text of a row, one block of word n-grams and one of
character n-grams; and for a pair, a fifth block of the word n-grams that only its second text has.

Saved models depend on the value of every constant here, except those that lay out a key.
"""

import unicodedata
from functools import partial

import numpy as np
from numpy.typing import NDArray

from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.character_classes import LETTER, SPACE, classify_code_points
from textlathe.runtime.array_types import BoolArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.runtime.thread_pool import parallel_map

type _UInt64Array = NDArray[np.uint64]  # arithmetic on it wraps modulo 2**64
type _KeyArray = NDArray[np.uint32]

BLOCK_BITS = 21  # a block has 2**21 buckets
_WORD_NGRAM_SIZES = (1, 2)
_CHARACTER_NGRAM_SIZES = (2, 3, 4, 5)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / golden ratio, which is odd
_XORSHIFT_BITS = np.uint64(29)

# A key is the row, the block and the bucket of an n-gram, from the highest bits to the lowest. With
# 32 bits it sorts twice as fast as with 64, and that leaves room for the rows of one chunk.
_ROW_SHIFT = BLOCK_BITS + 3
_CHUNK_SIZE = 1 << (32 - _ROW_SHIFT)


def count_ngrams(
    inputs: InputBatch,
    word_span: int,
    character_span: int,
    character_ngram_sizes: tuple[int, ...] = _CHARACTER_NGRAM_SIZES,
) -> CsrMatrix:
    """Return n-gram counts [rows, buckets].

    Word n-grams come from the first word_span characters of each text, and character n-grams from
    the first character_span characters of those, after normalization.
    """
    count_chunk = partial(
        _count_chunk,
        word_span=word_span,
        character_span=character_span,
        character_ngram_sizes=character_ngram_sizes,
    )
    return CsrMatrix.concatenate(parallel_map(count_chunk, inputs.iterate_chunks(_CHUNK_SIZE)))


def find_unigram_buckets(inputs: InputBatch, word_span: int) -> IntArray:
    """Return the buckets of the single words in inputs, which share a block with word bigrams."""
    buckets = [
        _count_chunk(chunk, word_span, character_span=0, word_ngram_sizes=(1,)).indices
        for chunk in inputs.iterate_chunks(_CHUNK_SIZE)
    ]
    distinct_buckets: IntArray = np.unique(np.concatenate(buckets))
    return distinct_buckets[is_word(distinct_buckets)]


def is_word(buckets: IntArray) -> BoolArray:
    """Return whether each bucket counts word n-grams, as the blocks with even indices do."""
    return np.equal((buckets >> BLOCK_BITS) % 2, 0)


def _count_chunk(
    inputs: InputBatch,
    word_span: int,
    character_span: int,
    word_ngram_sizes: tuple[int, ...] = _WORD_NGRAM_SIZES,
    character_ngram_sizes: tuple[int, ...] = _CHARACTER_NGRAM_SIZES,
) -> CsrMatrix:
    """Return the counts [rows, buckets] of at most _CHUNK_SIZE rows."""
    blocks = []
    for texts in inputs.text_fields:
        normalized_texts = [_normalize_text(text[:word_span]) for text in texts]
        blocks.append(_hash_ngrams(*_hash_words(normalized_texts), word_ngram_sizes))
        prefixes = [text[:character_span] for text in normalized_texts]
        blocks.append(_hash_ngrams(*_encode_code_points(prefixes), character_ngram_sizes))
    if inputs.second is not None:
        # A linear model cannot compare two texts, so their difference is a feature of its own.
        first_words, _, second_words, _ = blocks
        blocks.append(second_words[~np.isin(second_words, first_words)])

    keys = np.concatenate([block | (index << BLOCK_BITS) for index, block in enumerate(blocks)])
    keys, counts = np.unique(keys, return_counts=True)
    row_starts = np.searchsorted(keys >> _ROW_SHIFT, np.arange(len(inputs) + 1, dtype=np.uint32))
    return CsrMatrix(
        counts.astype(np.float32),
        (keys & ((1 << _ROW_SHIFT) - 1)).view(np.int32),
        row_starts,
        shape=(len(inputs), len(blocks) << BLOCK_BITS),
    )


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def _encode_code_points(texts: list[str]) -> tuple[_UInt64Array, IntArray]:
    """Return the code points of texts, each padded with one space per side, and their rows."""
    encoded = "".join(f" {text} " for text in texts).encode("utf-32-le", "surrogatepass")
    row_indices = np.repeat(
        np.arange(len(texts), dtype=np.uint32), [len(text) + 2 for text in texts]
    )
    return np.frombuffer(encoded, np.uint32).astype(np.uint64), row_indices


def _hash_words(texts: list[str]) -> tuple[_UInt64Array, IntArray]:
    """Return a polynomial hash of each word in texts, and its row."""
    code_points, row_indices = _encode_code_points(texts)
    classes = classify_code_points(code_points.view(np.int64))

    # A segment is a word or a single space.
    continues_segment = (classes == LETTER) & (np.roll(classes, 1) == LETTER)
    segment_starts = np.flatnonzero(~continues_segment)
    lengths = np.diff(segment_starts, append=len(code_points))
    offsets = np.arange(len(code_points)) - np.repeat(segment_starts, lengths)
    powers = np.cumprod(np.full(lengths.max(), _HASH_MULTIPLIER))
    hashes = np.add.reduceat(code_points * powers.take(offsets), segment_starts)
    hashes ^= hashes >> _XORSHIFT_BITS
    is_word_segment = classes[segment_starts] != SPACE
    return hashes[is_word_segment], row_indices[segment_starts][is_word_segment]


def _hash_ngrams(
    tokens: _UInt64Array, row_indices: IntArray, ngram_sizes: tuple[int, ...]
) -> _KeyArray:
    """Return a key in block 0 for each n-gram of tokens that lies within one row."""
    keys = []
    row_keys = row_indices << _ROW_SHIFT
    hashes = np.ones_like(tokens)  # of the n-gram that starts at each position
    for size in range(1, max(ngram_sizes) + 1):
        last_tokens = tokens[size - 1 :]
        hashes = (hashes[: len(last_tokens)] + last_tokens) * _HASH_MULTIPLIER
        if size in ngram_sizes:
            buckets = (hashes >> np.uint64(64 - BLOCK_BITS)).astype(np.uint32)
            start_keys = row_keys[: len(last_tokens)]
            is_within_row = start_keys == row_keys[size - 1 :]
            keys.append((start_keys | buckets)[is_within_row])
    return np.concatenate(keys, dtype=np.uint32)
