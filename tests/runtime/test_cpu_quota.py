import os

import numpy  # noqa: F401 (loads BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from textlathe.runtime import cpu_quota, thread_pool


@pytest.fixture
def write_cgroup_files(tmp_path, monkeypatch):
    """Simulate a container on a host with 16 cores."""
    monkeypatch.setattr(cpu_quota, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(os, "environ", {})
    (tmp_path / "cpu").mkdir()

    def write_cgroup_files(contents):
        for name, text in contents.items():
            (tmp_path / name).write_text(f"{text}\n")

    return write_cgroup_files


@pytest.mark.parametrize(
    ("contents", "expected_count"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000"}, 16),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "10000 100000"}, 1),
        ({"cpu.max": "6400000 100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
        ({"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
    ],
)
def test_thread_count_respects_the_quota(write_cgroup_files, contents, expected_count):
    write_cgroup_files(contents)
    assert thread_pool._get_thread_count() == expected_count


def test_command_line_exports_the_quota_unless_the_user_set_a_count(write_cgroup_files, run_cli):
    run_cli("recipes")
    assert "OMP_NUM_THREADS" not in os.environ

    write_cgroup_files({"cpu.max": "200000 100000"})
    run_cli("recipes")
    assert os.environ["OMP_NUM_THREADS"] == "2"

    os.environ["OMP_NUM_THREADS"] = "5"
    run_cli("recipes")
    assert thread_pool._get_thread_count() == 5


@pytest.mark.parametrize(("initial_count", "expected_count"), [(4, 2), (1, 1)])
def test_blas_threads_are_only_lowered_and_then_restored(
    monkeypatch, initial_count, expected_count
):
    def get_blas_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    monkeypatch.setattr(thread_pool, "THREAD_COUNT", 2)
    with threadpool_limits(initial_count, "blas"):
        with thread_pool.limit_native_threads():
            assert get_blas_thread_counts() == {expected_count}
        assert get_blas_thread_counts() == {initial_count}


def test_choosing_a_device_limits_torch_to_the_quota(write_cgroup_files, monkeypatch):
    device = pytest.importorskip("textlathe.runtime.device")
    requested_counts = []
    write_cgroup_files({"cpu.max": "200000 100000"})
    monkeypatch.setattr(device, "THREAD_COUNT", 2)
    monkeypatch.setattr("torch.get_num_threads", lambda: 16)
    monkeypatch.setattr("torch.set_num_threads", requested_counts.append)
    device.choose_device("cpu")
    assert requested_counts == [2]
