"""Tune glibc's malloc for training: fewer page faults, and bounded fragmentation.

With any other C library, these functions change nothing.
"""

import ctypes
import gc
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

# Parameter numbers of mallopt(3).
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_NEVER_TRIM = -1
_DEFAULT_MMAP_MAX = 65536
_MAX_MMAP_THRESHOLD_BYTES = 32 << 20  # glibc maps larger blocks individually

_HEAP_TRIM_THRESHOLD_BYTES = 2.6e9  # keeps a run under 4 GB
_FRAGMENTATION_FACTOR = 1.2  # the growth beyond a step's working set that is tolerated


def disable_heap_trimming() -> None:
    """Keep freed blocks in the heap, so that each large tensor is not faulted in again.

    This affects the whole process permanently, so only the command line calls it directly.
    """
    if libc := _load_glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _NEVER_TRIM)


@contextmanager
def suspend_heap_trimming() -> Iterator[None]:
    """Disable heap trimming for the block, in a process that belongs to the caller.

    mallopt cannot read the previous thresholds. The block therefore ends with the values that
    glibc's dynamic thresholds reach in any process that frees large blocks.
    """
    disable_heap_trimming()
    try:
        yield
    finally:
        if libc := _load_glibc():
            libc.mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_MMAP_THRESHOLD_BYTES)
            libc.malloc_trim(0)


@contextmanager
def suspend_mmap_allocation() -> Iterator[None]:
    """Serve blocks of any size from the heap, for a loop that reallocates the same large ones."""
    libc = _load_glibc()
    if libc:
        libc.mallopt(_M_MMAP_MAX, 0)
    try:
        yield
    finally:
        if libc:
            libc.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)


def trim_heap() -> None:
    """Return freed memory to the system, since the next stage of a run can seldom reuse it."""
    gc.collect()
    if libc := _load_glibc():
        libc.malloc_trim(0)


def trim_heap_if_above(max_resident_bytes: float = _HEAP_TRIM_THRESHOLD_BYTES) -> bool:
    """Trim the heap if the process exceeds max_resident_bytes, and return whether it did.

    oneDNN caches a kernel for each batch shape between freed tensors, which fragments the heap.
    Trimmed pages must be faulted in again, so a small process keeps them.
    """
    libc = _load_glibc()
    if libc is None or _read_resident_bytes() <= max_resident_bytes:
        return False
    libc.malloc_trim(0)
    return True


class HeapTrimmer:
    """Limits fragmentation in a loop whose working set may itself exceed the trim threshold."""

    def __init__(self) -> None:
        self._max_resident_bytes: float | None = None

    def trim_if_fragmented(self) -> None:
        """Trim if the process has outgrown its working set, which is measured after each trim."""
        if self._max_resident_bytes is None:
            tolerated_bytes = _FRAGMENTATION_FACTOR * _read_resident_bytes()
            self._max_resident_bytes = max(_HEAP_TRIM_THRESHOLD_BYTES, tolerated_bytes)
        elif trim_heap_if_above(self._max_resident_bytes):
            self._max_resident_bytes = None


def _read_resident_bytes() -> int:
    if _load_glibc() is None:
        return 0
    page_count = int(Path("/proc/self/statm").read_text().split()[1])
    return page_count * mmap.PAGESIZE


@cache
def _load_glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
