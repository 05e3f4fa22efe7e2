"""Rewards that were averaged from a noisy column are uncertain too."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.doubt_worlds import with_untried_action, without_effect
from support.unit_worlds import alike, programme, scattered

import restive as rs


def noisy(world, seed, noise=5):
    log = programme(world, 200, seed)[1]
    luck = np.random.default_rng(seed).normal(0, noise, len(log))
    return log.with_columns(earned=pl.col("state") / 10 + luck, side=pl.col("unit") % 2)


def drawn_rewards(model, count):
    return np.array([arms.rewards for arms in model.draws(count)])


def test_noise_is_not_reported_as_a_gain():
    gains = []
    for seed in range(6):
        log = noisy(without_effect(alike), seed)
        model = rs.fit(log, reward_column="earned", pooling="groups")
        made = rs.compare(rs.Problem(model.arms, 20), model, "random", 5, 40)
        gains.append(made.table.select("gain_low", "gain_high").row(0))
    assert sum(low < 0 < high for low, high in gains) >= 5


@pytest.mark.parametrize("options", [{}, {"history": 2}, {"group": "side"}], ids=str)
def test_an_actions_average_gain_spreads_as_a_difference_of_means_does(options):
    log = noisy(alike, 0)
    model = rs.fit(log, reward_column="earned", pooling="groups", **options)
    rewards, taken = drawn_rewards(model, 200), model.counts[:, 1].sum(axis=-1)
    gains = ((rewards[:, :, 1] - rewards[:, :, 0]) * taken).sum(axis=(1, 2)) / taken.sum()
    error = 5 * np.sqrt(1 / len(log.filter(action=0)) + 1 / len(log.filter(action=1)))
    assert gains.std() == pytest.approx(error, rel=0.2)


def test_units_share_their_groups_errors_and_an_unseen_action_has_none(tmp_path):
    log = with_untried_action(noisy(scattered, 0))
    log = log.with_columns(pl.when(pl.col("action") < 2).then("earned"))
    model = rs.fit(log, reward_column="earned", group="side", pooling="units")
    rs.save(model, tmp_path / "model")
    [rewards] = drawn_rewards(rs.load(tmp_path / "model"), 1)
    errors = rewards - model.arms.rewards
    assert errors.all()
    assert_array_equal(rewards, rewards[model.group_of_type])
    assert_allclose(errors[:, 2], errors[:, 0], atol=1e-12)


def test_index_intervals_widen_with_the_noise_and_rounding_is_not_noise():
    exact, rough = (
        rs.fit(noisy(alike, 0, noise), reward_column="earned", pooling="groups") for noise in (0, 5)
    )
    assert exact.reward_precisions is None
    low, high = rough.index_intervals(draws=100)
    assert (high - low > 0.8).all()
