"""Logs at the edge of what can be fitted. A warning fails a test, as it does everywhere."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.fit_worlds import simulate, wear
from support.programmes import assert_effect, blanked, interval, of_units, on_a_hunch, run, says
from support.unit_worlds import by_unit

import restive as rs
from restive._storage.files import decode, encode

UNIT, PERIOD, STATE, ACTION = map(pl.col, ("unit", "period", "state", "action"))
RNG = np.random.default_rng(1)
X = RNG.normal(size=200)
PROGRAMME = run(200, 12, level=X, spread=0.7, choose=on_a_hunch).with_columns(x=of_units(X))
LOG, LUCK = PROGRAMME.log, pl.Series(RNG.integers(660, size=2400))


def assert_sound(model):
    """It can be saved, drawn from and planned with, and its effects are possible ones."""
    model = decode(encode(model), "model")
    for arms in (model.arms, *model.draws(1)):
        assert_allclose(arms.transitions.sum(axis=-1), 1)
    span = np.ptp(model.arms.rewards) * (1 + 1e-9)
    for by in (None, "group", "period"):
        ends = model.effects(by).select("effect_low", "effect", "effect_high").drop_nulls()
        assert (np.diff(np.pad(ends, ((0, 0), (1, 1)), constant_values=(-span, span))) >= 0).all()
    assert len(rs.plan(model, 1, method="myopic", spend="exactly").chosen) == 1


# The log and its options, and then whether the true effect can be learned from it.
CASES = {
    "one unit": (LOG.filter(unit=1), {"pooling": "units", "features": "x"}, False),
    "one step": (LOG.filter(UNIT == 0, PERIOD < 2).with_columns(action=PERIOD), {}, False),
    "two periods": (LOG.filter(PERIOD < 2), {"features": "x"}, False),
    "one state": (LOG.with_columns(state=0), {"rewards": {0: 1}, "features": "x"}, False),
    "nobody moves": (LOG.with_columns(state=UNIT % 2), {}, False),
    "never taken": (LOG.with_columns(action=(PERIOD == 11).cast(int)), {"features": "x"}, False),
    "all but always taken": (LOG.with_columns(action=(UNIT + PERIOD).sign()), {}, False),
    "gaps over 32": (LOG.with_columns(PERIOD * 40), {"step": 1, "features": "x"}, False),
    "constant rewards": (LOG, {"rewards": {0: 3, 1: 3}}, False),
    "more clusters than units": (LOG.filter(UNIT < 3), {"clusters": 5}, False),
    "five actions": (LOG.with_columns(ACTION * (1 + LUCK % 4)), {}, False),
    "twelve actions": (LOG.with_columns(ACTION * (1 + LUCK % 11)), {"features": "x"}, False),
    "eligibility": (LOG.with_columns(eligible=(LUCK < 400) | (ACTION == 1)), {}, True),
    "history": (LOG, {"history": 2, "features": "x"}, True),
    "changing groups": (blanked(PROGRAMME, 0.2).log.with_columns(g=LUCK % 3), {"group": "g"}, True),
    "a group with no steps": (LOG.with_columns(g=PERIOD // 11), {"group": "g"}, True),
}


@pytest.mark.parametrize(("log", "options", "has_effect"), CASES.values(), ids=CASES)
def test_a_model_comes_out_sound(log, options, has_effect):
    model = rs.fit(log, **{"rewards": PROGRAMME.rewards} | options)
    assert_sound(model)
    if has_effect:
        assert_effect(model, PROGRAMME.effect, widest=0.12)


def test_300_states():
    moves, worth = wear(None, 300), np.linspace(1, 0, 300)
    log = simulate(np.random.default_rng(0), moves, 60, 12)
    model = rs.fit(log, rewards=dict(enumerate(worth)))
    repaired = log.filter(PERIOD < 11, action=1)["state"]
    effect = ((moves[0, 1] - moves[0, 0]) @ worth)[repaired].mean()
    assert interval(model)[0] == pytest.approx(effect, abs=0.01)
    assert_allclose(next(model.draws(1)).transitions.sum(axis=-1), 1)


def test_2000_groups():
    programme = run(2000, 6, spread=1).with_columns(group=UNIT)
    model = programme.fit(group="group")
    assert_sound(model)
    assert_effect(model, programme.effect, widest=0.06)
    assert not says(model, "Moves change")
    assert_allclose(by_unit(model).mean(axis=0), programme.rows.mean(axis=0), atol=0.03)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": of_units(np.where(X.max() == X, 1e90, X))},
        {"x": of_units(X), "twin": of_units(X)},
        {"x": of_units(X), "constant": pl.lit(1), "blank": pl.lit(None, pl.Float64)},
        {"x": of_units(X), **{f"f{at}": of_units(RNG.normal(size=200)) for at in range(199)}},
    ],
    ids=["outlier", "twins", "empty", "200"],
)
def test_awkward_features_do_as_well_as_the_plain_one(columns):
    model = PROGRAMME.with_columns(**columns).fit(features=[*columns])
    assert_sound(model)
    fits = model, PROGRAMME.fit(features="x")
    found, plain = (abs(by_unit(each) - PROGRAMME.rows).mean() for each in fits)
    assert found < 1.1 * plain


@pytest.mark.parametrize("scale", [1e-200, 1e90])
def test_effects_scale_with_the_rewards(scale):
    scaled = rs.fit(LOG, rewards={0: 0, 1: scale})
    assert_allclose(np.divide(interval(scaled), scale), interval(PROGRAMME.fit()), rtol=1e-6)


def test_an_effect_that_is_wholly_borrowed_is_not_called_known():
    programme = run(200, 12, choose=lambda now: 1 - now.state)
    _, low, high = interval(programme.fit())
    assert low < min(0, programme.effect) < max(0.2, programme.effect) < high
