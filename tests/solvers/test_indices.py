import json
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import oracles
from support.awkward_arms import KINDS, awkward_arm
from support.paths import TESTS

import restive as rs

REFERENCE = json.loads((TESTS / "reference" / "whittle.json").read_text())["cases"]


def assert_indices(result, expected, rewards, tolerance=1e-8):
    assert result.indexable[0] == (expected is not None)
    if expected is None:
        assert np.isnan(result.values).all()
    else:
        assert_allclose(
            result.values[0], expected, rtol=tolerance, atol=tolerance * np.ptp(rewards)
        )


def dense_arms(rng, types, size):
    return rng.dirichlet(np.ones(size), (types, 2, size)), rng.random((types, 2, size))


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: case["name"])
def test_exact_reference(case):
    transitions, rewards = np.array(case["transitions"]), np.array(case["rewards"])
    result = rs.whittle(rs.Arms(transitions, rewards), case["discount"])
    assert_indices(result, case["indices"], rewards)
    if case["kind"] == "gittins":
        result = rs.gittins(rs.Arms.rested(transitions[1], rewards[1]), case["discount"])
        assert_indices(result, case["indices"], rewards)


@pytest.mark.parametrize("discount", [0, 0.5, 1 - 2**-10, 1 - 2**-20, 1])
@pytest.mark.parametrize("kind", KINDS)
def test_brute_force_at_every_reward_scale(kind, discount):
    rng = np.random.default_rng([KINDS.index(kind), int(discount * 2**20)])
    for _ in range(12):
        transitions, rewards = awkward_arm(rng, kind, rng.integers(1, 5))
        expected = oracles.whittle(transitions, rewards, discount)
        for scale in (1e-12, 1e-6, 1, 1e5, 1e9):
            result = rs.whittle(rs.Arms(transitions, rewards * scale), discount)
            assert_indices(result, None if expected is None else expected * scale, rewards * scale)
        result = rs.whittle(rs.Arms(transitions, rewards + 1e9), discount)
        assert_indices(result, expected, rewards)


def test_a_state_that_only_touches_zero_is_not_indexable():
    transitions = np.eye(4)[[[0, 3, 3, 0], [0, 1, 1, 2]]]
    rewards = np.array([[0, 0, 1, 1], [1, 1, 1, 1]], float)
    assert oracles.whittle(transitions, rewards, 0.9) is None
    assert not rs.whittle(rs.Arms(transitions, rewards), 0.9).indexable[0]


def test_a_nearly_split_arm_keeps_its_digits():
    transitions = np.eye(3)[[[2, 1, 0], [0, 1, 0]]]
    rewards = np.array([[0, 1, 0], [0.5, 0, 0.5]])
    expected = oracles.whittle(transitions, rewards, 0.999999)
    assert_indices(rs.whittle(rs.Arms(transitions, rewards), 0.999999), expected, rewards)


@pytest.mark.parametrize("size", [7, 16, 33, 40, 41, 63, 64, 65, 129, 450])
@pytest.mark.parametrize("rested", [False, True])
def test_acting_and_idling_tie_at_the_index(size, rested):
    rng = np.random.default_rng(size)
    transitions, rewards = rng.dirichlet(np.full(size, 0.2), (3, 2, size)), rng.random((3, 2, size))
    arms = (
        rs.Arms.rested(transitions[:, 1], rewards[:, 1])
        if rested
        else rs.Arms(transitions, rewards)
    )
    result = rs.whittle(arms, 0.9)
    assert result.indexable.all()
    for arm_type, state in enumerate(rng.integers(size, size=3)):
        index = result.values[arm_type]
        found = oracles.advantage(
            arms.transitions[arm_type], arms.rewards[arm_type], 0.9, index[state]
        )
        assert abs(found[state]) < 1e-9
        assert_array_equal(found > 1e-9, index > index[state])


def test_a_large_arm_is_found_not_indexable():
    case = next(case for case in REFERENCE if case["name"] == "nonindexable_sparse_1_S5_0.9")
    transitions, rewards = (array[0] for array in dense_arms(np.random.default_rng(0), 1, 90))
    transitions[:, :5] = np.pad(case["transitions"], ((0, 0), (0, 0), (0, 85)))
    rewards[:, :5] = case["rewards"]
    assert not rs.whittle(rs.Arms(transitions, rewards), 0.9).indexable[0]


@pytest.mark.parametrize(("success", "size"), [(0.3, 120), (0.8, 40), (1, 12), (1, 700)])
def test_age_of_information_closed_form(success, size):
    age = np.arange(1, 11 if success < 1 else size)
    expected = success * age * (age + (2 - success) / success) / 2
    assert_allclose(
        rs.whittle(rs.classic.age_of_information(success, oldest=size), 1).values[0, age - 1],
        expected,
    )


def test_reliable_channel_in_any_order_of_states():
    arms, order = rs.classic.age_of_information(1, oldest=9), np.arange(9)[::-1]
    turned = rs.Arms(arms.transitions[0][:, order][:, :, order], arms.rewards[0][:, order])
    assert_allclose(rs.whittle(turned, 1).values[0], [36, 36, 28, 21, 15, 10, 6, 3, 1])


def test_an_infinite_limit_is_infinite():
    # Acting once moves the arm for good to a state that earns more.
    arms = rs.Arms([np.eye(2), [[0, 1], [0, 1]]], [[0, 1], [0, 1]])
    assert_array_equal(rs.whittle(arms, 1).values, [[np.inf, 0]])


def test_a_limit_out_of_reach_names_the_arm():
    size = 600
    rewards = [np.zeros(size), np.arange(size)]
    mirror = np.kron(np.eye(2)[::-1], np.full((300, 300), 1 / 300))
    arms = rs.Arms([mirror, np.eye(size)], rewards, type_labels=["mirror"])
    with pytest.raises(rs.InputError, match=r"arm type .mirror. cannot be settled.*lower discount"):
        rs.whittle(arms, 1)


def test_a_useless_action_has_an_index_of_exactly_zero():
    transitions, rewards = dense_arms(np.random.default_rng(1), 50, 5)
    transitions[:, 1, 2], rewards[:, 1, 2] = transitions[:, 0, 2], rewards[:, 0, 2]
    assert not rs.whittle(rs.Arms(transitions, rewards)).values[:, 2].any()


@pytest.mark.parametrize("discount", [0.95, 1])
def test_company_padding_and_threads_change_no_bit(discount, monkeypatch):
    rng = np.random.default_rng(2)
    pairs = [awkward_arm(rng, rng.choice(KINDS[:-1]), rng.integers(1, 7)) for _ in range(60)]
    pairs += [tuple(part[0] for part in dense_arms(rng, 1, size)) for size in [30] * 90 + [50] * 9]
    arms = rs.Arms(*zip(*pairs, strict=True))
    monkeypatch.setenv("RESTIVE_THREADS", "3")
    together = rs.whittle(arms, discount)
    monkeypatch.setenv("RESTIVE_THREADS", "1")
    for arm_type, pair in enumerate(pairs):
        alone, size = rs.whittle(rs.Arms(*pair), discount), arms.sizes[arm_type]
        assert together.indexable[arm_type] == alone.indexable[0]
        assert_array_equal(together.values[arm_type, :size], alone.values[0])
        assert np.isnan(together.values[arm_type, size:]).all()


def test_working_memory_is_under_three_matrices():
    size = 400
    arms = rs.Arms(*dense_arms(np.random.default_rng(3), 1, size))
    rs.whittle(arms)
    tracemalloc.start()
    rs.whittle(arms)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size**2 * 8 < peak < 3 * size**2 * 8


def test_gittins_with_idle_rewards_is_the_whittle_index():
    transitions, rewards = awkward_arm(np.random.default_rng(4), "rested", 4)
    rewards[0] = [0.5, -1, 0, 0.25]
    expected = oracles.whittle(transitions, rewards, 0.75)
    assert_indices(rs.gittins(rs.Arms(transitions, rewards), 0.75), expected, rewards)


def test_a_constant_idle_reward_shifts_the_index_at_any_size():
    transitions, rewards = (part[0, 1] for part in dense_arms(np.random.default_rng(6), 1, 600))
    paid = rs.Arms([np.eye(600), transitions], [np.full(600, 0.5), rewards])
    unpaid = rs.Arms.rested(transitions, rewards)
    assert_allclose(rs.whittle(paid, 1).values, rs.gittins(unpaid, 1).values - 0.5, atol=1e-12)


def test_gittins_refuses_a_restless_arm():
    with pytest.raises(rs.InputError, match="arm type 0, state 0 moves while idle"):
        rs.gittins(rs.Arms(*dense_arms(np.random.default_rng(5), 2, 3)))


@pytest.mark.parametrize("discount", [-0.1, 1.01, np.nan, np.inf, "0.9", None, True])
def test_bad_discounts(discount):
    with pytest.raises(rs.InputError, match=r"discount is .* from 0 to 1"):
        rs.whittle(rs.classic.age_of_information(1, oldest=3), discount)


def test_three_actions_have_no_index():
    with pytest.raises(rs.InputError, match="3 actions"):
        rs.whittle(rs.Arms([np.eye(2)] * 3, np.zeros((3, 2))))


@pytest.mark.parametrize("offset", [0, 100, -1e6])
def test_an_offset_in_the_rewards_leaves_a_finite_limit_finite(offset):
    moves = np.eye(4)[[[3, 3, 2, 0], [1, 0, 0, 3]]]
    rewards = np.array([[0.1, 0, 0.2, 0.2], [0.1, 0.1, 0.1, 0.2]]) + offset
    values = rs.whittle(rs.Arms(moves, rewards), 1).values
    assert_allclose(values, [[-np.inf, 0.05, 0, 0.05]], atol=1e-9)
