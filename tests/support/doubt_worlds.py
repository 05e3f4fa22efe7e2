"""Whether a fit's intervals hold the truth, in programmes whose units are known."""

from unittest.mock import patch

import numpy as np
import polars as pl
from scipy import stats

import restive as rs
from support.fit_worlds import smoothed
from support.unit_worlds import REWARDS, programme

WORTH = np.array([*REWARDS.values()])
HORIZON = 20


def without_effect(world):
    return lambda rng, units: world(rng, units)[:, [0, 0]]


def with_untried_action(log):
    """Action 2 is taken only in the last period, so nothing is seen to follow it."""
    return log.with_columns(action=pl.when(period=19).then(2).otherwise("action"))


def fitted(world, units, seed, **options):
    """The model, the true arms in its order of units, and the true effect of the log's actions."""
    truth, log = programme(world, units, seed)
    log = log.with_columns(pl.when(pl.col("period") < 19).then("action"))  # the last is pending
    model = rs.fit(log, rewards=REWARDS, **options)
    unit, _, state, _ = log.filter(action=1).to_numpy().T
    effect = ((truth[unit, 1, state] - truth[unit, 0, state]) @ WORTH).mean()
    in_order = truth[model.units.ids.cast(int).to_numpy()]
    return model, rs.Arms(in_order, np.broadcast_to(WORTH, in_order.shape[:-1])), effect


def gain_intervals(model, seed):
    """The index policy, and its gain's 90% intervals with and without the model's uncertainty."""
    problem = rs.Problem(model.arms, model.arms.n_arms // 10)
    policy, intervals = rs.policy("whittle", problem), []
    for draws in (40, 0):
        # The bound takes most of the time, and plays no part in a gain.
        with patch("restive._evaluation.worlds.bound_from", return_value=rs.Bound(0, 0)):
            made = rs.compare(problem, model, [policy], HORIZON, seed=seed, draws=draws)
        gain, high = made.table.select("gain", "gain_high").row(0)
        # `compare` gives 95% intervals.
        t = stats.t((draws or made.runs) - 1)
        margin = (high - gain) * t.ppf(0.95) / t.ppf(0.975)
        intervals.append((gain - margin, gain + margin))
    return policy, intervals


def typical(model, truth):
    """Each unit with the mean true rows of its type, which is what a cluster's interval is for."""
    sums = np.zeros(model.arms.transitions.shape)
    np.add.at(sums, model.arms.type_of, truth.transitions)
    return rs.Arms(smoothed(sums[model.arms.type_of], 0), truth.rewards)


def coverage(world, units, seed, **options):
    """For the effect, the units' indices, and the gain with and without uncertainty."""
    model, truth, effect = fitted(world, units, seed, **options)
    _, _, _, low, high, _ = model.effects().row(0)
    lows, highs = (end[model.arms.type_of] for end in model.index_intervals(draws=59, seed=seed))
    indices = rs.whittle(typical(model, truth) if "clusters" in options else truth).values
    held = ((lows <= indices) & (indices <= highs))[~np.isnan(indices)].mean()
    policy, intervals = gain_intervals(model, seed)
    real = rs.Problem(truth, policy.problem.budget)
    acting, idling = (
        rs.simulate(real, each, model.units.last_state, HORIZON, 400_000 // units, seed + 1).returns
        for each in (policy, "idle")
    )
    gain = (acting - idling).mean()
    return [low <= effect <= high, held, *(a <= gain <= b for a, b in intervals)]


def sees_nothing(world, units, seed, **options):
    """Whether no effect is detected, and each interval on the gain includes zero."""
    model = fitted(world, units, seed, **options)[0]
    intervals = gain_intervals(model, seed)[1]
    return [not model.effects()["detected"][0], *(a <= 0 <= b for a, b in intervals)]
