"""Fit the out-of-scope detector's vocabulary, and measure the novelty of rows out of fold."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from textlathe.classify.extrapolation import extrapolate_values
from textlathe.classify.members import FitContext
from textlathe.classify.members.cross_validation import iterate_folds
from textlathe.classify.members.reduced_fit import Fold
from textlathe.inference.out_of_scope.vocabulary import (
    CHARACTER_SPAN,
    LexicalNovelty,
    Vocabulary,
    find_blank_fields,
    hash_ngrams,
)
from textlathe.inference.scorers.ngram_hashing import is_word
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.runtime.thread_pool import parallel_map

# These limit the vocabulary to about a second of fitting and a few megabytes.
_MAX_VOCABULARY_CHARACTER_COUNT = 3_000_000
_MAX_FEATURE_COUNT = 200_000
# As in the ngram member, only data below this size keeps the n-grams that occur in one row.
_SMALL_DATA_ROW_COUNT = 1000
_MAX_BLANK_FRACTION = 0.01  # a text of a pair that is blank more often is optional


class _Occurrences(NamedTuple):
    """Which rows contain which n-grams, with a column only for each bucket that occurs."""

    matrix: sparse.csr_array  # [rows, len(buckets)], of ones
    buckets: IntArray
    is_blank: BoolArray  # [rows, text fields]

    @classmethod
    def from_counts(cls, counts: sparse.csr_array) -> Self:
        buckets = np.unique(counts.indices, return_counts=True)[0]  # sorting beats hashing here
        column_by_bucket = np.zeros(counts.shape[1], np.int32)
        column_by_bucket[buckets] = np.arange(len(buckets))
        matrix = sparse.csr_array(
            (np.ones(counts.nnz, np.int32), column_by_bucket.take(counts.indices), counts.indptr),
            shape=(counts.shape[0], len(buckets)),
        )
        return cls(matrix, buckets, find_blank_fields(CsrMatrix.from_scipy(counts)))

    def take(self, rows: IntArray | BoolArray) -> Self:
        return self._replace(matrix=self.matrix[rows], is_blank=self.is_blank[rows])


def cross_fit_vocabulary(
    scored_indices: IntArray, class_indices: IntArray, context: FitContext
) -> tuple[Vocabulary, LexicalNovelty]:
    """Return the final vocabulary, and the novelty of the sorted scored_indices as new rows."""
    mean_characters = context.planning.dataset.compute_mean_characters(CHARACTER_SPAN)
    max_row_count = int(_MAX_VOCABULARY_CHARACTER_COUNT / max(mean_characters, 1))
    sample_indices = context.splits.select_rows(max_row_count)
    sample_indices = sample_indices[sample_indices < context.splits.train_row_count]
    row_indices = np.union1d(sample_indices, scored_indices)
    is_sampled = np.isin(row_indices, sample_indices)
    is_scored = np.isin(row_indices, scored_indices)
    counts = hash_ngrams(context.texts.take(row_indices)).to_scipy()
    occurrences = _Occurrences.from_counts(counts)
    targets = context.targets[row_indices]
    indicators = sparse.vstack(  # [classes, rows]
        [
            sparse.csr_array(context.task.has_label(class_index, targets)[None])
            for class_index in range(context.task.output_size)
        ]
    ).T.tocsr()
    min_row_count = choose_min_row_count(len(sample_indices))

    def cross_fit(is_trainable: BoolArray) -> LexicalNovelty:
        row_count = len(scored_indices)
        novelty = LexicalNovelty(np.ones(row_count), np.ones(row_count), np.zeros(row_count, bool))

        def measure_fold(fold: Fold) -> None:
            train_positions, held_out_positions = fold
            train_positions = train_positions[is_trainable[train_positions]]
            held_out_positions = held_out_positions[is_scored[held_out_positions]]
            positions = scored_indices.searchsorted(row_indices[held_out_positions])
            if not len(positions):
                return
            vocabulary = _fit_occurrences(
                occurrences.take(train_positions), indicators[train_positions], min_row_count
            )
            fold_novelty = vocabulary.measure_novelty(
                CsrMatrix.from_scipy(counts[held_out_positions]), class_indices[positions]
            )
            for values, fold_values in zip(novelty, fold_novelty, strict=True):
                values[positions] = fold_values

        parallel_map(measure_fold, iterate_folds(row_indices, context))
        return novelty

    group_ids = context.splits.group_ids
    group_count = int(group_ids.max()) + 1
    is_in_half = np.random.default_rng(context.seed).random(group_count) < 0.5  # [groups]
    full = cross_fit(is_sampled)
    half = cross_fit(is_sampled & is_in_half[group_ids[row_indices]])
    novelty = full._replace(
        unknown_to_class=extrapolate_values(
            full.unknown_to_class, full.unknown_to_class, half.unknown_to_class, context
        ),
        unknown_to_model=extrapolate_values(
            full.unknown_to_model, full.unknown_to_model, half.unknown_to_model, context
        ),
    )
    vocabulary = _fit_occurrences(
        occurrences.take(is_sampled), indicators[is_sampled], min_row_count
    )
    return vocabulary, novelty


def choose_min_row_count(train_row_count: int) -> int:
    """Return the number of rows in which an n-gram of the vocabulary must occur."""
    return 1 if train_row_count < _SMALL_DATA_ROW_COUNT else 2


def fit_vocabulary(
    counts: sparse.csr_array,
    indicators: sparse.csr_array,
    min_row_count: int,
    max_feature_count: int,
) -> Vocabulary:
    """Return the most frequent n-grams of counts [rows, buckets], by indicators [rows, classes]."""
    return _fit_occurrences(
        _Occurrences.from_counts(counts), indicators, min_row_count, max_feature_count
    )


def _fit_occurrences(
    occurrences: _Occurrences,
    indicators: sparse.csr_array,
    min_row_count: int,
    max_feature_count: int = _MAX_FEATURE_COUNT,
) -> Vocabulary:
    matrix, buckets, is_blank = occurrences
    total_row_count = matrix.shape[0]
    row_counts = np.bincount(matrix.indices, minlength=len(buckets))
    features = np.flatnonzero(row_counts >= min_row_count)
    if len(features) > max_feature_count:
        features = np.sort(np.argsort(-row_counts, kind="stable")[:max_feature_count])
    class_row_counts = (matrix.T @ indicators).tocsr()[features]
    class_row_counts.data = class_row_counts.data.clip(max=np.iinfo(np.uint8).max).astype(np.uint8)
    class_row_counts.resize(len(features) + 1, indicators.shape[1])
    idf = _compute_idf(np.append(row_counts[features], 0), total_row_count)

    # A leave-one-out estimate: each row is compared with the vocabulary of the other rows.
    other_row_counts = np.zeros(len(buckets), int)
    other_row_counts[features] = row_counts[features] - 1
    is_known = other_row_counts >= min_row_count
    weights = row_counts * _compute_idf(other_row_counts * is_known, total_row_count)
    known_weights = np.bincount(is_word(buckets), weights * is_known, 2)
    total_weights = np.bincount(is_word(buckets), weights, 2)
    return Vocabulary(
        buckets=buckets[features].astype(np.int32),
        idf=idf.astype(np.float32),
        class_row_counts=CsrMatrix.from_scipy(class_row_counts),
        typical_coverage=known_weights / np.maximum(total_weights, 1),
        is_required_field=is_blank.sum(axis=0) <= _MAX_BLANK_FRACTION * total_row_count,
    )


def _compute_idf(row_counts: IntArray, total_row_count: int) -> FloatArray:
    """Return the smoothed inverse document frequency, which is positive for every count."""
    idf: FloatArray = np.log((total_row_count + 2) / (row_counts + 1))
    return idf
