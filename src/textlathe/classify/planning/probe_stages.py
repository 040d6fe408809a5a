"""Choose the probes of a plan: the small encoders first, then large ones in the order of evidence.

Which family of encoders suits the labels cannot be told from the size of the data. The small
encoder of each family measures that, at a fraction of the cost of a large one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.encoder_catalog import EncoderRole
from textlathe.classify.planning.policy import RowRequirement
from textlathe.classify.planning.stages import Choice, PlanRequest, PlanStage
from textlathe.classify.planning.state import PlannerState
from textlathe.runtime.formatting import format_count, format_seconds

if TYPE_CHECKING:
    from textlathe.classify.members.base import Member
    from textlathe.classify.members.probe import ProbeMember

_FAMILY_ROLES: tuple[EncoderRole, ...] = ("topic_probe", "sentiment_probe")
_NO_ENCODER_REASON = "Each of its encoders is unavailable or has a probe already."


def build_probe_stages(member_class: type[ProbeMember], request: PlanRequest) -> list[PlanStage]:
    """Return a stage for a static table, for each candidate encoder, and for leftover time."""
    planner = _ProbePlanner(member_class, request)
    context = request.context
    is_automatic = not (request.is_requested or request.requested_encoders)
    create_stage = partial(
        PlanStage,
        budget_fraction=context.policy.probe.budget_fraction,
        skip_if_over_budget=is_automatic,
    )
    stage_count = len(planner.rank_encoders(PlannerState()))
    stages = [
        create_stage(name=f"{member_class.kind} {index + 1}", choose=planner.choose_probe)
        for index in range(stage_count)
    ]
    if request.requested_encoders or planner.has_few_rows:
        return stages
    static_tables = request.select_catalog_encoders("static_probe")
    # A cross-encoder gains nothing from a table that embeds the texts of a pair separately.
    if static_tables and not (request.includes_fine_tuning and context.needs_cross_encoder):
        static_stage = create_stage(
            name=f"{member_class.kind} (static)",
            choose=partial(planner.choose_static_probe, static_tables[-1]),
            budget_fraction=context.policy.probe.static_budget_fraction,
        )
        stages.insert(0, static_stage)
    if stage_count and context.is_timed:
        name = f"{member_class.kind} {stage_count + 1}"
        stages.append(create_stage(name=name, choose=planner.choose_last_probe, runs_last=True))
    return stages


@dataclass(frozen=True)
class _ProbePlanner:
    member_class: type[ProbeMember]
    request: PlanRequest

    @property
    def context(self) -> PlanningContext:
        return self.request.context

    @property
    def has_few_rows(self) -> bool:
        """Whether the ensemble could not find the evidence to keep a larger encoder."""
        return self.context.row_count < self.context.policy.probe.min_large_encoder_row_count

    @property
    def _is_each_required(self) -> bool:
        """Whether the user named both the kind and its encoders."""
        return self.request.is_requested and bool(self.request.requested_encoders)

    @property
    def _precedes_fine_tuning(self) -> bool:
        return self.request.includes_fine_tuning and self.context.can_fine_tune

    def choose_static_probe(self, table: str, state: PlannerState, seconds: float) -> Choice:
        """Choose table if it can read enough rows, since fewer would limit the whole stack."""
        context = self.context
        member = self.member_class(encoder=table)
        row_count = self._count_rows(context.policy.sufficient_rows)
        workload = _format_workload(row_count, seconds)
        if member.count_affordable_rows(context, seconds) < row_count:
            return Choice(None, f"It cannot {workload}.")
        extra_seconds = seconds * context.policy.probe.extra_rows_budget_fraction
        row_count = max(row_count, member.count_affordable_rows(context, extra_seconds))
        member = member.limit_rows(context, row_count)
        return Choice(member, f"A static table is the fastest encoder, and it can {workload}.")

    def choose_probe(self, state: PlannerState, seconds: float) -> Choice:
        """Choose the next encoder, and leave time for as many of the later ones as fit."""
        context = self.context
        policy = context.policy.probe
        encoders = self.rank_encoders(state)
        if not encoders:
            return Choice(None, _NO_ENCODER_REASON)
        is_secondary = self._prefers_fine_tuning(state)
        if is_secondary:
            seconds *= policy.secondary_budget_fraction
        elif member := self._share_rows(encoders, seconds):
            workload = _format_workload(member.count_input_rows(context), seconds)
            return Choice(member, f"It is one of the first probes, which can each {workload}.")

        row_count = self._count_rows(context.policy.sufficient_rows)
        workload = _format_workload(row_count, seconds)
        is_first = state.get_best_score(self._is_transformer_probe) is None
        # The first probe serves most rows of an export's cascade, so it has to stay fast.
        can_read_long_texts = len(encoders) == 1 or not is_first
        members = self._choose_length(encoders, row_count, seconds, can_read_long_texts)
        costs = [member.cost(context) for member in members]
        affordable_seconds = [total for total in accumulate(costs) if total <= seconds]
        if not affordable_seconds:
            is_required = self._is_each_required or (
                is_first and (self.request.is_requested or not is_secondary)
            )
            if not is_required:
                return Choice(None, f"The next encoder cannot {workload}.")
            if not self.request.is_requested and self._loses_positives(members[0], seconds):
                return Choice(
                    None,
                    f"The next encoder cannot {workload}, and fewer rows would leave the stack "
                    "and its thresholds too few with the positive label.",
                )
            own_seconds = seconds
            if self._is_each_required and len(encoders) > 1:
                own_seconds /= len(encoders)
            elif context.is_timed and not is_secondary:
                own_seconds *= policy.timed_slack_factor
            member = self._fill_seconds(members[0], own_seconds)
            return Choice(member, f"The plan needs it, although it cannot {workload}.")

        # The affordable probes share the spare time, so they read about the same further rows.
        own_seconds = seconds * costs[0] / affordable_seconds[-1]
        if self._precedes_fine_tuning:
            own_seconds *= policy.extra_rows_budget_fraction
        row_count = max(row_count, members[0].count_affordable_rows(context, own_seconds))
        return Choice(
            members[0].limit_rows(context, row_count),
            f"It is the next encoder in order of expected gain, and it can {workload}.",
        )

    def choose_last_probe(self, state: PlannerState, seconds: float) -> Choice:
        """Choose any other encoder that can embed a useful part of the rows in seconds."""
        context = self.context
        ranked_encoders = [*self.rank_encoders(state), *self._sort_by_evidence(state)]
        encoders = self._select_unused(ranked_encoders, state)
        if not encoders:
            return Choice(None, _NO_ENCODER_REASON)
        min_row_count = self._count_rows(context.policy.min_useful_rows)
        if context.rare_label_fraction is None:  # A rare label needs its rows for the thresholds.
            row_fraction = context.policy.probe.max_useful_row_fraction
            train_row_count = int(row_fraction * context.train_row_count)
            min_row_count = min(min_row_count, train_row_count + context.holdout_row_count)
        workload = _format_workload(min_row_count, seconds)
        for encoder in encoders:
            (member,) = self._choose_length(
                [encoder], min_row_count, seconds, can_read_long_texts=False
            )
            if member.cost(context) <= seconds:
                reason = f"The other members left time, and it can {workload}."
                planned_seconds = seconds * context.policy.probe.timed_slack_factor
                return Choice(self._fill_seconds(member, planned_seconds), reason)
        return Choice(None, f"No other encoder can {workload}.")

    def rank_encoders(self, state: PlannerState) -> list[str]:
        """Return the encoders that have no probe yet, in the order in which they get one."""
        if self.request.requested_encoders:
            return self._select_unused(self.request.requested_encoders, state)
        smallest_encoders = [family[-1] for family in self._get_families(state)]
        large_encoders = filter(self._is_large, self._sort_by_evidence(state))
        return self._select_unused([*smallest_encoders, *large_encoders], state)

    def _get_families(self, state: PlannerState) -> list[list[str]]:
        """Return the usable encoders of each family, from the largest to the smallest."""
        families = []
        for role in _FAMILY_ROLES:
            catalog_encoders = self.request.select_catalog_encoders(role)
            family = [name for name in catalog_encoders if name not in state.unavailable_models]
            if family:
                families.append(family[-1:] if self.has_few_rows else family)
        return families

    def _sort_by_evidence(self, state: PlannerState) -> list[str]:
        """Return the encoders of all families, starting with the family of the best probe."""

        def get_family_score(family: list[str]) -> float:
            score = state.get_best_score(
                lambda member: (
                    member.kind == self.member_class.kind and member.pretrained_model in family
                )
            )
            return -math.inf if score is None else score

        families = sorted(self._get_families(state), key=get_family_score, reverse=True)
        return [name for family in families for name in family]

    def _select_unused(self, encoders: Sequence[str], state: PlannerState) -> list[str]:
        excluded = state.get_used_models(self.member_class.kind) | state.unavailable_models
        return [name for name in dict.fromkeys(encoders) if name not in excluded]

    def _is_transformer_probe(self, member: Member) -> bool:
        size = member.get_inference_size(self.context)
        return member.kind == self.member_class.kind and size is not None and not size.is_static

    def _is_large(self, encoder: str) -> bool:
        reference_size = self.context.policy.budget.reference_size
        return self.context.is_much_larger(self.context.encoders[encoder], reference_size)

    def _prefers_fine_tuning(self, state: PlannerState) -> bool:
        """Return whether frozen embeddings miss what the labels are about.

        The comparison is a ratio, so it assumes scores that are not negative.
        """
        context = self.context
        if not self._precedes_fine_tuning:
            return False
        probe_score = state.get_best_score(self._is_transformer_probe)
        baseline_score = state.get_best_score(lambda member: member.pretrained_model is None)
        if context.needs_cross_encoder or probe_score is None or baseline_score is None:
            return context.needs_cross_encoder
        return probe_score < context.policy.probe.underperformance_ratio * baseline_score

    def _share_rows(self, encoders: Sequence[str], seconds: float) -> ProbeMember | None:
        """Return the next probe, if the first probes fit in seconds only with fewer rows.

        Those are the required ones, or else the small ones. Either family can be far ahead of the
        other, so a probe of each gains more than further rows for one of them do.
        """
        context = self.context
        members = [
            self.member_class(
                encoder=name,
                max_tokens=context.policy.long_text.min_token_limit,
                rows=self._count_rows(context.policy.probe.min_shared_rows),
            )
            for name in encoders
            if self._is_each_required or not self._is_large(name)
        ]
        costs = [member.cost(context) for member in members]
        if not members or sum(costs) > seconds:
            return None
        member = self._fill_seconds(members[0], seconds * costs[0] / sum(costs))
        sufficient_row_count = self._count_rows(context.policy.sufficient_rows)
        return member if member.count_input_rows(context) < sufficient_row_count else None

    def _loses_positives(self, member: ProbeMember, seconds: float) -> bool:
        """Return whether the rows that fit in seconds would validate too few of a rare label."""
        context = self.context
        min_row_count = context.count_rows_for_positives(
            context.policy.rare_label.min_holdout_count
        )
        row_count = member.count_affordable_rows(context, seconds)
        return context.fold_count > 1 and row_count < min(min_row_count, context.row_count)

    def _fill_seconds(self, member: ProbeMember, seconds: float) -> ProbeMember:
        """Return a copy of member that reads as many rows as fit in seconds."""
        return member.limit_rows(self.context, member.count_affordable_rows(self.context, seconds))

    def _choose_length(
        self, encoders: Sequence[str], row_count: int, seconds: float, can_read_long_texts: bool
    ) -> list[ProbeMember]:
        """Return a probe on row_count rows for each of encoders, with one limit on the length.

        Later tokens add less than another encoder does, so a limit above the default is chosen
        only if all of the probes fit in seconds. Texts are truncated before rows are excluded.
        """
        context = self.context
        members = [self.member_class(encoder=name, rows=row_count) for name in encoders]
        window_tokens = context.policy.long_text.window_tokens
        for window_count in (*context.window_counts, 1) if can_read_long_texts else ():
            long_members = [member.with_windows(window_count, window_tokens) for member in members]
            if sum(member.cost(context) for member in long_members) <= seconds:
                return long_members
        if members[0].cost(context) <= seconds:
            return members
        min_token_limit = context.policy.long_text.min_token_limit
        return [member.replace(max_tokens=min_token_limit) for member in members]

    def _count_rows(self, requirement: RowRequirement) -> int:
        """Return the rows to read, including the holdout, to have requirement's training rows."""
        context = self.context
        train_row_count = max(
            requirement.compute_row_count(context.dataset.output_size),
            context.count_rows_for_positives(context.policy.rare_label.min_probe_count),
        )
        return min(context.row_count, train_row_count + context.holdout_row_count)


def _format_workload(row_count: int, seconds: float) -> str:
    return f"embed {format_count(row_count, 'row')} in the {format_seconds(seconds)} allotted"
