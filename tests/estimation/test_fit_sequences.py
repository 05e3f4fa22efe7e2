"""EM on arrays, against hmmlearn and against enumerating every path."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM
from support.hidden_worlds import MOVES, SIGNALS, simulate

import restive as rs
from restive._estimation.hmm.sequences import Parameters, Sequences, expect
from restive.hidden import fit_sequences

PLAIN = {"prior": 0, "accelerate": False}


def random_model(rng, states, symbols, *leading):
    return (
        rng.dirichlet(np.ones(states), leading[:2]),
        rng.dirichlet(np.ones(states), (*leading, states)),
        rng.dirichlet(np.ones(symbols), (*leading[:1], states)),
    )


@pytest.mark.parametrize(
    ("states", "lengths"), [(3, [1, 2, 7, 50, 300, 50]), (19, [40] * 30), (2, [100_000, 3])]
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")
def test_plain_steps_are_hmmlearns(states, lengths):
    rng = np.random.default_rng(states)
    start, symbols = random_model(rng, states, 4), [rng.integers(4, size=n) for n in lengths]
    oracle = CategoricalHMM(states, n_iter=6, tol=-np.inf, init_params="", implementation="scaling")
    oracle.startprob_, oracle.transmat_, oracle.emissionprob_ = start
    oracle.fit(np.concatenate(symbols)[:, None], lengths)
    found = fit_sequences(symbols, start=start, max_iterations=6, **PLAIN)
    np.testing.assert_allclose(found.history[:-1], oracle.monitor_.history, rtol=1e-11)
    np.testing.assert_allclose(found.initial, oracle.startprob_, atol=1e-9)
    np.testing.assert_allclose(found.transitions[0], oracle.transmat_, atol=1e-9)
    np.testing.assert_allclose(found.emissions, oracle.emissionprob_, atol=1e-9)
    assert not found.converged


def enumerated(model, blend, group, actions, symbols):
    """The likelihood and expected counts, over every path of states and of unknown actions."""
    total, counts = 0, [np.zeros_like(part) for part in model]
    choices = [[(a, 1)] if a >= 0 else list(enumerate(blend)) for a in actions]
    for path in itertools.product(range(len(model[2])), repeat=len(symbols)):
        for taken in itertools.product(*choices):
            events = [(0, (group, path[0]))]
            events += [(1, (group, a, *path[t : t + 2])) for t, (a, _) in enumerate(taken)]
            events += [(2, pair) for pair in zip(path, symbols, strict=True) if pair[1] >= 0]
            chance = np.prod([model[part][at] for part, at in events] + [w for _, w in taken])
            total += chance
            for part, at in events:
                counts[part][at] += chance
    return total, [part / total for part in counts]


@pytest.mark.parametrize("count", [1, 17], ids=["alone", "side by side"])
@pytest.mark.parametrize("copies", [1, 300], ids=["once", "often enough to be paired"])
def test_counts_are_those_of_enumeration_with_groups_unknown_actions_and_leaps(count, copies):
    models = Parameters(*random_model(np.random.default_rng(0), 2, 3, count, 2, 2))
    blend, unknown, entry, leap_2, leap_4 = np.array([0.7, 0.3]), 2, 3, 4, 5
    sequences = Sequences(
        edges=np.cumsum([0, *[5, 4] * copies]),
        kinds=np.tile([entry, 1, unknown, 0, 1, entry, 1, leap_2, leap_4], copies),
        groups=np.tile(np.repeat([0, 1], [5, 4]), copies),
        symbols=np.tile([2, -1, 0, 1, 1, -1, 0, -1, 2], copies),
        blends=blend[None],
    )
    log_likelihood, counts = expect(sequences, models)
    assert len(sequences.paired(12, 2).moves) == (9 if copies == 1 else 2 * copies)
    for at in {0, count // 2, count - 1}:
        model = models.take(at)
        first = enumerated(model, blend, 0, [1, -1, 0, 1], [2, -1, 0, 1, 1])
        second = enumerated(model, blend, 1, [1] + [0] * 6, [-1, 0, *[-1] * 5, 2])
        assert log_likelihood[at] / copies == pytest.approx(np.log(first[0] * second[0]))
        for ours, one, other in zip(counts.take(at), first[1], second[1], strict=True):
            np.testing.assert_allclose(ours / copies, one + other, atol=1e-12)


def test_an_action_moves_the_state_after_its_own_symbol():
    initial, moves, signals = (p[0] for p in random_model(np.random.default_rng(1), 3, 2, 1, 1, 2))
    symbols, actions = [1, 0, -1, 1, 0], [1, -1, 0, 1, 0]
    total, counts = enumerated((initial, moves, signals), [1 / 3, 2 / 3], 0, actions[:-1], symbols)
    found = fit_sequences(symbols, actions, start=(initial[0], moves[0], signals), max_iterations=0)
    assert found.log_likelihood == pytest.approx(np.log(total))
    np.testing.assert_allclose(found.counts, counts[1][0])


def test_long_sequences_side_by_side_do_not_underflow():
    rng = np.random.default_rng(2)
    models = Parameters(*random_model(rng, 2, 5, 16, 1, 1))
    kinds = np.append(1, np.zeros(99_999, dtype=int))
    steps = (kinds, 0 * kinds, rng.integers(5, size=len(kinds)))
    sequences = Sequences(np.array([0, len(kinds)]), *steps, np.empty((0, 1)))
    together, counts = expect(sequences, models)
    assert together[5] == pytest.approx(expect(sequences, models.take([5]))[0][0], rel=1e-12)
    np.testing.assert_allclose(counts.emissions.sum(axis=(1, 2)), len(kinds))
    assert np.isfinite(expect(replace(sequences, symbols=0 * kinds), models)[0]).all()


def test_a_state_that_is_ruled_out_but_would_fit_better_does_no_harm():
    found = fit_sequences(np.ones(5000), start=([1, 0], np.eye(2), SIGNALS), max_iterations=0)
    assert found.log_likelihood == pytest.approx(5000 * np.log(0.15))
    np.testing.assert_allclose(found.counts[0], [[4999, 0], [0, 0]])


def test_known_parameters_are_recovered_whatever_the_threads(monkeypatch):
    _, symbols, actions = simulate(2500, 50)  # enough to be scouted on a sample
    fits = []
    for threads in "13":
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        fits.append(fit_sequences(symbols, actions, n_states=2))
    found, order = fits[0], fits[0].emissions[:, 1].argsort()
    assert found.converged
    np.testing.assert_allclose(found.transitions[:, order[:, None], order], MOVES, atol=0.02)
    np.testing.assert_allclose(found.emissions[order], SIGNALS, atol=0.02)
    np.testing.assert_array_equal(found.transitions, fits[1].transitions)
    np.testing.assert_array_equal(found.history, fits[1].history)


def test_a_crawl_is_not_convergence_and_acceleration_ends_it():
    _, symbols, actions = simulate(150, 40, signals=np.array([[0.62, 0.38], [0.4, 0.6]]))
    start = ([0.5, 0.5], [[[0.6, 0.4], [0.4, 0.6]]] * 2, [[0.51, 0.49], [0.49, 0.51]])
    crawl = fit_sequences(symbols, actions, start=start, accelerate=False, max_iterations=100)
    quick = fit_sequences(symbols, actions, start=start, max_iterations=100)
    assert np.diff(crawl.history).min() < 0.01  # where a test of the last gain would have stopped
    assert quick.log_likelihood > crawl.log_likelihood + 2
    assert (crawl.converged, quick.converged) == (False, True)
    onward = fit_sequences(symbols, actions, start=quick, tol=1e-8)
    np.testing.assert_allclose(onward.transitions, quick.transitions, atol=1e-4)


def test_fixed_emissions_fit_moves_across_missing_states():
    states, _, actions = simulate(600, 40)
    patchy = np.where(np.random.default_rng(1).random(states.shape) < 0.5, states, -1)
    start = ([0.5, 0.5], np.full((2, 2, 2), 0.5), np.eye(2))
    found = fit_sequences(patchy, actions, start=start, fixed_emissions=True)
    np.testing.assert_allclose(found.transitions, MOVES, atol=0.03)
    blurred = (*start[:2], SIGNALS)
    found = fit_sequences(patchy, actions, start=blurred, fixed_emissions=True, restarts=4)
    np.testing.assert_allclose(found.emissions, SIGNALS, atol=1e-14)


@pytest.mark.parametrize(
    ("symbols", "options", "message"),
    [
        ([0, 1], {}, "Give n_states or start"),
        ([], {"n_states": 2}, "holds no symbol"),
        ([[0, 1], [1, -2]], {"n_states": 2}, "sequence 1, step 1: -2 is out of range"),
        ([0, 0.5], {"n_states": 2}, "whole"),
        ([[[0]]], {"n_states": 2}, "wrong shape"),
        ([0, 1], {"n_states": 2, "actions": [0]}, "differ in length"),
        ([0, 10**9], {"n_states": 2}, "the limit is"),
        ([0, 1], {"n_states": 2, "prior": -1}, "prior is -1"),
        ([0, 1], {"n_states": 2, "restarts": 10**6}, "at most 1,000"),
        ([0, 1], {"n_states": 2, "fixed_emissions": True}, "Give a start"),
        ([0, 2], {"start": ([1, 0], MOVES, SIGNALS)}, "stops at symbol 1"),
        ([0, 1], {"start": ([1, 1], MOVES, SIGNALS)}, "start, initial, row 0"),
        ([0, 1], {"start": ([1], MOVES, SIGNALS)}, "has the shapes"),
        ([0, 1], {"start": ([1, 0], np.eye(2), np.eye(2))}, "impossible under start"),
        ([0, 1], {"start": ([1, 0], np.eye(2), np.eye(2)), "restarts": 3}, "impossible under"),
    ],
)
def test_bad_input(symbols, options, message):
    with pytest.raises(rs.InputError, match=message):
        fit_sequences(symbols, **options)
