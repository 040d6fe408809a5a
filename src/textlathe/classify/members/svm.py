"""Fit one-vs-rest linear SVMs for all classes at once, by block coordinate descent on the dual.

The objective is that of scikit-learn's LinearSVC: the squared hinge loss with an L2 penalty.
liblinear updates one row of one class at a time. Here a step updates a block of rows for every
class, with two sparse products. That is 3 times as fast on 77 classes. It also needs no global
random state, so concurrent fits are reproducible, and no import of scikit-learn.

The dual variables are signed, so that weight = features.T @ duals.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

# These are the kernels behind `@`. They add to an existing array, whereas `@` would allocate and
# add a whole [features, classes] matrix for each block.
from scipy.sparse._sparsetools import csc_matvecs, csr_matvecs

from textlathe.runtime.array_types import BoolArray, FloatArray

_BLOCK_SIZE = 64  # rows
_BLOCK_ITERATION_COUNT = 5
_SKETCH_BITS = 9  # a sketch has 2**9 columns
# The square of a constant feature. A larger one would correlate the rows and slow down the descent.
_BIAS_FEATURE_SQUARE = 0.1
_MIN_COST = 1e-12  # a row's weight can underflow to 0
_MAX_EPOCH_COUNT = 50


class _Block(NamedTuple):
    """Consecutive rows, and the gradient step on their part of the dual objective."""

    rows: slice
    step_sizes: FloatArray  # [rows, 1]
    iteration_matrix: FloatArray  # [rows, rows], the identity minus step_sizes * Hessian


def fit_svm(
    features: sparse.csr_array,
    is_positive: BoolArray,
    row_costs: FloatArray,
    *,
    tolerance: float,
    seed: int,
) -> tuple[FloatArray, FloatArray]:
    """Return the weight [features, classes] and the bias [classes].

    Args:
        features: [rows, features], in float32.
        is_positive: [rows, classes], whether the row belongs to the class.
        row_costs: [rows], the positive factor of each row's loss, which LinearSVC calls C.
        tolerance: An epoch that changes the dual variables by less than this fraction of their
            norm is the last one.
        seed: Determines the order of the rows.
    """
    rng = np.random.default_rng(seed)
    row_count, feature_count = features.shape
    class_count = is_positive.shape[1]
    order = rng.permutation(row_count)
    features, is_positive = features[order], is_positive[order]
    dual_penalties = (0.5 / row_costs[order, None].clip(min=_MIN_COST)).astype(
        np.float32
    )  # [rows, 1]
    blocks = [
        _build_block(features, slice(start, start + _BLOCK_SIZE), dual_penalties, rng)
        for start in range(0, row_count, _BLOCK_SIZE)
    ]

    # How much a row's dual variable adds to the mean score of all rows.
    mean_features = np.full(row_count, 1 / row_count, np.float32) @ features
    mean_products = features @ mean_features + _BIAS_FEATURE_SQUARE  # [rows]

    duals = np.zeros(is_positive.shape, np.float32)
    # Each page of np.zeros would fault twice: when it is first read, and when it is first written.
    weight = np.full((feature_count, class_count), 0, np.float32)
    # The penalty pulls the bias toward this start, the best constant prediction.
    bias = (2 * (row_costs[order] @ is_positive) / row_costs.sum() - 1).astype(np.float32)
    for _ in range(_MAX_EPOCH_COUNT):
        squared_change = 0.0
        mean_score_changes = []
        for block_index in rng.permutation(len(blocks)):
            block = blocks[block_index]
            rows = block.rows
            signs = np.where(is_positive[rows], np.float32(1), np.float32(-1))
            matrix = features.indptr[rows.start : rows.stop + 1], features.indices, features.data
            gradient = bias + dual_penalties[rows] * duals[rows] - signs
            # gradient += features[rows] @ weight
            csr_matvecs(len(signs), feature_count, class_count, *matrix, weight, gradient)
            change = _solve_block(block, gradient, duals[rows], signs)
            # weight += features[rows].T @ change
            csc_matvecs(feature_count, len(signs), class_count, *matrix, change, weight)
            bias += _BIAS_FEATURE_SQUARE * change.sum(axis=0)
            duals[rows] += change
            mean_score_changes.append(mean_products[rows] @ change)
            squared_change += float(np.vdot(change, change))
        if squared_change <= tolerance**2 * np.vdot(duals, duals):
            break
    # Each step shifts all scores toward its own block, which is most of the remaining error.
    # Averaging that shift over the last half epoch is as good as another epoch.
    mean_scores = np.cumsum(mean_score_changes, axis=0)[len(blocks) // 2 :]  # [steps, classes]
    return weight, bias + mean_scores.mean(axis=0) - mean_scores[-1]


def _build_block(
    features: sparse.csr_array, rows: slice, dual_penalties: FloatArray, rng: np.random.Generator
) -> _Block:
    # The exact Gram matrix would take longer than the descent. The gradients are exact, so the
    # error of a sketch affects only the rate of convergence.
    sketch = _compute_count_sketch(features, rows, rng)
    hessian = sketch @ sketch.T + np.diagflat(dual_penalties[rows]) + _BIAS_FEATURE_SQUARE
    step_sizes = 1 / abs(hessian).sum(axis=1, keepdims=True)  # stable by Gershgorin's theorem
    return _Block(rows, step_sizes, np.eye(len(hessian), dtype=np.float32) - step_sizes * hessian)


def _compute_count_sketch(
    features: sparse.csr_array, rows: slice, rng: np.random.Generator
) -> FloatArray:
    """Return dense [rows, 2**_SKETCH_BITS] with about the same inner products as features[rows]."""
    row_starts = features.indptr[rows.start : rows.stop + 1]
    entries = slice(row_starts[0], row_starts[-1])
    # Each block has its own hash function, so that no collision recurs in every step.
    multiplier = rng.integers(2**32, dtype=np.uint32) | 1
    columns = (features.indices[entries].astype(np.uint32) * multiplier) >> (31 - _SKETCH_BITS)
    hashed_features = sparse.csr_array(
        (features.data[entries], columns.view(np.int32), row_starts - row_starts[0]),
        shape=(len(row_starts) - 1, 2 << _SKETCH_BITS),
    ).toarray()
    # The highest bit of a hash is the sign.
    sketch: FloatArray = np.subtract(*np.hsplit(hashed_features, 2))
    return sketch


def _solve_block(
    block: _Block, gradient: FloatArray, duals: FloatArray, signs: FloatArray
) -> FloatArray:
    """Return the change of duals [rows, classes], by accelerated projected gradient descent."""
    # Each dual variable keeps the sign of its target.
    lower_bounds = np.minimum(signs * np.inf, 0) - duals
    upper_bounds = np.maximum(signs * np.inf, 0) - duals
    first_step = -block.step_sizes * gradient
    change: FloatArray = np.minimum(np.maximum(first_step, lower_bounds), upper_bounds)
    previous_change = change
    for iteration in range(_BLOCK_ITERATION_COUNT - 1):
        lookahead = change + iteration / (iteration + 3) * (change - previous_change)
        previous_change = change
        change = block.iteration_matrix @ lookahead + first_step
        change = np.minimum(np.maximum(change, lower_bounds), upper_bounds)
    return change
