"""Fit an L2-penalized linear model on dense features by preconditioned L-BFGS, in float32.

It reaches the loss of scikit-learn's LogisticRegression in a third of the iterations, and fits all
labels of a multi-label task with the same matrix products.

Throughout, parameters are [features + 1, outputs], with the bias in the last row.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.tasks.base import Task

_SPECTRUM_RANK = 128
_SPECTRUM_ROW_COUNT = 2000
# A row's curvature is about its absolute residual, times this factor.
_CURVATURE_FACTOR = 0.3
_MIN_CURVATURE = 1e-6  # for a label whose rows are all fitted
_PRECONDITIONER_INTERVAL = 3  # in iterations; an update costs half an iteration
_HISTORY_SIZE = 8
_MAX_ITERATION_COUNT = 60
_MAX_LINE_SEARCH_COUNT = 12
_BACKTRACKING_FACTOR = 0.3
# An iteration that lowers the objective by less than this fraction of the penalty is the last one.
_TOLERANCE = 0.005


@dataclass(frozen=True)
class FeatureSpectrum:
    """The principal directions of the features. They affect only the rate of convergence."""

    directions: FloatArray  # [features, rank]
    variances: FloatArray  # [rank, 1]
    residual_variance: float  # the mean over all other directions

    @classmethod
    def fit(cls, features: FloatArray, seed: int) -> Self:
        """Estimate the spectrum of centered features [rows, features] with a randomized SVD."""
        rng = np.random.default_rng(seed)
        sample = features[rng.permutation(len(features))[:_SPECTRUM_ROW_COUNT]]
        basis = np.linalg.qr(sample.T @ (sample @ sample[:_SPECTRUM_RANK].T)).Q
        projections = sample @ basis
        variances, rotation = np.linalg.eigh(projections.T @ projections / len(sample))
        residual = float(np.vdot(sample, sample) / len(sample) - variances.sum())
        residual_rank = max(basis.shape[0] - basis.shape[1], 1)
        return cls(basis @ rotation, variances.clip(0)[:, None], max(residual, 0) / residual_rank)


class _Point(NamedTuple):
    parameters: FloatArray
    logits: FloatArray  # [rows, outputs]
    residuals: FloatArray  # [rows, outputs], the gradient of the loss with respect to logits
    penalty: float
    objective: float


def fit_logistic_regression(
    features: FloatArray,
    targets: IntArray,
    row_weights: FloatArray | None,
    *,
    strength: float,
    task: Task,
    spectrum: FeatureSpectrum,
    initial_parameters: FloatArray | None = None,
) -> FloatArray:
    """Return the parameters that minimize task's summed loss + strength / 2 * |weight|^2."""

    def compute_logits(parameters: FloatArray) -> FloatArray:
        logits: FloatArray = features @ parameters[:-1] + parameters[-1]
        return logits

    def evaluate_point(parameters: FloatArray, logits: FloatArray) -> _Point:
        loss, residuals = task.compute_loss_and_gradient(logits, targets, row_weights)
        penalty = strength / 2 * float(np.vdot(parameters[:-1], parameters[:-1]))
        return _Point(parameters, logits, residuals, penalty, loss + penalty)

    def compute_gradient(point: _Point) -> FloatArray:
        weight_gradient = features.T @ point.residuals + strength * point.parameters[:-1]
        return np.vstack([weight_gradient, point.residuals.sum(axis=0)])

    def search_line(start: _Point, direction: FloatArray, is_scaled: bool) -> _Point:
        """Backtrack to the first point below start, or unless is_scaled to the lowest point."""
        logit_direction = compute_logits(direction)
        best = start
        for step_size in (_BACKTRACKING_FACTOR**index for index in range(_MAX_LINE_SEARCH_COUNT)):
            candidate = evaluate_point(
                start.parameters + step_size * direction, start.logits + step_size * logit_direction
            )
            if candidate.objective < best.objective:
                best = candidate
            if best is not start and (is_scaled or best is not candidate):
                break
        return best

    if initial_parameters is None:
        initial_parameters = np.zeros((features.shape[1] + 1, task.output_size), np.float32)
        initial_parameters[-1] = task.compute_initial_bias(targets, row_weights)
    point = evaluate_point(initial_parameters, compute_logits(initial_parameters))
    gradient = compute_gradient(point)
    history: deque[tuple[FloatArray, FloatArray]] = deque(maxlen=_HISTORY_SIZE)
    for iteration in range(_MAX_ITERATION_COUNT):
        # The first step changes the curvature most.
        if iteration == 0 or iteration % _PRECONDITIONER_INTERVAL == 1:
            precondition = _build_preconditioner(features, point.residuals, strength, spectrum)
        direction = _compute_direction(gradient, history, precondition)
        previous_point, previous_gradient = point, gradient
        point = search_line(point, direction, is_scaled=bool(history))
        decrease = previous_point.objective - point.objective
        # A step without history is too short to indicate convergence.
        if decrease <= (_TOLERANCE * point.penalty if history else 0):
            break
        gradient = compute_gradient(point)
        step = point.parameters - previous_point.parameters
        gradient_change = gradient - previous_gradient
        if np.vdot(step, gradient_change) > 0:  # which only rounding errors can violate
            history.append((step, gradient_change))
    return point.parameters


def _build_preconditioner(
    features: FloatArray, residuals: FloatArray, strength: float, spectrum: FeatureSpectrum
) -> Callable[[FloatArray], FloatArray]:
    """Return a function that multiplies parameters by an approximate inverse of the Hessian.

    For each output, the rows have a total curvature and a curvature-weighted center, around which
    they are assumed to vary as all rows do.
    """
    row_curvatures = abs(residuals)
    totals = row_curvatures.sum(axis=0) + _MIN_CURVATURE  # [outputs]
    centers = features.T @ row_curvatures / totals  # [features, outputs]
    curvatures = _CURVATURE_FACTOR * totals
    residual_scales = 1 / (spectrum.residual_variance * curvatures + strength)  # [outputs]
    extra_scales = 1 / (spectrum.variances * curvatures + strength) - residual_scales

    def precondition(parameters: FloatArray) -> FloatArray:
        weight = parameters[:-1] - centers * parameters[-1]
        coordinates = spectrum.directions.T @ weight  # [rank, outputs]
        weight = residual_scales * weight + spectrum.directions @ (extra_scales * coordinates)
        return np.vstack([weight, parameters[-1] / curvatures - (centers * weight).sum(axis=0)])

    return precondition


def _compute_direction(
    gradient: FloatArray,
    history: deque[tuple[FloatArray, FloatArray]],
    precondition: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Run the two-loop recursion of L-BFGS. history holds steps and their gradient changes."""
    direction = -gradient
    coefficients = []
    for step, change in reversed(history):
        coefficients.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= coefficients[-1] * change
    direction = precondition(direction)
    if history:
        step, change = history[-1]
        direction *= np.vdot(step, change) / np.vdot(change, precondition(change))
    for (step, change), coefficient in zip(history, reversed(coefficients), strict=True):
        direction += (coefficient - np.vdot(change, direction) / np.vdot(step, change)) * step
    return direction
