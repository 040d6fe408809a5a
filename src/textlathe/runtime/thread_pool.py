"""Run functions that release the GIL on every core."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

from textlathe.runtime.cpu_quota import read_quota_thread_count


def _get_thread_count() -> int:
    requested_count = os.environ.get("OMP_NUM_THREADS", "")  # as in torch and NumPy
    if requested_count.isdecimal():
        return max(int(requested_count), 1)
    return read_quota_thread_count() or os.process_cpu_count() or 1


THREAD_COUNT = _get_thread_count()

# Scanning the loaded libraries for thread pools takes longer than scoring one text.
_get_controller = cache(ThreadpoolController)
# Each limit restores the value that it found, and only the thread that set it can restore it.
# Limits therefore never overlap, or 1 could stay in place.
_BLAS_LIMIT_LOCK = Lock()
_is_blas_limited = ContextVar("is_blas_limited", default=False)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread for the block, in which `parallel_map` may enter it again."""
    if _is_blas_limited.get():
        yield
        return
    with (
        _BLAS_LIMIT_LOCK,
        _get_controller().limit(limits=1, user_api="blas"),
        _is_blas_limited.set(True),
    ):
        yield


@contextmanager
def limit_native_threads() -> Iterator[None]:
    """Limit the loaded BLAS and OpenMP libraries to THREAD_COUNT threads for the block."""
    controller = ThreadpoolController()
    thread_counts = [library["num_threads"] for library in controller.info()]
    excessive_counts = [count for count in thread_counts if count > THREAD_COUNT]
    with controller.select(num_threads=excessive_counts).limit(limits=THREAD_COUNT):
        yield


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return function(item) for each of items, in order."""
    items = list(items)
    if min(len(items), THREAD_COUNT) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        context = copy_context()  # A thread would otherwise start with an empty one.
        return list(pool.map(lambda item: context.copy().run(function, item), items))


def parallel_map_single_threaded_blas[T, R](
    function: Callable[[T], R], items: Iterable[T]
) -> list[R]:
    """Run parallel_map without BLAS threads, which would spin and slow down the next network."""
    with limit_blas_threads():
        return parallel_map(function, items)
