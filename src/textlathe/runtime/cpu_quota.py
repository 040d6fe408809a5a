"""Read a container's CPU quota, which BLAS, OpenMP and torch ignore when they count cores.

With more threads than the quota, the kernel suspends the whole process for part of each period.
joblib.cpu_count reads the same files, but importing joblib adds 0.2 s to a cold prediction.
"""

import math
import os
from pathlib import Path

_CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
_UNLIMITED_QUOTAS = ("max", "-1")  # in cgroup v2 and v1


def read_quota_thread_count() -> int | None:
    """Return the quota in whole cores, or None unless it is lower than the available cores."""
    for file_names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            contents = [(_CGROUP_DIRECTORY / name).read_text() for name in file_names]
        except OSError:
            continue
        quota, period = " ".join(contents).split()
        if quota in _UNLIMITED_QUOTAS:
            return None
        thread_count = math.ceil(int(quota) / int(period))
        return thread_count if thread_count < (os.process_cpu_count() or 1) else None
    return None


def export_quota_thread_count() -> None:
    """Set OMP_NUM_THREADS to the quota, for the libraries that are loaded later.

    This affects the whole process permanently, so only the command line calls it.
    """
    if thread_count := read_quota_thread_count():
        os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))
