"""Simulated logs of units whose states are hidden."""

import numpy as np
import polars as pl

SYMBOLS = ("missed", "took")
WORTH = {"missed": 0, "took": 1}
MOVES = np.array([[[0.9, 0.1], [0.15, 0.85]], [[0.45, 0.55], [0.05, 0.95]]])
SIGNALS = np.array([[0.85, 0.15], [0.1, 0.9]])


def draw(rng, rows):
    return (rng.random((len(rows), 1)) > rows.cumsum(axis=1)[:, :-1]).sum(axis=1)


def simulate(units, periods, *, moves=MOVES, signals=SIGNALS, acting=0.25, seed=0):
    """States, symbols and actions, each [units, periods]."""
    rng = np.random.default_rng(seed)
    actions = (rng.random((units, periods)) < acting).astype(int)
    states = np.empty((units, periods), dtype=int)
    states[:, 0] = rng.integers(len(signals), size=units)
    for period in range(1, periods):
        states[:, period] = draw(rng, moves[actions[:, period - 1], states[:, period - 1]])
    return states, draw(rng, signals[states.ravel()]).reshape(states.shape), actions


def as_log(symbols, actions, *, prefix="u", names=SYMBOLS, **columns):
    """-1 is a blank."""
    units, periods = np.indices(symbols.shape).reshape(2, -1)
    return pl.DataFrame(
        {
            "unit": prefix + pl.Series(units).cast(pl.String).str.zfill(5),
            "period": periods,
            "state": pl.Series([*names, None]).gather(symbols.ravel()),
            "action": pl.Series(actions.ravel()).replace(-1, None),
        }
    ).with_columns(**{name: pl.lit(value) for name, value in columns.items()})
