"""Decimal times, durations, and visits that share a period."""

from datetime import timedelta

import pandas as pd
import polars as pl
import pytest

import restive as rs

DAYS = [0.0, 6.8, 14.3, 35.0]


def read(periods, states=0, actions=0, **options):
    columns = {"period": periods, "unit": 1, "state": states, "action": actions}
    frame = pd.DataFrame if isinstance(periods, pd.Index) else pl.DataFrame
    return rs.read_log(frame(columns), **options)


@pytest.mark.parametrize(
    ("periods", "step"),
    [
        (DAYS, 7),
        (DAYS, 7.0),
        ([day / 140 for day in DAYS], 0.05),
        ([str(day / 140).replace(".", ",") for day in DAYS], "0.05"),
        ([0.0, 0.0833, 0.1667, 0.4167], 1 / 12),
        ([timedelta(day) for day in DAYS], "week"),
        (pd.to_timedelta(DAYS, unit="D"), timedelta(7)),
        (pd.to_timedelta(DAYS, unit="h"), pd.Timedelta(hours=7)),
        (["0 days", "1 month", "61 days", "0.42 years"], "month"),
    ],
)
def test_times_go_to_the_nearest_step(periods, step):
    log = read(periods, step=step)
    assert (log.period - log.period[0]).tolist() == [0, 1, 2, 5]


def test_times_are_named_as_they_were_written():
    log = read([0.0, 0.5, 1.25], step=0.25)
    assert log.to_polars()["period"].to_list() == [0, 0.5, 1.25]
    assert rs.fit(log, rewards={0: 0}).units.period == "1.5"


@pytest.mark.parametrize("periods", [DAYS, [timedelta(day) for day in DAYS]])
def test_times_need_a_step(periods):
    with pytest.raises(rs.InputError, match="step option"):
        read(periods)


@pytest.mark.parametrize(
    ("periods", "states", "actions", "rows"),
    [
        ([0.0, 1.0, 1.1], "abc", [0, 0, 0], [(0, "a", "0"), (1, "c", "0")]),
        ([0.0, 0.1, 1.0], "abc", [0, 1, 0], [(0, "b", "1"), (1, "c", "0")]),
        ([0.0, 0.1, 1.0], "abc", [1, 0, 0], [(0, "a", "1"), (1, "c", "0")]),
        ([0.0, 0.1, 3.0], "abc", [1, 0, 0], [(0, "a", "1"), (1, "b", "0"), (3, "c", "0")]),
        ([0.0, 1.0, 1.1], "abc", [0, 1, 0], [(0, "a", "0"), (1, "b", "1"), (2, "c", None)]),
    ],
)
def test_visits_that_share_a_period(periods, states, actions, rows):
    log = read(periods, list(states), actions, step=1)
    labels = log.to_polars()
    assert list(zip(log.period, labels["state"], labels["action"], strict=True)) == rows
    assert "share a period 1 time" in log.notes[-1]


def test_the_clock_orders_the_visits_of_a_day():
    log = read(
        ["2024-03-04 15:00", "2024-03-04 09:00", "2024-03-05"],
        ["late", "early", "next"],
        step="day",
    )
    assert log.to_polars()["state"].to_list() == ["late", "next"]


def test_visits_at_one_time_must_agree():
    with pytest.raises(rs.InputError, match="two rows for period"):
        read([0.5, 0.5], ["a", "b"], step=1)


def test_a_last_visit_within_the_usual_gap_is_not_a_mistake():
    rows = [(unit, day + unit % 7, 0, 0) for unit in range(60) for day in (0, 120, 240)]
    log = pl.DataFrame([*rows, (60, 140, 0, 0), (60, 265, 0, 0)], orient="row")
    log.columns = ["unit", "period", "state", "action"]
    assert rs.read_log(log).moments.values.max() == 265
