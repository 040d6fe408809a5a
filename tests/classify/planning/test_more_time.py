"""The advice to train for longer, which asks the planner what a longer budget would change."""

import pytest

from textlathe.classify.advice.more_time import suggest_more_time
from textlathe.classify.options import ClassifierOptions
from textlathe.classify.planning.encoder_catalog import ENCODER_CATALOG


def suggest_for_plan(simulation, budget_seconds, *, scores=None, accuracy=0.8, **options):
    """Return the step for a simulated run whose last member has all the weight."""
    members = [
        {
            "name": member.name,
            "kind": member.kind,
            "encoder": member.pretrained_model,
            "rows": member.count_input_rows(simulation.context),
            "weight": 0.0,
            "curve": None,
        }
        for member in simulation.members
    ]
    members[-1]["weight"] = 1.0
    if scores is not None:
        points = [{"step": step, "accuracy": score} for step, score in enumerate(scores)]
        members[-1]["curve"] = {"held_out": points}
    results = {
        "members": members,
        "metric": "accuracy",
        "evaluations": {"held_out": {"accuracy": accuracy}},
        "budget_seconds": budget_seconds,
        "seconds": simulation.elapsed_seconds,
    }
    return suggest_more_time(
        results, simulation.members, simulation.context, ClassifierOptions(**options)
    )


def test_budget_without_time_for_an_encoder_is_pointed_out(simulate_plan):
    simulation = simulate_plan(3)
    assert simulation.kinds == ["ngram"]
    step = suggest_for_plan(simulation, 3)
    assert (step["limit"], step["minutes"]) == ("skipped", 1)
    assert step["member"].startswith("probe")
    assert suggest_for_plan(simulation, 3, accuracy=0.99) is None


def test_failed_download_is_not_attributed_to_the_budget(simulate_plan):
    simulation = simulate_plan(600, failing_models=tuple(ENCODER_CATALOG))
    assert simulation.kinds == ["ngram"]
    assert suggest_for_plan(simulation, 600) is None


def test_member_that_read_part_of_the_rows_is_pointed_out(simulate_plan):
    simulation = simulate_plan(5, row_count=1_000_000, models=("ngram",))
    step = suggest_for_plan(simulation, 5, models=("ngram",))
    assert (step["limit"], step["rows"]) == ("rows", simulation.members[0].rows)


def test_finished_members_need_no_more_time(simulate_plan):
    simulation = simulate_plan(600, models=("ngram",))
    assert suggest_for_plan(simulation, 600, models=("ngram",)) is None


@pytest.mark.parametrize(
    ("scores", "expected_limit"),
    [([0.1, 0.6, 0.7, 0.75], "steps"), ([0.1, 0.7, 0.75, 0.75], None), ([0.1, 0.75], None)],
)
def test_network_needs_more_time_only_while_its_score_rises(simulate_plan, scores, expected_limit):
    simulation = simulate_plan(120, models=("encoder",))
    step = suggest_for_plan(simulation, 120, scores=scores, models=("encoder",))
    assert (step and step["limit"]) == expected_limit
