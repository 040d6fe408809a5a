"""Train a classifier: fit the members that the plan chooses, then combine them in an ensemble."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from textlathe.classify.ensemble import Ensemble, MemberResult, build_ensemble, fit_risk_coverage
from textlathe.classify.member_checkpoints import load_member_checkpoint, save_member_checkpoint
from textlathe.classify.members import FitContext, Fitted, Member
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.out_of_scope import OutOfScopeFit, fit_out_of_scope_detector
from textlathe.classify.planning.execution import PlannedMember, execute_plan
from textlathe.classify.preparation import prepare_fit_context
from textlathe.classify.recipe import ClassifierRecipe
from textlathe.data.dataset import LabeledDataset
from textlathe.errors import InputError
from textlathe.inference.scorers.base import get_network
from textlathe.runs.context import RunContext
from textlathe.runs.run_state import RunState
from textlathe.runtime.allocator import trim_heap
from textlathe.runtime.array_types import FloatArray, IntArray
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.formatting import format_count, format_seconds
from textlathe.runtime.hub import ModelUnavailableError
from textlathe.runtime.time_budget import TimeBudget
from textlathe.tasks.objective_metrics import METRICS

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class ClassifierRun:
    """A finished training run, from which the model and its results are built."""

    dataset: LabeledDataset
    context: FitContext
    recipe: ClassifierRecipe  # lists the members as they actually ran
    ensemble: Ensemble
    out_of_scope: OutOfScopeFit
    options: ClassifierOptions


def train_classifier(
    dataset: LabeledDataset,
    validation: LabeledDataset | None,
    options: ClassifierOptions,
    run_context: RunContext,
) -> ClassifierRun:
    """Train in the main process, resuming after any members that the run state records.

    In a distributed run, every other process must call run_worker_process meanwhile.
    """
    recipe, context = prepare_fit_context(dataset, validation, options, run_context)
    _log_start(context)
    results: list[MemberResult] = []

    def train_member(planned: PlannedMember) -> float:
        context.logger.log_info(planned.member.name)
        result = _load_or_fit_member(planned, context, run_context.run_state)
        unique_name = _make_unique_name(result.name, [earlier.name for earlier in results])
        results.append(replace(result, name=unique_name))
        fitted = result.fitted
        network = _get_gpu_network(fitted, context)
        if network is not None:
            network.cpu()  # the next member gets the whole GPU
        _log_result(result, context)
        logits, targets = _select_evaluated_rows(fitted, context)
        return context.task.compute_score(logits, targets, context.metric)

    execute_plan(context.planning, recipe, options, run_context, train_member)
    context.distributed.broadcast_object(None)  # ends run_worker_process
    if not results:
        raise InputError(
            "No pretrained encoder is available: none is cached, and none could be downloaded. "
            "Pass --model ngram or --encoder DIRECTORY."
        )

    recipe = recipe.replace(members=tuple(result.fitted.member for result in results))
    ensemble = build_ensemble(results, context, recipe)
    out_of_scope = fit_out_of_scope_detector(ensemble, context)
    # min_accuracy also abstains on the flagged rows, which changes both coverage and accuracy.
    risk_coverage = fit_risk_coverage(
        ensemble.task, ensemble.stacked, context, is_rejected=out_of_scope.is_out_of_scope
    )
    ensemble = replace(ensemble, risk_coverage=risk_coverage)
    for result in results:
        network = _get_gpu_network(result.fitted, context)
        if network is not None and result.name in ensemble.member_weights:
            network.to(context.device.torch_device)
    return ClassifierRun(dataset, context, recipe, ensemble, out_of_scope, options)


def run_worker_process(
    dataset: LabeledDataset,
    validation: LabeledDataset | None,
    options: ClassifierOptions,
    run_context: RunContext,
) -> None:
    """Take part in fitting each member that the main process broadcasts, until it sends None."""
    distributed = run_context.distributed
    # The main process alone keeps time, prints and writes files.
    worker_context = RunContext(
        budget=TimeBudget(), logger=ProgressLogger(verbose=False), distributed=distributed
    )
    _, context = prepare_fit_context(dataset, validation, options, worker_context)
    member: Member | None
    while member := distributed.broadcast_object(None):
        with suppress(ModelUnavailableError):  # the main process then plans without the model
            member.fit(context)


def _load_or_fit_member(
    planned: PlannedMember, context: FitContext, run_state: RunState
) -> MemberResult:
    member = planned.member
    member_index = planned.member_index
    result = load_member_checkpoint(member_index, run_state, context.hardware.device_name)
    if result is not None:
        return result

    if member_index:
        trim_heap()  # releases the previous member's temporary memory
    budget = context.budget
    # Recorded, so that a resumed member's duration includes the time before the interruption.
    start_seconds = run_state.get_or_compute(
        f"start {member_index}", lambda: budget.elapsed_seconds
    )
    if member.capabilities.is_distributed:
        context.distributed.broadcast_object(member)
    fitted = member.fit(replace(context, member_index=member_index, deadline=planned.deadline))
    fitted = replace(fitted, member=fitted.member.record_revision())
    end_seconds = budget.elapsed_seconds
    result = MemberResult(
        name=member.name,
        fitted=fitted,
        reason=planned.reason,
        seconds=end_seconds - start_seconds,
        finished_at=end_seconds,
    )
    save_member_checkpoint(result, member_index, run_state)
    return result


def _select_evaluated_rows(fitted: Fitted, context: FitContext) -> tuple[FloatArray, IntArray]:
    """Return the member's out-of-fold logits and targets on the rows that metrics cover."""
    is_evaluated = context.splits.is_evaluated[fitted.out_of_fold_indices]
    row_indices = fitted.out_of_fold_indices[is_evaluated]
    return fitted.out_of_fold_logits[is_evaluated], context.targets[row_indices]


def _get_gpu_network(fitted: Fitted, context: FitContext) -> nn.Module | None:
    """Return the member's torch network if the run uses a GPU."""
    if context.hardware.is_cpu:
        return None
    from torch import nn

    network = get_network(fitted.scorer)
    return network if isinstance(network, nn.Module) else None


def _make_unique_name(name: str, existing_names: Collection[str]) -> str:
    """Return the first of name, name-2, name-3, ... that is not in existing_names."""
    unique_name = name
    suffix = 1
    while unique_name in existing_names:
        suffix += 1
        unique_name = f"{name}-{suffix}"
    return unique_name


def _log_start(context: FitContext) -> None:
    world_size = context.distributed.world_size
    processes = f", in each of {world_size} processes" if world_size > 1 else ""
    language = " The text is not all English." if context.planning.dataset.is_multilingual else ""
    context.logger.log_info(f"Training on {context.hardware}{processes}.{language}")


def _log_result(result: MemberResult, context: FitContext) -> None:
    fitted = result.fitted
    metric = METRICS[context.metric]
    logits, targets = _select_evaluated_rows(fitted, context)
    value = context.task.compute_summary_metrics(logits, targets)[context.metric]
    context.logger.log_info(
        f"  trained on {format_count(fitted.train_row_count, 'row')} in "
        f"{format_seconds(result.seconds)}; {metric.display_name} {metric.format_value(value)} "
        f"on {format_count(len(targets), 'held-out row')}"
    )
