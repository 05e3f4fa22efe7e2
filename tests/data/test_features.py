"""Reading features from a log, a table of units and a roster."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import restive as rs
from restive._data.features import read_features
from restive._fitted.roster import enrol

NAN = np.nan
REWARDS = {0: 0, 1: 1}
ROWS = pl.DataFrame(
    {
        "unit": [*"aaabbb"],
        "period": [1, 2, 3] * 2,
        "state": [0, 1, 0, 1, 1, 0],
        "action": [0, 1, 0, 1, 0, 0],
    }
)


def read(names, units=None, **columns):
    log = ROWS.with_columns(pl.Series(name, cells) for name, cells in columns.items())
    return read_features(rs.read_log(log.reverse(), keep=True), names, units)


def of_units(cells):
    ids = [*"abcdef"][: len(cells)]
    found = read("x", pl.DataFrame({"unit": ids, "x": cells}))
    [column] = found.columns
    return [*column.values, *found.other_values[:, 0]], column.levels


@pytest.mark.parametrize(
    ("cells", "values", "levels"),
    [
        ([1, 2, None], [1, 2, NAN], None),
        (["1,5", "1 200,25", "#N/A"], [1.5, 1200.25, NAN], None),
        (["$1,200.50", "$3", "($2)"], [1200.5, 3, -2], None),
        (["45%", "2,5 %", "0"], [0.45, 0.025, 0], None),
        (["\uff11\uff0e\uff15", "2"], [1.5, 2], None),
        (["0.5", "10", "0"], [0.5, 10, 0], None),
        (["2024.5", "1999", "NA"], [2024.5, 1999, NAN], None),
        ([True, False, None], [1, 0, NAN], None),
        (["Yes", "no", "?"], [1, 0, NAN], None),
        ([date(1970, 1, 3), date(1971, 1, 1)], [2, 365], None),
        (["13/01/1970", "01/02/1970", ""], [12, 31, NAN], None),
        (["3 Jan 1970", "1 Feb 1970"], [2, 31], None),
        (["Tamil", "hindi", "Tamil", "TAMIL ", "NA"], [1, 0, 1, 1, NAN], ("hindi", "Tamil")),
        (["NA", "EU"], [1, 0], ("EU", "NA")),
        (["F", "M"], [0, 1], ("F", "M")),
        (["90210", "01234"], [1, 0], ("01234", "90210")),
        (["18-24", "25-34", "65+"], [0, 1, 2], ("18-24", "25-34", "65+")),
        (pl.Series(["10", "9"], dtype=pl.Categorical), [1, 0], ("9", "10")),
    ],
)
def test_what_cells_mean(cells, values, levels):
    found, found_levels = of_units(cells)
    assert_array_equal(found, values)
    assert found_levels == levels


def test_a_pandas_categorical_of_numbers_is_a_category():
    units = pd.DataFrame({"unit": ["a", "b"], "x": pd.Categorical([7, 3])})
    assert read("x", units).columns[0].levels == ("3", "7")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["31", "forty", "52"], 'units, row 1: "forty" in column "x" is not a finite number'),
        ([1.0, 2.0, np.inf], 'row 2: "inf"'),
        (["1", "-inf", "NA"], "row 1"),
        (["45%", "30"], 'row 0, column "x"'),
        (["1,234", "2,345"], "could mean"),
        (["01/02/2024", "03/04/2024"], 'column "x": date "01/02/2024" could be'),
        (["2024-01-02", "2024-01-03", "soon"], 'row 2, column "x": date "soon"'),
        ([[1], [2]], "holds List values"),
    ],
)
def test_cells_that_are_refused(cells, message):
    with pytest.raises(rs.InputError, match=message):
        of_units(cells)


def test_a_fault_in_the_log_names_its_unit_and_period():
    with pytest.raises(rs.InputError, match='unit "b", period 2: "x"'):
        read("x", x=["1", "2", "3", "4", "x", "6"])


def test_blanks_take_earlier_values_and_never_changing_later_ones():
    changing, lasting = read(
        "x, y", x=[None, 1, 2, None, 5, None], y=[None, 3, None, 4, None, 4]
    ).columns
    assert_array_equal(changing.values, [NAN, 1, 2, 5, 5, 5])
    assert_array_equal(lasting.values, [3, 4])
    assert (changing.varies, lasting.varies) == (True, False)


def test_the_table_fills_the_blanks_of_the_log():
    units = pl.DataFrame({"unit": [*"abc"], "X": ["z", "p", "Q"]})
    found = read("x", units, x=["q", "q", None, None, None, None])
    assert found.columns[0].levels == ("p", "q", "z")
    assert found.columns[0].values.tolist() == [1, 0]
    assert (found.other_ids.to_list(), found.other_values.tolist()) == (["c"], [[1]])
    with pytest.raises(rs.InputError, match="holds numbers, but in units"):
        read("x", units, x=[1, 2, 3, 4, 5, 6])


def test_names_and_notes():
    units = pl.DataFrame({"unit": ["a", "c"], "same": [1, 2], "spare": 0})
    found = read(["x, y", "same,blank"], units, **{"x, y": range(6), "blank": [None] * 6})
    assert [column.name for column in found.columns] == ["x, y"]
    lacking, unused, left_out = found.notes
    assert "lacks 1 of the log's 2 units" in lacking
    assert 'not used: "spare".' in unused
    assert 'left out: "same", "blank"' in left_out
    assert read(None).notes == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "agee"}, 'Did you mean "age"'),
        ({"features": "age,State"}, "holds the state"),
        ({"features": "age", "hidden_states": 2}, "with hidden states"),
        ({"units": pl.DataFrame({"unit": ["a"], "x": 1})}, 'other columns are "x"'),
        ({"features": "x", "units": pl.DataFrame({"unit": ["z"], "x": 1})}, "none of these ids"),
        ({"features": "x", "units": pl.DataFrame({"unit": ["A"], "x": 1})}, "write them alike"),
        ({"features": "x", "units": pl.DataFrame({"unit": "a", "x": [1, 2]})}, "listed again"),
    ],
)
def test_fits_that_are_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(ROWS.with_columns(age=3), rewards=REWARDS, **options)


def test_a_log_must_have_kept_its_features_but_not_its_group():
    log = rs.read_log(ROWS.with_columns(age=3, site=pl.Series([1, 1, 1, 2, 2, 2])), group="site")
    assert read_features(log, "site", None).columns[0].levels == ("1", "2")
    with pytest.raises(rs.InputError, match="keep option"):
        rs.fit(log, rewards=REWARDS, features="age")


def test_too_many_features_are_refused():
    columns = {f"x{at}": range(6) for at in range(201)}
    with pytest.raises(rs.InputError, match="201 features"):
        read([*columns], **columns)


def test_a_roster_gives_features_in_the_model_s_terms():
    model = rs.fit(ROWS, rewards=REWARDS)
    roster = pl.DataFrame(
        {"unit": [*"cbd"], "Age": ["07", "NA", "9"], "tongue": ["EN", "xx", None]}
    )
    wanted = [("age", None), ("tongue", ("de", "en")), ("absent", None)]
    columns = dict.fromkeys(("unit", "group", "eligible"))
    now = enrol(model.arms, model.units, roster, columns, wanted)
    assert_array_equal(now.features, [[NAN, -1, NAN], [7, 1, NAN], [9, NAN, NAN]])
    assert (now.known.tolist(), now.group.tolist()) == ([1, -1, -1], [0, 0, 0])


def test_a_roster_crosses_its_group_columns():
    log = ROWS.with_columns(region=pl.lit("n"), site=pl.col("unit"))
    model = rs.fit(log, rewards=REWARDS, group=["region", "site"])
    roster = pl.DataFrame({"unit": ["a", "new"], "site": [None, "b"], "region": [None, "N"]})
    now = model.with_roster(roster, group=["region", "site"])
    groups = now.units.groups_in(now.arms)
    assert [now.arms.group_labels[group] for group in groups] == ["n / a", "n / b"]


def simulated(seed, units, periods, by_score):
    """A log with honest and leaking columns. Staff call by a score, or else at random."""
    rng = np.random.default_rng(seed)
    age, state = rng.normal(size=units), rng.random(units) < 0.5
    score, calls, waited, frames = rng.normal(size=units), np.zeros(units), np.ones(units), []
    for period in range(periods):
        weather = rng.normal(size=units)
        score = 0.5 * score + state + 0.3 * rng.normal(size=units)
        priority = score if by_score else rng.random(units)
        action = priority < np.quantile(priority, 0.2)
        following = rng.logistic(size=units) < 2 * state - 1 + age + 1.5 * weather + action
        minutes = rng.exponential(size=units)
        columns = {"unit": np.arange(units), "period": period, "state": 1 * state}
        columns |= {"action": 1 * action, "age": age, "weather": weather, "score": score}
        columns |= {"calls_before": calls, "waited": waited, "season": f"s{period // 3}"}
        calls, waited = calls + action, (waited + 1) * ~action
        columns |= {"minutes": minutes * action, "length": np.where(action, minutes, NAN)}
        columns |= {"since_call": waited, "next": np.where(following, "in", "out")}
        columns |= {"next_minutes": following * minutes}
        frames.append(pl.DataFrame(columns))
        state = following
    return pl.concat(frames).with_columns(
        total=pl.col("action").sum().over("unit"),
        attendance=(100 * pl.col("state").mean().over("unit")).round(),
    )


@pytest.mark.parametrize("by_score", [False, True])
@pytest.mark.parametrize(("units", "periods"), [(100, 20), (2000, 12)])
def test_leaks_are_named_and_honest_features_are_not(units, periods, by_score):
    log = rs.read_log(simulated(0, units, periods, by_score), keep=True)
    notes = read_features(log, log.other.columns, None).notes
    leaks = ["minutes", "length", "since_call", "next", "next_minutes", "total", "attendance"]
    assert [note.split('"')[1] for note in notes] == leaks


def test_hundreds_of_levels_are_read_but_an_id_is_refused():
    log = rs.read_log(simulated(0, 1000, 2, by_score=False))
    units = pl.DataFrame({"unit": range(1000)}).with_columns(
        village=pl.format("v{}", pl.col("unit") % 300), name=pl.format("n{}", "unit")
    )
    assert len(read_features(log, "village", units).columns[0].levels) == 300
    with pytest.raises(rs.InputError, match="look like an id"):
        read_features(log, "name", units)
