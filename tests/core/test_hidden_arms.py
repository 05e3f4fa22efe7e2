"""Hidden arms: their validation, the filter, simulation and tax problems."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import joint
from support.belief_trees import random_arms, tree_value

import restive as rs

MOVES, SIGNALS = [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]]
CONVENTIONS = pytest.mark.parametrize("emitted_by", ["next", "current"])


def channel(**options):
    return rs.Arms.rested(MOVES, [1, 0], emissions=SIGNALS, **options)


def test_the_forms_that_emissions_take():
    full = np.array([[np.zeros((2, 2)), SIGNALS]] * 3)
    rested = rs.Arms.rested([MOVES] * 3, [[1, 0]] * 3, emissions=[SIGNALS] * 3)
    shared = rs.Arms.rested([MOVES] * 3, [[1, 0]] * 3, emissions=SIGNALS)
    spelled = rs.Arms(rested.transitions, rested.rewards, emissions=[[None, SIGNALS]] * 3)
    for arms in (rested, shared, spelled):
        assert_array_equal(arms.emissions, full)
        assert (arms.is_hidden, arms.is_rested, arms.n_symbols) == (True, True, 2)
    always = rs.Arms(rested.transitions, rested.rewards, emissions=SIGNALS)
    assert_array_equal(always.emissions, [[SIGNALS] * 2] * 3)
    assert (always.is_rested, always.observed.is_rested) == (False, True)
    assert not always.observed.is_hidden


@pytest.mark.parametrize(
    ("emissions", "message"),
    [
        ([[0.8, 0.1], [0.3, 0.7]], "action 1, state 0: the probabilities sum to 0.9"),
        ([[0.8, 0.2], [np.nan, 0.7]], "state 1: the probability of symbol 0 is nan"),
        ([[0.8, 0.2], [0, 0]], "state 1: the probabilities sum to 0"),
        ([[0, 0], [0, 0]], "state 0: the probabilities sum to 0"),
        ([[1], [1], [1]], "which has 2 states"),
        ([SIGNALS] * 2, "emissions has 2 types"),
        ([0.5, 0.5], "emissions has 1 axes"),
        ([[], []], "emissions has shape"),
        ([[1, 0], [1]], "not a rectangular array"),
        ("noisy", "emissions has 0 axes"),
    ],
)
def test_bad_emissions(emissions, message):
    with pytest.raises(rs.InputError, match=message):
        rs.Arms.rested(MOVES, [1, 0], emissions=emissions)


def test_emissions_by_type_or_by_action_are_not_confused():
    with pytest.raises(rs.InputError, match=r"\[types, actions, states, symbols\]"):
        rs.Arms([[MOVES] * 2] * 2, np.zeros((2, 2, 2)), emissions=[SIGNALS] * 2)


@pytest.mark.parametrize(
    "call",
    [
        rs.whittle,
        rs.gittins,
        lambda arms: rs.optimum(rs.Problem(arms, 1)),
        lambda arms: rs.policy("optimal", rs.Problem(arms, 1)),
        lambda arms: pytest.importorskip("torch") and rs.policy("attention", rs.Problem(arms, 1)),
    ],
)
def test_what_needs_observed_states_says_so(call):
    with pytest.raises(rs.InputError, match="needs observed states"):
        call(channel())


@pytest.mark.parametrize(
    ("beliefs", "message"),
    [
        ([0.5, 0.5, 0], r"in the shape \(2, 3\)"),
        ([[0.5, 0.4, 0], [1, 0, 0]], "arm 0: the probabilities sum to 0.9"),
        ([[1, 0, 0], [1.5, -0.5, 0]], "arm 1: the probability of state 0 is 1.5"),
        ([[0.5, 0, 0.5], [1, 0, 0]], "arm 0: its type has no state 2"),
    ],
)
def test_bad_beliefs(beliefs, message):
    problem = rs.Problem(random_arms(np.random.default_rng(0), [2, 3]), 1)
    with pytest.raises(rs.InputError, match=message):
        rs.policy("myopic", problem).act(beliefs)


@CONVENTIONS
def test_the_filter_against_every_path(emitted_by):
    rng = np.random.default_rng(0)
    arms = random_arms(rng, [2, 3], symbols=3, emitted_by=emitted_by, type_of=[1, 0, 1])
    start = np.array([[0.2, 0.3, 0.5], [0.4, 0.6, 0], [0, 1, 0]])
    actions, symbols = rng.integers(2, size=(2, 4, 3)), rng.integers(-1, 3, size=(2, 4, 3))
    found = rs.hidden.filter_beliefs(arms, start, actions, symbols)
    assert found.shape == (2, 5, 3, 3)
    for run, arm in product(range(2), range(3)):
        kind, expected = arms.type_of[arm], np.zeros(3)
        for path in product(range(arms.sizes[kind]), repeat=5):
            chance = start[arm, path[0]]
            for now, after, action, symbol in zip(
                path, path[1:], actions[run, :, arm], symbols[run, :, arm], strict=False
            ):
                chance *= arms.transitions[kind, action, now, after]
                source = after if emitted_by == "next" else now
                chance *= arms.emissions[kind, action, source, symbol] if symbol >= 0 else 1
            expected[path[-1]] += chance
        assert_allclose(found[run, -1, arm], expected / expected.sum(), atol=1e-12)


def test_the_filter_survives_100_000_steps():
    symbols = np.random.default_rng(0).integers(2, size=(100_000, 1))
    found = rs.hidden.filter_beliefs(channel(), [[0.5, 0.5]], np.ones_like(symbols), symbols)
    expected = np.array([0.5, 0.5])
    for [symbol] in symbols[-200:]:  # the start is long forgotten
        expected = expected @ MOVES * np.array(SIGNALS)[:, symbol]
    assert_allclose(found[-1, 0], expected / expected.sum())


def test_a_long_run_of_evidence_leaves_a_state_possible():
    arms = rs.Arms.rested(np.eye(2), [1, 0], emissions=[[1, 0], [0.5, 0.5]])
    symbols = np.r_[np.zeros(100_000, int), 1][:, np.newaxis]
    found = rs.hidden.filter_beliefs(arms, [[0.5, 0.5]], np.ones_like(symbols), symbols)
    assert found[-1].tolist() == [[0, 1]]


def test_an_impossible_symbol_names_the_arm_and_the_period():
    arms = rs.Arms.rested(
        np.eye(2), [1, 0], emissions=np.eye(2), symbol_labels=["up", "down"], type_of=[0, 0]
    )
    symbols = [[0, 1], [0, 1], [0, -1], [0, 0]]
    with pytest.raises(rs.InputError, match='Arm 1, period 3: symbol "up" is impossible'):
        rs.hidden.filter_beliefs(arms, np.full((2, 2), 0.5), np.ones((4, 2)), symbols)
    with pytest.raises(rs.InputError, match="symbols, arm 0, period 1: 2 is out of range"):
        rs.hidden.filter_beliefs(arms, [0, 0], np.ones((2, 2)), [[0, 0], [2, 0]])


@CONVENTIONS
@pytest.mark.parametrize("name", ["myopic", "lagrangian", "idle"])
def test_simulated_means_match_exact_values(name, emitted_by):
    arms = random_arms(np.random.default_rng(1), [2, 3], emitted_by=emitted_by)
    problem, start = rs.Problem(arms, 1, discount=0.9), [[0.3, 0.7, 0], [0.2, 0.3, 0.5]]
    policy = rs.policy(name, problem)
    returns = rs.simulate(problem, policy, start, 4, 20_000).returns
    exact = tree_value(problem, start, 4, policy)
    assert abs(returns.mean() - exact) < 4 * returns.std() / len(returns) ** 0.5


@CONVENTIONS
def test_a_policy_sees_only_the_filtered_beliefs(emitted_by):
    arms = random_arms(np.random.default_rng(2), [3] * 4, silent_idle=True, emitted_by=emitted_by)
    problem, start, given = rs.Problem(arms, 1), np.full((4, 3), 1 / 3), []

    class Own:
        def act(self, beliefs):
            given.append(beliefs.copy())
            chosen = beliefs[..., 0].argmax(axis=1)
            beliefs[:] = 0  # its own copy
            return np.eye(4, dtype=int)[chosen]

    runs = rs.simulate(problem, Own(), start, 6, 3000, trajectories=True)
    assert_array_equal(np.stack(given, axis=1), runs.beliefs[:, :-1])
    assert_array_equal(runs.symbols >= 0, runs.actions > 0)
    assert_allclose(rs.hidden.filter_beliefs(arms, start, runs.actions, runs.symbols), runs.beliefs)
    # Calibrated: a state comes up as often as it is believed to, however strongly.
    errors = (runs.states[..., np.newaxis] == np.arange(3)) - runs.beliefs
    assert abs((errors * runs.beliefs).mean()) < 0.002


def test_hidden_runs_do_not_depend_on_threads_or_their_number(monkeypatch):
    problem = rs.Problem(random_arms(np.random.default_rng(3), [3], type_of=[0] * 200), 20)
    found = []
    for threads, runs in (("1", 60), ("3", 90)):
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        found.append(rs.simulate(problem, "random", np.full((200, 3), 1 / 3), 5, runs).rewards)
    assert_array_equal(found[0], found[1][:60])


def test_the_shortcuts_rank_by_the_observed_index():
    rng = np.random.default_rng(4)
    arms = rs.Arms.rested(
        rng.dirichlet(np.ones(3), (5, 3)), rng.random((5, 3)), emissions=np.full((3, 2), 0.5)
    )
    problem, beliefs = rs.Problem(arms, 1), rng.dirichlet(np.ones(3), (100, 5))
    index = rs.gittins(arms.observed).values
    for name, scores in {
        "gittins-expected": (beliefs * index).sum(axis=-1),
        "gittins-map": index[range(5), beliefs.argmax(axis=-1)],
    }.items():
        actions = rs.policy(name, problem).act(beliefs)
        assert_array_equal(actions, np.eye(5)[scores.argmax(axis=1)])
    twins = rs.Problem(rs.Arms.rested(MOVES, [1, 0], emissions=SIGNALS, type_of=[0, 0]), 1)
    for seed in range(4):
        assert rs.policy("gittins-map", twins, seed).act([[0.6, 0.4], [0.9, 0.1]])[1] == 1


@pytest.mark.parametrize("paid_by", ["idle", "all"])
def test_a_tax_is_the_start_less_the_return(paid_by):
    rng, discount = np.random.default_rng(5), 0.8
    moves, costs = rng.dirichlet(np.ones(3), (3, 3)), rng.random((3, 3))
    arms = rs.hidden.from_tax(moves, costs, discount, paid_by=paid_by)
    paid = np.stack([costs, costs * (paid_by == "all")], axis=1)
    converted, direct = (
        rs.Problem(each, 1, discount=discount, spend="exactly")
        for each in (arms, rs.Arms(arms.transitions, -paid))
    )
    first = costs[range(3), joint.all_states(direct)].sum(axis=1)
    for name in ("gittins", "myopic"):
        policy = rs.policy(name, converted)
        tax = (first - joint.policy_value(converted, policy)) / (1 - discount)
        assert_allclose(tax, -joint.policy_value(direct, policy))
    best = joint.policy_value(direct, rs.policy("gittins", converted))
    assert_allclose(best, joint.optimal_value(direct))
    with pytest.raises(rs.InputError, match="costs has shape"):
        rs.hidden.from_tax(moves, costs[:2])


@CONVENTIONS
def test_hidden_arms_are_saved_whole(emitted_by, tmp_path):
    rng = np.random.default_rng(6)
    arms = random_arms(rng, [2, 3], silent_idle=True, emitted_by=emitted_by, symbol_labels=[*"ab"])
    rs.save(arms, tmp_path / "arms.restive")
    loaded = rs.load(tmp_path / "arms.restive")
    assert_array_equal(loaded.emissions, arms.emissions)
    assert (loaded.emitted_by, loaded.symbol_labels) == (emitted_by, ("a", "b"))


def test_a_constant_idle_reward_is_rested_at_any_size():
    moves = [[np.eye(2), MOVES], [[[1]], [[1]]]]
    arms = rs.Arms(
        moves, [[[2, 2], [3, 2]], [[2], [2.5]]], emissions=[[None, SIGNALS], [None, [[1]]]]
    )
    assert rs.policy("auto", rs.Problem(arms, 1)).name == "gittins"
    assert_allclose(rs.gittins(arms.observed).values[:, 0], [1, 0.5])


def test_a_tax_problem_takes_labels_from_an_iterator():
    arms = rs.hidden.from_tax(np.eye(2), [1, 2], state_labels=iter(["new", "worn"]))
    assert arms.state_labels == ("new", "worn")
