"""Compare whole plans with golden_plans.toml. A deliberate change to the planner updates it."""

import tomllib
from pathlib import Path

import pytest

GOLDEN_PLANS = tomllib.loads(Path(__file__).with_name("golden_plans.toml").read_text("utf-8"))


def format_member(member):
    """Return the member's name, followed by each setting that differs from its default."""
    settings = member.model_dump(exclude_defaults=True, exclude={"encoder"})
    settings |= settings.pop("training", {})
    return " ".join([member.name, *(f"{key}={value!r}" for key, value in settings.items())])


@pytest.mark.parametrize("name", GOLDEN_PLANS)
def test_plan_matches_the_golden_file(simulate_plan, name):
    expected = GOLDEN_PLANS[name]
    run = simulate_plan(**expected["scenario"])
    validation = run.recipe.model_dump(include={"holdout_rows", "cross_validate", "large_gain"})
    assert validation == expected["validation"]
    assert [format_member(member) for member in run.members] == expected["members"]
