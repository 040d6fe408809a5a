"""The effective sample size of rows that are correlated within groups."""

import numpy as np
import pytest

from textlathe.tasks.calibration import RiskCoverageCurve
from textlathe.tasks.intervals import (
    compute_cumulative_bounds,
    compute_cumulative_effective_row_counts,
    compute_effective_row_count,
    compute_lower_bounds,
)

GROUP_IDS = np.arange(4000) % 400


def test_effective_row_count_ranges_from_the_groups_to_the_rows():
    is_success = np.random.default_rng(0).random(4000) < 0.8
    assert compute_effective_row_count(is_success, np.arange(4000)) == pytest.approx(4000)
    assert compute_effective_row_count(is_success, GROUP_IDS) == pytest.approx(4000, rel=0.15)
    assert compute_effective_row_count(is_success[GROUP_IDS], GROUP_IDS) == pytest.approx(400)


def test_groups_without_failures_count_as_one_row_each():
    assert compute_effective_row_count(np.ones(4000, bool), GROUP_IDS) == pytest.approx(400)
    assert compute_effective_row_count(np.arange(9) < 4, np.zeros(9, int)) == pytest.approx(1)


def test_cumulative_counts_equal_those_of_each_prefix():
    rng = np.random.default_rng(0)
    group_ids = rng.integers(12, size=80)
    is_success = rng.random(80) < group_ids / 12
    expected = [compute_effective_row_count(is_success[:n], group_ids[:n]) for n in range(1, 81)]
    assert compute_cumulative_effective_row_counts(is_success, group_ids) == pytest.approx(expected)


def test_lower_bounds_are_exact_at_the_extremes():
    bounds = compute_lower_bounds(np.array([0.0, 1.0]), np.array([20.0, 20.0]))
    assert bounds == pytest.approx([0, 0.1 ** (1 / 20)])


def test_bound_does_not_exceed_the_success_rate_over_groups():
    group_ids = np.concatenate([np.arange(1000), 1000 + np.arange(9000) // 10])
    is_success = np.concatenate([np.arange(1000) % 5 > 0, np.ones(9000, bool)])  # 98% of the rows
    assert 0.88 < compute_cumulative_bounds(is_success, group_ids)[-1] < 1700 / 1900


def test_correlated_rows_rarely_support_an_accuracy_that_the_model_lacks():
    promise_counts = np.zeros(2)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        confidence = rng.random(400)[GROUP_IDS]
        is_correct = (rng.random(400) < 0.92)[GROUP_IDS]
        curves = [RiskCoverageCurve.fit(confidence, is_correct, ids) for ids in (GROUP_IDS, None)]
        promise_counts += [curve.find_threshold(0.95) is not None for curve in curves]
    assert promise_counts[0] <= 10
    assert promise_counts[1] > 50
