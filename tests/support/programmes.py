"""Programmes in which features, lasting traits, time and the staff's choices play known parts."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import restive as rs
from support.hidden_worlds import draw


class Now(NamedTuple):
    """A period, and each unit's trait, state, recent mean reward and periods since an action."""

    period: int
    trait: np.ndarray
    state: np.ndarray
    past: np.ndarray
    since: np.ndarray
    rng: np.random.Generator


def at_random(now):
    return np.full(len(now.state), 0.3)


def on_the_past(now):
    return np.where(now.past <= np.quantile(now.past, 0.25), 0.7, 0.05)


def on_a_hunch(now):
    return expit(-1.3 - 1.2 * now.trait)


class Programme(NamedTuple):
    """The `log`, its rows' true `effects`, and the true rows [N,A,S,S] of its pending period."""

    log: pl.DataFrame
    effects: pl.Series
    rows: np.ndarray

    @property
    def rewards(self):
        return dict(enumerate(np.linspace(0, 1, self.rows.shape[-1])))

    @property
    def treated(self):
        """The rows with an action, and their effects."""
        return self.log.with_columns(effect=self.effects).filter(action=1)

    @property
    def effect(self):
        return self.treated["effect"].mean()

    def fit(self, **options):
        return rs.fit(self.log, rewards=self.rewards, **options)

    def with_columns(self, *columns, **named):
        return self._replace(log=self.log.with_columns(*columns, **named))


def run(
    units,
    periods,
    *,
    level=0.0,
    response=0.6,
    spread=0.0,
    choose=at_random,
    states=2,
    unseen=0,
    seed=0,
):
    """`level` and `response` tilt moves upward in log odds. Each may be a function of `Now`.

    The trait adds `spread` of itself to the level. `choose` gives the chances of being acted on.
    A share `unseen` of the states reaches neither the log nor the staff.
    """
    rng, places, everyone = np.random.default_rng(seed), np.arange(states), np.arange(units)
    trait, state = rng.normal(size=units), rng.integers(states, size=units)
    worth = places / (states - 1)
    usual = -0.6 * (places - places[:, None]) ** 2 - 0.1 * (places - places.mean()) ** 2
    hidden = np.random.default_rng([seed, 1]).random((periods + 1, units)) < unseen
    past, since, parts = np.where(hidden[0], 0.5, worth[state]), np.full(units, 99), []
    for period in range(periods):
        now = Now(period, trait, state, past, since, rng)
        idle, lift = (each(now) if callable(each) else each for each in (level, response))
        tilts = np.column_stack([idle + spread * trait, idle + spread * trait + lift])
        rows = softmax(usual + tilts[..., None, None] * places, axis=-1)
        action = (rng.random(units) < choose(now)).astype(int)
        effect = np.diff(rows[everyone, :, state] @ worth)[:, 0]
        columns = {"state": state, "action": action, "effect": effect}
        parts.append(pl.DataFrame({"unit": everyone, "period": period, **columns}))
        state = draw(rng, rows[everyone, action, state])
        past = np.where(hidden[period + 1], past, 0.8 * past + 0.2 * worth[state])
        since = np.where(action, 1, since + 1)
    log = pl.concat(parts).with_columns(pl.when(pl.col("period") < periods - 1).then("action"))
    log = log.with_columns(pl.when(pl.Series(~hidden[:-1].ravel())).then("state"))
    return Programme(log.drop("effect"), log["effect"], rows)


def following_our_list(first, states=2):
    """Choices that are random for the `first` periods, and then the plan from the log so far."""
    parts = []

    def choose(now):
        units = len(now.state)
        rows = pl.DataFrame({"unit": range(units), "period": now.period, "state": now.state})
        acted = now.rng.random(units) < 0.2
        if now.period >= first:
            log = pl.concat([*parts, rows], how="diagonal")
            model = rs.fit(log, rewards=dict(enumerate(np.linspace(0, 1, states))))
            chosen = rs.plan(model, units // 5, method="whittle", spend="exactly").chosen
            acted = np.isin(range(units), [*map(int, chosen)])
        parts.append(rows.with_columns(action=acted.astype(int)))
        return acted

    return choose


def of_units(values):
    """A column of the log, from each unit's value."""
    return pl.lit(pl.Series(values)).gather(pl.col("unit"))


def blanked(programme, share, seed=0):
    """With that share of its states unseen."""
    is_seen = np.random.default_rng(seed).random(len(programme.log)) > share
    return programme.with_columns(state=pl.when(pl.Series(is_seen)).then("state"))


def interval(model):
    """The first action's effect, and the ends of its 90% interval."""
    return model.effects().select("effect", "effect_low", "effect_high").row(0)


def assert_effect(model, truth, *, widest):
    """Within twice the 90% margin, which is 3.3 standard errors, of an interval of some use."""
    effect, low, high = interval(model)
    assert abs(effect - truth) < high - low < widest, (truth, effect, low, high)


def says(model, words):
    return any(words in note for note in model.notes)
