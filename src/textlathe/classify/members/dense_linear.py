"""The `ngram` member's models for few classes: a linear SVM and complement naive Bayes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from textlathe.classify.members.svm import fit_svm
from textlathe.inference.scorers.ngram import TfIdf
from textlathe.inference.scorers.ngram_hashing import is_word
from textlathe.inference.stacker import LinearStacker
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.csr_matrix import CsrMatrix
from textlathe.tasks.classification import ClassificationTask


@dataclass(frozen=True)
class DenseModels:
    """The SVM and the naive Bayes model, as two linear functions of the same features."""

    tfidf: TfIdf
    is_known: BoolArray  # [features], whether it occurs in enough of the training rows
    svm_weight: FloatArray  # [features, output_size]
    svm_bias: FloatArray  # [output_size]
    word_indices: IntArray  # the known features that are word n-grams
    naive_bayes_weight: FloatArray  # [len(word_indices), output_size]

    def compute_logits(self, features: sparse.csr_array) -> FloatArray:
        """Return the logits [2, rows, output_size] for features [rows, features]."""
        # Unknown features would dilute the normalized vector of a held-out text, unlike that of a
        # new text, and bias the calibration.
        features = features.copy()
        features.data *= self.is_known.take(features.indices)
        features.eliminate_zeros()
        self.tfidf.normalize_blocks(CsrMatrix.from_scipy(features))
        svm_logits = features @ self.svm_weight + self.svm_bias
        return np.stack([svm_logits, features[:, self.word_indices] @ self.naive_bayes_weight])

    def merge_parameters(self, stacker: LinearStacker) -> tuple[TfIdf, FloatArray, FloatArray]:
        """Return the features, weight and bias of the one linear model that equals the stack."""
        svm_coefficient, naive_bayes_coefficient = stacker.weights
        weight = svm_coefficient * self.svm_weight
        weight[self.word_indices] += naive_bayes_coefficient * self.naive_bayes_weight
        bias = svm_coefficient * self.svm_bias + stacker.bias
        order = np.argsort(self.tfidf.buckets)  # as a model directory holds them
        return self.tfidf.reorder_features(order), weight[order], bias


def fit_dense_models(
    features: sparse.csr_array,
    targets: IntArray,
    row_weights: FloatArray | None,
    *,
    tfidf: TfIdf,
    min_text_count: int,
    task: ClassificationTask,
    svm_c: float,
    svm_tolerance: float,
    naive_bayes_alpha: float,
    seed: int,
) -> DenseModels:
    """Fit both models on features [rows, features], which tfidf computed."""
    weights = np.ones(len(targets)) if row_weights is None else row_weights
    is_positive = np.column_stack([task.has_label(i, targets) for i in range(task.output_size)])
    svm_weight, svm_bias = fit_svm(
        features, is_positive, svm_c * weights, tolerance=svm_tolerance, seed=seed
    )

    is_known = np.bincount(features.indices, minlength=features.shape[1]) >= min_text_count
    # Naive Bayes reads only words: overlapping character n-grams would count evidence repeatedly.
    word_indices = np.flatnonzero(is_known & is_word(tfidf.buckets))
    word_features = features[:, word_indices]

    def fit_naive_bayes(class_indices: IntArray) -> FloatArray:
        return _fit_complement_naive_bayes(word_features, class_indices, weights, naive_bayes_alpha)

    naive_bayes_weight = task.fit_linear(fit_naive_bayes, targets, len(word_indices))
    return DenseModels(tfidf, is_known, svm_weight, svm_bias, word_indices, naive_bayes_weight)


def _fit_complement_naive_bayes(
    features: sparse.csr_array, class_indices: IntArray, row_weights: FloatArray, alpha: float
) -> FloatArray:
    """Return the weight [features, classes] of scikit-learn's ComplementNB, centered by feature."""
    cells = class_indices, np.arange(len(class_indices))
    membership = sparse.csr_array((row_weights.astype(np.float32), cells))  # [classes, rows]
    class_sums = (membership @ features).toarray()  # [classes, features]
    complement_sums = class_sums.sum(axis=0) - class_sums + alpha
    log_probabilities = np.log(complement_sums / complement_sums.sum(axis=1, keepdims=True))
    return np.ascontiguousarray((log_probabilities.mean(axis=0) - log_probabilities).T)
