"""A randomised programme in which age sets who responds, and language who stays engaged."""

from functools import cache

import numpy as np
import polars as pl
from scipy.special import expit

import restive as rs

WORTH = {0: 0, 1: 1}


def people(count, seed, prefix="u"):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "unit": [f"{prefix}{at:06}" for at in range(count)],
            "age": rng.integers(20, 70, count),
            "language": rng.choice(["en", "hi", "ta"], count),
            "group": rng.choice(["north", "south"], count),
        }
    )


def chances(units, drift=0.0):
    """[N,A,S], of being engaged in the next period."""
    level = 1.2 * (units["language"] == "hi").to_numpy() - 1.5 + drift
    response = (units["age"].to_numpy() - 20) / 25
    return expit(level[:, None, None] + response[:, None, None] * [[0], [1]] + [0, 1.2])


def log_of(units, periods, *, trend=0.0, unseen=0.0):
    rng, count = np.random.default_rng(0), len(units)
    state, rows = rng.integers(0, 2, count), []
    for period in range(periods):
        action = rng.integers(0, 2, count)
        seen = pl.Series(state).set(pl.Series(rng.random(count) < unseen), None)
        rows.append(units.select("unit", "group", period=period, state=seen, action=action))
        onward = chances(units, trend * period)[np.arange(count), action, state]
        state = (rng.random(count) < onward).astype(int)
    return pl.concat(rows)


def fit(log, units, **options):
    options = {"pooling": "units", "features": ["age", "language"]} | options
    return rs.fit(log, rewards=WORTH, group="group", units=units.drop("group"), **options)


@cache
def eventful_model():
    """It has every part: groups, gaps, a trend, features, traits, and newcomers."""
    units = people(150, 0)
    model = fit(log_of(units, 14, trend=0.15, unseen=0.1), units)
    return model.with_roster(pl.concat([units, people(3, 1, "new")]))
