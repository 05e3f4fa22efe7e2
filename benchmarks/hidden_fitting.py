"""Hidden Markov fitting beside hmmlearn, on simulated data: python benchmarks/hidden_fitting.py"""

import logging
from functools import partial

import numpy as np
import polars as pl
from hmmlearn.hmm import CategoricalHMM
from timing import best_time, best_times, duration, row, table

import restive as rs
from restive.hidden import fit_sequences

ITERATIONS, HMMLEARN_ITERATIONS = 30, 3


def world(states, rng):
    """Lasting states that mostly show a symbol of their own, and an action that resets."""
    idle = 0.7 * np.eye(states) + 0.3 * rng.dirichlet(np.ones(states), states)
    signals = 0.7 * np.eye(states) + 0.3 * rng.dirichlet(np.ones(states), states)
    return np.stack([idle, (idle + np.eye(states)[-1]) / 2]), signals


def simulate(moves, signals, actions, rng):
    def draw(rows):
        return (rng.random((len(rows), 1)) > rows.cumsum(axis=1)[:, :-1]).sum(axis=1)

    states, symbols = rng.integers(len(signals), size=len(actions)), np.empty_like(actions)
    for period in range(actions.shape[1]):
        symbols[:, period] = draw(signals[states])
        states = draw(moves[actions[:, period], states])
    return symbols


def ours(symbols, start):
    """Plain steps without a prior, as hmmlearn takes. The time includes checking the input."""
    options = {"prior": 0, "accelerate": False, "tol": 0, "max_iterations": ITERATIONS}
    return fit_sequences(symbols, start=start, **options).history


def theirs(symbols, start, implementation):
    model = CategoricalHMM(
        len(start[0]),
        n_features=start[2].shape[1],
        n_iter=HMMLEARN_ITERATIONS,
        tol=-np.inf,
        init_params="",
        implementation=implementation,
    )
    model.startprob_, model.transmat_, model.emissionprob_ = start
    model.fit(symbols.reshape(-1, 1), [symbols.shape[1]] * len(symbols))
    return np.array(model.monitor_.history)


def iterations():
    table(
        "Sequences", "States", "restive", "hmmlearn, scaling", "log", "Ratio", "Likelihoods differ"
    )
    cases = [(10_000, 50, states) for states in (2, 3, 5, 8, 16)] + [(1, 100_000, 3)]
    for count, steps, states in cases:
        rng = np.random.default_rng(states)
        symbols = simulate(*world(states, rng), np.zeros((count, steps), dtype=int), rng)
        moves, signals = world(states, rng)
        start = (np.full(states, 1 / states), moves[0], signals)
        tasks = [partial(ours, symbols, start)]
        tasks += [partial(theirs, symbols, start, way) for way in ("scaling", "log")]
        error = np.abs(tasks[0]()[:HMMLEARN_ITERATIONS] / tasks[1]() - 1).max()
        assert error < 1e-9, error
        times = np.divide(best_times(tasks, 2), [ITERATIONS, *[HMMLEARN_ITERATIONS] * 2])
        ratio = f"{times[1:].min() / times[0]:.0f}x"
        row(f"{count:,} of {steps:,}", states, *map(duration, times), ratio, f"{error:.0e}")


def whole_fits():
    table("Rows", "States", "Groups", "`rs.fit`, 16 restarts", "Converged", "Worst error in a move")
    for units, states, groups in ((500, 3, 1), (10_000, 3, 1), (10_000, 3, 10), (10_000, 8, 1)):
        rng = np.random.default_rng(states)
        moves, signals = world(states, rng)
        actions = (rng.random((units, 50)) < 0.2).astype(int)
        unit, period = np.indices(actions.shape).reshape(2, -1)
        symbols = simulate(moves, signals, actions, rng)
        columns = {"unit": unit, "period": period, "state": symbols.ravel()}
        log = pl.DataFrame({**columns, "action": actions.ravel(), "group": unit % groups})
        worth = {symbol: symbol for symbol in range(states)}
        fit = partial(rs.fit, log, rewards=worth, group="group", hidden_states=states)
        model = fit()
        order = model.arms.emissions[0, 0].argmax(axis=0)
        error = np.abs(model.arms.transitions[:, :, order[:, None], order] - moves).max()
        row(
            f"{len(log):,}",
            states,
            groups,
            duration(best_time(fit, 2)),
            model.converged,
            f"{error:.3f}",
        )


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    iterations()
    whole_fits()
