"""Every kind of work that splits, as a function from an executor to comparable results."""

import functools
import signal
import threading
import time
from dataclasses import astuple, replace
from unittest import mock

import numpy as np
import pytest

import restive as rs
from support import hidden_worlds
from support.own_policies import Lowest, Slow, Wandering
from support.paths import EXAMPLES

LOG = EXAMPLES / "simulated_calls.csv"
WORTH = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
START = np.arange(6) % 3
RULES = rs.Rules(cooldown=1, longest_wait=5)


def problem(actions=2, **options):
    rng = np.random.default_rng(0)
    moves, rewards = rng.dirichlet([0.4] * 4, (3, actions, 4)), rng.random((3, actions, 4))
    return rs.Problem(rs.Arms(moves, rewards, type_of=np.arange(6) // 2), 2, **options)


def rested():
    rng = np.random.default_rng(1)
    moves, shown = rng.dirichlet(np.ones(3), (4, 3)), rng.dirichlet(np.ones(2), (4, 3))
    return rs.Problem(rs.Arms.rested(moves, rng.random((4, 3)), emissions=shown), 1, discount=0.8)


def channels():
    moves = np.array([[[[0.9, 0.1], [0.2, 0.8]]] * 2, [[[0.6, 0.4], [0.3, 0.7]]] * 2])
    shown, rewards = [[None, np.eye(2)]] * 2, [[[0, 0], [0, 1]]] * 2
    return rs.Problem(rs.Arms(moves, rewards, emissions=shown, type_of=[0, 0, 1]), 1)


@functools.cache
def model():
    return rs.fit(LOG, rewards=WORTH, group="region")


def bits(*arrays):
    return [None if each is None else (each.shape, each.tobytes()) for each in arrays]


def simulated(made, policy, executor, runs=9, horizon=8):
    rng, arms = np.random.default_rng(2), made.arms
    shape = (runs, arms.n_arms)
    start = rng.dirichlet([1] * arms.n_states, shape) if arms.is_hidden else rng.choice(4, shape)
    policy = policy() if isinstance(policy, type) else policy
    return bits(
        *astuple(rs.simulate(made, policy, start, horizon, runs, 3, True, executor=executor))
    )


def compared(made):
    sweep = None if made.sweep is None else made.sweep.rows()
    return made.table.rows(), sweep, made.bound, made.idle, made.notes, bits(*made.returns.values())


def each_policy(made, policies, **size):
    return lambda executor: [simulated(made(), each, executor, **size) for each in policies]


def used_policy(executor):
    policy = rs.policy("lp-update", problem(), lookahead=4)
    policy.act(START)  # it now holds a solver
    return simulated(problem(), policy, executor, runs=85, horizon=3)


def attention(executor):
    pytest.importorskip("torch")
    policy = rs.policy("attention", problem(), variant="paper", steps=0, width=8, device="cpu")
    sizes = {"_LEAST_BLOCK_RUNS": 3, "_LEAST_BLOCK_ARMS": 1}
    with mock.patch.multiple("restive._policies.attention.planner", **sizes):
        return simulated(problem(), policy, executor, horizon=3)


def sweep(executor):
    policies = ["whittle", "random", "idle", Wandering(), Lowest()]
    return compared(rs.compare(problem(), START, policies, 6, 9, budgets=[0, 3], executor=executor))


def under_draws(executor):
    def run(draws):
        made, policies = model().problem(5), ["lagrangian", "random", "round-robin", Wandering()]
        return compared(rs.compare(made, model(), policies, 4, 17, draws=draws, executor=executor))

    return run(2), run(11)  # fewer draws than workers, and more


def intervals(executor):
    return bits(*model().index_intervals(draws=20, executor=executor))


def chances(executor):
    return rs.plan(model(), 5, method="whittle", chance=True, executor=executor).table.rows()


def hidden_types(executor):
    arms, stated = rested().arms, model().units
    beliefs = np.random.default_rng(0).dirichlet(np.ones(3), len(stated.ids))
    zeros = np.zeros(len(beliefs), np.int64)
    units = replace(stated, last_state=zeros, beliefs=beliefs, group=None, group_labels=None)
    hidden = rs.Model(arms.with_types(np.arange(len(beliefs)) % 4), units)
    return rs.plan(hidden, 5, discount=0.8, executor=executor).table.rows()


def restarts(executor):
    log = hidden_worlds.as_log(*hidden_worlds.simulate(40, 20)[1:])
    found = rs.fit(
        log, rewards=hidden_worlds.WORTH, hidden_states=2, restarts=35, executor=executor
    )
    return bits(found.arms.transitions, found.units.beliefs), found.log_likelihood, found.notes


_ANY = ["idle", "random", "round-robin", "myopic", "lagrangian", "lp-update", "optimal"]
WORK = {
    "policies": each_policy(problem, [*_ANY, "whittle", "auto"]),
    "rules": each_policy(lambda: problem(rules=RULES), [*_ANY, Wandering, Lowest]),
    "costs and rules": each_policy(
        lambda: problem(3, costs=(0, 1, 2), rules=rs.Rules(cooldown=1)), _ANY, horizon=4
    ),
    "own": each_policy(problem, [Wandering, Lowest]),
    "rested": each_policy(rested, ["gittins", "gittins-expected", "gittins-map", "random"]),
    "channels": each_policy(channels, ["myopic", "whittle", "lp-update"], runs=5, horizon=3),
    "used_policy": used_policy,
    "attention": attention,
    "sweep": sweep,
    "under_draws": under_draws,
    "intervals": intervals,
    "chances": chances,
    "hidden_types": hidden_types,
    "restarts": restarts,
}


@functools.cache
def local(name):
    return WORK[name](None)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def check_ctrl_c_stops_the_workers(executor, path):
    """Left alone, the runs would take a minute or more."""

    def interrupt():
        wait_until(path.exists)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def is_quiet():
        size = path.stat().st_size
        time.sleep(0.4)
        return size == path.stat().st_size

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        rs.simulate(problem(), Slow(path), START, 6000, 12, executor=executor)
    wait_until(is_quiet, 20)
    assert path.stat().st_size < 6000
