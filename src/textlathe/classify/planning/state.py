"""What the planner has learned from the stages so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from textlathe.classify.planning.policy import BudgetPolicy

if TYPE_CHECKING:
    from textlathe.classify.members.base import Member


@dataclass(frozen=True, kw_only=True)
class MemberFitted:
    """The event that a stage's member finished training."""

    member: Member
    score: float  # out of fold; greater is better
    estimated_seconds: float
    measured_seconds: float | None = None  # None unless the run is timed


@dataclass(frozen=True)
class ModelUnavailable:
    """The event that a pretrained model could not be downloaded or loaded."""

    model: str


@dataclass(frozen=True)
class PlannerState:
    """An immutable record of the events of one run."""

    history: tuple[MemberFitted, ...] = ()
    unavailable_models: frozenset[str] = frozenset()

    def update(self, event: MemberFitted | ModelUnavailable) -> Self:
        """Return the state after event."""
        match event:
            case MemberFitted():
                return replace(self, history=(*self.history, event))
            case ModelUnavailable(model):
                return replace(self, unavailable_models=self.unavailable_models | {model})

    @property
    def estimated_seconds(self) -> float:
        """The sum of the fitted members' cost estimates."""
        return sum(event.estimated_seconds for event in self.history)

    def compute_slowdown(self, kind: str, policy: BudgetPolicy) -> float:
        """Return the ratio of measured to estimated time for the members of kind so far."""
        measured_seconds = estimated_seconds = policy.slowdown_smoothing_seconds
        for event in self.history:
            if event.member.kind == kind and event.measured_seconds is not None:
                measured_seconds += event.measured_seconds
                estimated_seconds += event.estimated_seconds
        return policy.slowdown.clamp(measured_seconds / estimated_seconds)

    def get_best_score(self, predicate: Callable[[Member], bool]) -> float | None:
        """Return the best score among the fitted members that satisfy predicate, if any do."""
        return max((event.score for event in self.history if predicate(event.member)), default=None)

    def get_used_models(self, kind: str) -> set[str | None]:
        """Return the pretrained models of the fitted members of kind."""
        members = (event.member for event in self.history)
        return {member.pretrained_model for member in members if member.kind == kind}
