import json
import math
import tracemalloc

import numpy as np
import pytest
from support import joint
from support.paths import TESTS

import restive as rs
from restive._solvers.joint import krylov, product
from restive._solvers.joint.optimum import joint_work

CASES = json.loads((TESTS / "reference/small_optima.json").read_text())["cases"]


def random_arms(seed, sizes, actions=2, spread=0.3, scale=1.0, shift=0.0, **options):
    rng = np.random.default_rng(seed)
    moves = [rng.dirichlet(np.full(size, spread), (actions, size)) for size in sizes]
    rewards = [rng.normal(size=(actions, size)) * scale + shift for size in sizes]
    return rs.Arms(moves, rewards, **options)


def clockwork_arms(seed, sizes):
    rng = np.random.default_rng(seed)
    moves = [np.eye(size)[rng.integers(size, size=(2, size))] for size in sizes]
    return rs.Arms(moves, [rng.integers(4, size=(2, size)) for size in sizes])


def assert_solved(problem, tolerance=1e-9):
    solved, states = rs.optimum(problem), joint.all_states(problem)
    truth = joint.optimal_value(problem)
    close = {"rtol": 0, "atol": tolerance * (abs(truth).max() or 1)}
    np.testing.assert_allclose(solved.value(states), truth, **close)
    np.testing.assert_allclose(joint.policy_value(problem, solved), truth, **close)
    assert {*map(tuple, solved.act(states))} <= {*map(tuple, joint.feasible_actions(problem))}


@pytest.mark.parametrize("case", CASES)
def test_matches_the_reference(case):
    arms = rs.Arms(case["transitions"], case["rewards"])
    problem = rs.Problem(arms, case["budget"], discount=case["discount"])
    values = rs.optimum(problem).value(joint.all_states(problem))
    assert values.mean() == pytest.approx(case["optimum"], abs=1e-8)


@pytest.mark.parametrize("discount", [0, 0.5, 0.95, 0.99999, 1])
@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize(
    ("sizes", "costs", "budget"),
    [
        ([7], (0, 1), 1),
        ([3, 4], (0, 1), 0),
        ([2, 5, 1, 4], (0, 1), 2),
        ([2] * 5, (0, 1), 5),
        ([3, 2, 5], (0, 2, 3), 5),
        ([2, 3, 2, 2], (0, 4, 1, 9), 6),
    ],
)
def test_matches_the_explicit_joint_process(sizes, costs, budget, spend, discount):
    arms = random_arms(len(sizes), sizes, len(costs), spread=1)
    assert_solved(rs.Problem(arms, budget, discount=discount, spend=spend, costs=costs), 1e-8)


def test_arms_may_share_types_and_leave_some_unused():
    assert_solved(rs.Problem(random_arms(0, [3, 30, 4], type_of=[2, 0, 2, 0]), 2))


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e90, 0), (1, 1e9), (0, 0), (0, -3)])
def test_any_reward_scale(scale, shift):
    plain = rs.Problem(random_arms(1, [3, 4, 3]), 1)
    moved = rs.optimum(rs.Problem(random_arms(1, [3, 4, 3], scale=scale, shift=shift), 1))
    expected = joint.optimal_value(plain) * scale + 3 * shift / (1 - plain.discount)
    np.testing.assert_allclose(moved.value(joint.all_states(plain)), expected, rtol=1e-11)


def test_a_prohibitive_penalty_costs_no_accuracy():
    arms = random_arms(2, [4, 4, 4])
    rewards = arms.rewards.copy()
    rewards[:, 1, 0] = -1e15
    assert_solved(rs.Problem(rs.Arms(arms.transitions, rewards), 1))


@pytest.mark.parametrize("seed", range(12))
def test_periodic_and_multichain_arms_are_right_or_refused(seed):
    arms = clockwork_arms(seed, [3, 4, 3])
    assert_solved(rs.Problem(arms, 1, discount=0.9999), 1e-8)
    average = rs.Problem(arms, 1, discount=1)
    if np.ptp(joint.optimal_value(average)) < 1e-7:
        assert_solved(average)
    else:
        with pytest.raises(rs.InputError, match="depends on the start"):
            rs.optimum(average)


def test_a_path_longer_than_the_krylov_basis(monkeypatch):
    monkeypatch.setattr(krylov, "_MOST_DIRECTIONS", 10)
    onward = np.eye(120)[np.minimum(np.arange(120) + 1, 119)]
    rewards = np.random.default_rng(0).random((2, 120))
    assert_solved(rs.Problem(rs.Arms([onward, onward], rewards), 1, discount=0.9999))


def test_threads_do_not_change_the_answer(monkeypatch):
    monkeypatch.setattr(product, "_LEAST_THREADED_STATES", 0)
    problem = rs.Problem(random_arms(3, [4] * 6), 2)
    states, answers = joint.all_states(problem), []
    for threads in "13":
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        solved = rs.optimum(problem)
        answers.append((solved.value(states), solved.act(states)))
    np.testing.assert_equal(*answers)


def test_budget_is_not_spent_where_it_changes_nothing():
    arms = random_arms(4, [3, 3, 3, 3])
    rewards = arms.rewards[:, [0, 0]].copy()
    rewards[2, 1] += 1
    problem = rs.Problem(rs.Arms(arms.transitions[:, [0, 0]], rewards), 3)
    assert (rs.optimum(problem).act(joint.all_states(problem)) == [0, 0, 1, 0]).all()


@pytest.mark.parametrize("discount", [0.5, 0.9, 0.999])
@pytest.mark.parametrize("spend", ["at-most", "exactly"])
def test_gittins_is_optimal_for_rested_arms_with_a_budget_of_one(discount, spend):
    rng = np.random.default_rng(5)
    arms = rs.Arms.rested(rng.dirichlet(np.full(5, 0.3), (3, 5)), rng.normal(size=(3, 5)))
    problem = rs.Problem(arms, 1, discount=discount, spend=spend)
    best = rs.optimum(problem).value(joint.all_states(problem))
    for name in ("gittins", "optimal"):
        earned = joint.policy_value(problem, rs.policy(name, problem))
        np.testing.assert_allclose(earned, best, atol=1e-9 / (1 - discount))


@pytest.mark.parametrize(
    ("size", "count", "budget", "cause"),
    [(2, 10**6, 5, "1,000,000 arms"), (10, 30, 1, r"10\^30 joint"), (2, 21, 10, "every way")],
)
def test_a_large_problem_is_refused_before_allocating(size, count, budget, cause):
    problem = rs.Problem(random_arms(0, [size], type_of=np.zeros(count, int)), budget)
    assert joint_work(problem) == math.inf
    tracemalloc.start()
    try:
        with pytest.raises(rs.InputError, match=f"{cause}.*bound.*lp-update"):
            rs.optimum(problem)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


def test_the_estimate_of_work_grows_with_the_arms_and_the_budget():
    small, wider, richer = (
        joint_work(rs.Problem(random_arms(0, [4] * count), budget))
        for count, budget in [(5, 1), (8, 1), (8, 4)]
    )
    assert 0 < small < wider < richer < math.inf


def test_bad_input():
    arms = random_arms(0, [2, 3])
    with pytest.raises(rs.InputError, match=r"problem must be restive\.Problem"):
        rs.optimum(arms)
    with pytest.raises(rs.InputError, match="arm 0 in state 2"):
        rs.optimum(rs.Problem(arms, 1)).value([[2, 0]])
