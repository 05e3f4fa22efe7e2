"""Known models, and logs simulated from them."""

import numpy as np
import polars as pl

import restive as rs


def wear(rng, states=20):
    """Machines that wear by 0, 1 or 2, and are mostly as new after a repair."""
    moves = np.zeros((1, 2, states, states))
    for state in range(states):
        for jump, chance in enumerate((0.5, 0.4, 0.1)):
            moves[0, 0, state, min(state + jump, states - 1)] += chance
    moves[0, 1, :, :2] = 0.9, 0.1
    return moves


def nudge(rng, states=10):
    """A walk with its own drift in each state, which the action lifts by one."""
    moves = np.zeros((1, 2, states, states))
    for state in range(states):
        for jump, chance in enumerate(rng.dirichlet([12, 20, 8]), -1):
            for action in (0, 1):
                moves[0, action, state, np.clip(state + jump + action, 0, states - 1)] += chance
    return moves


def dense(rng, states=5):
    """Rows with nothing in common, for which Laplace smoothing is the Bayes estimate."""
    return rng.dirichlet(np.ones(states), (1, 2, states))


def spiky(rng, states=8):
    """Rows with nothing in common, each on a few states."""
    return rng.dirichlet(np.full(states, 0.2), (1, 2, states)) * 0.98 + 0.02 / states


def regions(rng, states=3, groups=20):
    """Groups that scatter around one model."""
    centre = rng.dirichlet(np.full(states, 2), (2, states))
    moves = rng.gamma(20 * centre + 0.1, size=(groups, 2, states, states))
    return moves / moves.sum(axis=-1, keepdims=True)


def simulate(rng, moves, units, periods, chance=0.15):
    """A log in which unit i is of type i % K and each action has the given chance."""
    types, _, states, _ = moves.shape
    type_of, state = np.arange(units) % types, rng.integers(states, size=units)
    rows = []
    for period in range(periods):
        action = (rng.random(units) < chance).astype(int)
        rows.append(np.column_stack([range(units), [period] * units, state, action, type_of]))
        below = moves[type_of, action, state].cumsum(axis=-1)[:, :-1]
        state = (rng.random((units, 1)) > below).sum(axis=-1)
    return pl.DataFrame(
        np.vstack(rows), ["unit", "period", "state", "action", "group"], orient="row"
    )


def smoothed(counts, extra):
    """Raw frequencies (a tiny `extra`, uniform where unseen) or Laplace smoothing (1)."""
    return (counts + extra) / (counts + extra).sum(axis=-1, keepdims=True)


def distance(estimate, truth):
    """The mean total variation between rows."""
    return np.abs(estimate - truth).sum(axis=-1).mean() / 2


def errors(world, units, seeds=4):
    """The mean error of the fit, of raw counts and of Laplace smoothing."""
    found = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        truth = world(rng)
        rewards = dict.fromkeys(range(truth.shape[-1]), 0)
        model = rs.fit(simulate(rng, truth, units, periods=8), rewards=rewards, group="group")
        estimates = model.arms.transitions, smoothed(model.counts, 1e-9), smoothed(model.counts, 1)
        found.append([distance(estimate[: len(truth)], truth) for estimate in estimates])
    return np.mean(found, axis=0)


def later_inspections(path, last, **options):
    """The log chance of each sighting after the period `last`, from a fit to those up to it."""
    log = pl.read_csv(path, schema_overrides={"unit": pl.String}).sort("unit", "period")
    rewards = dict.fromkeys(range(log["state"].max() + 1), 0)
    model = rs.fit(log.filter(pl.col("period") <= last), rewards=rewards, **options)
    arms, type_of = model.arms, dict(zip(model.units.ids, model.arms.type_of, strict=True))
    scores, belief, previous = [], None, (None, None, None)
    known = log.filter(pl.col("period").min().over("unit") <= last)
    for unit, period, state, action in known.select("unit", "period", "state", "action").rows():
        moves = arms.transitions[type_of[unit]]
        if unit != previous[0]:
            belief = None
        if belief is not None:
            idling = np.linalg.matrix_power(moves[0], period - previous[1] - 1)
            belief = belief @ moves[previous[2] or 0] @ idling
        if state is not None:
            scores += [] if belief is None or period <= last else [np.log(belief[state])]
            belief = np.eye(arms.n_states)[state]
        previous = unit, period, action
    return np.array(scores)
