"""A run without a time budget follows the machine's speed, and still repeats its plan."""

import pytest

from textlathe.classify.planning import machine_costs
from textlathe.runtime.hardware import Hardware
from textlathe.runtime.throughput import NOMINAL_CPU_FLOAT32_COSTS

CPU = Hardware(device_name="cpu", dtype_name="float32", description="A CPU, 2 threads, float32")


@pytest.fixture
def get_planned_slowdown(monkeypatch, tmp_path):
    monkeypatch.setenv("TEXTLATHE_CACHE", str(tmp_path))

    def get_planned_slowdown(measured_slowdown, is_default_plan=True):
        monkeypatch.setattr(machine_costs, "_measure_slowdown", lambda _: measured_slowdown)
        costs = machine_costs.estimate_operation_costs(CPU, False, is_default_plan)
        return costs.seconds_per_matmul_flop / NOMINAL_CPU_FLOAT32_COSTS.seconds_per_matmul_flop

    return get_planned_slowdown


def test_slowdown_is_stable_across_a_rounding_boundary(get_planned_slowdown):
    assert [get_planned_slowdown(measured) for measured in (2.9, 2.7, 3.5, 2.1)] == [4] * 4


def test_slowdown_follows_a_large_change(get_planned_slowdown):
    assert [get_planned_slowdown(measured) for measured in (8.5, 1.1)] == [8, 1]


def test_requested_members_get_the_nominal_costs(get_planned_slowdown):
    assert get_planned_slowdown(8.5, is_default_plan=False) == 1


@pytest.mark.parametrize("contents", ["", "[]", "{}", '{"A CPU, 2 threads, float32": "slow"}'])
def test_corrupt_cache_file_is_replaced(get_planned_slowdown, tmp_path, contents):
    (tmp_path / "slowdown.json").write_text(contents)
    assert [get_planned_slowdown(measured) for measured in (2.9, 2.7)] == [4, 4]
