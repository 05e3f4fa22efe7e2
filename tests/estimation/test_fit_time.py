"""Moves that change with time. The model is for the planned period."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.programmes import assert_effect, of_units, on_the_past, run, says
from support.unit_worlds import by_unit


def test_a_trend_does_not_reverse_an_effect_and_the_rows_are_those_of_now():
    programme = run(
        600,
        20,
        level=lambda now: 1.2 - 0.12 * now.period,
        response=0.3,
        choose=lambda now: 0.03 * now.period,
    )
    model = programme.fit()
    assert says(model, "Moves change with the period")
    assert_effect(model, programme.effect, widest=0.05)
    assert_allclose(by_unit(model).mean(axis=0), programme.rows[0], atol=0.04)


def test_shocks_do_not_pass_for_an_effect_and_are_not_carried_forward():
    shocks = np.append(np.tile([0.8, -0.8, -0.4, 0.4], 6), 0)
    programme = run(
        500,
        25,
        level=lambda now: shocks[now.period],
        response=0,
        choose=lambda now: 0.3 + 0.3 * shocks[now.period],
    )
    model = programme.fit()
    assert says(model, "Moves change with the period")
    assert_effect(model, 0, widest=0.05)
    assert_allclose(by_unit(model).mean(axis=0), programme.rows[0], atol=0.04)


@pytest.mark.parametrize(("when", "states"), [(8, 2), (14, 2), (2, 4)])
def test_a_period_that_resets_every_state_leaves_the_present_rows_alone(when, states):
    programme = run(1000, 16, level=lambda now: -30 * (now.period == when), states=states)
    model = programme.fit()
    assert says(model, f'The moves out of period "{when}"')
    assert says(model, "If the latest change is one that lasts") == (when == 14)
    assert not says(model, "Moves change")
    assert_allclose(by_unit(model).mean(axis=0), programme.rows[0], atol=0.04)


@pytest.mark.parametrize("since", [8, 13])
def test_a_change_that_lasts_is_not_taken_for_a_passing_shock(since):
    programme = run(1000, 16, level=lambda now: -2 * (now.period >= since))
    model = programme.fit()
    assert not says(model, "passing shock")
    assert_allclose(by_unit(model).mean(axis=0), programme.rows[0], atol=0.04)


def test_the_only_period_with_an_action_is_never_left_out():
    level, choose = (lambda now: 3 * (now.period == 6)), (lambda now: 0.3 * (now.period == 6))
    programme = run(1000, 12, level=level, choose=choose)
    assert programme.fit().effects()["steps"].item() == len(programme.treated)


def test_each_unit_is_modelled_at_its_own_time_since_enrolment():
    enrolled = np.arange(1000) % 18
    programme = run(1000, 20, level=lambda now: 1 - 0.12 * (now.period - enrolled))
    model = programme._replace(
        log=programme.log.filter(pl.col("period") >= of_units(enrolled))
    ).fit()
    assert says(model, "time since enrolment")
    assert abs(by_unit(model) - programme.rows).mean() < 0.03
    assert abs(programme.rows.mean(axis=0) - programme.rows).mean() > 0.09


def test_an_action_that_comes_soon_after_the_last_is_known_to_do_less():
    programme = run(1000, 20, response=lambda now: 1.5 * (now.since > 2))
    model = programme.fit()
    assert says(model, "time since the last action")
    found, truth = (np.diff(rows[..., 0, 1])[:, 0] for rows in (by_unit(model), programme.rows))
    assert np.mean((found - truth) ** 2) < 0.2 * truth.var()


def test_acting_on_everyone_at_once_in_a_changing_world_is_pointed_out():
    shocks = np.random.default_rng(0).normal(0, 0.6, 16)
    level, choose = (lambda now: shocks[now.period]), (lambda now: now.period % 4 == 0)
    model = run(500, 16, level=level, response=0, choose=choose).fit()
    assert says(model, "acted on in the same periods")
    assert_effect(model, 0, widest=0.4)


@pytest.mark.parametrize("world", [{}, {"spread": 1}, {"spread": 1, "choose": on_the_past}])
def test_no_change_is_claimed_of_a_steady_world(world):
    models = (run(300, 20, seed=seed, **world).fit() for seed in range(5))
    assert not any(says(model, "Moves change") for model in models)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_change_is_claimed_where_first_rows_have_no_state(seed):
    model = run(1500, 16, spread=0.8, response=0.3, seed=seed).fit(history=2)
    assert not says(model, "Moves change")
