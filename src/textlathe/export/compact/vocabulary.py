"""Choose the student's features: the most frequent ones that fit its size."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy import sparse

from textlathe.export.compact.word_vectors import WordVectors
from textlathe.inference.scorers.compact import FeatureExtractor, split_by_length
from textlathe.inference.scorers.word_spans import BUCKET_BITS, Occurrences, WordSpans
from textlathe.runtime.array_types import FloatArray, IntArray

# The largest fractions of the features. Terms take the remainder.
_MAX_BIGRAM_FRACTION = 0.2
_MAX_CHARACTER_NGRAM_FRACTION = 0.1
# Factors on the IDF, relative to that of words.
_BIGRAM_WEIGHT = 0.7
_CHARACTER_NGRAM_WEIGHT = 0.35
_IDF_EXPONENT = 0.75
_MIN_ROW_COUNT = 2  # of a bigram or a character n-gram


@dataclass(frozen=True)
class StudentVocabulary:
    """The features, of which the terms come first: words, and the bigrams that a table has.

    Attributes:
        extractor: Maps texts to the features.
        pretrained_vectors: The fixed vector of each term, as [terms, table width].
        composition: The weight of each trained vector in each feature's embedding, as [features,
            features]. A word adds the vectors of its character n-grams to its own, as in fastText.
            The sums are saved, so prediction reads the n-grams of unknown words only.
    """

    extractor: FeatureExtractor
    pretrained_vectors: FloatArray
    composition: sparse.csr_array


def build_vocabulary(
    texts: Sequence[str], word_vectors: WordVectors | None, max_feature_count: int
) -> StudentVocabulary:
    """Return at most max_feature_count features, from texts and from the words of word_vectors."""
    # The number of texts [buckets] that contain each feature.
    word_counts, bigram_counts, ngram_counts = np.zeros((3, 1 << BUCKET_BITS), np.int32)
    words_by_bucket: dict[int, str] = {}
    for chunk in split_by_length(texts):
        spans = WordSpans(chunk)
        occurrences = spans.hash_words()
        buckets, word_indices = np.unique(occurrences.buckets, return_index=True)
        is_new = word_counts[buckets] == 0
        new_words = spans.list_words(word_indices[is_new])
        words_by_bucket.update(zip(buckets[is_new].tolist(), new_words, strict=True))
        _add_row_counts(word_counts, occurrences)
        _add_row_counts(bigram_counts, spans.hash_bigrams())
        _add_row_counts(ngram_counts, spans.hash_character_ngrams())

    bigram_buckets = _rank_buckets(bigram_counts, _MIN_ROW_COUNT)
    bigram_buckets = bigram_buckets[: int(_MAX_BIGRAM_FRACTION * max_feature_count)]
    ngram_buckets = _rank_buckets(ngram_counts, _MIN_ROW_COUNT)
    ngram_buckets = ngram_buckets[: int(_MAX_CHARACTER_NGRAM_FRACTION * max_feature_count)]
    terms = [words_by_bucket[bucket] for bucket in _rank_buckets(word_counts, 1).tolist()]
    if word_vectors is not None:
        pretrained_terms = word_vectors.list_terms(alphabet=set("".join(terms)))
        pretrained_terms = _sort_by_familiarity(pretrained_terms, ngram_counts)
        # The words of a single text and the pretrained terms share the remaining features.
        repeated_count = int((word_counts > 1).sum())
        pairs = zip_longest(terms[repeated_count:], pretrained_terms)
        terms = terms[:repeated_count] + [term for pair in pairs for term in pair if term]

    # A bucket is one feature. In a collision, the earlier one has priority.
    term_buckets = _hash_terms(terms)
    positions = np.sort(np.unique(term_buckets, return_index=True)[1])
    positions = positions[: max_feature_count - len(bigram_buckets) - len(ngram_buckets)]
    terms = [terms[position] for position in positions]
    term_buckets = term_buckets[positions]
    bigram_buckets = np.setdiff1d(bigram_buckets, term_buckets)
    ngram_buckets = np.setdiff1d(ngram_buckets, np.concatenate([term_buckets, bigram_buckets]))

    def compute_idf(row_counts: IntArray) -> FloatArray:
        idf: FloatArray = (1 + np.log((len(texts) + 1) / (row_counts + 1))) ** _IDF_EXPONENT
        return idf

    weights = [
        compute_idf(word_counts[term_buckets] + bigram_counts[term_buckets]),
        _BIGRAM_WEIGHT * compute_idf(bigram_counts[bigram_buckets]),
        _CHARACTER_NGRAM_WEIGHT * compute_idf(ngram_counts[ngram_buckets]),
    ]
    extractor = FeatureExtractor(
        buckets=np.concatenate([term_buckets, bigram_buckets, ngram_buckets]).astype(np.int32),
        weights=np.concatenate(weights, dtype=np.float32),
    )
    pretrained_vectors: FloatArray = np.zeros((len(terms), 0), np.float32)
    if word_vectors is not None:
        pretrained_vectors = word_vectors.embed_terms(terms)
    return StudentVocabulary(extractor, pretrained_vectors, _build_composition(extractor, terms))


def _add_row_counts(row_counts: IntArray, occurrences: Occurrences) -> None:
    keys = np.sort(occurrences.row_indices << BUCKET_BITS | occurrences.buckets)
    distinct_keys = keys[np.diff(keys, prepend=-1) > 0]
    np.add.at(row_counts, distinct_keys % (1 << BUCKET_BITS), np.int32(1))


def _rank_buckets(row_counts: IntArray, min_row_count: int) -> IntArray:
    """Return the buckets with at least min_row_count rows, most frequent first."""
    buckets = np.flatnonzero(row_counts >= min_row_count)
    return buckets[np.argsort(-row_counts[buckets], kind="stable")]


def _sort_by_familiarity(terms: list[str], ngram_counts: IntArray) -> list[str]:
    """Put the terms whose character n-grams the data has first: they are in its language."""
    buckets, term_indices = WordSpans(terms).hash_character_ngrams()
    unknown_counts = np.bincount(term_indices, ngram_counts[buckets] == 0, len(terms))
    total_counts = np.bincount(term_indices, minlength=len(terms))
    order = np.argsort(unknown_counts / np.maximum(total_counts, 1), kind="stable")
    return [terms[index] for index in order]


def _hash_terms(terms: list[str]) -> IntArray:
    """Return the bucket of each term, which is one word or a bigram."""
    spans = WordSpans(terms)
    term_buckets = np.zeros(len(terms), np.int64)
    for buckets, term_indices in (spans.hash_words(), spans.hash_bigrams()):
        term_buckets[term_indices] = buckets
    return term_buckets


def _build_composition(extractor: FeatureExtractor, terms: list[str]) -> sparse.csr_array:
    buckets, term_indices = WordSpans(terms).hash_character_ngrams()
    ngram_indices = extractor.find_feature_indices(buckets)
    term_indices = term_indices[ngram_indices >= 0]
    ngram_indices = ngram_indices[ngram_indices >= 0]
    # An n-gram then has the same weight in a known word as in an unknown one.
    values = extractor.weights[ngram_indices] / extractor.weights[term_indices]
    feature_count = len(extractor.buckets)
    ngram_weights = sparse.csr_array(
        (values, (term_indices, ngram_indices)), shape=(feature_count, feature_count)
    )
    return ngram_weights + sparse.eye_array(feature_count, dtype=np.float32, format="csr")
