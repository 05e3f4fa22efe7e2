import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import joint, oracles
from support.problems import SMALL, sparse_arms

import restive as rs
from restive._core.merging import merge_types
from restive._solvers.bounds import fluid_program


def hard_problem(shared_data, number, arms=1000):
    case = json.loads((shared_data / "hard_instances.json").read_text())["cases"][number]
    crowd = rs.Arms(case["transitions"], case["rewards"], type_of=np.zeros(arms, int))
    budget = round(arms * case["budget_fraction"])
    return rs.Problem(crowd, budget, discount=1, spend="exactly"), case["bound_per_arm"] * arms


def steady_reward(problem, policy, horizon, runs=1):
    start = np.random.default_rng(0).integers(problem.arms.n_states, size=problem.arms.n_arms)
    return rs.simulate(problem, policy, start, horizon, runs).rewards[:, horizon // 5 :].mean()


def test_lp_update_has_a_third_of_whittles_gap():
    gaps = []
    for case in SMALL[1::3]:
        problem = rs.Problem(rs.Arms(case["transitions"], case["rewards"]), case["budget"])
        value = joint.policy_value(problem, rs.policy("lp-update", problem)).mean()
        gaps.append(1 - np.array([value, case["whittle"]]) / case["optimum"])
    ours, whittles = np.mean(gaps, axis=0)
    assert 0 <= ours <= whittles / 3


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("costs", [(0, 1), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("name", ["lagrangian", "lp-update"])
def test_between_myopic_and_the_optimum(name, costs, spend):
    rng, means = np.random.default_rng(len(costs)), []
    for _ in range(4):
        problem = rs.Problem(sparse_arms(rng, 3, 3, len(costs)), 2, spend=spend, costs=costs)
        value, best = (
            joint.policy_value(problem, rs.policy(name, problem)),
            joint.optimal_value(problem),
        )
        assert (value <= best + 1e-9).all()
        myopic = joint.policy_value(problem, rs.policy("myopic", problem))
        means.append([value.mean(), myopic.mean(), best.mean()])
    value, myopic, best = np.mean(means, axis=0)
    assert best - value < (best - myopic) / 2


@pytest.mark.parametrize("name", ["lagrangian", "lp-update"])
def test_a_budget_that_never_binds_gives_the_optimum(name):
    problem = rs.Problem(sparse_arms(np.random.default_rng(0), 3, 3, 3), 9, costs=(0, 1, 3))
    assert_allclose(
        joint.policy_value(problem, rs.policy(name, problem)), joint.optimal_value(problem)
    )


@pytest.mark.parametrize("name", ["lagrangian", "lp-update"])
def test_a_useless_action_is_not_taken(name):
    idle = sparse_arms(np.random.default_rng(1), 4, 3, type_of=np.arange(40) % 4)
    arms = rs.Arms(idle.transitions[:, [0, 0]], idle.rewards[:, [0, 0]], type_of=idle.type_of)
    assert not rs.policy(name, rs.Problem(arms, 9)).act(np.arange(40) % 3).any()


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("seed", [13, 113, 163, 185])
def test_a_crowd_is_staggered_while_the_budget_is_slack(seed, whole, monkeypatch):
    if not whole:
        monkeypatch.setattr(fluid_program, "_MOST_ROWS", 0)
    rng, start = np.random.default_rng(seed), np.zeros(1000, int)
    size = rng.integers(3, 6)
    cycles = 0.97 * np.eye(size)[rng.integers(size, size=(2, size))] + 0.03 / size
    arms = rs.Arms(cycles, rng.random((2, size)), type_of=start)
    problem = rs.Problem(arms, rng.choice([300, 500, 700]))
    assert rs.compare(problem, start, "lp-update", 60, 2).table["share"][0] > 0.95


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("name", ["lagrangian", "lp-update"])
def test_an_action_beyond_the_budget_changes_nothing(name, spend):
    rng = np.random.default_rng(1)
    arms, states = sparse_arms(rng, 12, 4, 3), rng.integers(4, size=(20, 12))
    dear = rs.Arms(arms.transitions, arms.rewards + np.array([[0], [9], [0]]) * (np.arange(4) == 0))
    without = rs.Arms(arms.transitions[:, ::2], arms.rewards[:, ::2])
    found = rs.policy(name, rs.Problem(dear, 2, spend=spend, costs=(0, 3, 1))).act(states)
    assert_array_equal(found, 2 * rs.policy(name, rs.Problem(without, 2, spend=spend)).act(states))


def test_a_tie_in_the_fluid_plan_does_not_draw_in_an_idle_arm():
    moves = np.eye(3)[[[2, 2, 0], [2, 2, 2]]]
    problem = rs.Problem(
        rs.Arms(moves, [[-0.51, 0.04, 0.32], [-0.27, -0.38, -0.31]]), 1, discount=0.9
    )
    value = joint.policy_value(problem, rs.policy("lp-update", problem))
    assert_allclose(value, joint.optimal_value(problem))


@pytest.mark.parametrize("name", ["lagrangian", "lp-update"])
def test_a_remainder_that_buys_nothing_changes_nothing(name):
    rng = np.random.default_rng(2)
    arms, states = sparse_arms(rng, 12, 4), rng.integers(4, size=(100, 12))
    tight, loose = (rs.policy(name, rs.Problem(arms, budget, costs=(0, 5))) for budget in (5, 9))
    assert_array_equal(loose.act(states), tight.act(states))


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
def test_lp_update_rounds_well_where_costs_differ(spend):
    shares = []
    for rng in map(np.random.default_rng, range(6)):
        rewards = rng.random((4, 3, 3)) * [[1], [1.3], [2]]
        arms = rs.Arms(rng.dirichlet(np.full(3, 0.3), (4, 3, 3)), rewards)
        problem = rs.Problem(arms, 3, discount=0.9, spend=spend, costs=(0, 1, 3))
        value = joint.policy_value(problem, rs.policy("lp-update", problem))
        shares.append(value.mean() / joint.optimal_value(problem).mean())
    assert np.mean(shares) > 0.993


def test_lagrangian_advantages_are_those_at_the_price():
    arms, start = sparse_arms(np.random.default_rng(2), 20, 4), np.arange(20) % 4
    problem = rs.Problem(arms, 3, discount=0.9)
    price, policy = rs.bound(problem, start).price, rs.policy("lagrangian", problem, start=start)
    for moves, gains, found in zip(arms.transitions, arms.rewards, policy.advantages, strict=True):
        assert_allclose(found[1] - price, oracles.advantage(moves, gains, 0.9, price), atol=1e-9)


@pytest.mark.parametrize(("number", "floor"), [(0, 0.98), (1, 0.98), (2, 0.98), (4, 0.95)])
def test_auto_where_index_policies_fail(shared_data, number, floor):
    problem, bound = hard_problem(shared_data, number)
    assert floor < steady_reward(problem, "auto", 600) / bound < 1.01


def test_the_lookahead_grows_for_a_slow_conveyor(shared_data):
    quick, slow = (rs.policy("lp-update", hard_problem(shared_data, n)[0]) for n in (1, 3))
    assert (quick.lookahead, slow.lookahead >= 48) == (12, True)


def test_decomposition_splits_a_crowd_as_well_as_the_whole_program(shared_data, monkeypatch):
    monkeypatch.setattr(fluid_program, "_MOST_ROWS", 0)
    problem, bound = hard_problem(shared_data, 0)
    assert steady_reward(problem, rs.policy("lp-update", problem), 100) / bound > 0.97


def test_decomposition_decides_as_the_whole_program_does(monkeypatch):
    rng = np.random.default_rng(3)
    problem = rs.Problem(sparse_arms(rng, 20, 4), 5)
    states = rng.integers(4, size=(12, 20))
    whole = rs.policy("lp-update", problem, lookahead=8).act(states)
    monkeypatch.setattr(fluid_program, "_MOST_ROWS", 0)
    split = rs.policy("lp-update", problem, lookahead=8).act(states)
    assert whole.sum() == split.sum() == 60
    assert (whole & split).sum() >= 56


def test_copies_of_a_type_act_as_that_type():
    shared = sparse_arms(np.random.default_rng(4), 1, 5, type_of=np.zeros(300, int))
    copies = rs.Arms(shared.transitions.repeat(300, axis=0), shared.rewards.repeat(300, axis=0))
    states = np.random.default_rng(5).integers(5, size=(3, 300))
    one, other = (rs.policy("auto", rs.Problem(arms, 70)) for arms in (shared, copies))
    assert other.name == "lp-update"
    assert_array_equal(one.act(states), other.act(states))


@pytest.mark.parametrize("types", [8, 700])
def test_lp_update_is_the_same_on_any_threads(types, monkeypatch):
    problem, found = rs.Problem(sparse_arms(np.random.default_rng(6), types, 4), types // 4), []
    for threads in "13":
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        found.append(rs.simulate(problem, "lp-update", np.zeros(types), 3, 6).rewards)
    assert_array_equal(*found)


@pytest.mark.parametrize(
    ("types", "actions", "seconds", "chosen"),
    [
        (4, 2, 0.02, "optimal"),
        (25, 2, 0.02, "lp-update"),
        (3000, 2, 1, "lp-update"),
        (3000, 2, 0.001, "whittle"),
        (3000, 3, 0.001, "lagrangian"),
    ],
)
def test_auto_takes_the_best_that_is_affordable(types, actions, seconds, chosen):
    problem = rs.Problem(sparse_arms(np.random.default_rng(7), types, 2, actions), 2)
    assert rs.policy("auto", problem, seconds=seconds).name == chosen


def test_auto_takes_gittins_only_where_it_is_optimal():
    arms = sparse_arms(np.random.default_rng(8), 30, 3)
    rested = rs.Arms.rested(arms.transitions[:, 1], arms.rewards[:, 1])
    assert [rs.policy("auto", rs.Problem(rested, m)).name for m in (1, 2)] == [
        "gittins",
        "lp-update",
    ]


@pytest.mark.parametrize("options", [{"lookahead": 0}, {"seconds": -1}, {"start": [0]}])
def test_bad_options(options):
    problem = rs.Problem(sparse_arms(np.random.default_rng(9), 2, 2), 1)
    with pytest.raises(rs.InputError, match=next(iter(options))):
        rs.policy("lp-update", problem, **options)


@pytest.mark.parametrize("penalty", [-1, -1e30])
def test_equal_types_are_merged_and_no_others(penalty):
    few, copies = sparse_arms(np.random.default_rng(0), 5, 3), np.arange(100) * 3 % 5
    rewards = few.rewards[copies]
    rewards[:, 1, 0] = penalty
    merged, merged_as = merge_types(rs.Problem(rs.Arms(few.transitions[copies], rewards), 10))
    assert merged.arms.n_types == 5
    assert_array_equal(merged.arms.rewards[merged_as], rewards)
