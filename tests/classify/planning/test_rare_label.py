"""The plan keeps enough rows of a rare positive label for the stack and its thresholds."""

from functools import partial

import pytest


@pytest.fixture
def simulate_binary(simulate_plan):
    return partial(simulate_plan, class_count=2, token_count=15)


def test_frequent_positive_label_changes_nothing(simulate_binary):
    run = simulate_binary(positive_fraction=0.3)
    expected = simulate_binary()
    assert (run.recipe, run.members) == (expected.recipe, expected.members)


def test_fine_tuning_is_skipped_if_the_holdout_has_few_positives(simulate_binary):
    assert "encoder" in simulate_binary(row_count=3000).kinds
    assert "encoder" not in simulate_binary(row_count=3000, positive_fraction=0.02).kinds
    requested = simulate_binary(row_count=3000, positive_fraction=0.02, models=("encoder",))
    assert requested.kinds == ["encoder"]


def test_probe_is_skipped_if_its_rows_would_have_few_positives(simulate_binary):
    def get_min_row_count(**scenario):
        run = simulate_binary(15, row_count=3000, token_count=100, device="float32", **scenario)
        return min(member.count_input_rows(run.context) for member in run.members)

    assert get_min_row_count() < 3000
    assert get_min_row_count(positive_fraction=0.02) == 3000


def test_holdout_grows_to_min_positive_count(simulate_binary):
    run = simulate_binary(row_count=50_000, positive_fraction=0.01)
    assert run.recipe.holdout_rows == 5000
    assert "encoder" in run.kinds


def test_large_data_is_cross_validated_if_holdout_is_below_min_positive_count(simulate_binary):
    assert not simulate_binary(row_count=50_000).recipe.cross_validate
    assert simulate_binary(row_count=50_000, positive_fraction=0.002).recipe.cross_validate


def test_probe_row_limit_includes_min_positive_count(simulate_binary):
    run = simulate_binary(row_count=50_000, positive_fraction=0.01)
    row_counts = [
        member.count_input_rows(run.context) for member in run.members if member.kind == "probe"
    ]
    assert min(row_counts) >= 20_000
