"""The types in which a member declares its candidates to the planner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.encoder_catalog import EncoderRole, select_encoders
from textlathe.classify.planning.state import PlannerState

if TYPE_CHECKING:
    from textlathe.classify.members.base import Member


@dataclass(frozen=True, kw_only=True)
class PlanRequest:
    """The argument of `Member.build_stages`.

    Attributes:
        context: The data, the machine and the available pretrained models.
        is_requested: Whether --model named this kind of member. It should then be trained even if
            it is not worth its time.
        requested_encoders: The encoders that --encoder named. Decoders are in `context.decoders`.
        includes_fine_tuning: Whether the plan has a kind of member that fine-tunes an encoder.
    """

    context: PlanningContext
    is_requested: bool
    requested_encoders: tuple[str, ...]
    includes_fine_tuning: bool

    def select_catalog_encoders(self, role: EncoderRole) -> tuple[str, ...]:
        """Return the catalog's available encoders for role, from the largest to the smallest."""
        return select_encoders(role, self.context.encoders, self.context.dataset.is_multilingual)


@dataclass(frozen=True)
class Choice:
    """The outcome of a stage.

    Attributes:
        member: The member to train, or None to skip the stage.
        reason: One sentence that explains the outcome to the user.
    """

    member: Member | None
    reason: str


@dataclass(frozen=True, kw_only=True)
class PlanStage:
    """One entry of the plan, which yields at most one member.

    A stage chooses only when the run reaches it, from the time that then remains. A timed run
    thereby recovers from a wrong estimate.

    Attributes:
        name: Identifies the stage in messages.
        choose: A pure function of the planner's state and of the seconds allotted to the stage.
            A run without --time allots them from a default budget of 5 to 30 minutes.
        budget_fraction: The fraction of the remaining time that is allotted to the stage. The
            last stage of a plan gets all of it.
        skip_if_over_budget: Skip the stage if its member exceeds the allotted time even on the
            fewest rows that cover every class, as it may with thousands of classes.
        runs_last: Whether the stage follows those of all kinds, to use the time that they leave.
    """

    name: str
    choose: Callable[[PlannerState, float], Choice]
    budget_fraction: float = 1
    skip_if_over_budget: bool = False
    runs_last: bool = False


def create_fixed_stage(member: Member, reason: str, budget_fraction: float = 1) -> PlanStage:
    """Return a stage that chooses member regardless of the time."""
    return PlanStage(
        name=member.name,
        choose=lambda state, seconds: Choice(member, reason),
        budget_fraction=budget_fraction,
    )
