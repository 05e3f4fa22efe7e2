"""Huge penalties, odd units, long queues and useless actions, against exact answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import joint, oracles
from support.awkward_arms import KINDS, awkward_arm

import restive as rs
from restive._solvers.indices.exact import solve_exactly


def assert_exact_indices(arms, expected, discount, unit=1):
    found = rs.whittle(arms, discount)
    assert found.indexable[0] == (expected is not None)
    if expected is not None:
        assert_allclose(found.values[0] / unit, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("discount", [0.875, 1])
@pytest.mark.parametrize("penalty", [1e12, 1e15])
def test_penalties_leave_indices_exact(penalty, discount):
    rng = np.random.default_rng(0)
    for kind in KINDS * 4:
        moves, rewards = awkward_arm(rng, kind, rng.integers(2, 5))
        actions = [0, 1, slice(None)][rng.integers(3)]
        rewards[actions, rng.integers(len(moves[0]))] = -penalty
        expected = oracles.whittle(moves, rewards, discount)
        assert_exact_indices(rs.Arms(moves, rewards), expected, discount)


def test_average_reward_does_not_depend_on_units():
    rng = np.random.default_rng(1)
    for kind in ["deterministic", "sparse", "absorbing"] * 12:
        moves = awkward_arm(rng, kind, rng.integers(2, 5))[0]
        rewards = rng.integers(4, size=moves.shape[:2]).astype(float)
        rewards[:, 1] -= rng.choice([0, 0, 1e7])
        expected = oracles.whittle(moves, rewards, 1)
        for unit, offset in [(0.1, 0), (0.1, 1000), (np.pi, 0), (1e-9 / 3, 0), (0.7, -55.5)]:
            assert_exact_indices(rs.Arms(moves, rewards * unit + offset), expected, 1, unit)


def queue(size, idle, active, power=1):
    """`idle` and `active` are the chances of a step down and of a step up."""
    moves, at = np.zeros((2, size, size)), np.arange(size)
    for rows, (down, up) in zip(moves, (idle, active), strict=True):
        rows[at, np.maximum(at - 1, 0)] += down
        rows[at, np.minimum(at + 1, size - 1)] += up
        rows[at, at] += 1 - down - up
    return rs.Arms(moves, [-((at / size) ** power)] * 2)


def test_a_long_queue_at_discount_one():
    # Serving half of the time holds it at lengths 0 and 1, and never serving at the cap.
    size = 2000
    expected = np.r_[1 / size, np.full(size - 1, 2 * (size - 1.5) / size)]
    assert_exact_indices(queue(size, (0, 0.5), (0.5, 0)), expected, 1)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("idle", [(0, 0.25), (0.125, 0.25), (0.5, 0)])
def test_sparse_and_dense_limits_agree(idle, power, monkeypatch):
    arms = queue(14, idle, (0.5, 0.25), power)
    expected = rs.whittle(arms, 1)
    monkeypatch.setattr("restive._solvers.indices.exact._SLOW_STATES", 1)
    verdict, values = solve_exactly(arms, 0, 1, 1)
    assert (verdict == 0) == expected.indexable[0]
    if verdict == 0:
        assert_allclose(values, expected.values[0], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("discount", [0.5, 0.95, 1])
@pytest.mark.parametrize("accuracy", [0.8, 0.65])
def test_looking_without_changing_anything_has_index_zero(accuracy, discount):
    seen = [[accuracy, 1 - accuracy], [1 - accuracy, accuracy]]
    moves = [[[0.9, 0.1], [0.2, 0.8]]] * 2
    arms = rs.Arms(moves, [[0, 1]] * 2, emissions=[None, seen], emitted_by="current")
    assert_array_equal(rs.whittle(rs.hidden.belief_chain(arms).arms, discount).values, 0)


def avoidable_penalty(seed, penalty, discount):
    """Only acting on arm 0 in one state risks its worst state, which may come first or last."""
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.ones(3), (3, 2, 3)), rng.random((3, 2, 3)) - seed % 3
    moves[0, :, :2, 2], moves[0, 1, 1, 2], rewards[0, :, 2] = 0, 0.3, -penalty
    moves /= moves.sum(axis=-1, keepdims=True)
    if seed % 2:
        moves, rewards = moves[..., ::-1, ::-1], rewards[..., ::-1]
    return rs.Problem(rs.Arms(moves, rewards), 1, discount=discount)


@pytest.mark.parametrize("discount", [0.95, 0.9999, 1])
@pytest.mark.parametrize("penalty", [1e12, 1e15, 1e30])
def test_a_penalty_that_is_never_paid_changes_nothing(penalty, discount):
    start = [1, 1, 1]
    for seed in range(6):
        mild, harsh = (avoidable_penalty(seed, size, discount) for size in (1e3, penalty))
        best = joint.optimal_value(mild)[13]
        assert_allclose(rs.optimum(harsh).value([start]), best, rtol=1e-7)
        assert_array_equal(rs.optimum(harsh).act([start]), rs.optimum(mild).act([start]))
        for horizon in (None, 6):
            found = rs.bound(harsh, start, horizon).value
            assert_allclose(found, rs.bound(mild, start, horizon).value, rtol=1e-7)
            assert found >= joint.optimal_value(mild, horizon)[13] - 1e-7 * abs(found)
        for name in ("lagrangian", "lp-update"):
            assert_array_equal(*(rs.policy(name, each).act(start) for each in (mild, harsh)))


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("penalty", [1e12, 1e15])
def test_penalties_anywhere_leave_the_optimum_exact_and_under_the_bound(penalty, spend):
    rng = np.random.default_rng(2)
    for _ in range(25):
        pairs = [awkward_arm(rng, rng.choice(KINDS), 3) for _ in range(2)]
        for _, rewards in pairs:
            rewards[[0, 1, slice(None)][rng.integers(3)], rng.integers(3)] = -penalty
        problem = rs.Problem(rs.Arms(*zip(*pairs, strict=True)), 1, discount=0.75, spend=spend)
        # Backward induction only adds, so each state's value keeps its own digits.
        states, best = joint.all_states(problem), joint.optimal_value(problem, 400)
        assert_allclose(rs.optimum(problem).value(states), best, rtol=1e-9, atol=1e-9)
        for horizon in (None, 4):
            best = joint.optimal_value(problem, horizon or 400)
            for start, value in zip(states[::2], best[::2], strict=True):
                assert rs.bound(problem, start, horizon).value >= value - 1e-9 * (1 + abs(value))


@pytest.mark.parametrize("seed", range(6))
def test_penalties_that_must_be_paid_are_weighed_against_each_other(seed):
    """Beside them the other rewards are nothing, so the answer is that without the others."""
    rng = np.random.default_rng(seed)
    moves, penalties = rng.dirichlet(np.ones(3), (6, 2, 3)), np.zeros((6, 2, 3))
    penalties[..., seed % 3] = -rng.uniform(1, 5, (6, 1))
    alone, both = (
        rs.Problem(rs.Arms(moves, rewards), 2)
        for rewards in (penalties, 1e13 * penalties + rng.random((6, 2, 3)))
    )
    starts = rng.integers(3, size=(5, 6))
    for horizon in (None, 8):
        expected = rs.bound(alone, starts[0], horizon).value
        assert_allclose(rs.bound(both, starts[0], horizon).value / 1e13, expected, rtol=1e-7)
    assert_allclose(rs.optimum(both).value(starts) / 1e13, rs.optimum(alone).value(starts))
    for name in ("lagrangian", "lp-update"):
        found, expected = (rs.policy(name, each).act(starts) for each in (both, alone))
        assert_array_equal(found, expected)


@pytest.mark.parametrize("penalty", [1e6, 1e12, 1e15])
def test_a_penalty_paid_once_is_free_in_the_long_run(penalty):
    # Acting in state 0 pays the penalty, and leads for good to a state that earns more.
    arms = rs.Arms([np.eye(2), [[0, 1], [0, 1]]], [[0.25, 1], [-penalty, 1]])
    problem = rs.Problem(arms, 1, discount=1)
    assert_allclose(rs.bound(problem, [0]).value, 1, rtol=1e-9)
    assert_allclose(rs.optimum(problem).value([[0], [1]]), 1, rtol=1e-9)
    assert rs.optimum(problem).act([[0]]).item() == 1


def test_a_penalty_paid_for_ever_counts_in_the_long_run():
    problem = rs.Problem(rs.Arms([np.eye(2)] * 2, [[1, -1e15], [0.5, -1e15]]), 1, discount=1)
    assert_allclose([rs.bound(problem, [state]).value for state in (0, 1)], [1, -1e15])
    with pytest.raises(rs.InputError, match="depends on the start"):
        rs.optimum(problem)


@pytest.mark.parametrize("discount", [0.9, 0.9999, 1])
@pytest.mark.parametrize("copies", [2, 5, 25])
def test_moving_between_copies_of_a_state_has_index_zero(copies, discount):
    rng = np.random.default_rng(copies)
    for _ in range(10):
        between = np.kron(rng.dirichlet(np.full(3, 0.3), 3), np.ones((copies, copies)))
        within = rng.dirichlet(np.full(copies, 0.1), (2, 3 * copies, 3)).reshape(2, 3 * copies, -1)
        rewards = np.repeat(rng.random(3), copies) + rng.choice([0, 1000])
        assert_array_equal(rs.whittle(rs.Arms(between * within, [rewards] * 2), discount).values, 0)
