"""Fit the linear stacker on the members' out-of-fold logits, and measure what each member adds.

Throughout, member_logits is [members, rows, outputs]. weights [rows] weights the loss of each row,
and the rows that share an element of group_ids [rows] stay in one fold.
"""

from collections.abc import Mapping

import numpy as np
from scipy import optimize, sparse

from textlathe.data.folds import assign_folds
from textlathe.inference.stacker import LinearStacker
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.runtime.thread_pool import limit_blas_threads
from textlathe.tasks.base import Task
from textlathe.tasks.classification import ClassificationTask
from textlathe.tasks.objective_metrics import MetricName

# Gaussian priors toward equal weights and zero bias, which dominate when there are few rows.
_PRIOR_WEIGHT_SUM = 2  # on logits that are scaled to unit variance
_WEIGHT_PRIOR_PRECISION = 1.0
_BIAS_PRIOR_PRECISION = 5.0
_MIN_WEIGHT = 1e-3  # positive, so that a stack of one weak member keeps that member's ranking
_MIN_RELATIVE_LOSS_REDUCTION = 0.003  # a member that reduces the loss by less is redundant
_FOLD_COUNT = 3


def fit_linear_stacker(
    member_logits: FloatArray,
    targets: IntArray,
    task: Task,
    metric: MetricName = "accuracy",
    *,
    weights: FloatArray | None = None,
    group_ids: IntArray | None = None,
) -> LinearStacker:
    """Return the maximum a posteriori stacker, with its bias adjusted for metric."""
    stacker, _ = _minimize_penalized_loss(member_logits, targets, task, weights, group_ids)
    adjustment = task.fit_logit_adjustment(stacker.combine(member_logits), targets, metric, weights)
    return LinearStacker(stacker.weights, stacker.bias + adjustment)


def cross_val_predict_stack(
    member_logits: FloatArray,
    targets: IntArray,
    task: Task,
    metric: MetricName,
    *,
    weights: FloatArray | None = None,
    group_ids: IntArray | None = None,
) -> FloatArray:
    """Return logits [rows, outputs], each row's from a stacker that was fitted without it."""
    logits: FloatArray = member_logits.mean(axis=0)  # remains if there is only one row
    for is_held_out in build_stacking_folds(task.get_stratification_keys(targets), group_ids):
        is_train = ~is_held_out
        stacker = fit_linear_stacker(
            member_logits[:, is_train],
            targets[is_train],
            task,
            metric,
            weights=None if weights is None else weights[is_train],
            group_ids=None if group_ids is None else group_ids[is_train],
        )
        logits[is_held_out] = stacker.combine(member_logits[:, is_held_out])
    return logits


def build_stacking_folds(
    stratification_keys: IntArray, group_ids: IntArray | None
) -> list[BoolArray]:
    """Return a mask of the held-out rows for each stratified fold that is a proper subset."""
    if group_ids is None:
        group_ids = np.arange(len(stratification_keys))
    fold_ids = assign_folds(group_ids, stratification_keys, _FOLD_COUNT)
    masks = (fold_ids == fold_index for fold_index in range(_FOLD_COUNT))
    return [mask for mask in masks if mask.any() and not mask.all()]


def find_redundant_member(
    member_logits: FloatArray,
    targets: IntArray,
    task: Task,
    *,
    required_reductions: Mapping[int, float] | None = None,
    weights: FloatArray | None = None,
) -> int | None:
    """Return the index of the least useful member, if the stack is about as good without it.

    required_reductions has, by member index, a further reduction of the summed loss that the member
    must achieve. A member with -inf is never returned. A tie returns the later member.
    """
    if len(member_logits) == 1:
        return None
    _, full_loss = _minimize_penalized_loss(member_logits, targets, task, weights)
    surpluses = {}
    for index in reversed(range(len(member_logits))):
        required_reduction = (required_reductions or {}).get(index, 0)
        if required_reduction > -np.inf:
            other_logits = np.delete(member_logits, index, axis=0)
            _, ablation_loss = _minimize_penalized_loss(other_logits, targets, task, weights)
            surpluses[index] = ablation_loss - full_loss - required_reduction
    min_surplus = _MIN_RELATIVE_LOSS_REDUCTION * full_loss
    redundant_indices = [index for index, surplus in surpluses.items() if surplus < min_surplus]
    return min(redundant_indices, key=surpluses.__getitem__, default=None)


def compute_metric_gain(
    is_baseline_member: BoolArray,
    member_logits: FloatArray,
    targets: IntArray,
    task: ClassificationTask,
    metric: MetricName,
    *,
    group_ids: IntArray | None = None,
) -> float:
    """Return how much the stack of all members improves on that of the baseline members.

    This is the larger of the gain on targets and the gain that the full stack expects.
    """
    full_logits = cross_val_predict_stack(member_logits, targets, task, metric, group_ids=group_ids)
    baseline_logits = cross_val_predict_stack(
        member_logits[is_baseline_member], targets, task, metric, group_ids=group_ids
    )
    full_score = task.compute_score(full_logits, targets, metric)
    baseline_score = task.compute_score(baseline_logits, targets, metric)
    regret = task.compute_expected_regret(
        task.compute_probabilities(baseline_logits), task.compute_probabilities(full_logits)
    )
    return max(full_score - baseline_score, float(regret.mean()))


def _minimize_penalized_loss(
    member_logits: FloatArray,
    targets: IntArray,
    task: Task,
    weights: FloatArray | None,
    group_ids: IntArray | None = None,
) -> tuple[LinearStacker, float]:
    """Return the fitted stacker, and its summed loss without the penalty."""
    member_count, _, output_size = member_logits.shape
    row_weights = None if weights is None else (weights / weights.mean()).astype(np.float32)
    standardized_logits, scales = _standardize_logits(member_logits, task)
    # The parameter vector is the members' weights followed by the biases.
    part_sizes = [member_count, output_size]
    prior_mean = np.repeat([_PRIOR_WEIGHT_SUM / member_count, 0.0], part_sizes)
    prior_precision = np.repeat([_WEIGHT_PRIOR_PRECISION, _BIAS_PRIOR_PRECISION], part_sizes)

    def build_stacker(parameters: FloatArray) -> LinearStacker:
        member_weights, bias = np.split(parameters.astype(np.float32), [member_count])
        return LinearStacker(member_weights, bias)

    if group_ids is not None:
        # Correlated rows are less evidence. A few templates would otherwise override the prior, and
        # leave a stacker that predicts from its bias alone.
        prior_logits = build_stacker(prior_mean).combine(standardized_logits)
        _, residuals = task.compute_loss_and_gradient(prior_logits, targets, row_weights)
        prior_precision *= _compute_design_effect(residuals, group_ids)

    def compute_penalty(parameters: FloatArray) -> float:
        return float(prior_precision @ (parameters - prior_mean) ** 2)

    def compute_objective(parameters: FloatArray) -> tuple[float, FloatArray]:
        logits = build_stacker(parameters).combine(standardized_logits)
        loss, grad_logits = task.compute_loss_and_gradient(logits, targets, row_weights)
        grad_weights = standardized_logits.reshape(member_count, -1) @ grad_logits.ravel()
        gradient = np.concatenate([grad_weights, grad_logits.sum(axis=0)])
        grad_penalty = 2 * prior_precision * (parameters - prior_mean)
        return loss + compute_penalty(parameters), gradient + grad_penalty

    bounds = [(_MIN_WEIGHT, None)] * member_count + [(None, None)] * output_size
    with limit_blas_threads():  # these matrices are too small to gain from threads
        result = optimize.minimize(
            compute_objective, prior_mean, jac=True, bounds=bounds, options={"ftol": 1e-5}
        )
    stacker = build_stacker(result.x)
    loss = result.fun - compute_penalty(result.x)
    return LinearStacker(stacker.weights / scales, stacker.bias), loss


def _compute_design_effect(residuals: FloatArray, group_ids: IntArray) -> float:
    """Return the factor by which the groups raise the variance of the sum of residuals."""
    residuals = residuals - residuals.mean(axis=0)  # [rows, outputs]
    row_count = len(group_ids)
    _, group_indices = np.unique(group_ids, return_inverse=True)
    ones = np.ones(row_count, residuals.dtype)
    group_sums = sparse.csr_array((ones, (group_indices, np.arange(row_count)))) @ residuals
    independent_variance = np.square(residuals).sum()
    if not independent_variance:
        return 1.0
    return max(float(np.square(group_sums).sum() / independent_variance), 1.0)


def _standardize_logits(member_logits: FloatArray, task: Task) -> tuple[FloatArray, FloatArray]:
    """Return logits of unit variance, so that one prior suits all members, and their scales."""
    standardized_logits = np.empty(member_logits.shape, np.float32)
    scales = np.empty(len(member_logits), np.float32)
    # One member at a time, because the temporaries are large with thousands of classes.
    for index, logits in enumerate(member_logits):
        standardized_logits[index] = task.center_logits(logits)
        scales[index] = standardized_logits[index].std() + np.float32(1e-6)
    standardized_logits /= scales[:, None, None]
    return standardized_logits, scales
