"""A whole `restive plan` against bare imports: python benchmarks/startup.py [PLAN ARGUMENTS]"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_time, best_times, duration, row, table

EXAMPLE = [
    str(Path(__file__).parents[1] / "examples" / "simulated_calls.csv"),
    *("--budget", "10", "--group", "region"),
    *("--reward", "engaged=1", "--reward", "wavering=0.5", "--reward", "lapsed=0"),
]


def python(*arguments, **env):
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | env, check=True, capture_output=True
    )


if __name__ == "__main__":
    plan = partial(python, "-m", "restive", "plan", *(sys.argv[1:] or EXAMPLE))
    tasks = {
        "`import numpy, numba, polars`": partial(python, "-c", "import numpy, numba, polars"),
        "`restive --help`": partial(python, "-m", "restive", "--help"),
        "`restive plan`": plan,
    }
    times = dict(zip(tasks, best_times(tasks.values(), repeats=6), strict=True))
    with tempfile.TemporaryDirectory() as empty:
        times["`restive plan`, first run"] = best_time(partial(plan, NUMBA_CACHE_DIR=empty), 1)
    table("Command", "Time", "Against the imports")
    for name, seconds in times.items():
        row(name, duration(seconds), f"{seconds / next(iter(times.values())):.1f}×")
