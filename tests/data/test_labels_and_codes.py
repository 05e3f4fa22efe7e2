"""Missing codes, stray actions, merged spellings and stored types."""

import base64
import datetime as dt
import zlib

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from click.testing import CliRunner

import restive as rs
from restive._cli import main


def walk(states, actions=0, **columns):
    rows = {"unit": "a", "period": range(len(states)), "state": states, "action": actions}
    return pl.DataFrame(rows | columns)


def told(log, *words):
    return any(all(word in note for word in words) for note in log.notes)


def test_lettered_codes_are_missing_and_noted():
    log = walk(["0", ".b", "1", "1"], ["1", "0", ".A", "._"], gain=["1", "2", ".z", "4"])
    read = rs.read_log(log, reward_column="gain")
    assert (read.state.tolist(), read.action.tolist()) == ([0, -1, 1, 1], [1, 0, -1, -1])
    assert read.to_polars()["reward"].to_list() == [1, None, None, 4]
    assert told(read, '".b" was read as missing, in 1 row')
    assert told(read, '".A", "._"', "2 rows")


@pytest.mark.parametrize("missing", [[-99, "dk"], "-99,DK"])
def test_named_codes_are_blank_in_all_but_ids_and_periods(missing):
    log = walk(["0", "-99.0", "1"], ["dk", "0", "1"], gain=[-99.0, 1, 2], age=[3, -99, 5])
    log = log.with_columns(pl.col("period") - 99, unit=-99)
    read = rs.read_log(log, missing=missing, reward_column="gain", keep="age")
    assert read.to_polars().rows() == [
        ("-99", -99, "0", None, None, 3),
        ("-99", -98, None, "0", None, None),
        ("-99", -97, "1", "1", 2, 5),
    ]


def test_a_code_that_comes_to_mean_idle_is_noted():
    log = walk([0, 1, 0], ["call", "-99", None])
    assert told(rs.read_log(log, missing=-99, idle=""), '1 cell of column "action"', "is idle")


def test_the_command_takes_missing_codes(tmp_path):
    walk([0, 1, -99, 1, 0], [1, 0, 0, -99, None]).write_csv(tmp_path / "log.csv")
    command = ["fit", str(tmp_path / "log.csv"), "--reward", "0=0", "--reward", "1=1"]
    command += ["-o", str(tmp_path / "model.restive")]
    assert CliRunner().invoke(main, command).exit_code == 2
    assert CliRunner().invoke(main, [*command, "--missing", "-99"]).exit_code == 0


def test_a_number_that_looks_like_a_code_is_noted():
    assert told(rs.read_log(walk([120, 135, -99, 160]), edges=[130]), "-99", "missing option")
    assert not told(rs.read_log(walk([120, 135, 99, 160]), edges=[130]), "missing option")


@pytest.mark.parametrize("stray", ["x", "O", "-99", "9", "999", "11"])
def test_a_stray_in_a_column_of_flags_is_refused_unless_priced(stray):
    log = walk([0, 1] * 30, ["0", "1"] * 29 + [stray, "0"])
    with pytest.raises(rs.InputError, match=f'row 58: action "{stray}" is unlike'):
        rs.fit(log, rewards={0: 0, 1: 1})
    assert (
        stray in rs.fit(log, rewards={0: 0, 1: 1}, action_cost={1: 0, stray: 1}).arms.action_labels
    )


def test_a_rare_named_action_is_noted():
    read = rs.read_log(walk([0] * 60, ["none", "call"] * 29 + ["cal", "none"]))
    assert told(read, '"cal"', "row 58", 'Did you mean "call"')
    assert rs.read_log(walk([0] * 6, ["none", "call", "visit"] * 2)).notes == ()


def test_merges_and_guesses_are_noted():
    log = walk(["Good", "good", "bad"], ["control", "Call", "call"], site=["N", "n", "n"])
    read = rs.read_log(log, group="site")
    for words in ('"Good", "good"', '"Call", "call"', '"N", "n"', '"control" was taken as idle'):
        assert told(read, words)
    assert not told(rs.read_log(log, idle="control"), "taken as idle")


@pytest.mark.parametrize("states", [["AA", "Aa", "aa"], ["+", "++", "-"]])
def test_states_that_the_column_shows_to_be_real_are_kept(states):
    assert sorted(rs.read_log(walk(states)).states.names) == states


def test_an_ordered_categorical_keeps_its_order(tmp_path):
    levels, seen = ["low", "middle", "high", "top"], ["high", "low", "middle"]
    log = walk(pl.Series(seen, dtype=pl.Enum(levels)))
    log.write_parquet(tmp_path / "log.parquet")
    frame = pd.DataFrame(log.to_dict(as_series=False))
    ordered = frame.astype({"state": pd.CategoricalDtype(levels, ordered=True)})
    for source in (log, tmp_path / "log.parquet", ordered):
        read = rs.read_log(source)
        assert (read.states.names, read.scale.tolist()) == (tuple(levels[:3]), [0, 1, 2])
    assert rs.fit(log, rewards=dict.fromkeys(levels, 1)).arms.state_labels == tuple(levels)
    assert rs.read_log(frame.astype({"state": "category"})).scale is None


def workbook(path, ids):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["unit", "period", "state", "action", "gain"])
        for row, unit in enumerate(ids, 1):
            sheet.write_row(row, 0, [unit, 1, 0, 0, 1.5e-12])
    return path


def test_a_workbook_keeps_long_and_tiny_numbers(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [123456789012345000, "123456789012344992"])
    read = rs.read_log(path)
    assert read.ids.to_list() == ["123456789012344992", "123456789012345000"]
    assert rs.read_log(workbook(tmp_path / "c.xlsx", [7]), reward_column="gain").reward == 1.5e-12
    with pytest.raises(rs.InputError, match="lost digits"):
        rs.read_log(workbook(tmp_path / "b.xlsx", [1234567890123456789]))


def test_parquet_times_at_an_offset_fall_on_their_own_day(tmp_path):
    (tmp_path / "log.parquet").write_bytes(zlib.decompress(base64.b64decode(AT_AN_OFFSET)))
    periods = rs.read_log(tmp_path / "log.parquet").to_polars()["period"]
    assert periods.to_list() == [dt.date(2024, 3, 4), dt.date(2024, 3, 5)]


@pytest.mark.parametrize(
    ("frequency", "first"),
    [("M", "2024-03"), ("Q-DEC", "2024-Q1"), ("Y-DEC", "2024"), ("W-WED", "2024-02-29")],
)
def test_pandas_periods_in_parquet_keep_their_dates(tmp_path, frequency, first):
    counts = pl.Series(pd.period_range("2024-03-04", periods=2, freq=frequency).asi8)
    stored = pl.Extension("pandas.period", pl.Int64, f'{{"freq": "{frequency}"}}')
    walk([0, 1]).with_columns(period=counts.ext.to(stored)).write_parquet(tmp_path / "log.parquet")
    assert str(rs.read_log(tmp_path / "log.parquet").to_polars()["period"][0]) == first


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_chance_rounded_below_zero_is_zero(kind):
    row = np.array([-np.finfo(kind).eps / 4, 0.9, 0.1], dtype=kind)
    arms = rs.Arms.rested([row] * 3, np.zeros(3), emissions=[row] * 3)
    assert arms.transitions[0, 1, 0, 0] == arms.emissions[0, 1, 0, 0] == 0
    with pytest.raises(rs.InputError, match=r"state 2 is -0\.001"):
        rs.Arms.rested([row, row, [row[0], 1, -0.001]], np.zeros(3))


# Two rows from PyArrow, at 01:00 on 4 and 5 March 2024 in the zone +05:30.
AT_AN_OFFSET = """
eNqNVMtu01AQHT+woopFiHotW/IiC3qlSG1JkSoQ6mactElUh6YRjxRVCNd1Q6K0CY7jSPkDpK67rrpmxYoVYoX4Bj6AFR/B
fTguUB4ZWXfGx3POmXtlu4XtDaKTPFn2iEqgAJBzFJBBDLJElg7ZYxAtLBcchuuKonOkSO56AgTIb8HLt1efCwbAx1efvrL8
D7Km3iCnsYCzIP8yLiw2rn24CZYxDl6Hpz7JMWBFtfTJWS+WpTEKo97weGXZO7/jrEpBjt8ax34cpj1+EPeGZ2DqtmN7FBym
uglG3pZCRDV188Ts04c0V1oVc6jAljxLWyXDpqAz1Z9pqakgJuaMvldotBhTjpUR36n0u7Kgp9xENuyFRr+pf6eaHzRTpznz
iwa2Y93Gdnvv+SN5italdo/HDF1E3EcZu4hTdLu4g9jFSldgLmto8qKC2BDAdU6p1W1eHfGlKkjivtNi+lPe0hD6taxfhstb
azv949ogOWL1k3k/t2fR/x+fl/XH5YNOe8DvT37jJxl/KEiNP/nX3UFwOkheyP2xfR5k+5TQtfXuDDf2+k2hyM0rAg+wmh7G
9lw4nfeGH1/qzyZ+Z38u3uTn7E4zP8SnWYVgFUd+9GYSxmvBaLTmR9FwWkzCaMzegOL9B+vl9bLtsY8ku6CkAbTYT+EH8TXF
5A==
"""
