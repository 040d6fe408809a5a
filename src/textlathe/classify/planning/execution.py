"""Run a plan's stages in order, and record each decision so that a resumed run repeats it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypedDict

from textlathe.classify.members import Member, parse_member
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.budget import compute_remaining_seconds
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.planner import Plan, PlanEntry, build_plan, build_recipe_plan
from textlathe.classify.planning.state import MemberFitted, ModelUnavailable, PlannerState
from textlathe.classify.recipe import ClassifierRecipe, apply_member_overrides
from textlathe.runs.context import RunContext
from textlathe.runtime.hub import ModelUnavailableError
from textlathe.runtime.time_budget import TimeBudget


@dataclass(frozen=True, kw_only=True)
class PlannedMember:
    """A member that the planner has decided to train."""

    member: Member  # with the user's overrides
    reason: str
    member_index: int  # the number of members that were trained before it
    deadline: float | None  # in the budget's elapsed seconds; None if the run is not timed


class _Decision(TypedDict):
    """A stage's entry in the run state."""

    member: dict[str, Any] | None  # None if the stage is skipped
    reason: str
    deadline: float | None


def execute_plan(
    context: PlanningContext,
    recipe: ClassifierRecipe,
    options: ClassifierOptions,
    run_context: RunContext,
    train_member: Callable[[PlannedMember], float],
) -> None:
    """Plan the members one at a time, or take those of recipe, and call train_member for each.

    train_member returns the member's out-of-fold score, where greater is better. If it raises
    ModelUnavailableError for a model that the user did not name, the stage chooses again.
    """
    if recipe.members:
        plan = build_recipe_plan(context, recipe.members)
    else:
        plan = build_plan(context, options)
    run_state = run_context.run_state
    budget = run_context.budget
    state = PlannerState()
    last_skip = None
    for stage_index, entry in enumerate(plan.entries):
        key = f"stage {stage_index}"
        decide = partial(_make_decision, plan, entry, options, budget)
        decision: _Decision = run_state.get_or_compute(key, partial(decide, state))
        while decision["member"] is not None:
            member = parse_member(decision["member"])
            planned = PlannedMember(
                member=member,
                reason=decision["reason"],
                member_index=len(state.history),
                deadline=decision["deadline"],
            )
            start_seconds = budget.elapsed_seconds
            try:
                score = train_member(planned)
            except ModelUnavailableError as error:
                if recipe.members or options.encoders:
                    raise
                run_context.logger.log_warning(f"{error} The plan goes on without it.")
                state = state.update(ModelUnavailable(error.model))
                decision = decide(state)
                run_state.put(key, decision)
            else:
                seconds = budget.elapsed_seconds - start_seconds
                # A resumed run loads the member from its checkpoint, in no time.
                seconds = run_state.get_or_compute(f"{key} seconds", partial(float, seconds))
                event = MemberFitted(
                    member=member,
                    score=score,
                    estimated_seconds=member.cost(context),
                    measured_seconds=seconds if context.is_timed else None,
                )
                state = state.update(event)
                break
        # The stages of one kind are often skipped for the same reason.
        skip = (entry.member_class, decision["reason"])
        if decision["member"] is None and skip != last_skip:
            run_context.logger.log_info(f"Skipped {entry.stage.name}. {decision['reason']}")
            last_skip = skip


def _make_decision(
    plan: Plan,
    entry: PlanEntry,
    options: ClassifierOptions,
    budget: TimeBudget,
    state: PlannerState,
) -> _Decision:
    context = plan.context
    remaining_seconds = compute_remaining_seconds(context, state, budget)
    choice = plan.choose_member(entry, state, remaining_seconds)
    if choice.member is None:
        return _Decision(member=None, reason=choice.reason, deadline=None)
    deadline = None
    if context.is_timed:
        max_fraction = entry.stage.budget_fraction * context.policy.budget.deadline_tolerance
        deadline = budget.elapsed_seconds + remaining_seconds * min(max_fraction, 1)
    member = apply_member_overrides(choice.member, options)
    return _Decision(member=member.to_dict(), reason=choice.reason, deadline=deadline)
