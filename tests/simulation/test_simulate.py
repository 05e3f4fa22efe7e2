"""`simulate` against the exact joint chain, and its promises about randomness and input."""

import _thread
import threading
import tracemalloc
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from support.joint import all_states, chain, feasible_actions, optimal_value, policy_value

import restive as rs
from restive._kernels.streams import Purpose, stream
from restive._simulation.simulate import ever_acted_on

NAMES = ["idle", "random", "round-robin", "myopic", "whittle"]


def problem_for(sizes=(3, 2, 4), arms=4, budget=2, costs=(0, 1), seed=0, **settings):
    """Rewards in thirds, so that scores often tie."""
    random = np.random.default_rng(seed)
    moves = [random.dirichlet(np.full(size, 0.5), (len(costs), size)) for size in sizes]
    rewards = [random.integers(4, size=(len(costs), size)) / 3 for size in sizes]
    population = rs.Arms(moves, rewards, type_of=np.arange(arms) % len(sizes))
    return rs.Problem(population, budget, costs=costs, **settings)


def run(problem, policy, **settings):
    settings = {"horizon": 6, "runs": 20, "trajectories": True} | settings
    return rs.simulate(problem, policy, np.zeros(problem.arms.n_arms, int), **settings)


def own(act):
    return SimpleNamespace(act=act)


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) < 4.5 * samples.std() / np.sqrt(len(samples))


def words(seed, runs, arms):
    """The first period's 64-bit draws [runs,arms], from the definition of SplitMix64."""

    def at(key, position):
        word = key + position.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
        return word ^ word >> 31

    keys = at(at(stream(seed, Purpose.ENVIRONMENT), np.arange(runs)), np.zeros(1))
    return at(keys[:, None], np.arange(arms))


def first_moves(rows, runs=1, seed=0):
    """Where arms go whose every state has the chances `rows [N,S]`."""
    arms, size = np.shape(rows)
    moves = np.broadcast_to(np.array(rows)[:, None, None], (arms, 2, size, size))
    problem = rs.Problem(rs.Arms(moves, np.zeros((arms, 2, size))), 0)
    return run(problem, "idle", horizon=1, runs=runs, seed=seed).states[:, 1]


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize(
    ("name", "costs", "discount"),
    [
        ("idle", (0, 1), 0.9),
        ("idle", (0, 1, 2), 0.9),
        ("whittle", (0, 1), 0.9),
        ("whittle", (0, 1), 1),
        ("myopic", (0, 1, 1), 0.5),
        ("myopic", (0, 1, 2), 1),
    ],
)
def test_means_match_the_joint_chain(name, costs, discount, spend):
    problem = problem_for(costs=costs, discount=discount, spend=spend)
    policy = rs.policy(name, problem)
    runs = rs.simulate(problem, policy, all_states(problem)[17], horizon=12, runs=20_000)
    assert_mean(runs.returns, policy_value(problem, policy, horizon=12)[17])


def test_the_random_policy_is_independent_of_the_arms_luck():
    problem = problem_for(spend="exactly")
    chains = [chain(problem, actions) for actions in feasible_actions(problem)]
    moves, rewards = (np.mean(part, axis=0) for part in zip(*chains, strict=True))
    simulated = run(problem, "random", runs=20_000).rewards
    for period in range(6):
        assert_mean(simulated[:, period], (np.linalg.matrix_power(moves, period) @ rewards)[0])


def test_gittins_is_optimal_for_rested_arms():
    random = np.random.default_rng(1)
    arms = rs.Arms.rested(random.dirichlet(np.ones(3), (3, 3)), random.normal(size=(3, 3)))
    problem = rs.Problem(arms, 1, discount=0.8, spend="exactly")
    best = optimal_value(problem)
    np.testing.assert_allclose(policy_value(problem, rs.policy("gittins", problem)), best)
    assert_mean(rs.simulate(problem, "gittins", [0, 0, 0], 80, 5000).returns, best[0])


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("costs", [(0, 1), (0, 2), (0, 1, 1), (0, 2, 3)], ids=str)
def test_the_compiled_loop_agrees_with_act_and_keeps_the_budget(costs, spend):
    random = np.random.default_rng(2)
    for arms, share in product((1, 5, 16, 17, 64, 333), (0, 0.2, 0.7, 1)):
        acted = random.integers(1, len(costs), arms) * (random.random(arms) < share)
        budget = np.array(costs)[acted].sum()
        problem = problem_for((3, 20, 5), arms, budget, costs, seed=arms, spend=spend)
        for name in ["random", "round-robin", "myopic"] + ["whittle"] * (len(costs) == 2):
            compiled, called = (
                run(problem, name, runs=18, horizon=3),
                run(problem, own(rs.policy(name, problem).act), runs=18, horizon=3),
            )
            assert (compiled.actions == called.actions).all()
            assert (compiled.rewards == called.rewards).all()
            spent = np.array(costs)[compiled.actions].sum(axis=-1)
            assert (spent == budget if spend == "exactly" else spent <= budget).all()


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("costs", [(0, 1), (0, 2, 3)], ids=str)
@pytest.mark.parametrize("name", ["lagrangian", "lp-update", "optimal", "auto"])
def test_the_planning_policies_keep_the_budget_and_repeat(name, costs, spend):
    problem = problem_for(budget=3, costs=costs, spend=spend)
    policy = rs.policy(name, problem)
    one, other = (run(problem, policy, runs=4, horizon=4).actions for _ in range(2))
    spent = np.array(costs)[one].sum(axis=-1)
    assert (spent == 3 if spend == "exactly" else spent <= 3).all()
    assert (one == other).all()


@pytest.mark.parametrize("discount", [0, 0.9, 1])
def test_rewards_follow_from_the_trajectories(discount):
    problem = problem_for(arms=300, budget=40, discount=discount)
    start = np.random.default_rng(3).integers(2, size=(7, 300))
    runs = rs.simulate(problem, "whittle", start, horizon=5, runs=7, trajectories=True)
    arms = problem.arms
    assert (runs.states[:, 0] == start).all()
    assert (runs.states < arms.sizes[arms.type_of]).all()
    earned = arms.rewards[arms.type_of, runs.actions, runs.states[:, :-1]].sum(axis=-1)
    np.testing.assert_allclose(runs.rewards, earned)
    np.testing.assert_allclose(runs.returns, sum(discount**t * earned[:, t] for t in range(5)))


@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 33, 200])
def test_draws_invert_the_distribution_function(size):
    random = np.random.default_rng(size)
    rows = random.random((12, size)) ** random.choice([1, 30], (12, 1))
    rows *= random.random((12, size)) < random.random((12, 1))
    rows[np.arange(12), random.integers(size, size=12)] += 0.01
    rows /= rows.sum(axis=1, keepdims=True)
    draws = words(0, 3000, 12) / 2.0**64
    expected = (rows.cumsum(axis=1) <= draws[..., None]).sum(axis=-1)
    assert (first_moves(rows, runs=3000) == expected).all()


@pytest.mark.parametrize("padding", [0, 40])
@pytest.mark.parametrize(("offset", "state"), [(-1.5, 4), (-0.5, 2), (0.5, 0)])
def test_a_rare_move_takes_exactly_its_share_of_the_draws(offset, state, padding):
    rare = 1e-13
    below = words(0, 1, 50)[0] / 2.0**64 + offset * rare
    rows = [[low, 0, rare, 0, 1 - low - rare, 0] + [0] * padding for low in below]
    assert (first_moves(rows) == state).all()


def test_luck_is_unrelated_across_runs_periods_arms_and_seeds():
    coin = rs.Arms(np.full((2, 2, 2), 0.5), np.zeros((2, 2)), type_of=[0] * 60)
    tosses = [run(rs.Problem(coin, 0), "idle", runs=60, horizon=60, seed=s) for s in (0, 1)]
    one, other = (2 * runs.states[:, 1:] - 1 for runs in tosses)
    rivals = [1, other, one.transpose(1, 2, 0), *(np.roll(one, 1, axis) for axis in range(3))]
    for rival in rivals:
        assert_mean((one * rival).ravel(), 0)


def test_arms_treated_alike_fare_alike_under_any_policy():
    problem = problem_for(arms=30, budget=5)
    one, other = run(problem, "whittle"), run(problem, "random")
    alike = (one.states[:, :-1] == other.states[:, :-1]) & (one.actions == other.actions)
    assert 0.3 < alike.mean() < 1
    assert (one.states[:, 1:] == other.states[:, 1:])[alike].all()


@pytest.mark.parametrize(("name", "costs"), [*product(NAMES, [(0, 1)]), ("myopic", (0, 1, 3))])
def test_a_run_is_the_same_whatever_the_threads_runs_and_horizon(name, costs, monkeypatch):
    problem = problem_for(arms=700, budget=90, costs=costs)
    policy = rs.policy(name, problem)
    monkeypatch.setenv("RESTIVE_THREADS", "1")
    whole = run(problem, policy, runs=150)
    for threads, runs, horizon in ((3, 150, 6), (8, 131, 6), (2, 1, 6), (2, 40, 3)):
        monkeypatch.setenv("RESTIVE_THREADS", str(threads))
        part = run(problem, policy, runs=runs, horizon=horizon, trajectories=False)
        assert (part.rewards == whole.rewards[:runs, :horizon]).all()
        assert horizon < 6 or (part.returns == whole.returns[:runs]).all()


@pytest.mark.parametrize("name", ["random", "round-robin"])
def test_a_policy_with_memory_is_left_as_it_was(name):
    problem = problem_for(arms=31, budget=4)
    used, twin = rs.policy(name, problem), rs.policy(name, problem)
    used.act([0] * 31), twin.act([0] * 31)
    assert (run(problem, used).actions == run(problem, name).actions).all()
    assert (used.act([0] * 31) == twin.act([0] * 31)).all()


def test_a_policy_made_for_other_arms_is_followed_and_checked():
    truth, policy = problem_for(), rs.policy("whittle", problem_for(seed=1, spend="at-most"))
    assert (run(truth, policy).rewards == run(truth, own(policy.act)).rewards).all()
    with pytest.raises(rs.InputError, match="budget"):
        run(problem_for(budget=0), policy)
    with pytest.raises(rs.InputError, match="arms"):
        run(problem_for(arms=5), policy)


def test_a_policy_cannot_change_the_states():
    def scribble(states):
        states[:] = 10**6
        return np.zeros(states.shape, bool)

    assert (run(problem_for(), own(scribble)).states == run(problem_for(), "idle").states).all()


@pytest.mark.parametrize(
    ("spend", "row", "message"),
    [
        ("at-most", [1, 1, 1, 0], "Period 2, run 3: the policy spent 3.*at most 2"),
        ("exactly", [1, 0, 0, 0], "Period 2, run 3: the policy spent 1.*exactly 2"),
        ("at-most", [0, 2, 0, 0], "Period 2, run 3: the policy gave arm 1 action 2"),
        ("at-most", [0, 0, -1, 0], "Period 2, run 3: the policy gave arm 2 action -1"),
        ("at-most", [2**32, 0, 0, 0], "action 4294967296"),
        ("at-most", [0.5, 0, 0, 0], "Period 2.*whole numbers"),
        ("at-most", [np.nan, 0, 0, 0], "Period 2.*whole numbers"),
        ("at-most", [0, 0], "Period 2.*different lengths"),
    ],
)
def test_a_bad_action_is_placed(spend, row, message):
    good = [[1, 1, 0, 0]] * 5
    replies = iter([good, good, [*good[:3], row, good[4]]])
    with pytest.raises(rs.InputError, match=message):
        run(problem_for(spend=spend), own(lambda states: next(replies)), runs=5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policy": own(lambda states: states[0])}, r"Period 0: act returned shape \(4,\)"),
        ({"policy": own(lambda states: None)}, "returned None"),
        ({"start": [0, 2, 0, 0]}, "start puts arm 1 in state 2"),
        ({"start": np.zeros((3, 4))}, "runs is 200"),
        ({"horizon": 0}, "horizon is 0"),
        ({"runs": 2.5}, "runs is 2.5"),
        ({"seed": None}, "seed is None"),
        ({"problem": problem_for().arms}, "must be restive.Problem"),
        ({"horizon": 10**15}, "memory"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(rs.InputError, match=message):
        rs.simulate(**({"problem": problem_for(), "policy": "idle", "start": [0] * 4} | change))


@pytest.mark.parametrize("name", ["whittle", "round-robin"])
def test_memory_does_not_grow_with_the_horizon(name):
    problem, peaks = problem_for(arms=500, budget=50), []
    for horizon in (1, 10, 400):
        tracemalloc.start()
        runs = run(problem, name, horizon=horizon, runs=10, trajectories=False)
        peaks.append(tracemalloc.get_traced_memory()[1] - runs.rewards.nbytes)
        tracemalloc.stop()
    assert runs.states is runs.actions is None
    assert peaks[2] < peaks[1] + 200_000


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_stops_a_run_that_would_take_many_minutes():
    problem = problem_for(arms=100_000)
    run(problem, "myopic", runs=1)
    timer = threading.Timer(0.3, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        run(problem, "myopic", runs=2, horizon=2_000_000, trajectories=False)
    timer.join()


@pytest.mark.parametrize("rules", [None, rs.Rules(cooldown=1)])
@pytest.mark.parametrize("name", ["whittle", "lp-update"])
def test_equal_arms_are_nearly_all_reached_when_ties_are_redrawn(name, rules):
    arms = rs.Arms([[[1.0]], [[1.0]]], [[0], [1]], type_of=[0] * 300)
    problem, start = rs.Problem(arms, 30, rules=rules), np.zeros(300, int)
    policy = rs.policy(name, problem)
    assert ever_acted_on(problem, policy, start, 1, 0).sum() == 30
    assert ever_acted_on(problem, policy, start, 52, 0).sum() >= 294  # 300 × 0.9⁵² is about 1
