import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import restive as rs
from restive._kernels.threads import map_ranges


def solve(size):
    rng = np.random.default_rng(size)
    shape = (20_000 // size, 2, size)
    return rs.whittle(rs.Arms(rng.dirichlet(np.ones(size), shape), rng.random(shape))).values


@pytest.mark.parametrize("count", [0, 1, 15, 16, 1000])
def test_ranges_tile_the_whole(count, monkeypatch):
    monkeypatch.setenv("RESTIVE_THREADS", "3")
    ranges = map_ranges(range, count, work_each=1e6, multiple=16)
    assert [item for part in ranges for item in part] == list(range(count))
    assert all(part.start % 16 == 0 for part in ranges)


def test_a_failing_task_fails_the_call():
    with pytest.raises(ZeroDivisionError):
        map_ranges(lambda start, stop: 1 / (stop - 100), 100, work_each=1e6)


def test_concurrent_calls_agree_and_restore_blas():
    sizes = [5, 50, 5, 50, 50]
    expected = [solve(size) for size in sizes]
    before = threadpool_info()
    with ThreadPoolExecutor(len(sizes)) as pool:
        for found, values in zip(pool.map(solve, sizes), expected, strict=True):
            assert_array_equal(found, values)
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_solve():
    expected = solve(5)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(solve, [5]).get(60), expected)


def test_an_install_with_nowhere_to_cache(tmp_path):
    package = tmp_path / "restive"
    shutil.copytree(Path(rs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked = package / "_kernels" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    env = {"PYTHONPATH": str(tmp_path), "HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    code = "import restive as rs; rs.Arms.rested([[1]], [1]); print(rs.__file__)"
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (str(package / "__init__.py"), "")


def test_cached_kernels_run_without_readying_the_compiler():
    code = """
import sys, restive as rs
moves = [[[1, 0], [0.5, 0.5]], [[0.2, 0.8], [0, 1]]]
arms = rs.Arms(moves, [[0, 1], [0, 1]], type_of=[0, 0, 0])
rs.compare(rs.Problem(arms, 1), [0, 0, 1], horizon=3, runs=2)
print("numba.np.arraymath" in sys.modules)
"""
    for _ in ("fill the cache", "use it"):
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("False", "")
