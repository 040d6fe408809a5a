"""Fit a probe's head on embeddings: a linear classifier, stacked with a nearest-prototype one.

The linear model finds the directions that separate classes, and the prototypes capture a class
that consists of several clusters, so their errors differ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from textlathe.classify.members.base import FitContext
from textlathe.classify.members.cross_validation import (
    CrossValidationResult,
    cross_validate,
    iterate_folds,
)
from textlathe.classify.members.logistic_regression import FeatureSpectrum, fit_logistic_regression
from textlathe.inference.scorers.probe import (
    ProbeHead,
    compute_distances,
    compute_prototype_logits,
    l2_normalize,
)
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.thread_pool import limit_blas_threads

_REGULARIZATION_STRENGTHS = (1 / 2, 1 / 6, 1 / 20, 1 / 60)  # tried until the held-out loss rises
_MAX_PROTOTYPE_COUNT = 4000
_MIN_ROWS_PER_PROTOTYPE = 3  # on average
_KMEANS_ITERATION_COUNT = 2
# Each iteration of logistic regression costs rows x classes x features, which comes to minutes at
# 5,000 classes. Linear discriminant analysis (LDA) has a closed form and similar accuracy.
_MIN_LDA_CLASS_COUNT = 1000
_LDA_SHRINKAGE = 0.5

# (features, targets, row weights) -> parameters [features + 1, classes], with the bias last
type _LinearFit = Callable[[FloatArray, IntArray, FloatArray | None], FloatArray]


@dataclass(frozen=True)
class _HeadModels:
    """The linear model and the prototypes of one fit."""

    weight: FloatArray  # [features, classes]
    bias: FloatArray  # [classes]
    prototypes: FloatArray  # [prototypes, features], grouped by class
    class_starts: IntArray  # [classes], the index of each class's first prototype

    def compute_logits(self, features: FloatArray) -> FloatArray:
        prototype_logits = compute_prototype_logits(features, self.prototypes, self.class_starts)
        return np.stack([features @ self.weight + self.bias, prototype_logits])


def fit_head(
    embeddings: FloatArray, row_indices: IntArray, context: FitContext
) -> tuple[ProbeHead, CrossValidationResult[_HeadModels]]:
    """Return the head for the embeddings of row_indices, and its out-of-fold predictions."""
    task = context.task
    center = embeddings.mean(axis=0)
    features = l2_normalize(embeddings - center)
    fit_linear: _LinearFit = _fit_lda
    warm_fit_linear: _LinearFit = _fit_lda
    if not task.is_single_label or task.output_size < _MIN_LDA_CLASS_COUNT:
        with limit_blas_threads():
            fit_linear, parameters = _tune_logistic_regression(features, row_indices, context)
        warm_fit_linear = partial(fit_linear, initial_parameters=parameters)
    result = cross_validate(
        partial(_fit_models, fit_linear=fit_linear, context=context),
        features,
        row_indices,
        context,
        warm_fit=partial(_fit_models, fit_linear=warm_fit_linear, context=context),
    )
    # The stacker's coefficients are folded into the head.
    linear_coefficient, prototype_coefficient = result.stacker.weights
    head = ProbeHead(
        center=center,
        weight=linear_coefficient * result.models.weight,
        bias=linear_coefficient * result.models.bias + result.stacker.bias,
        prototypes=result.models.prototypes,
        class_starts=result.models.class_starts,
        vote_weight=np.array([prototype_coefficient]),
    )
    return head, result


def compute_out_of_fold_distances(
    offsets: FloatArray, row_indices: IntArray, fold_models: list[_HeadModels], context: FitContext
) -> FloatArray:
    """Return distances [out-of-fold rows] for the centered embeddings of row_indices."""
    folds = iterate_folds(row_indices, context)
    return np.concatenate(
        [
            compute_distances(offsets[held_out_positions], models.prototypes)
            for models, (_, held_out_positions) in zip(fold_models, folds, strict=True)
        ]
    )


def _tune_logistic_regression(
    features: FloatArray, row_indices: IntArray, context: FitContext
) -> tuple[Callable[..., FloatArray], FloatArray]:
    """Return the fit whose strength has the lowest loss on the first fold, and its parameters."""
    task = context.task
    train_rows, held_out_rows = (
        (
            features[positions],
            context.targets[row_indices[positions]],
            context.select_weights(row_indices[positions]),
        )
        for positions in next(iterate_folds(row_indices, context))
    )
    held_out_features, held_out_targets, held_out_weights = held_out_rows
    spectrum = FeatureSpectrum.fit(features, context.seed)
    # The two logits of a binary task share their difference, which halves its penalty.
    strength_factor = 2 if task.is_binary else 1
    best_loss = np.inf
    best_parameters = None
    for strength in _REGULARIZATION_STRENGTHS:
        fit = partial(
            fit_logistic_regression,
            strength=strength_factor * strength,
            task=task,
            spectrum=spectrum,
        )
        parameters = fit(*train_rows, initial_parameters=best_parameters)
        logits = held_out_features @ parameters[:-1] + parameters[-1]
        loss, _ = task.compute_loss_and_gradient(logits, held_out_targets, held_out_weights)
        if loss > best_loss:
            break
        best_loss, best_fit, best_parameters = loss, fit, parameters
    assert best_parameters is not None
    return best_fit, best_parameters


def _fit_models(
    features: FloatArray,
    targets: IntArray,
    row_weights: FloatArray | None,
    fit_linear: _LinearFit,
    context: FitContext,
) -> _HeadModels:
    rng = np.random.default_rng(context.seed)
    task = context.task
    rows_per_prototype = max(_MIN_ROWS_PER_PROTOTYPE, len(targets) / _MAX_PROTOTYPE_COUNT)
    prototypes_by_class = []
    for class_index in range(task.output_size):
        class_rows = np.flatnonzero(task.has_label(class_index, targets))
        if row_weights is not None and len(class_rows):
            class_rows = class_rows[_sample_by_weight(row_weights[class_rows], rng)]
        prototypes_by_class.append(_fit_prototypes(features[class_rows], rows_per_prototype, rng))
    class_starts = np.cumsum([0, *map(len, prototypes_by_class[:-1])])
    parameters = fit_linear(features, targets, row_weights)
    prototypes = np.concatenate(prototypes_by_class)
    return _HeadModels(parameters[:-1], parameters[-1], prototypes, class_starts)


def _fit_lda(features: FloatArray, targets: IntArray, row_weights: FloatArray | None) -> FloatArray:
    """Return LDA's parameters, from one pooled covariance.

    scikit-learn's estimator computes a covariance for each class: 20 s at 5,000 classes.
    """
    row_counts = np.bincount(targets, row_weights)
    means = _sum_rows(features, targets, row_weights) / row_counts[:, None].astype(np.float32)
    residuals = features - means[targets]
    if row_weights is not None:
        residuals *= np.sqrt(row_weights)[:, None]
    covariance = (residuals.T @ residuals / len(targets)).astype(float)
    shrinkage_target = covariance.diagonal().mean() * np.eye(len(covariance))
    covariance += _LDA_SHRINKAGE * (shrinkage_target - covariance)
    weight = np.linalg.pinv(covariance, hermitian=True) @ means.T
    bias = np.log(row_counts / len(targets)) - 0.5 * (means.T * weight).sum(axis=0)
    return np.vstack([weight, bias], dtype=np.float32)


def _sum_rows(
    features: FloatArray, group_indices: IntArray, row_weights: FloatArray | None = None
) -> FloatArray:
    """Return the sum [groups, features] of each group's rows, many times as fast as np.add.at."""
    row_count = len(group_indices)
    weights = np.ones(row_count) if row_weights is None else row_weights
    membership = sparse.csc_array(
        (weights.astype(features.dtype), group_indices, np.arange(row_count + 1)),
        shape=(group_indices.max() + 1, row_count),
    )
    sums: FloatArray = membership @ features
    return sums


def _sample_by_weight(weights: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return distinct indices into weights, without most of those far below the mean weight.

    Prototypes are unweighted means of this sample. A weighted mean would be close to the embedding
    of its heaviest row, which would reveal much of that row's text.
    """
    expected_count = round(np.minimum(weights / weights.mean(), 1).sum())
    sample_size = min(max(expected_count, _MIN_ROWS_PER_PROTOTYPE), len(weights))
    return rng.choice(len(weights), sample_size, replace=False, p=weights / weights.sum())


def _fit_prototypes(
    features: FloatArray, rows_per_prototype: float, rng: np.random.Generator
) -> FloatArray:
    """Return spherical k-means centers [prototypes, features] for the rows of one class.

    Clusters of one row are dropped, because a saved embedding would reveal much of its text.
    """
    if len(features) == 0:
        return np.zeros((1, features.shape[1]), features.dtype)
    max_row_count = _MAX_PROTOTYPE_COUNT * _MIN_ROWS_PER_PROTOTYPE
    features = features[rng.permutation(len(features))[:max_row_count]]
    min_cluster_size = min(2, len(features))
    centers = features[: max(1, int(len(features) / rows_per_prototype))]
    for _ in range(_KMEANS_ITERATION_COUNT):
        assignments = (features @ centers.T).argmax(axis=1)
        is_large_enough = np.bincount(assignments) >= min_cluster_size
        centers = l2_normalize(_sum_rows(features, assignments)[is_large_enough])
    return centers
