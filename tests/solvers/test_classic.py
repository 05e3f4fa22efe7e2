import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import restive as rs
from restive import classic


def test_controlled_restart_is_as_printed():
    arms = rs.classic.controlled_restart([0.5, 0], n_states=3)
    assert_array_equal(arms.transitions[0, 0], np.array([[2, 1, 1], [1, 2, 1], [1, 1, 2]]) / 4)
    assert_array_equal(arms.transitions[1, 0], (1 - np.eye(3)) / 2)
    assert (arms.transitions[:, 1] == [1, 0, 0]).all()
    assert (arms.rewards == [[4, 3, 0], [0, 0, 0]]).all()
    assert (arms.state_labels, arms.action_labels) == (("1", "2", "3"), ("idle", "restart"))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([5, 6], [[[5, 6], [0, 0]]] * 2),
        ([[5, 6], [7, 8]], [[[5, 6], [0, 0]], [[7, 8], [0, 0]]]),
        ([[[5, 6], [7, 8]]], [[[5, 6], [7, 8]]] * 2),
    ],
)
def test_rewards_can_be_replaced(given, expected):
    assert_array_equal(classic.random_shift(2, n_states=2, rewards=given).rewards, expected)


def test_random_shift_is_triangular_falling_and_seeded():
    moves = classic.random_shift(4, seed=1).transitions
    assert ((moves > 0) == [np.tri(10).T, np.tri(10)]).all()
    assert (np.diff(moves)[moves[..., :-1] > 0] < 0).all()
    restarted = classic.random_shift(6, seed=1, restart=True).transitions
    assert_array_equal(restarted[:4, 0], moves[:, 0])
    assert (restarted[:, 1, :, 0] == 1).all()
    assert not np.allclose(classic.random_shift(4, seed=2).transitions, moves)


def test_machine_replacement_costs_what_renewal_theory_says():
    wear, price, running = 0.3, 20, 2
    arms = classic.machine_replacement(wear, replacement_cost=price, running_cost=running)
    # Replacing at level n spends 1/wear periods at each lower level, and one replacing.
    levels = np.arange(10)
    costs = (running * levels * (levels - 1) / 2 / wear + price) / (levels / wear + 1)
    best = rs.optimum(rs.Problem(arms, 1, discount=1))
    assert best.value([[0]]) == pytest.approx(-costs.min())
    assert_array_equal(best.act(levels[:, np.newaxis])[:, 0], levels >= costs.argmin())


def test_age_of_information_closed_form():
    success, weight, age = (
        np.array([[0.3], [0.8], [1]]),
        np.array([[1], [2], [5]]),
        np.arange(1, 11),
    )
    arms = classic.age_of_information(success[:, 0], weight=weight[:, 0], oldest=120)
    expected = weight * success * age * (age + (2 - success) / success) / 2
    assert_allclose(rs.whittle(arms, 1).values[:, :10], expected)
    assert (arms.rewards[1, :, arms.state_labels.index("7")] == -14).all()


def test_gilbert_elliott_closed_form():
    arms = classic.gilbert_elliott(0.2, 0.8, rate=[1, 3], depth=60)
    states = [arms.state_labels.index(label) for label in ("bad 2", "bad 3", "good 2")]
    assert_allclose(arms.rewards[0, 1, states], [0.32, 0.392, 0.68])
    expected = np.outer([1, 3], [0.392857, 0.518987, 0.772727])
    assert_allclose(rs.whittle(arms, 1).values[:, states], expected, rtol=2e-6)


@pytest.mark.parametrize(("p01", "p11"), [(0.9, 0.2), (0, 1), (1, 0), (0.4, 0.4)])
def test_channel_beliefs_are_powers_of_the_channel(p01, p11):
    channel = np.array([[1 - p01, p01], [1 - p11, p11]])
    good = [np.linalg.matrix_power(channel, age)[seen, 1] for seen in (0, 1) for age in (1, 2, 3)]
    assert_allclose(classic.gilbert_elliott(p01, p11, depth=3).rewards[0, 1], good)


def test_bernoulli_textbook_values_by_counts_and_by_priors():
    textbook = [0.7029, 0.8001, 0.8452, 0.5001, 0.6346, 0.3796]
    arms = classic.bernoulli([1, 2, 3, 1, 2, 1], [1, 1, 1, 2, 2, 3], pulls=35)
    values = rs.gittins(arms, 0.9).values
    states = [arms.state_labels.index(s) for s in ("0-0", "1-0", "2-0", "0-1", "1-1", "0-2")]
    assert_allclose([values[:, 0], values[0, states]], [textbook] * 2, atol=1e-4)
    assert states == [0, 2, 5, 1, 4, 3]


@pytest.mark.parametrize("name", classic.__all__)
def test_arms_can_share_a_type(name):
    arguments = (1, 1) if name == "gilbert_elliott" else (1,)
    arms = getattr(classic, name)(*arguments, type_of=[0] * 7)
    assert (arms.n_types, arms.n_arms) == (1, 7)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: classic.controlled_restart([0.5, 1.5]), r"stay\[1\] is 1.5. Give a chance"),
        (lambda: classic.controlled_restart([]), r"stay has shape \(0,\)"),
        (lambda: classic.controlled_restart(0.5, n_states=1), "n_states is 1"),
        (lambda: classic.controlled_restart(0.5, rewards=[1, 2]), r"rewards has shape \(2,\)"),
        (lambda: classic.random_shift(3, seed=-1), "seed is -1"),
        (lambda: classic.machine_replacement("0.5"), "wear must be a number"),
        (lambda: classic.age_of_information(0.5, weight=np.nan), "weight is nan"),
        (lambda: classic.gilbert_elliott([0.1] * 2, [0.5] * 3), r"p01 has shape \(2,\)"),
        (lambda: classic.bernoulli(0), "alpha is 0.0. Give a number above 0"),
        (lambda: classic.bernoulli(pulls=10**6), "Lower pulls"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(rs.InputError, match=message):
        build()
