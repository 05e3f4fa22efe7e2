"""An action's effect, where those who got it were not chosen at random."""

import numpy as np
import polars as pl
import pytest
from support.programmes import (
    assert_effect,
    at_random,
    blanked,
    following_our_list,
    interval,
    on_a_hunch,
    on_the_past,
    run,
    says,
)

import restive as rs

CHOOSERS = [on_the_past, on_a_hunch]


def plain_difference(programme):
    """Between acting and idle steps from the same state, which takes the choice as random."""
    after = pl.col("state").shift(-1).over("unit") / pl.col("state").max()
    steps = programme.log.with_columns(after=after).drop_nulls()
    idle = pl.col("after").filter(action=0).mean().over("state")
    return steps.with_columns(pl.col("after") - idle).filter(action=1)["after"].mean()


def assert_unconfounded(programme, *, widest):
    model = programme.fit()
    assert_effect(model, programme.effect, widest=widest)
    errors = np.abs(np.array([interval(model)[0], plain_difference(programme)]) - programme.effect)
    assert errors[0] < errors[1] / 2
    return model


@pytest.mark.parametrize("choose", CHOOSERS)
@pytest.mark.parametrize("response", [0, 0.4])
def test_choosing_those_who_fare_badly_does_not_pass_for_harm(choose, response):
    programme = run(1000, 20, spread=1, response=response, choose=choose)
    assert plain_difference(programme) < programme.effect - 0.07
    model = assert_unconfounded(programme, widest=0.05)
    assert model.effects()["detected"][0] == bool(response)
    assert says(model, "differ in lasting ways") == (choose is on_a_hunch)


@pytest.mark.parametrize(("choose", "response"), [(on_the_past, 0.4), (on_a_hunch, 0)])
def test_with_gaps(choose, response):
    programme = run(600, 20, spread=1, response=response, choose=choose)
    assert_unconfounded(blanked(programme, 0.25), widest=0.07)


@pytest.mark.parametrize(("choose", "response"), [(on_the_past, 0), (on_a_hunch, 0.4)])
def test_with_13_states(choose, response):
    programme = run(400, 20, spread=0.8, response=response, choose=choose, states=13)
    assert_unconfounded(programme, widest=0.015)


def test_borrowing_between_states_does_not_pass_for_an_effect():
    """Units in low states drift upward anyway, and few of them are left idle to show it."""
    programmes = [run(400, 20, response=0, choose=on_the_past, states=13, seed=s) for s in range(3)]
    errors = [interval(each.fit())[0] - plain_difference(each) for each in programmes]
    assert abs(np.mean(errors)) < 0.002


@pytest.mark.parametrize("response", [0, 0.8])
def test_with_hidden_states(response):
    programme = run(400, 25, spread=1, response=response, choose=on_a_hunch)
    is_flipped = pl.Series(np.random.default_rng(1).random(len(programme.log)) < 0.05)
    noisy = programme.with_columns(state=pl.col("state") ^ is_flipped.cast(int))
    model = noisy.fit(hidden_states=2, restarts=2)
    effects = np.diff(model.arms.transitions[0] @ model.arms.rewards[0, 0], axis=0)
    assert plain_difference(noisy) < programme.effect - 0.1
    assert effects.mean() == pytest.approx(0.9 * programme.effect, abs=0.04)
    assert says(model, "differ in lasting ways")


@pytest.mark.parametrize("response", [0, 0.5])
def test_following_our_own_list(response):
    programme = run(300, 14, spread=1, response=response, choose=following_our_list(6))
    assert_effect(programme.fit(), programme.effect, widest=0.1)


def test_a_two_arm_trial_shows_its_effect():
    programme = run(600, 20, spread=0.7, choose=lambda now: 0.5 * (np.arange(600) % 2))
    model = programme.fit()
    assert_effect(model, programme.effect, widest=0.06)
    assert not says(model, "cannot tell")


def test_all_or_nothing_gives_a_wide_interval_and_says_why():
    varied, fixed = (
        run(600, 20, spread=1, response=0, choose=choose).fit()
        for choose in (at_random, lambda now: now.trait + np.arange(600) % 5 < 2)
    )
    _, low, high = interval(fixed)
    assert low < 0 < high
    assert high - low > 4 * np.ptp(interval(varied))
    assert [says(model, "nearly always or nearly never") for model in (varied, fixed)] == [0, 1]


@pytest.mark.parametrize("scale", [1, -1000])
def test_intervals_stay_within_what_the_rewards_allow(scale):
    log = run(4, 6, level=-9, response=18).log
    _, low, high = interval(rs.fit(log, rewards={0: 0, 1: scale}))
    assert -abs(scale) <= low < high <= abs(scale)
    assert min(low / scale, high / scale) > 0


def test_sales_calls_help_a_little_and_shuffled_ones_do_not(shared_data):
    log = pl.read_csv(shared_data / "sales_calls" / "log.csv")
    rewards = dict(enumerate(np.linspace(0, 1, 5)))
    assert 0.015 < interval(rs.fit(log, rewards=rewards))[0] < 0.05
    order = pl.Series(np.random.default_rng(0).random(len(log)))
    placebo = log.with_columns(order=order).with_columns(
        pl.col("action").sort_by("order").over("unit")
    )
    _, low, high = interval(rs.fit(placebo, rewards=rewards))
    assert low < 0 < high


@pytest.mark.study
@pytest.mark.parametrize("choose", [at_random, *CHOOSERS])
@pytest.mark.parametrize("unseen", [0, 0.25])
def test_effects_are_unbiased_and_their_intervals_cover(choose, unseen):
    errors, held = [], []
    for seed in range(100):
        programme = run(
            400, 20, spread=1, response=0.4 * (seed % 2), choose=choose, unseen=unseen, seed=seed
        )
        effect, low, high = interval(programme.fit())
        errors.append(effect - programme.effect)
        held.append(low <= programme.effect <= high)
    assert abs(np.mean(errors)) < 0.01
    assert 0.81 <= np.mean(held) <= 0.98
