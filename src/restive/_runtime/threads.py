"""The one thread pool.

Kernels are serial and release the GIL. Numba's own `parallel=True` is avoided because it kills
forked children under OpenMP and aborts on concurrent calls under its workqueue.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

_Result = TypeVar("_Result")

# Work is counted in rough nanoseconds. Waking a thread costs more than a smaller job saves.
_LEAST_SHARED_WORK = 200_000
_MOST_CHUNK_WORK = 50_000_000
_CHUNKS_PER_THREAD = 4
POLL_SECONDS = 0.25

_helping = threading.local()


def thread_count() -> int:
    """The threads to use: `RESTIVE_THREADS` if that is a positive number, or every usable core."""
    setting = os.environ.get("RESTIVE_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Lock:
    """A lock that is free in a forked child, which lacks the thread that would release it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._by_process.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *failure: object) -> None:
        self._by_process[os.getpid()].release()


class _AbandonedError(BaseException):
    """Ends a helper's share of a call that has failed or been interrupted."""


def stop_if_abandoned() -> None:
    """For a long task of `map_ranges` to call now and then."""
    if getattr(_helping, "is_abandoned", bool)():
        raise _AbandonedError


@contextlib.contextmanager
def cancellable(is_abandoned: Callable[[], bool]) -> Iterator[None]:
    """For a thread that works for another: leave the block early once that one has given up."""
    _helping.is_abandoned = is_abandoned
    try:
        with contextlib.suppress(_AbandonedError):
            yield
    finally:
        vars(_helping).clear()


def poll_future(future: Any) -> bool:
    """A wait without a limit would be deaf to Ctrl-C, under the handler that Polars installs."""
    with contextlib.suppress(TimeoutError):
        future.exception(POLL_SECONDS)
    return bool(future.done())


def result_of(future: Future[_Result]) -> _Result:
    while not poll_future(future):
        pass
    return future.result()


def interruptibly(call: Callable[[], _Result]) -> _Result:
    """Make a call into a library that is deaf to Ctrl-C. If interrupted, it runs on unseen."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():  # as in `atexit`
        return call()
    pool = ThreadPoolExecutor(1, thread_name_prefix="restive")
    future = pool.submit(call)
    pool.shutdown(wait=False)
    return result_of(future)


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
    stop_if_abandoned()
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
    ended = threading.Event()

    def drain() -> None:
        try:
            for start in unclaimed:
                if ended.is_set():
                    return
                results[start] = task(start, min(start + length, count))
        except BaseException:
            ended.set()
            raise

    def assist() -> None:
        with cancellable(ended.is_set):
            drain()

    pool = _pool(os.getpid(), threads - 1)
    try:
        helpers = [pool.submit(assist) for _ in range(min(threads, len(starts)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                result_of(helper)
    finally:
        ended.set()
    return [results[start] for start in starts]
