"""Link texts that are near-duplicates, in time that is almost linear in their total length.

No text is compared with more than three others. Each of its shingles votes for the longest text
that contains it, which finds sources, and for the next longer one, which finds the copies of a
template. The winners are the candidates. Either of two rules links a text to a candidate.

- Containment: the candidate has nearly all of the text's rare shingles. This finds edited copies,
  quoted texts and the phrases of a sentence.
- Passage: the candidate has most of the text's shingles that occur anywhere else. This ignores what
  is unique to the text, such as the values in a template's slots, or a reply above a quotation.

A signature or a disclaimer is a shared passage too, but of texts with unrelated labels. Both rules
therefore discount a shingle whose texts do not agree on the label.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from textlathe.data.shingle_index import ShingleIndex, build_shingle_index
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray

_CHUNK_TEXT_COUNT = 4096

_MIN_CONTAINMENT = 0.8  # of the discounted idf
_MIN_UNDISCOUNTED_CONTAINMENT = 0.7  # or else any two texts with one topical phrase would match
_MIN_DISCOUNT_FACTOR = 0.1  # positive, because phrases of one sentence can differ in their labels

_MIN_LABEL_AGREEMENT = 0.25  # of a shingle in a passage
_MIN_PASSAGE_CONTAINMENT = 0.6
_MIN_PASSAGE_SHINGLE_COUNT = 3  # each counted by its label agreement
_MIN_PASSAGE_FRACTION = 0.25  # of all shingles; idf would understate a frequent template


class Links(NamedTuple):
    """Edges [links] between indices. The weakest are cut first if a group grows too large."""

    sources: IntArray
    targets: IntArray
    strengths: FloatArray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def select(self, mask: BoolArray) -> Links:
        return Links(self.sources[mask], self.targets[mask], self.strengths[mask])


class _ShingleWeights(NamedTuple):
    """Weights [shingles] by which the overlap of two texts is measured."""

    idf: FloatArray
    discount: FloatArray  # the label agreement, but at least _MIN_DISCOUNT_FACTOR
    discounted_idf: FloatArray
    agreement: FloatArray  # the label agreement, or 0 if it is low or the shingle is unique
    passage: FloatArray  # idf x agreement


def link_near_duplicates(texts: Sequence[str], class_indices: IntArray) -> Links:
    """Return links between the indices of near-duplicates.

    Args:
        texts: At least one text, and no two equal ones, which would distort the shingle statistics.
        class_indices: The label [texts] of each text.
    """
    longest_first = np.argsort([-len(text) for text in texts], kind="stable")
    sorted_texts = [texts[text_index] for text_index in longest_first.tolist()]
    index = build_shingle_index(sorted_texts, class_indices[longest_first])
    weights = _compute_weights(index)
    links = Links.concatenate(
        [
            _verify_candidates(index, sources, targets, weights)
            for sources, targets in _iterate_candidates(index, weights.discounted_idf)
        ]
    )
    return Links(longest_first[links.sources], longest_first[links.targets], links.strengths)


def _compute_weights(index: ShingleIndex) -> _ShingleWeights:
    text_count = index.occurrences.shape[0]
    idf = np.log((text_count + 1) / index.text_counts, dtype=np.float32)
    discount = np.maximum(index.label_agreements, _MIN_DISCOUNT_FACTOR)
    is_informative = (index.text_counts > 1) & (index.label_agreements >= _MIN_LABEL_AGREEMENT)
    agreement = index.label_agreements * is_informative
    return _ShingleWeights(
        idf=idf,
        discount=discount,
        discounted_idf=idf * discount,
        agreement=agreement,
        passage=idf * agreement,
    )


def _iterate_candidates(
    index: ShingleIndex, weights: FloatArray
) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield batches of texts, and for each text a longer one that shares much of its weight."""
    text_count = index.occurrences.shape[0]
    for start in range(0, text_count, _CHUNK_TEXT_COUNT):
        chunk = index.occurrences[start : start + _CHUNK_TEXT_COUNT]
        voters, shingles = chunk.tocoo().coords
        previous_texts = index.previous_texts[index.occurrences.indptr[start] :][: chunk.nnz]
        for candidates, winner_count in ((index.first_texts[shingles], 2), (previous_texts, 1)):
            is_other = candidates != start + voters
            votes = sparse.csr_array(  # [texts of the chunk, texts]
                (weights[shingles[is_other]], (voters[is_other], candidates[is_other])),
                shape=(chunk.shape[0], text_count),
            )
            for _ in range(winner_count):
                sources, targets = _pop_row_maxima(votes)
                yield start + sources, targets


def _pop_row_maxima(matrix: sparse.csr_array) -> tuple[IntArray, IntArray]:
    """Remove the largest entry of each row that has one, and return their rows and columns."""
    entry_counts = np.diff(matrix.indptr)
    rows = np.flatnonzero(entry_counts)
    starts = matrix.indptr[rows]
    maxima = np.maximum.reduceat(matrix.data, starts)
    positions = np.flatnonzero(matrix.data == np.repeat(maxima, entry_counts[rows]))
    positions = positions[np.searchsorted(positions, starts)]  # the first in a tie
    columns = matrix.indices[positions]
    matrix.data[positions] = 0
    matrix.eliminate_zeros()
    return rows, columns


def _verify_candidates(
    index: ShingleIndex, sources: IntArray, targets: IntArray, weights: _ShingleWeights
) -> Links:
    """Return the links from sources to their candidates, targets, that meet either rule."""
    own = index.occurrences[sources]  # [candidates, shingles]
    shared = own.multiply(index.occurrences[targets])
    # A candidate that was sampled may have any shingle beyond its limit.
    own.data = own.indices <= np.repeat(index.sample_limits[targets], np.diff(own.indptr))

    def compute_containment(shingle_weights: FloatArray) -> FloatArray:
        totals = np.maximum(own @ shingle_weights, np.finfo(np.float32).tiny)
        containment: FloatArray = shared @ shingle_weights / totals
        return containment

    containment = compute_containment(weights.discounted_idf)
    is_contained = (containment >= _MIN_CONTAINMENT) & (
        compute_containment(weights.idf) >= _MIN_UNDISCOUNTED_CONTAINMENT
    )
    shares_passage = (
        (compute_containment(weights.passage) >= _MIN_PASSAGE_CONTAINMENT)
        & (shared @ weights.agreement > _MIN_PASSAGE_SHINGLE_COUNT)
        & (compute_containment(weights.discount) >= _MIN_PASSAGE_FRACTION)
    )
    # Passage links are equally weak, so that a template that is too large is cut up entirely.
    strengths = np.where(is_contained, containment, 0)
    return Links(sources, targets, strengths).select(is_contained | shares_passage)
