"""Every feature at two sizes: python benchmarks/features.py [PATTERN]

PATTERN is a regular expression that picks rows by "heading: name". It needs Linux, for peak memory.
"""

import ctypes
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from feature_cases import TABLES, opened
from timing import best_times, duration, row, table


def resident(kind):
    return 1024 * int(re.search(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(heading, place, size):
    """The seconds of the task and of its baseline, and the bytes that the task adds at its peak."""
    _, small, _, case = TABLES[heading][place]
    if heading != "Commands":
        with opened:  # imports and compilation are not what is measured
            case(small // 10)[0]()
    with opened:
        return time_and_weigh(*case(size), is_command=heading == "Commands")


def time_and_weigh(task, baseline, *, is_command):
    ctypes.CDLL(None).malloc_trim(0)  # or memory freed by the set-up would hide the task's
    Path("/proc/self/clear_refs").write_text("5")
    before, began = resident("VmRSS"), time.perf_counter()
    task()
    first, peak = time.perf_counter() - began, resident("VmHWM") - before
    if is_command:
        peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if first > 5:
        return first, *best_times([baseline]), peak
    return *best_times([task, baseline], repeats=2 if first > 1 else 5), peak


def apart(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(*arguments).result()


def prepare(heading, place, size):
    TABLES[heading][place][-1](size)


def report(pattern):
    for heading, rows in TABLES.items():
        wanted = [at for at, each in enumerate(rows) if re.search(pattern, f"{heading}: {each[0]}")]
        if wanted:
            table(heading, "Size", "Time", "Growth", "Memory", "Growth", "Against the baseline")
        for place in wanted:
            name, size, against, _ = rows[place]
            for each in (size, 10 * size) * (heading == "Commands"):
                apart(prepare, heading, place, each)  # or making a file would count as a command
            short, _, least = apart(measure, heading, place, size)
            long, baseline, most = apart(measure, heading, place, 10 * size)
            grown = f"{most / least:.1f}×" if least > 2**20 else ""
            cells = duration(long), f"{long / short:.1f}×", f"{most / 2**20:,.0f} MiB", grown
            ratio = f"{long / baseline:,.{int(long < 10 * baseline)}f}× {against}"
            row(name, f"{10 * size:,}", *cells, ratio)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.setdefault("BENCHMARK_FILES", folder)
        report(sys.argv[1] if len(sys.argv) > 1 else "")
