"""Find out whether a longer time budget would lift a limit that this run had."""

import math
from collections.abc import Sequence
from dataclasses import replace

from textlathe.classify.members import Member
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.context import PlanningContext
from textlathe.classify.planning.simulation import simulate_plan
from textlathe.runs.next_steps import MoreTimeStep
from textlathe.runs.results import ClassifierResults, MemberSummary
from textlathe.tasks.objective_metrics import MetricName

_TIME_MULTIPLIER = 4  # Scores grow with the logarithm of time, so a smaller one rarely shows.
_MAX_ACCURACY = 0.98  # Above it, little is left to gain.
_MIN_MEMBER_WEIGHT = 0.2  # in the ensemble; a better version of a minor member changes little
_MIN_INCREASE_RATIO = 1.5  # of a member's rows or time in the longer plan
_MAX_UNUSABLE_SECONDS = 10  # too few to load an encoder
_MIN_LAST_GAIN = 0.005


def suggest_more_time(
    results: ClassifierResults,
    members: Sequence[Member],
    planning: PlanningContext,
    options: ClassifierOptions,
) -> MoreTimeStep | None:
    """Return a step if the planner would train more of what this run lacked, given more time.

    members are the settings with which results["members"] ran.
    """
    accuracy = max(evaluation["accuracy"] for evaluation in results["evaluations"].values())
    # A recipe fixes its members, whatever the time.
    if options.recipe is not None or accuracy > _MAX_ACCURACY:
        return None
    minutes = math.ceil(_TIME_MULTIPLIER * (results["budget_seconds"] or results["seconds"]) / 60)
    planned_members = simulate_plan(replace(planning, is_timed=True), options, 60 * minutes)

    if _is_budget_used(results) and not any(member["encoder"] for member in results["members"]):
        for planned in planned_members:
            if planned.pretrained_model is not None:
                return MoreTimeStep(
                    kind="more_time",
                    limit="skipped",
                    member=planned.name,
                    rows=0,
                    last_gain=None,
                    minutes=minutes,
                )
    for member, trained in zip(results["members"], members, strict=True):
        successors = [planned for planned in planned_members if planned.kind == member["kind"]]
        if member["weight"] < _MIN_MEMBER_WEIGHT or not successors:
            continue
        last_gain = _get_last_gain(member, results["metric"])
        seconds = max(planned.cost(planning) for planned in successors)
        is_longer = seconds >= _MIN_INCREASE_RATIO * trained.cost(planning)
        is_improving = is_longer and (last_gain or 0) >= _MIN_LAST_GAIN
        row_count = max(planned.count_input_rows(planning) for planned in successors)
        is_row_limited = row_count >= _MIN_INCREASE_RATIO * trained.count_input_rows(planning)
        if is_row_limited or is_improving:
            return MoreTimeStep(
                kind="more_time",
                limit="rows" if is_row_limited else "steps",
                member=member["name"],
                rows=member["rows"],
                last_gain=last_gain,
                minutes=minutes,
            )
    return None


def _is_budget_used(results: ClassifierResults) -> bool:
    """Return whether time ran short. A model can also be skipped because its download failed."""
    budget_seconds = results["budget_seconds"]
    if budget_seconds is None:
        return False
    return budget_seconds - results["seconds"] < max(budget_seconds / 2, _MAX_UNUSABLE_SECONDS)


def _get_last_gain(member: MemberSummary, metric: MetricName) -> float | None:
    """Return the gain of a network's last validation over all earlier ones after step 0."""
    if member["curve"] is None:
        return None
    scores = [point[metric] for point in member["curve"]["held_out"] if point["step"] > 0]
    return scores[-1] - max(scores[:-1]) if len(scores) > 1 else None
