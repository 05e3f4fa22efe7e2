"""A reward column in which units and periods differ, and actions are not given at random."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import restive as rs
from restive._estimation.markov.rewards import estimate_rewards, reward_precisions

COST, STEP = 2, 5
CHOICES = {
    "random": lambda w: w["luck"] < 0.2,
    "past": lambda w: w["average"] + 2 * w["luck"] > np.quantile(w["average"], 0.8) + 1,
    "last": lambda w: w["last"] < np.quantile(w["last"], 0.2),
    "trait": lambda w: w["luck"] < np.where(w["trait"] > 0.5, 0.6, 0.05),
    "late": lambda w: w["luck"] < 0.6 * w["time"],
    "arm": lambda w: w["arm"] & (w["luck"] < 0.5),
    "always": lambda w: w["arm"],
    "rollout": lambda w: (w["trait"] > 0) & (w["time"] > 0.5),
    "campaign": lambda w: np.full(len(w["luck"]), w["time"] > 0.5),
}


def world(choice, seed=0, units=400, periods=20, spread=4, trend=0, memory=0, scaling=0, states=2):
    """Each state up earns STEP, and acting loses COST. Rich units are in better states."""
    rng = np.random.default_rng(seed)
    trait, arm = rng.normal(size=units), np.arange(units) % 2 == 0
    trait -= trait.mean()
    scale = np.exp(scaling * trait) / np.exp(scaling * trait).mean()
    noise, state, earned, frames = rng.normal(size=units), np.zeros(units), [], []
    for period in range(periods):
        moved = rng.binomial(states - 1, 1 / (1 + np.exp(-trait * (spread > 0))))
        state = np.where((rng.random(units) < 0.4) & (period > 0), state, moved)
        past = np.array(earned or [rng.normal(size=units)])
        known = {"trait": trait, "arm": arm, "luck": rng.random(units), "time": period / periods}
        action = CHOICES[choice](known | {"last": past[-1], "average": past.mean(axis=0)})
        noise = memory * noise + np.sqrt(1 - memory**2) * rng.normal(size=units)
        level = 10 + spread * trait + trend * (period / (periods - 1) - 1)
        earned.append(level + scale * (STEP * state - COST * action) + noise)
        columns = {"state": state.astype(int), "action": action.astype(int), "pay": earned[-1]}
        frames.append(pl.DataFrame({"unit": np.arange(units), "period": period} | columns))
    return pl.concat(frames)


def estimated(frame, **options):
    log = rs.read_log(frame, reward_column="pay", **options)
    return *estimate_rewards(log, log.reward), reward_precisions(log, log.reward)


def gain_and_error(frame):
    [rewards], _, [precisions] = estimated(frame)
    shares = precisions[1] / precisions[1].sum()
    variance = 1 / precisions[1].sum() + (shares**2 / precisions[0]).sum()
    return shares @ (rewards[1] - rewards[0]), np.sqrt(variance)


def truth(states=2, actions=2):
    return 10 + STEP * np.arange(states) - COST * np.arange(actions)[:, None]


@pytest.mark.parametrize("choice", ["random", "past", "last", "trait", "late", "arm"])
@pytest.mark.parametrize("trend", [0, -3])
def test_the_choosing_does_not_pass_for_a_reward(choice, trend):
    [rewards], notes, _ = estimated(world(choice, units=1500, trend=trend))
    assert_allclose(rewards, truth(), atol=0.2)
    assert not notes


def test_gaps_and_late_entry_do_not_bring_a_trend_back():
    frame = world("late", units=1500, trend=-6)
    entry = pl.col("pay").mean().over("unit").rank() / pl.len() * 12
    frame = frame.filter(pl.col("period") >= entry).sample(fraction=0.7, seed=0)
    [rewards], _, _ = estimated(frame)
    assert_allclose(rewards - rewards[0, 0], truth() - 10, atol=0.15)


@pytest.mark.parametrize(("groups", "states"), [(2, 2), (6, 3), (1, 15)])
def test_groups_several_actions_and_many_states(groups, states):
    band, second = pl.col("unit") % groups, pl.col("action") * (pl.col("period") % 2)
    frame = world("trait", units=3000, states=states).with_columns(
        band=band,
        action=pl.col("action") + second,
        pay=pl.col("pay") - COST * second + band * (3 + pl.col("action") / 2),
    )
    rewards, _, _ = estimated(frame, group="band")
    expected = truth(states, 3) + np.arange(groups)[:, None, None] * np.array([[0], [0.5], [0.5]])
    errors = rewards - expected
    assert np.abs(errors - errors.mean(axis=(1, 2), keepdims=True)).mean() < 0.1
    assert_allclose(errors.mean(axis=(1, 2)), 3 * np.arange(groups), atol=0.5)


def test_units_that_are_alike_get_the_plain_means():
    frame = world("past", spread=0)
    means = frame.filter(action=0).group_by("state").agg(pl.mean("pay")).sort("state")["pay"]
    assert_allclose(estimated(frame)[0][0, 0], means)


@pytest.mark.parametrize(
    ("choice", "trend", "least"), [("always", 0, 2), ("campaign", 3, 0.5), ("rollout", 3, 0.1)]
)
def test_an_action_that_does_not_come_and_go_has_a_wide_error_and_a_note(choice, trend, least):
    frame = world(choice, trend=trend)
    gain, error = gain_and_error(frame)
    assert error > least
    assert abs(gain + COST) < 2.5 * error
    assert "cannot separate" in estimated(frame)[1][0]


def test_hidden_states_are_compared_within_units_too():
    frame = world("trait", units=600, periods=30)
    wrong = np.random.default_rng(1).random(len(frame)) < 0.02
    frame = frame.with_columns(state=pl.col("state") ^ pl.Series(wrong).cast(int))
    [rewards] = rs.fit(frame, reward_column="pay", hidden_states=2).arms.rewards
    assert_allclose(rewards[1] - rewards[0], -COST, atol=0.3)
    assert rewards[0, 1] - rewards[0, 0] < STEP + 0.5


@pytest.mark.study
@pytest.mark.parametrize(
    ("choice", "options"),
    [
        *[(choice, {}) for choice in ("random", "past", "last", "trait", "arm")],
        ("past", {"spread": 0}),
        ("trait", {"spread": 0.1}),
        ("late", {"trend": 3}),
        ("arm", {"memory": 0.7}),
        ("random", {"scaling": 0.5}),
        ("random", {"units": 5, "periods": 60}),
        ("random", {"units": 1, "periods": 200}),
    ],
    ids=str,
)
def test_intervals_cover(choice, options):
    gains, errors = np.transpose(
        [gain_and_error(world(choice, seed, **options)) for seed in range(200)]
    )
    assert 0.83 <= np.mean(np.abs(gains + COST) < 1.645 * errors) <= 0.97
