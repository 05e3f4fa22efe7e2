import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.processes import EXAMPLES
from threadpoolctl import threadpool_info

import restive as rs
from restive._runtime.threads import map_ranges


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


def test_threads_can_share_a_model_and_its_policies():
    rewards = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
    fit = partial(rs.fit, EXAMPLES / "simulated_calls.csv", rewards=rewards, group="region")
    model = fit()
    problem, start = model.problem(10), model.units.last_state.clip(0)
    jobs = [lambda: fit().arms.transitions, lambda: rs.plan(model, 10).table["score"]]
    for name in ("whittle", "random", "round-robin", "lagrangian", "lp-update"):
        policy = rs.policy(name, problem)
        jobs.append(lambda policy=policy: rs.simulate(problem, policy, start, 3, 4).rewards)
    expected = [job() for job in jobs]
    with ThreadPoolExecutor(6) as pool:
        found = [[pool.submit(job) for _ in range(3)] for job in jobs]
    for futures, values in zip(found, expected, strict=True):
        for future in futures:
            assert_array_equal(future.result(), values)


def test_threads_can_ask_one_policy_that_keeps_a_linear_program():
    rng = np.random.default_rng(0)
    arms = rs.Arms(rng.dirichlet(np.ones(4), (8, 2, 4)), rng.random((8, 2, 4)))
    policy, states = rs.policy("lp-update", rs.Problem(arms, 3)), rng.integers(4, size=(100, 8))
    expected = list(map(policy.act, states))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(policy.act, states)), expected)


def test_the_first_use_may_come_from_many_threads():
    code = """
import sys, restive as rs
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-4)
with ThreadPoolExecutor(len(rs.__all__)) as pool:
    print(all(pool.map(lambda name: getattr(rs, name), rs.__all__)))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("True", "")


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
