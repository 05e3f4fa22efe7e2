"""Timing shared by the benchmarks."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from unittest.mock import patch


def best_time(task, repeats=3):
    """The least of several wall times, in seconds."""
    return best_times([task], repeats)[0]


def best_times(tasks, repeats=3, rest=0.0):
    """Each task's least wall time. Tasks take turns, so that all meet the same machine.

    `rest` lets one library's BLAS threads stop spinning before another's start.
    """
    times = [[] for _ in tasks]
    for _ in range(repeats):
        for task, taken in zip(tasks, times, strict=True):
            time.sleep(rest)
            start = time.perf_counter()
            task()
            taken.append(time.perf_counter() - start)
    return [min(taken) for taken in times]


def duration(seconds):
    for unit, length in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def table(*headings):
    """Start a Markdown table."""
    print()
    row(*headings)
    print("|---" + "|--:" * (len(headings) - 1) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def in_processes(task, *arguments, seeds):
    """`task(*arguments, seed)` for each seed, on one thread in each of a process for each core."""
    with patch.dict(os.environ, RESTIVE_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        return list(_pool().map(partial(task, *arguments), seeds))


@cache
def _pool():
    return ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
