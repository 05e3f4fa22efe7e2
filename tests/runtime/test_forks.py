"""A forked child gets its parent's answers, though it has none of the parent's threads."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_equal
from support.processes import EXAMPLES, run

import restive as rs
from restive._runtime.threads import Lock

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forks are safe only on Linux"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

LOG, REWARDS = EXAMPLES / "simulated_calls.csv", {"engaged": 1, "wavering": 0.5, "lapsed": 0}
inherited = {}


def in_a_child(task):
    inherited["task"] = task
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(run_inherited).get(120)


def run_inherited():
    return inherited["task"]()


def test_kernels_and_linear_programs():
    def solve():
        rng = np.random.default_rng(0)
        many = rs.Arms(rng.dirichlet(np.ones(5), (4000, 2, 5)), rng.random((4000, 2, 5)))
        few, start = rs.Arms(many.transitions[:6], many.rewards[:6]), np.zeros(6, int)
        ruled = rs.Problem(few, 2, spend="exactly", rules=rs.Rules(cooldown=1, longest_wait=4))
        return rs.whittle(many).values, rs.simulate(ruled, "lp-update", start, 3, 4).rewards

    expected = solve()
    assert_equal(in_a_child(solve), expected)


def test_tables(tmp_path):
    frame = pl.read_csv(LOG)
    frame = pl.concat([frame.head(50), frame.slice(50)], rechunk=False)

    class Own:  # which cannot be pickled
        def act(self, states):
            return np.zeros_like(states)

    def work():
        rs.save(rs.fit(frame, rewards=REWARDS, group="region"), tmp_path / "calls.restive")
        model = rs.load(tmp_path / "calls.restive")
        plan = rs.plan(model.with_roster(model.units.ids.to_list()[:40]), 10)
        compared = rs.compare(
            model.problem(10), model, ["whittle", Own()], 3, 4, draws=2, budgets=[5, 10]
        )
        with pytest.raises(rs.InputError, match=r"absent\.csv"):
            rs.fit(tmp_path / "absent.csv", rewards=REWARDS)
        tables = plan.table, model.effects(), model.to_polars(), compared.sweep
        return [table.rows() for table in tables], repr(plan), bool(repr(compared))

    expected = work()
    assert_equal(in_a_child(work), expected)


def test_a_model_from_the_fresh_interpreter_is_read_only():
    def writeable():
        model = rs.fit(LOG, rewards=REWARDS)
        return model.arms.transitions.flags.writeable, model.counts.flags.writeable

    assert in_a_child(writeable) == (False, False)


def test_an_executor_may_be_given():
    model = rs.fit(LOG, rewards=REWARDS)

    def work():
        with pytest.raises(rs.InputError, match="must be an executor"):
            rs.plan(model, 10, executor="tcp://127.0.0.1:8786")
        with ThreadPoolExecutor(2) as executor:
            return rs.plan(model, 10, method="whittle", chance=True, executor=executor).table.rows()

    expected = work()
    assert in_a_child(work) == expected


def test_a_table_that_cannot_leave_the_child_is_refused():
    lazy = pl.scan_csv(LOG)
    with pytest.raises(rs.InputError, match="spawn"):
        in_a_child(lambda: rs.fit(lazy, rewards=REWARDS))


def test_a_lock_that_another_thread_held_is_free():
    lock = Lock()
    holder = threading.Thread(target=lock.__enter__)
    holder.start()
    holder.join()

    def take():
        with lock:
            return os.getpid()

    assert in_a_child(take) != os.getpid()


def test_pytorch_that_ran_before_the_planner_was_loaded():
    pytest.importorskip("torch")
    script = """
import os, signal, restive, torch
torch.set_num_threads(2)
torch.ones(10**6).exp()
if not os.fork():
    signal.alarm(60)
    from restive._policies.attention.runtime import threads_for
    with threads_for(10**6):
        print(int(torch.zeros(10**6).exp().sum()), flush=True)
    os._exit(0)
os.wait()
os._exit(0)
"""
    assert run(sys.executable, "-c", script).stdout == "1000000\n"
