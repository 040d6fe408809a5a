"""Select which of the fitted members to keep, and fit the stacker that combines them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from textlathe.classify.members import FitContext, Fitted, Member
from textlathe.classify.planning.retention import compute_required_reductions, find_large_encoders
from textlathe.classify.recipe import ClassifierRecipe
from textlathe.classify.stacking import (
    build_stacking_folds,
    compute_metric_gain,
    cross_val_predict_stack,
    find_redundant_member,
    fit_linear_stacker,
)
from textlathe.classify.stacking_config import StackingConfig
from textlathe.inference.stacker import Stacker
from textlathe.runtime.array_types import BoolArray, FloatArray, IntArray
from textlathe.tasks.calibration import RiskCoverageCurve
from textlathe.tasks.classification import ClassificationTask
from textlathe.training.history import TrainingCurves

_MIN_INFLUENCE = 1e-9  # avoids a division by zero if all logits are constant


@dataclass(frozen=True, kw_only=True)
class MemberResult:
    """A fitted member, with what the run recorded about it."""

    name: str  # unique within the run
    fitted: Fitted
    reason: str  # one sentence on why the planner chose it
    seconds: float  # the duration of its fit
    finished_at: float  # in the budget's elapsed seconds

    def get_logits(self, row_indices: IntArray) -> FloatArray:
        """Return the out-of-fold logits of row_indices, all of which the member must have."""
        return self.fitted.out_of_fold_logits[self.find_positions(row_indices)]

    def find_positions(self, row_indices: IntArray) -> IntArray:
        """Return the position of each of row_indices in the member's out_of_fold_indices."""
        known_indices = self.fitted.out_of_fold_indices
        order = np.argsort(known_indices)
        return order[np.searchsorted(known_indices, row_indices, sorter=order)]


class StackingData(NamedTuple):
    """The rows on which the stacker was fitted: those that all kept members scored out of fold."""

    row_indices: IntArray
    member_logits: FloatArray  # [kept members, rows, output_size]
    stack_logits: FloatArray  # [rows, output_size], cross-fitted


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The members of a run, the stacker, and their out-of-fold logits.

    Attributes:
        member_results: Every member that was trained, including those that were dropped.
        member_weights: The influence on the linear stack of each kept member. They sum to 1.
        stacker: Combines the logits of the kept members.
        task: The task, with decision thresholds that were fitted on the stack's logits.
        risk_coverage: The stack's accuracy as a function of a confidence threshold.
        evaluation_indices: The rows on which members are compared: those that all of them scored
            out of fold.
        member_logits: Their logits there, as [member_results, rows, output_size].
        stack_logits: The stack's cross-fitted logits there, as [rows, output_size].
        curve: The learning curves of a meta-network, or None for a linear stacker.
        stacked: The stacker's training data, whose rows include evaluation_indices.
    """

    member_results: list[MemberResult]
    member_weights: dict[str, float]
    stacker: Stacker
    task: ClassificationTask
    risk_coverage: RiskCoverageCurve
    evaluation_indices: IntArray
    member_logits: FloatArray
    stack_logits: FloatArray
    curve: TrainingCurves | None
    stacked: StackingData


def build_ensemble(
    results: list[MemberResult], context: FitContext, recipe: ClassifierRecipe
) -> Ensemble:
    """Drop the members that add too little, and stack the others."""
    task = context.task
    uses_meta_network = recipe.stack.kind == "network"
    kept_results = _prune_large_encoders(results, context, recipe.large_gain)
    if not uses_meta_network:  # which learns what to ignore
        kept_results = _prune_redundant_members(kept_results, context)
    row_indices, logits = _gather_evaluated_logits(kept_results, context)
    targets = context.targets[row_indices]
    row_weights = context.select_weights(row_indices)
    group_ids = context.splits.group_ids[row_indices]

    linear_stacker = fit_linear_stacker(
        logits, targets, task, context.metric, weights=row_weights, group_ids=group_ids
    )
    logit_scales = task.center_logits(logits).std(axis=(1, 2))  # [kept members]
    influences = linear_stacker.weights * logit_scales + _MIN_INFLUENCE
    weights = (influences / influences.sum()).tolist()
    stacker: Stacker = linear_stacker
    curve = None
    if uses_meta_network:
        stacker, stack_logits, curve = _cross_fit_meta_network(
            logits, row_indices, recipe.stack, context
        )
    else:
        stack_logits = cross_val_predict_stack(
            logits, targets, task, context.metric, weights=row_weights, group_ids=group_ids
        )

    task = task.fit_thresholds(stack_logits, targets, context.metric, row_weights)
    stacked = StackingData(row_indices, logits, stack_logits)
    evaluation_indices, member_logits = _gather_evaluated_logits(results, context)
    return Ensemble(
        member_results=results,
        member_weights={
            result.name: weight for result, weight in zip(kept_results, weights, strict=True)
        },
        stacker=stacker,
        task=task,
        risk_coverage=fit_risk_coverage(task, stacked, context),
        evaluation_indices=evaluation_indices,
        member_logits=member_logits,
        stack_logits=stack_logits[np.isin(row_indices, evaluation_indices)],
        curve=curve,
        stacked=stacked,
    )


def fit_risk_coverage(
    task: ClassificationTask,
    stacked: StackingData,
    context: FitContext,
    is_rejected: BoolArray | None = None,
) -> RiskCoverageCurve:
    """Return the stack's curve. is_rejected marks the rows of stacked that are never answered."""
    probabilities = task.compute_probabilities(stacked.stack_logits.astype(float))
    return RiskCoverageCurve.fit(
        task.compute_confidence(probabilities),
        task.is_correct(probabilities, context.targets[stacked.row_indices]),
        group_ids=context.splits.group_ids[stacked.row_indices],
        is_rejected=is_rejected,
    )


def gather_common_logits(results: Sequence[MemberResult]) -> tuple[IntArray, FloatArray]:
    """Return the rows that all results scored out of fold, and logits [results, rows, outputs]."""
    index_arrays = (result.fitted.out_of_fold_indices for result in results)
    row_indices = np.sort(reduce(np.intersect1d, index_arrays))
    return row_indices, np.stack([result.get_logits(row_indices) for result in results])


def _gather_evaluated_logits(
    results: Sequence[MemberResult], context: FitContext
) -> tuple[IntArray, FloatArray]:
    """Return the part of gather_common_logits that represents new data, such as the latest rows."""
    row_indices, logits = gather_common_logits(results)
    is_evaluated = context.splits.is_evaluated[row_indices]
    return row_indices[is_evaluated], logits[:, is_evaluated]


def _prune_large_encoders(
    results: list[MemberResult], context: FitContext, min_gain: float
) -> list[MemberResult]:
    """Return results without the large encoders, unless together they add min_gain."""
    row_indices, logits = _gather_evaluated_logits(results, context)
    large_indices = find_large_encoders(_get_members(results), context.planning)
    if not min_gain or not large_indices:
        return results
    is_small = np.ones(len(results), bool)
    is_small[large_indices] = False
    targets = context.targets[row_indices]
    gain = compute_metric_gain(
        is_small,
        logits,
        targets,
        context.task,
        context.metric,
        group_ids=context.splits.group_ids[row_indices],
    )
    if gain >= min_gain:
        return results
    context.logger.log_warning(
        f"The large encoders add {100 * gain:.2f} points, so the model is saved without "
        "them, and is several times as fast. To keep them, pass --set large_gain=0."
    )
    return list(compress(results, is_small))


def _prune_redundant_members(
    results: list[MemberResult], context: FitContext
) -> list[MemberResult]:
    """Drop the least useful member repeatedly, until each remaining one improves the stack."""
    kept_results = list(results)
    while True:
        # Gathered again each time: dropping a network can widen the rows beyond the holdout.
        row_indices, logits = _gather_evaluated_logits(kept_results, context)
        required_reductions = compute_required_reductions(
            _get_members(kept_results), context.planning, len(row_indices)
        )
        redundant_index = find_redundant_member(
            logits,
            context.targets[row_indices],
            context.task,
            required_reductions=required_reductions,
            weights=context.select_weights(row_indices),
        )
        if redundant_index is None:
            return kept_results
        del kept_results[redundant_index]


def _get_members(results: Sequence[MemberResult]) -> list[Member]:
    return [result.fitted.member for result in results]


def _cross_fit_meta_network(
    logits: FloatArray, row_indices: IntArray, config: StackingConfig, context: FitContext
) -> tuple[Stacker, FloatArray, TrainingCurves | None]:
    """Return a meta-network for all rows, cross-fitted logits, and the last fold's curves."""
    from textlathe.classify.meta_network import fit_meta_network  # imports torch

    task = context.task
    targets = context.targets[row_indices]
    group_ids = context.splits.group_ids[row_indices]

    def fit_fold(is_held_out: BoolArray) -> tuple[Stacker, TrainingCurves]:
        train_logits = logits[:, ~is_held_out]
        train_targets = targets[~is_held_out]
        validation = (logits[:, is_held_out], targets[is_held_out]) if is_held_out.any() else None
        weights = context.select_weights(row_indices[~is_held_out])
        initial_stacker = fit_linear_stacker(
            train_logits,
            train_targets,
            task,
            context.metric,
            weights=weights,
            group_ids=group_ids[~is_held_out],
        )
        return fit_meta_network(
            train_logits,
            train_targets,
            initial_stacker,
            config,
            task,
            context.seed,
            validation,
            weights=weights,
        )

    stack_logits = logits.mean(axis=0)  # remains for rows that are in no fold
    curve = None
    for is_held_out in build_stacking_folds(task.get_stratification_keys(targets), group_ids):
        fold_stacker, curve = fit_fold(is_held_out)
        stack_logits[is_held_out] = fold_stacker.combine(logits[:, is_held_out])
    stacker, _ = fit_fold(np.zeros(len(targets), bool))
    return stacker, stack_logits, curve
