"""A period is read with all of its words, or refused with its row and the true reason."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import restive as rs


def panel(periods, units=1):
    rows = [(unit, period, at % 2, 0) for unit in range(units) for at, period in enumerate(periods)]
    return pl.DataFrame(rows, ["unit", "period", "state", "action"], orient="row")


def steps_apart(log, **options):
    return np.diff(rs.read_log(log, **options).period).tolist()


def test_mixed_words_are_lengths_of_time_given_a_step():
    log = panel(["Day 1", "Day 8", "Week 2", "Month 3"])
    with pytest.raises(rs.InputError, match=r'row 3: period "Month 3" has another word.*step'):
        rs.read_log(log)
    assert steps_apart(log, step="week") == [1, 1, 11]
    assert steps_apart(panel(["W1", "wk 2", "Week 4"])) == [1, 2]


@pytest.mark.parametrize("years", ["2022-23 2023-24 2025-26", "2008/09 2009/10 2011/12"])
def test_split_years_are_years(years):
    read = rs.read_log(panel(years.split()))
    assert (read.to_polars()["period"] - int(years[:4])).to_list() == [0, 1, 3]


def test_a_weekday_settles_the_order_of_day_and_month():
    assert steps_apart(panel(["Mon 04/03/2024", "Tue 05/03/2024", "Thurs 07/03/2024"])) == [1, 2]


def test_named_zones_order_the_visits_of_a_day():
    log = panel(["2024-03-04 10:00 EST", "2024-03-04 08:00 PST", "2024-03-05 09:00 EST"])
    assert rs.read_log(log, step="day").state.tolist() == [1, 0]


MONTHS = [100 * year + month for year in (2023, 2024) for month in range(1, 13)]


@pytest.mark.parametrize(
    ("periods", "options", "message"),
    [
        (["Round 1", "Wave 2"], {}, 'row 1: period "Wave 2" has another word'),
        (["w/c 2024-03-04", "w/e 2024-03-17"], {}, "row 1: .* another word"),
        (["Week 1", "screening"], {}, 'row 1: period "screening" is not'),
        (["2024-03-04", "<2024-03-11"], {}, 'row 1: period "<2024-03-11" is not'),
        (["2024-03", "Monsoon 2024-04"], {}, 'row 1: period "Monsoon 2024-04" is not'),
        (["2024-03-04", "2024-03-05 25:00"], {}, 'row 1: period "2024-03-05 25:00" is not'),
        (["Mon 2024-03-04", "Mon 2024-03-12"], {}, "row 1: .* not on the weekday"),
        (["2023-02-28", "2023-02-29"], {}, "row 1: .* not in the calendar"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "row 2: .* unless its month is first"),
        (["Mar-18", "Mar-25", "Apr-01", "Apr-08"], {}, "a day without its year"),
        ([*MONTHS, 202413], {}, "row 24: .* not in the calendar"),
        ([*range(20240301, 20240321), 20240332], {}, "row 20: .* not in the calendar"),
        (["1", ".a"], {}, 'row 1: .* as ".a"'),
        (["2024-03-04", "2024-03-11"], {"step": "year"}, "row 1: .* same period of 1 year"),
        (["2024-03-04 10:00 IST", "2024-03-04 11:00 GMT"], {"step": "day"}, "row 0: the zone"),
    ],
)
def test_faults(periods, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.read_log(panel(periods), **options)


WEEKS = [str(dt.date(2022, 1, 3) + dt.timedelta(weeks=week)) for week in range(120)]


@pytest.mark.parametrize(
    ("periods", "slip", "options", "fault"),
    [
        (WEEKS, "2042-01-13", {}, "after the rest"),
        (WEEKS, "2025-01-13", {}, "after the rest"),
        (WEEKS, "1970-01-01", {}, "before the rest"),
        (WEEKS, "2042-01-13", {"events": "count", "step": "week"}, "after the rest"),
        (range(2015, 2025), 2204, {}, "after the rest"),
        (range(0, 100, 10), 21, {}, "off the spacing"),
    ],
)
def test_a_lone_period_is_refused(periods, slip, options, fault):
    log = panel(periods, units=10)
    log[2, "period"] = slip
    with pytest.raises(rs.InputError, match=f'row 2: period "{slip}" .*{fault}'):
        rs.read_log(log, **options)


def test_a_pause_for_all_and_a_thinning_tail_are_not_slips():
    assert len(rs.read_log(panel([*range(30), 500], units=10)).unit) == 310
    assert len(rs.read_log(panel([*range(30), 33, 38, 45, 60, 90])).unit) == 35
