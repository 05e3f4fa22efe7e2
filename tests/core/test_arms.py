import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import restive as rs


def random_arrays(types=3, size=4):
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(size), (types, 2, size)), rng.random((types, 2, size))


def test_a_single_arm_gains_the_type_axis():
    transitions, rewards = random_arrays(1)
    arms = rs.Arms(transitions[0].tolist(), rewards[0].tolist())
    assert_array_equal(arms.transitions, transitions)
    assert (arms.n_arms, arms.n_types, arms.n_actions, arms.n_states) == (1, 1, 2, 4)


def test_later_edits_cannot_reach_validated_arrays():
    transitions, rewards = random_arrays()
    type_of = np.array([2, 2, 0])
    arms = rs.Arms(transitions, rewards, type_of=type_of)
    transitions[:], rewards[:], type_of[:] = -1, np.nan, 9
    assert_array_equal(arms.transitions, random_arrays()[0])
    assert_array_equal(arms.rewards, random_arrays()[1])
    assert_array_equal(arms.type_of, [2, 2, 0])
    with pytest.raises(ValueError, match="read-only"):
        arms.transitions[0] = 0


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array])
def test_sparse_matrices(form):
    transitions, rewards = random_arrays()
    nested = [[form(matrix) for matrix in arm] for arm in transitions]
    assert_array_equal(rs.Arms(nested, rewards).transitions, transitions)
    assert_array_equal(rs.Arms(nested[0], rewards[0]).transitions, transitions[:1])
    assert_array_equal(
        rs.Arms.rested(nested[0][1], rewards[0, 1]).transitions[0, 1], transitions[0, 1]
    )


def test_layout_and_precision_of_the_input_do_not_matter():
    transitions, rewards = random_arrays()
    assert_array_equal(rs.Arms(np.asfortranarray(transitions), rewards).transitions, transitions)
    single = rs.Arms(transitions.astype(np.float32), rewards)
    assert_allclose(single.transitions.sum(-1), 1, atol=1e-15, rtol=0)


def test_rested_arms_of_different_sizes():
    arms = rs.Arms.rested([[[1]], [[0, 1], [1, 0]]], [[5], [1, 2]])
    assert arms.is_rested
    assert_array_equal(arms.sizes, [1, 2])
    assert_array_equal(arms.transitions[:, 0], [np.eye(2)] * 2)
    assert_array_equal(arms.rewards, [[[0, 0], [5, 0]], [[0, 0], [1, 2]]])
    assert rs.Arms(arms.transitions, arms.rewards).is_rested
    with pytest.raises(rs.InputError, match="arm 0 in state 1"):
        arms.checked_states([1, 1])


def test_six_typed_digits_are_rounding():
    arms = rs.Arms.rested([[0.333333] * 3] * 3, [0, 1, 2])
    assert_allclose(arms.transitions[0, 1], 1 / 3, rtol=1e-15)


def test_arms_survive_pickling():
    arms = rs.Arms(*random_arrays())
    assert_array_equal(rs.whittle(pickle.loads(pickle.dumps(arms))).values, rs.whittle(arms).values)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([np.nan, 0.5, 0.5], "moving to state 0 is nan"),
        ([0, np.inf, 0], "moving to state 1 is inf"),
        ([0.6, 0.6, -0.2], "moving to state 2 is -0.2"),
        ([1, 0, -1e-5], "moving to state 2 is -1e-05"),
        ([0.5, 0.5, 2e-6], "sum to 1.000002"),
        ([0, 0, 0], "sum to 0, not 1"),
    ],
)
@pytest.mark.parametrize("arm_type", [0, 17, 39_999])
def test_a_bad_row_is_named(row, message, arm_type):
    transitions, rewards = np.full((40_000, 2, 3, 3), 1 / 3), np.zeros((40_000, 2, 3))
    transitions[arm_type, 1, 2] = row
    place = f"transitions, arm type {arm_type}, action 1, state .c."
    with pytest.raises(rs.InputError, match=f"{place}: .*{message}"):
        rs.Arms(transitions, rewards, state_labels=list("abc"))
    with pytest.raises(rs.InputError, match=f"{place}: .*{message}"):
        rs.Arms.rested(transitions[:, 1], rewards[:, 1], state_labels=list("abc"))


@pytest.mark.parametrize("reward", [np.nan, -np.inf, None, 1e308])
def test_a_bad_reward_is_named(reward):
    with pytest.raises(
        rs.InputError, match=r"rewards, arm type 0, action .call., state 0: .*finite"
    ):
        rs.Arms([np.eye(2)] * 2, [[0, 0], [reward, 0]], action_labels=["wait", "call"])


EYE = np.eye(2)


@pytest.mark.parametrize(
    ("transitions", "rewards", "options", "message"),
    [
        (EYE, EYE, {}, "transitions has 2 axes"),
        ([], EYE, {}, "transitions has 1 axes"),
        (np.ones((2, 2, 3)) / 3, EYE, {}, r"transitions has shape \(2, 2, 3\)"),
        (np.ones((0, 2, 2, 2)), EYE, {}, "transitions has shape"),
        ([EYE, EYE], np.zeros((2, 3)), {}, r"Give rewards the shape \(1, 2, 2\)"),
        ([EYE], [[0, 0]], {}, "Arms.rested"),
        ([EYE, [[1, 0], [1]]], EYE, {}, "not a rectangular array"),
        ([EYE, EYE], [["a", "b"]] * 2, {}, "real numbers"),
        ([EYE, EYE * 1j], EYE, {}, "real numbers"),
        ([[EYE] * 2, [EYE] * 3], [EYE] * 2, {}, r"transitions\[1\] has shape"),
        ([[EYE] * 2, [[[1]]] * 2], [EYE] * 2, {}, r"rewards\[1\] has 2 states"),
        ([EYE, EYE], EYE, {"type_of": [0, 1]}, r"type_of\[1\] is 1"),
        ([EYE, EYE], EYE, {"type_of": [-1]}, r"type_of\[0\] is -1"),
        ([EYE, EYE], EYE, {"type_of": [0.5]}, "whole numbers"),
        ([EYE, EYE], EYE, {"type_of": []}, "one type per arm"),
        ([EYE, EYE], EYE, {"state_labels": ["a"]}, "list of 2 names"),
        ([EYE, EYE], EYE, {"state_labels": ["a", "a"]}, "repeats .a."),
    ],
)
def test_malformed_arms(transitions, rewards, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Arms(transitions, rewards, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "budget is -1"),
        ({"budget": 0.4}, "budget is 0.4"),
        ({"budget": np.nan}, "budget is nan"),
        ({"budget": 1, "discount": 2}, "discount is 2"),
        ({"budget": 1, "spend": "all"}, "'at-most', 'exactly'"),
        ({"budget": 4, "spend": "exactly"}, "exactly 4 cannot be spent on 3 arms"),
    ],
)
def test_malformed_problems(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Problem(rs.Arms(*random_arrays()), **options)


def test_a_masked_row_in_a_list_is_refused():
    row = np.ma.array([1.0, 9999.0], mask=[False, True])
    with pytest.raises(rs.InputError, match="rewards has masked entries"):
        rs.Arms([np.eye(2)] * 2, [row, row])
