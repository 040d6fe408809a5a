"""Predict a plan's members without training them."""

from textlathe.classify.members import Member
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.budget import estimate_finalization_seconds
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.planner import build_plan
from textlathe.classify.planning.state import MemberFitted, PlannerState
from textlathe.classify.recipe import apply_member_overrides


def simulate_plan(
    planning: PlanningContext, options: ClassifierOptions, seconds: float
) -> list[Member]:
    """Return the members that the planner chooses if each takes exactly its estimated time."""
    plan = build_plan(planning, options)
    seconds -= estimate_finalization_seconds(planning)
    state = PlannerState()
    for entry in plan.entries:
        member = plan.choose_member(entry, state, seconds - state.estimated_seconds).member
        if member is not None:
            member = apply_member_overrides(member, options)
            # With equal scores, no probe leaves its time to fine-tuning.
            event = MemberFitted(member=member, score=1, estimated_seconds=member.cost(planning))
            state = state.update(event)
    return [event.member for event in state.history]
