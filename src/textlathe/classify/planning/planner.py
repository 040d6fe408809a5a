"""Build the plan: the stages that members declare, in order, each with its share of the time.

The planner knows members only through their capabilities, their stages and their costs. Everything
here is pure; execution.py adds the clock and the training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from textlathe.classify.members import Member, select_member_classes
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.stages import Choice, PlanRequest, PlanStage, create_fixed_stage
from textlathe.classify.planning.state import PlannerState
from textlathe.errors import InputError
from textlathe.runtime.formatting import format_count, format_seconds

_MIN_COST_SECONDS = 1e-9  # avoids a division by zero if members report no cost


class PlanEntry(NamedTuple):
    """A stage, and the class of the member that it yields."""

    member_class: type[Member]
    stage: PlanStage


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A table of stages, and the rules that apply across them.

    Attributes:
        context: The data and the machine for which the plan was built.
        entries: The stages in execution order.
        is_mandatory: Whether the user listed the members, which then run even after the budget.
        reads_all_rows: Whether members read every row that fits in memory, whatever the time.
    """

    context: PlanningContext
    entries: tuple[PlanEntry, ...]
    is_mandatory: bool
    reads_all_rows: bool = False

    def choose_member(
        self, entry: PlanEntry, state: PlannerState, remaining_seconds: float
    ) -> Choice:
        """Return the outcome of one stage, when remaining_seconds are left for all stages."""
        slowdown = state.compute_slowdown(entry.member_class.kind, self.context.policy.budget)
        seconds = entry.stage.budget_fraction * max(remaining_seconds, 0) / slowdown
        if self._is_out_of_time(entry, state, remaining_seconds):
            return Choice(None, "The time budget is used up.")
        choice = entry.stage.choose(state, seconds)
        member = choice.member
        if member is None:
            return choice
        if member.pretrained_model in state.unavailable_models:
            return Choice(None, f"The model {member.pretrained_model} is unavailable.")
        min_row_count = self.context.min_row_count
        if (
            entry.stage.skip_if_over_budget
            and member.replace(rows=min_row_count).cost(self.context) > seconds
        ):
            return Choice(
                None,
                f"The {format_count(min_row_count, 'row')} that cover the holdout and every class "
                f"take longer than the {format_seconds(seconds)} allotted.",
            )
        if self.reads_all_rows:
            return replace(choice, member=member.limit_rows(self.context, self.context.row_count))
        return choice

    def _is_out_of_time(
        self, entry: PlanEntry, state: PlannerState, remaining_seconds: float
    ) -> bool:
        if self.is_mandatory or not state.history:  # a model needs at least one member
            return False
        if entry.member_class.capabilities.needs_torch:
            return remaining_seconds < self.context.policy.budget.min_torch_stage_seconds
        return remaining_seconds < 0


def build_plan(context: PlanningContext, options: ClassifierOptions) -> Plan:
    """Return the plan for the kinds that --model names, or else for the default kinds."""
    is_requested = bool(options.models)
    member_classes = select_member_classes(options.models)
    if is_requested:
        _validate_capabilities(member_classes, context)
    member_classes = [
        member_class
        for member_class in member_classes
        if member_class.capabilities.get_incompatibility(context.dataset) is None
        and (context.has_torch or not member_class.capabilities.needs_torch)
    ]
    all_capabilities = [member_class.capabilities for member_class in member_classes]
    encoders = tuple(name for name in options.encoders if name not in context.decoders)
    transformers = tuple(name for name in encoders if not context.encoders[name].is_static)
    has_only_static_tables = bool(encoders) and not transformers
    request = PlanRequest(
        context=context,
        is_requested=is_requested,
        requested_encoders=encoders,
        includes_fine_tuning=not has_only_static_tables
        and any(each.fine_tunes_encoder for each in all_capabilities),
    )
    is_budget_reserved = is_requested and any(each.reserves_budget for each in all_capabilities)

    entries = []
    for member_class, capabilities in zip(member_classes, all_capabilities, strict=True):
        multiplier = 1.0
        if is_budget_reserved and capabilities.backbone and not capabilities.reserves_budget:
            multiplier = context.policy.budget.shared_fraction_multiplier
        member_request = request
        if capabilities.needs_transformer and capabilities.backbone == "encoder":
            if has_only_static_tables:
                continue
            member_request = replace(request, requested_encoders=transformers)
        for stage in member_class.build_stages(member_request):
            scaled_stage = replace(stage, budget_fraction=multiplier * stage.budget_fraction)
            entries.append(PlanEntry(member_class, scaled_stage))
    entries.sort(key=lambda entry: entry.stage.runs_last)
    # No time is saved for a stage that only uses what is left.
    last_index = sum(not entry.stage.runs_last for entry in entries) - 1
    entries[last_index:] = [
        PlanEntry(member_class, replace(stage, budget_fraction=1))
        for member_class, stage in entries[last_index:]
    ]
    return Plan(
        context=context,
        entries=tuple(entries),
        is_mandatory=is_requested,
        reads_all_rows=is_requested and not context.is_timed,
    )


def build_recipe_plan(context: PlanningContext, members: Sequence[Member]) -> Plan:
    """Return the plan for a recipe's members, which share the time in proportion to their costs."""
    _validate_capabilities([type(member) for member in members], context)
    costs = [member.cost(context) + _MIN_COST_SECONDS for member in members]
    entries = []
    for index, member in enumerate(members):
        budget_fraction = costs[index] / sum(costs[index:])
        stage = create_fixed_stage(member, "The recipe lists this member.", budget_fraction)
        entries.append(PlanEntry(type(member), stage))
    return Plan(context=context, entries=tuple(entries), is_mandatory=True)


def _validate_capabilities(
    member_classes: Sequence[type[Member]], context: PlanningContext
) -> None:
    for member_class in member_classes:
        incompatibility = member_class.capabilities.get_incompatibility(context.dataset)
        if incompatibility is not None:
            raise InputError(f"The model {member_class.kind!r} {incompatibility}.")
