"""Sparse linear models for `ngram` with many classes: class centroids and one-vs-rest SVMs.

A dense [features, classes] matrix would have to drop rare features, which are the ones that
identify a class among thousands. Here a class has weights only for the features of its own rows,
and its SVM trains only on those rows and on hard negatives. The size and the training time
therefore grow with the data, and not with the product of features and classes.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from textlathe.inference.scorers.ngram import TfIdf
from textlathe.inference.scorers.ngram_hashing import is_word
from textlathe.inference.stacker import LinearStacker
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix

_MAX_WEIGHT_COUNT = 10_000_000  # with their indices, 80 MB in the model directory
_MAX_CLASSES_PER_FEATURE = 256  # bounds the time to score a text of frequent features
_CANDIDATE_CLASSES_PER_ROW = 12
_CANDIDATE_CLASSES_PER_FEATURE = 32  # bounds the cost of frequent features in the candidate search
_RANDOM_NEGATIVE_COUNT = 8  # for a class that is no other row's candidate
_SCORES_PER_CHUNK = 2_000_000

_SVM_C_MULTIPLIER = 3  # an SVM on hard negatives alone has far fewer terms in its loss
# liblinear's own tolerance. scikit-learn's is 1,000 times finer, and gains nothing.
_SVM_TOLERANCE = 0.1
# Large data is learned equally well in half the passes, which this tolerance gives.
_LARGE_DATA_SVM_TOLERANCE = 1
_LARGE_DATA_ROW_COUNT = 20_000
_MAX_SVM_ITERATIONS = 50


@dataclass(frozen=True)
class SparseModels:
    """The models of one fit. The SVM intercepts are stacked as a model of their own.

    They are fitted against hard negatives only, so their useful scale differs from the weights'.
    """

    tfidf: TfIdf
    weights: list[sparse.csr_array]  # each [features, classes]
    intercepts: FloatArray  # [classes]

    def compute_logits(self, counts: sparse.csr_array) -> FloatArray:
        features = self.tfidf(CsrMatrix.from_scipy(counts)).to_scipy()
        logits = np.empty((len(self.weights) + 1, counts.shape[0], len(self.intercepts)), "float32")
        for index, weight in enumerate(self.weights):
            (features @ weight).toarray(out=logits[index])
        logits[-1] = self.intercepts
        return logits

    def merge_parameters(self, stacker: LinearStacker) -> tuple[TfIdf, CsrMatrix, FloatArray]:
        """Return the features, weight and bias of the one linear model that equals the stack."""
        *coefficients, intercept_coefficient = stacker.weights
        weight = sum(
            coefficient * weight
            for coefficient, weight in zip(coefficients, self.weights, strict=True)
        )
        bias = intercept_coefficient * self.intercepts + stacker.bias
        return self.tfidf, CsrMatrix.from_scipy(sparse.csr_array(weight)), bias


def fit_sparse_models(
    tfidf: TfIdf,
    counts: sparse.csr_array,
    class_rows: list[IntArray],
    *,
    row_weights: FloatArray | None,
    unigram_buckets: IntArray,
    svm_c: float,
    seed: int,
) -> SparseModels:
    """Fit on `counts` [rows, buckets]. class_rows holds the row indices of each class."""
    features = tfidf(CsrMatrix.from_scipy(counts)).to_scipy()  # [rows, features]
    membership = _build_indicator_matrix(class_rows, features.shape[0])  # [classes, rows]
    if row_weights is not None:
        membership.data[:] = row_weights[membership.indices]
    class_sums = membership @ features  # [classes, features]
    feature_weights = _compute_inverse_class_frequency(class_sums)  # [features]
    class_sums = _prune_weights(class_sums)

    # Word bigrams are left to the SVMs: in a centroid, a chance match outweighs a keyword.
    is_unigram = np.isin(tfidf.buckets, unigram_buckets)
    centroids = [
        _compute_centroids(class_sums, feature_weights * feature_mask)
        for feature_mask in (is_unigram, ~is_word(tfidf.buckets))
        if feature_mask.any()
    ]
    candidates = _find_candidate_rows(features, class_sums)  # [classes, rows]
    svm_weight, intercepts = _fit_svms(
        _create_svm(svm_c, features.shape[0], seed),
        features,
        class_rows,
        candidates=candidates,
        class_sums=class_sums,
        row_weights=row_weights,
        seed=seed,
    )
    return SparseModels(tfidf, [*centroids, svm_weight], intercepts)


def _build_indicator_matrix(column_indices: list[IntArray], column_count: int) -> sparse.csr_array:
    """Return a 0/1 matrix with one row for each array of column_indices."""
    row_starts = np.cumsum([0, *map(len, column_indices)], dtype=np.int32)
    return sparse.csr_array(
        (
            np.ones(row_starts[-1], np.float32),
            np.concatenate(column_indices, dtype=np.int32),
            row_starts,
        ),
        shape=(len(column_indices), column_count),
    )


def _prune_weights(class_sums: sparse.csr_array) -> sparse.csr_array:
    """Normalize each class, so that large classes do not displace small ones, and cap the size."""
    by_feature = sparse.csr_array(normalize(class_sums).T)
    weights = sparse.csr_array(_keep_largest_per_row(by_feature, _MAX_CLASSES_PER_FEATURE).T)
    if weights.nnz > _MAX_WEIGHT_COUNT:
        smallest = np.argpartition(weights.data, -_MAX_WEIGHT_COUNT)[:-_MAX_WEIGHT_COUNT]
        weights.data[smallest] = 0
        weights.eliminate_zeros()
    return weights


def _compute_inverse_class_frequency(class_sums: sparse.csr_array) -> FloatArray:
    """Return a weight for each feature: 1 if one class has it, and near 0 if all classes do.

    IDF alone barely separates a class's keyword from a rare word that many classes share.
    """
    class_count, feature_count = class_sums.shape
    class_frequency = np.bincount(class_sums.indices, minlength=feature_count).clip(min=1)
    weights: FloatArray = np.log((class_count + 1) / class_frequency) / np.log(class_count + 1)
    return weights.astype(np.float32)


def _compute_centroids(
    class_sums: sparse.csr_array, feature_weights: FloatArray
) -> sparse.csr_array:
    """Return the unit centroids of the weighted features, as [features, classes]."""
    scaling = sparse.diags_array(feature_weights)
    # The second product applies the same weighting to the text that is scored.
    return sparse.csr_array((normalize(class_sums @ scaling) @ scaling).T)


def _find_candidate_rows(
    features: sparse.csr_array, class_sums: sparse.csr_array
) -> sparse.csr_array:
    """Return [classes, rows], nonzero where the class is among the nearest ones to the row."""
    row_count, class_count = features.shape[0], class_sums.shape[0]
    index = _keep_largest_per_row(sparse.csr_array(class_sums.T), _CANDIDATE_CLASSES_PER_FEATURE)
    chunk_size = max(1, _SCORES_PER_CHUNK // class_count)
    chunks = [
        _keep_largest_per_row(
            features[start : start + chunk_size] @ index, _CANDIDATE_CLASSES_PER_ROW
        )
        for start in range(0, row_count, chunk_size)
    ]
    return sparse.csr_array(sparse.vstack(chunks).T)


def _keep_largest_per_row(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Drop all but the `count` largest entries of each row, in place."""
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[np.argpartition(values, -count)[:-count]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # releases the buffers of the dropped entries


def _create_svm(svm_c: float, row_count: int, seed: int) -> LinearSVC:
    tolerance = _SVM_TOLERANCE if row_count < _LARGE_DATA_ROW_COUNT else _LARGE_DATA_SVM_TOLERANCE
    return LinearSVC(
        C=_SVM_C_MULTIPLIER * svm_c,
        dual=True,
        tol=tolerance,
        max_iter=_MAX_SVM_ITERATIONS,
        random_state=seed,
    )


def _fit_svms(
    svm: LinearSVC,
    features: sparse.csr_array,
    class_rows: list[IntArray],
    *,
    candidates: sparse.csr_array,
    class_sums: sparse.csr_array,
    row_weights: FloatArray | None,
    seed: int,
) -> tuple[sparse.csr_array, FloatArray]:
    """Return weights [features, classes] on the nonzero entries of class_sums, and intercepts."""
    rng = np.random.default_rng(seed)
    weight = class_sums.copy()
    weight.data[:] = 0
    intercepts = np.full(len(class_rows), -1, np.float32)  # the margin of a negative row
    # Validation would take longer than these small fits.
    with (
        config_context(assume_finite=True, skip_parameter_validation=True),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for label, positive_rows in enumerate(class_rows):
            entries = slice(*weight.indptr[label : label + 2])
            feature_indices = weight.indices[entries]
            candidate_rows = candidates.indices[slice(*candidates.indptr[label : label + 2])]
            random_rows = rng.integers(features.shape[0], size=_RANDOM_NEGATIVE_COUNT)
            rows = np.unique(np.concatenate([positive_rows, candidate_rows, random_rows]))
            is_positive = np.isin(rows, positive_rows)
            if is_positive.all():
                intercepts[label] = 1
            elif len(feature_indices):
                sample_weight = None if row_weights is None else row_weights[rows]
                svm.fit(features[rows][:, feature_indices], is_positive, sample_weight)
                weight.data[entries] = svm.coef_[0]
                intercepts[label] = svm.intercept_[0]
    return sparse.csr_array(weight.T), intercepts
