"""Index the shingles of texts in bounded memory, with the statistics of each shingle."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from textlathe.data.shingles import HashArray, hash_shingles
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.bounds import Bounds

# A text keeps an equal share of this total: the shingles with the smallest hashes. Since every
# text samples by the same hashes, the samples of two texts overlap as the texts do.
_MAX_TOTAL_SHINGLE_COUNT = 24_000_000
_SAMPLE_SIZE = Bounds(16, 1000)
_MAX_TEXT_CHARACTERS = 20_000
_CHUNK_CHARACTERS = 200_000  # keeps the temporary arrays small enough for the CPU cache


@dataclass(frozen=True, kw_only=True)
class ShingleIndex:
    """Which texts contain which shingles. The shingles are in ascending order of their hashes.

    Attributes:
        occurrences: A boolean matrix [texts, shingles].
        previous_texts: For each entry of occurrences, the preceding text that contains the shingle,
            or the entry's own text if there is none.
        sample_limits: For each text, the last shingle whose presence or absence is known.
        text_counts: For each shingle, the number of texts that contain it.
        first_texts: For each shingle, the lowest index of those texts.
        label_agreements: For each shingle, how often two of those texts have the same label, from
            0 (no more often than any two texts) to 1 (always).
    """

    occurrences: sparse.csr_array
    previous_texts: IntArray
    sample_limits: IntArray
    text_counts: IntArray
    first_texts: IntArray
    label_agreements: FloatArray


def build_shingle_index(texts: Sequence[str], class_indices: IntArray) -> ShingleIndex:
    """Return the index of texts, whose labels are class_indices [texts]."""
    postings, is_sampled = _build_postings(texts)  # [shingles, texts]
    first_entries = postings.indptr[:-1]
    first_texts = postings.indices[first_entries]
    previous_texts = np.roll(postings.indices, 1)
    previous_texts[first_entries] = first_texts
    occurrences = sparse.csc_array(
        (previous_texts, postings.indices, postings.indptr), shape=postings.shape[::-1]
    ).tocsr()
    previous_texts = occurrences.data  # now in the order of the texts
    occurrences.data = postings.data
    sample_limits = np.full(len(texts), postings.shape[0])
    sample_limits[is_sampled] = occurrences.indices[occurrences.indptr[1:][is_sampled] - 1]
    return ShingleIndex(
        occurrences=occurrences,
        previous_texts=previous_texts,
        sample_limits=sample_limits,
        text_counts=np.diff(postings.indptr),
        first_texts=first_texts,
        label_agreements=_compute_label_agreements(postings, class_indices),
    )


def _build_postings(texts: Sequence[str]) -> tuple[sparse.csr_array, BoolArray]:
    """Return a boolean matrix [shingles, texts], and whether each text lost shingles."""
    sample_size = _SAMPLE_SIZE.clamp(_MAX_TOTAL_SHINGLE_COUNT // len(texts))
    # A key is a hash followed by a text index, so one sort in place builds the matrix.
    index_bits = len(texts).bit_length()
    key_chunks = []
    is_sampled = np.zeros(len(texts), bool)
    for start, chunk in _iterate_chunks(texts):
        hashes, text_indices = _hash_distinct_shingles(chunk, index_bits)
        shingle_counts = np.bincount(text_indices, minlength=len(chunk))
        is_sampled[start : start + len(chunk)] = shingle_counts > sample_size
        ranks = np.arange(len(hashes)) - (shingle_counts.cumsum() - shingle_counts)[text_indices]
        keys = hashes << index_bits | (start + text_indices).astype(np.uint64)
        key_chunks.append(keys[ranks < sample_size])
    keys = np.concatenate(key_chunks)
    key_chunks.clear()
    keys.sort()

    text_indices = (keys & (2**index_bits - 1)).astype(np.int32)
    keys >>= index_bits
    is_boundary = np.ones(len(keys) + 1, bool)
    is_boundary[1:-1] = keys[1:] != keys[:-1]
    boundaries = np.flatnonzero(is_boundary).astype(np.int32)
    postings = sparse.csr_array(
        (np.ones(len(keys), bool), text_indices, boundaries),
        shape=(len(boundaries) - 1, len(texts)),
    )
    return postings, is_sampled


def _iterate_chunks(texts: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of each chunk's first text, and its truncated texts."""
    lengths = np.minimum([len(text) + 1 for text in texts], _MAX_TEXT_CHARACTERS)
    _, starts = np.unique(lengths.cumsum() // _CHUNK_CHARACTERS, return_index=True)
    for start, stop in pairwise([*starts.tolist(), len(texts)]):
        yield start, [text[:_MAX_TEXT_CHARACTERS] for text in texts[start:stop]]


def _hash_distinct_shingles(texts: list[str], index_bits: int) -> tuple[HashArray, IntArray]:
    """Return hashes of 64 - index_bits bits, and their text indices, sorted by text and hash."""
    hashes, text_indices = hash_shingles(texts)
    hash_bits = 64 - index_bits
    keys = np.sort(text_indices.astype(np.uint64) << hash_bits | hashes >> index_bits)
    is_distinct = np.ones(len(keys), bool)
    is_distinct[1:] = keys[1:] != keys[:-1]
    keys = keys[is_distinct]
    return keys & (2**hash_bits - 1), (keys >> hash_bits).astype(np.int64)


def _compute_label_agreements(postings: sparse.csr_array, class_indices: IntArray) -> FloatArray:
    """Return Fleiss's kappa [shingles] of the labels of each shingle's texts, or 1 for one text."""
    agreements = np.ones(postings.shape[0], np.float32)
    text_count = len(class_indices)
    chance = ((np.bincount(class_indices) / text_count) ** 2).sum()
    if chance == 1:
        return agreements
    text_counts = np.diff(postings.indptr)
    is_shared = text_counts > 1
    cells = np.array([np.arange(text_count), class_indices], np.int32)
    one_hot_labels = sparse.csr_array((np.ones(text_count, np.float32), cells))
    class_counts = postings[is_shared] @ one_hot_labels  # [shared shingles, classes]
    totals = text_counts[is_shared].astype(np.float32)
    observed = (class_counts.power(2).sum(axis=1) - totals) / (totals * (totals - 1))
    agreements[is_shared] = np.clip((observed - chance) / (1 - chance), 0, 1)
    return agreements
