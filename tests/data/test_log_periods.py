"""Which rows are one step apart, and which period is planned."""

import re
from datetime import date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest

import restive as rs


def fit_periods(*units, **options):
    """Fit units that are idle in one state, each seen in its own list of periods."""
    log = pl.DataFrame(
        {
            "unit": [unit for unit, periods in enumerate(units) for _ in periods],
            "period": [period for periods in units for period in periods],
            "state": 0,
            "action": 0,
        }
    )
    return rs.fit(log, rewards={0: 0}, **options)


# Each has two steps, and then a gap.
CALENDARS = [
    ("1 2 3 5", "6"),
    ("-1 0 1 3", "4"),
    ("2 4 6 10", "12"),
    ("2001 2002 2003 2005", "2006"),
    ("week9 week10 week11 week13", "14"),
    ("202311 202312 202401 202403", "202404"),
    ("202052 202053 202101 202103", "202104"),
    ("20233 20234 20241 20243", "20244"),
    ("20240228 20240229 20240301 20240303", "2024-03-04"),
    ("2023-12-30 2023-12-31 2024-01-01 2024-01-03", "2024-01-04"),
    ("2024-02-19 2024-02-26 2024-03-04 2024-03-18", "2024-03-25"),
    ("2024-02-19 2024-03-01 2024-03-04 2024-03-20", "2024-03-27"),
    ("2024-01-01 2024-01-15 2024-01-29 2024-02-26", "2024-03-11"),
    ("2024-01-01 2024-01-29 2024-02-26 2024-04-22", "2024-05-20"),
    ("1983-11 1983-12 1984-01 1984-03", "1984-04"),
    ("2023-01-01 2023-02-01 2023-03-01 2023-05-01", "2023-06-01"),
    ("2023-12-31 2024-01-31 2024-02-29 2024-04-30", "2024-05-31"),
    ("2024-01-01 2024-02-05 2024-03-04 2024-05-06", "2024-06-06"),
    ("2023-09-30 2023-12-31 2024-03-31 2024-09-30", "2024-12-31"),
    ("2020-06-03 2021-07-19 2022-05-30 2024-06-11", "2025-06-11"),
    ("2020-W52 2020-W53 2021-W01 2021-W03", "2021-W04"),
    ("2023-51 2023-52 2024-01 2024-03", "2024-W04"),
    ("2023Q3 2023-Q4 Q1/2024 2024q3", "2024-Q4"),
    ("Nov-23 December-2023 01/2024 2024M03", "2024-04"),
    ("26/02/2024 04/03/2024 11/03/2024 25/03/2024", "2024-04-01"),
    ("2/26/24 3/4/24 3/11/24 3/25/24", "2024-04-01"),
    ("01.01.2024 01.02.2024 01.03.2024 01.05.2024", "2024-06-01"),
    ("26-Feb-24 March,4th,2024 2024/03/11 2024-03-25T09:30:00+01:00", "2024-04-01"),
]


@pytest.mark.parametrize(("periods", "following"), CALENDARS)
def test_a_gap_is_not_a_step(periods, following):
    model = fit_periods(periods.split())
    assert model.counts.sum() == 2
    assert model.units.period == following
    assert any("1 across a gap" in note for note in model.notes)


def test_dates_in_frames():
    days = [date(2024, 3, 4) + timedelta(weeks=week) for week in (0, 1, 3)]
    assert fit_periods(days).units.period == "2024-04-01"
    times = [datetime(day.year, day.month, day.day, 9, day.day) for day in days]
    assert fit_periods(times).units.period == "2024-04-01"
    stamps = pd.to_datetime(times)
    for periods in (stamps, stamps.tz_localize("Asia/Tokyo"), stamps.to_period("W")):
        log = pd.DataFrame({"unit": 1, "period": periods, "state": 0, "action": 0})
        model = rs.fit(log, rewards={0: 0})
        assert (model.counts.sum(), model.units.period) == (1, "2024-04-01")


def test_the_inferred_step_is_stated():
    assert "taken to be 1 week" in fit_periods(["2024-03-04", "2024-03-11"]).notes[0]
    assert "taken to be 2 " in fit_periods([2, 4, 6]).notes[0]


def test_units_on_weekdays_of_their_own_share_a_week():
    model = fit_periods(["2024-03-04", "2024-03-11"], ["2024-03-08", "2024-03-15"])
    assert model.counts.sum() == 2
    assert model.units.periods_since_seen.tolist() == [1, 1]


@pytest.mark.parametrize("spacing", [3, 14, 28, 30, 90])
def test_units_that_keep_one_spacing_from_days_of_their_own(spacing):
    start = date(2024, 1, 1)
    units = [[start + timedelta(unit + spacing * at) for at in range(15)] for unit in range(10)]
    del units[0][5]
    assert fit_periods(*units).counts.sum() == 10 * 14 - 2


def test_the_hours_of_one_day_are_not_a_month():
    log = pl.DataFrame({"period": ["2024-03-04 09:00", "2024-03-04 10:00"], "state": [0, 1]})
    with pytest.raises(rs.InputError, match="one period of 1 day"):
        rs.fit(log.with_columns(unit=0, action=0), rewards={0: 0, 1: 1})


def test_weeks_start_where_the_rows_do_not_straddle_them():
    assert fit_periods(["2024-03-04", "2024-03-10", "2024-03-18", "2024-03-24"]).counts.sum() == 3


def test_a_short_daily_log_with_a_long_gap_is_not_weekly():
    assert fit_periods(["2024-01-01", "2024-01-02", "2024-01-12"]).counts.sum() == 1


def test_a_weekend_is_a_gap_in_a_daily_log():
    days = [f"2024-03-{day:02}" for day in (4, 5, 6, 7, 8, 11, 12)]
    assert fit_periods(days).counts.sum() == 5


@pytest.mark.parametrize(
    ("units", "step"),
    [
        (([1, 3, 5], [2, 4, 6]), 2),
        (
            (
                ["2024-03-04", "2024-03-18", "2024-04-01"],
                ["2024-03-11", "2024-03-25", "2024-04-08"],
            ),
            "2 weeks",
        ),
    ],
)
def test_alternating_units_need_the_step(units, step):
    advice = f"typically {step} apart.*step option"
    assert any(re.search(advice, note) for note in fit_periods(*units).notes)
    with pytest.raises(rs.InputError, match=advice):
        fit_periods(*units, gaps="drop")
    assert fit_periods(*units, step=step).counts.sum() == 4


def test_a_given_step_overrides_the_inferred_one():
    with pytest.raises(rs.InputError, match="no step from one period to the next"):
        fit_periods([2, 4, 6], step=1, gaps="drop")
    assert fit_periods([2, 4, 6], step=1).gap_counts.sum() == 4
    assert fit_periods([202411, 202412], step="weekly").units.period == "202413"


def test_day_and_month_are_not_guessed():
    days = ["01/01/2024", "01/02/2024"]
    with pytest.raises(rs.InputError, match=r"row 1: .* 2024-02-01 or 2024-01-02.*day-first"):
        fit_periods(days)
    assert fit_periods(days, day_first=True).units.period == "2024-03-01"
    assert fit_periods(days, day_first=False).units.period == "2024-01-03"


@pytest.mark.parametrize(
    ("periods", "options", "message"),
    [
        (["2024-02-28", "2024-02-30"], {}, 'row 1: period "2024-02-30" is not'),
        (["2024-02", "2024-03-04"], {}, "is a day, but .* is a month"),
        ([1.0, 2.0, 2.5], {}, 'row 2: period "2.5" is not'),
        ([1, 2], {"step": "week"}, "Give a number"),
        (["2024-02", "2024-03"], {"step": 1}, "Give a length"),
        ([1, 2], {"step": 0}, 'The step is "0"'),
        ([1], {}, "each unit has only one row"),
    ],
)
def test_faults(periods, options, message):
    with pytest.raises(rs.InputError, match=message):
        fit_periods(periods, **options)


def units_of(*rows):
    log = pl.DataFrame(rows, ["unit", "period", "state", "action"], orient="row")
    return rs.fit(log, rewards={0: 0, 1: 1}).units


@pytest.mark.parametrize(
    ("latest", "planned"),
    [((None, None), "2"), ((0, None), "2"), ((1, None), "3"), ((0, 0), "3"), ((1, 0), "3")],
)
def test_the_planned_period_is_the_first_still_open(latest, planned):
    units = units_of(("a", 1, 0, 0), ("a", 2, 1, latest[0]), ("b", 2, 0, latest[1]))
    assert units.period == planned
    assert units.periods_since_seen.tolist() == [int(planned) - 2] * 2
    assert units.actions_since_seen.tolist() == [[0, 1, 1]] * (latest[0] == 1)


def test_units_seen_earlier_or_never():
    units = units_of(
        *[("a", 1, 0, 1), ("a", 2, 0, 0), ("a", 3, 1, 1), ("a", 4, None, 0), ("a", 5, None, 1)],
        *[("b", 6, 0, None), ("c", 5, None, 1)],
    )
    assert units.last_state.tolist() == [1, 0, -1]
    assert units.periods_since_seen.tolist() == [3, 0, 0]
    assert units.last_seen.to_list() == ["3", "6", None]
    assert units.actions_since_seen.tolist() == [[0, 3, 1], [0, 1, 1]]


MONDAYS = [datetime(2024, 2, 19, 21, 30) + timedelta(weeks=week) for week in range(4)]


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        ("%Y%m%d%H%M%S", {}),
        ("%d%b%Y:%H:%M:%S", {}),
        ("%Y-%m-%d %H:%M CEST", {}),
        ("%m/%d/%Y %I:%M p.m.", {}),
        ("Week of %Y-%m-%d", {}),
        ("w/c %d/%m/%y", {}),
        ("%d/%m/%y", {}),
        ("%Y年%m月%d日", {}),
        ("%d-%m-%y", {"day_first": True}),
    ],
)
def test_spellings_of_exports(spelling, options):
    model = fit_periods([day.strftime(spelling) for day in MONDAYS], **options)
    assert (model.counts.sum(), model.units.period) == (3, "2024-03-18")


def test_serials_are_dates_unless_the_step_is_a_number():
    months = [45292, 45323, 45352, 45383]
    for serials in (months, [f"{day},375" for day in months]):
        model = fit_periods(serials)
        assert (model.counts.sum(), model.units.period) == (3, "2024-05-01")
    assert fit_periods([45292, 45293], step=1).units.period == "45294"


@pytest.mark.parametrize("scale", [1, 1000])
def test_unix_time_is_a_date_if_the_step_is_a_length(scale):
    times = [scale * (1709542800 + 604800 * week + week**2) for week in range(4)]
    assert fit_periods(times, step="week").units.period == "2024-04-01"
    with pytest.raises(rs.InputError, match=r"may be dates.*step option"):
        fit_periods(times)
    assert fit_periods([scale * (1709542800 + 60 * at) for at in range(4)]).counts.sum() == 3


@pytest.mark.parametrize(
    ("spelling", "message"),
    [("%y/%m/%d", "start or end"), ("%y.%m.%d", "start or end"), ("%d%m%Y", "may be dates")],
)
def test_dates_with_another_reading_are_refused(spelling, message):
    with pytest.raises(rs.InputError, match=message):
        fit_periods([day.strftime(spelling) for day in MONDAYS])
