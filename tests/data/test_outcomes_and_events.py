"""Outcomes on the action's own row, the span of events, their rewards and second actions."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import restive as rs

WORTH = {0: 0, 1: 1}
MONDAY = dt.date(2024, 1, 1)
POLICIES = {
    "random": lambda now, before, chance: chance < 0.3,
    "needy": lambda now, before, chance: chance < 0.6 - 0.55 * now,
    "only the needy": lambda now, before, chance: (now == 0) & (chance < 0.5),
    "twice needy": lambda now, before, chance: (now + before == 0) & (chance < 0.7),
}


def calls(policy, spread, effect=0.3):
    """A log with each period's state at its start, and as `end` at its end."""
    rng, rows = np.random.default_rng(0), []
    now = before = rng.integers(2, size=300)
    base = 0.2 + rng.uniform(-spread, spread, 300)
    for week in range(20):
        acted = POLICIES[policy](now, before, rng.random(300))
        end = (rng.random(300) < base + 0.35 * now + effect * acted).astype(int)
        facts = {"state": now, "action": acted.astype(int), "end": end}
        rows.append(pl.DataFrame({"unit": range(300), "period": week, **facts}))
        now, before = end, now
    return pl.concat(rows)


def points_to_the_option(log, **options):
    return any("same-row" in note for note in rs.read_log(log, **options).notes)


@pytest.mark.parametrize("spread", [0, 0.2])
@pytest.mark.parametrize("policy", POLICIES)
def test_outcomes_on_the_same_row_are_recognised(policy, spread):
    log = calls(policy, spread)
    assert points_to_the_option(log, state="end")
    assert not points_to_the_option(log, state="end", outcome="next-row")
    assert not points_to_the_option(log)


def test_a_useless_action_on_the_needy_is_not_mistaken_for_that():
    assert not points_to_the_option(calls("needy", 0, effect=0))


def test_a_trial_among_the_eligible_is_not_mistaken_for_that():
    rng = np.random.default_rng(0)
    state = rng.integers(2, size=4000)
    eligible = rng.random(4000) < 0.9 - 0.5 * state
    facts = {"state": state, "eligible": eligible, "action": eligible & (rng.random(4000) < 0.6)}
    assert not points_to_the_option(pl.DataFrame({"unit": 0, "period": range(4000), **facts}))


def test_the_outcome_option_recovers_the_effect():
    model = rs.fit(calls("needy", 0), state="end", outcome="same-row", rewards=WORTH)
    idle, called = model.arms.transitions[0, :, 0, 1]
    assert (idle, called) == pytest.approx((0.2, 0.5), abs=0.04)
    assert model.units.period == "20"
    assert not model.units.periods_since_seen.any()


def test_states_move_a_period_on_while_actions_and_rewards_stay():
    months = ["2024-01", "2024-02", "2024-05"]
    rows = {"period": months, "state": [0, 1, 0], "action": [0, 1, 1], "gain": [3, 4, 5]}
    log = pl.DataFrame(rows).with_columns(unit=pl.lit("a"))
    read = rs.read_log(log, outcome="same-row", reward_column="gain")
    assert read.to_polars().drop("unit").rows() == [
        ("2024-01", None, "0", None),
        ("2024-02", "0", "1", 4),
        ("2024-03", "1", "0", None),
        ("2024-05", None, "1", None),
        ("2024-06", "0", None, None),
    ]


def events(*rows):
    """One unit's rows of day, state, action and reward."""
    dated = [(MONDAY + dt.timedelta(day), *rest) for day, *rest in rows]
    columns = ["period", "state", "action", "gain"][: len(rows[0])]
    return pl.DataFrame(dated, columns, orient="row").with_columns(unit=pl.lit("a"))


def weekly(log, mode, **options):
    return rs.read_log(log, events=mode, step="week", **options).to_polars()


@pytest.mark.parametrize("mode", ["last", "carry"])
def test_an_event_on_an_actions_row_may_be_its_outcome(mode):
    log = events((0, "worn", None), (8, "new", "repair"), (22, "worn", None))
    rows = weekly(log, mode, outcome="same-row").with_columns(after=pl.col("state").shift(-1))
    assert rows.filter(action="repair").select("state", "after").rows() == [("worn", "new")]


def test_periods_outside_the_record_of_events_have_no_count():
    log = events((-14, None, "fix"), (0, "x", None), (15, "x", None), (29, None, "fix"))
    assert weekly(log, "count")["state"].to_list() == [None, None, "1", "0", "1", None, None]


@pytest.mark.parametrize(("days", "weeks"), [(range(3, 31), [1, 2, 3]), (range(35), range(5))])
def test_a_period_that_is_cut_short_has_no_count(days, weeks):
    working = [MONDAY + dt.timedelta(day) for day in days if day % 7 < 5]
    log = pl.DataFrame({"period": working}).join(pl.DataFrame({"unit": range(20)}), how="cross")
    rows = weekly(log.with_columns(action=0), "count").filter(unit="0").drop_nulls("state")
    assert rows.select("period", "state").rows() == [
        (MONDAY + dt.timedelta(weeks=week), "5") for week in weeks
    ]


def test_the_rewards_of_events_add_up():
    log = events(
        *[(0, "x", None, 2.0), (1, None, "call", -1.0), (2, "x", None, 3.0)],
        *[(14, "x", None, 7.0), (21, "x", None, None), (22, "x", None, 1.0)],
    )
    assert weekly(log, "count", reward_column="gain")["reward"].to_list() == [4, 0, 7, None]


@pytest.mark.parametrize("mode", ["last", None])
def test_two_actions_in_a_period_are_one_that_costs_both(mode):
    log = events(
        (0, 0, "none"),
        (1, None, "visit"),
        (2, None, "call"),
        (7, 1, "call"),
        (14, 1, "none"),
        (21, 0, None),
    )
    options = {"events": mode, "step": "week", "rewards": WORTH}
    model = rs.fit(log, action_cost={"call": 1, "visit": 4}, **options)
    assert model.arms.action_labels == ("none", "call", "visit", "call + visit")
    assert model.counts[0, 3, 0, 1] == 1
    assert model.arms.rewards[0, :, 0].tolist() == [0, -1, -4, -5]
    assert rs.fit(log, action_cost=1, **options).arms.rewards[0, :, 0].tolist() == [0, -1, -1, -2]
