"""A log read once gives the same model as its source, and keeps other columns row by row."""

import datetime as dt
import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

import restive as rs
from restive._cli import main

WORTH = {"good": 1, "bad": 0}


def random_log(states=("good", "bad"), actions=(0, 1)):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "unit": np.repeat([f"u{number:02}" for number in range(40)], 6),
            "period": np.tile(np.arange(6), 40),
            "state": rng.choice(states, 240),
            "action": rng.choice(actions, 240),
        }
    )


def written(folder, text, name="log.csv"):
    (folder / name).write_text(text)
    return folder / name


HALVES = [number + 0.5 for number in range(150)]
SAME_MODEL = {
    "plain": (random_log(), {}, {"rewards": WORTH}),
    "an unvisited state": (random_log((0, 2)), {}, {"rewards": {0: 0, 1: 1, 2: 2}}),
    "a state named NA": (random_log(("NA", "ok")), {}, {"rewards": {"NA": 0, "ok": 1}}),
    "look-alike states": (random_log(("Aa", "AA")), {}, {"rewards": {"Aa": 0, "AA": 1}}),
    "a listed measurement": (
        random_log(HALVES),
        {},
        {"rewards": {half: half for half in HALVES}, "pooling": "groups"},
    ),
    "an action never taken": (
        random_log(actions=("none",)),
        {},
        {"rewards": WORTH, "action_cost": {"call": 1, "visit": 2}},
    ),
    "a register of calls": (
        random_log(actions=("call",)).filter(pl.col("period") != 2),
        {},
        {"rewards": WORTH, "hidden_states": 2, "restarts": 1},
    ),
    "rewards under the log's header": (
        random_log().rename({"state": "mood"}),
        {"state": "mood"},
        {"rewards": pl.DataFrame({"mood": ["good", "bad"], "reward": [1, 0]})},
    ),
}


@pytest.mark.parametrize("case", SAME_MODEL)
def test_a_log_gives_the_same_model_as_its_source(case):
    source, reading, fitting = SAME_MODEL[case]
    log = pickle.loads(pickle.dumps(rs.read_log(source, **reading)))
    found, wanted = rs.fit(log, **fitting), rs.fit(source, **reading, **fitting)
    assert_array_equal(found.arms.transitions, wanted.arms.transitions)
    assert_array_equal(found.arms.rewards, wanted.arms.rewards)
    assert found.notes == wanted.notes


def test_fit_still_refuses_what_it_does_not_explain():
    with pytest.raises(rs.InputError, match="cannot tell which action is idle"):
        rs.fit(rs.read_log(random_log(actions=("call",))), rewards=WORTH)
    with pytest.raises(rs.InputError, match="look like a continuous measurement"):
        rs.fit(rs.read_log(random_log(HALVES)), rewards={0.5: 1})


def test_options_on_reading_are_listed_and_do_not_go_with_a_log():
    for function in (rs.fit, rs.read_log):
        assert inspect.signature(function).parameters["unit"].default == "unit"
        assert "\n    day_first: How to read" in function.__doc__
        with pytest.raises(TypeError, match=r'"stat"\. Did you mean "state"'):
            function(random_log(), stat="mood")
    with pytest.raises(rs.InputError, match='Give "step" to read_log instead'):
        rs.fit(rs.read_log(random_log()), rewards=WORTH, step=2)


def test_a_log_shows_its_rows():
    source = random_log(actions=("call", "none")).with_columns(age=pl.int_range(240))
    log = rs.read_log(source.reverse(), keep="AGE")
    assert_frame_equal(log.to_polars(), source)
    assert repr(log).startswith("Log of 40 units in 240 rows, from period 0 to 5: 2 states")


def test_typed_columns_keep_their_types(tmp_path):
    other = pl.DataFrame({"weight": np.linspace(0, 1, 240, dtype=np.float32)}).with_columns(
        seen=dt.date(2024, 3, 4), size=pl.lit("big", pl.Enum(["small", "big"])), flag=True
    )
    source = random_log().hstack(other)
    source.reverse().write_parquet(tmp_path / "log.parquet")
    assert_frame_equal(rs.read_log(tmp_path / "log.parquet", keep=True).other, other)
    log = rs.read_log(tmp_path / "log.parquet", keep=["Weight"])
    assert_frame_equal(log.other, other.select("weight"))
    assert log.unused == ("seen", "size", "flag")
    kept = rs.read_log(source, keep=True).other["weight"]
    assert np.shares_memory(kept.to_numpy(), other["weight"].to_numpy())


def test_pandas_columns_keep_their_types_and_outlast_the_frame():
    frame = pd.DataFrame({"unit": [1, 1], "period": [1, 2], "state": [0, 1], "action": [0, 1]})
    frame["count"] = pd.array([3, None], dtype="Int64")
    frame["seen"] = pd.to_datetime(["2024-03-04 09:00+01:00", None])
    frame["size"] = pd.Categorical(["big", None], ["small", "big"], ordered=True)
    frame["weight"] = [0.5, 1.5]
    other = rs.read_log(frame, keep=True).other
    frame.loc[0, "weight"] = 9.0
    seen = dt.datetime(2024, 3, 4, 8, tzinfo=dt.UTC)
    assert other.rows() == [(3, seen, "big", 0.5), (None, None, None, 1.5)]
    assert other["size"].dtype == pl.Enum(["small", "big"])


def test_merged_rows_keep_the_last_value_that_is_not_blank(tmp_path):
    text = "unit,period,state,action,code,note\nb,1,x,0,007,\n,,,,,\na,2,y,1,,\n"
    path = written(tmp_path, text + "a,1,x,0,1,early\na,1,x,0, 2 ,\na,1,x,0, ,\n")
    log = rs.read_log(path, keep=True)
    assert log.other.rows() == [("2", "early"), (None, None), ("007", None)]
    assert (log.unused, rs.read_log(path).unused) == ((), ("code", "note"))
    with pytest.raises(rs.InputError, match=r'no column "cod" .*Did you mean "code"'):
        rs.read_log(path, keep=["cod"])


@pytest.mark.parametrize("events", ["last", "carry", "count"])
def test_events_keep_each_periods_last_value(tmp_path, events):
    text = "unit,period,state,action,dose\na,2024-03-05 18:00,1,,late\na,2024-03-05 09:00,1,,soon\n"
    path = written(tmp_path, text + "a,2024-03-06,1,,\na,2024-03-19,2,1,next\n")
    log = rs.read_log(path, events=events, step="week", keep=["dose"])
    assert log.other["dose"].to_list() == ["late", None, "next"]


def test_a_wide_table_repeats_a_units_columns(tmp_path):
    text = "unit,what,age,town,1,2\nb,state,47,Ayr,x,\n,action,,,0,1\n"
    text += "a,state,61,,y,x\n,action,,,1,0\n"
    log = pickle.loads(pickle.dumps(rs.read_log(written(tmp_path, text), keep=["age"])))
    assert (log.other["age"].to_list(), log.unused) == (["61", "61", "47", "47"], ("town",))


def test_rows_that_only_the_actions_have_are_null():
    states = pl.DataFrame({"unit": "a", "period": [1, 3], "state": [0, 1], "age": [5, 6]})
    calls = pl.DataFrame({"unit": "a", "period": [1, 2]})
    log = pickle.loads(pickle.dumps(rs.read_log(states, actions=calls, keep=True)))
    assert log.other["age"].to_list() == [5, None, 6]


def test_group_columns_are_crossed(tmp_path):
    number = pl.int_range(240) // 6
    source = random_log().with_columns(Region=number % 2, site=number % 4 // 3)
    blanked = source.with_columns(site=pl.when(pl.col("period") == 1).then("site"))
    log = rs.read_log(blanked, group=["region", "site"])
    joined = source.select(group=pl.format("{} / {}", "Region", "site"))
    assert_frame_equal(log.to_polars().select("group"), joined)
    assert log.group_columns == ("Region", "site")

    blanked.write_csv(tmp_path / "log.csv")
    options = [
        "--group",
        "region",
        "--group",
        "site",
        "--reward",
        "good=1",
        "--reward",
        "bad=0",
        "-o",
    ]
    saved = tmp_path / "model.restive"
    CliRunner().invoke(main, ["fit", str(tmp_path / "log.csv"), *options, str(saved)])
    assert rs.load(saved).group_labels == ("0 / 0", "1 / 0", "1 / 1")


def test_crossed_groups_never_share_a_label():
    source = random_log().with_columns(
        one=pl.Series(["a / b", "a"] * 120), two=pl.Series(["c", "b / c"] * 120)
    )
    with pytest.raises(rs.InputError, match='would both be called "a / b / c"'):
        rs.read_log(source, group=["one", "two"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_reads_and_fits(tmp_path):
    random_log().with_columns(age=1).write_csv(tmp_path / "log.csv")
    code = f"""
import os, signal, restive as rs
before = rs.read_log("log.csv", keep=True)
if os.fork() == 0:
    signal.alarm(60)
    for log in (before, rs.read_log("log.csv", keep=True)):
        print(len(rs.fit(log, rewards={WORTH}).units.ids), flush=True)
    os._exit(0)
os.wait()
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"40", b"40"], done.stderr
