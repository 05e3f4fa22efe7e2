"""The one thread pool.

Kernels are serial and release the GIL. Numba's own `parallel=True` is avoided because it kills
forked children under OpenMP and aborts on concurrent calls under its workqueue.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

_Result = TypeVar("_Result")

# Work is counted in rough nanoseconds. Waking a thread costs more than a smaller job saves.
_LEAST_SHARED_WORK = 200_000
_MOST_CHUNK_WORK = 50_000_000
_CHUNKS_PER_THREAD = 4


def thread_count() -> int:
    """The threads to use: `RESTIVE_THREADS` if that is a positive number, or every usable core."""
    setting = os.environ.get("RESTIVE_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process: int, helpers: int) -> ThreadPoolExecutor:
    # Keyed by process because a forked child inherits the pool but none of its threads.
    return ThreadPoolExecutor(helpers, thread_name_prefix="restive")


def map_ranges(
    task: Callable[[int, int], _Result], count: int, *, work_each: float, multiple: int = 1
) -> list[_Result]:
    """Call `task(start, stop)` over ranges that tile `range(count)`; return results in order.

    Ranges start at multiples of `multiple`. The calling thread works too, so nested and
    concurrent calls cannot deadlock, and Ctrl-C is noticed between ranges.
    """
    work = count * work_each
    threads = thread_count() if work >= _LEAST_SHARED_WORK else 1
    chunks = max(min(threads * _CHUNKS_PER_THREAD, work / _LEAST_SHARED_WORK * 2), 1)
    chunks = max(chunks if threads > 1 else 1, work / _MOST_CHUNK_WORK)
    length = max(-(-count // (int(chunks) * multiple)), 1) * multiple
    starts = range(0, count, length)
    if threads == 1 or len(starts) == 1:
        return [task(start, min(start + length, count)) for start in starts]

    results: dict[int, _Result] = {}
    unclaimed = iter(starts)
    failed = threading.Event()

    def drain() -> None:
        try:
            for start in unclaimed:
                if failed.is_set():
                    return
                results[start] = task(start, min(start + length, count))
        except BaseException:
            failed.set()
            raise

    pool = _pool(os.getpid(), threads - 1)
    helpers = [pool.submit(drain) for _ in range(min(threads, len(starts)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[start] for start in starts]
