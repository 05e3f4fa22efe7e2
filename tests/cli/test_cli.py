import csv
import inspect
import io
import json
import math
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from support.paths import EXAMPLES, SAMPLES

import restive as rs
from restive._cli import main
from restive._display import formats

LOG, MACHINES = EXAMPLES / "simulated_calls.csv", EXAMPLES / "machines.json"
NOT_INDEXABLE = SAMPLES / "not_indexable.json"
WORTH = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
REWARDS = [f"--reward={state}={value}" for state, value in WORTH.items()]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def model_with_units(names):
    """A model in which the first unit is the best one, and the rest tie."""
    units = dict.fromkeys(names, 0) | {names[0]: 1}
    model = {"transitions": [[[1, 0], [0, 1]]] * 2, "rewards": [[0, 0], [-1, 2]], "units": units}
    Path("m.json").write_text(json.dumps(model))
    return "m.json"


def test_features_come_from_the_units_table_or_else_the_roster():
    ids = pl.read_csv(LOG, infer_schema=False)["unit"].unique().sort()
    people = pl.DataFrame({"unit": ids[1:]}).with_columns(age=pl.int_range(pl.len()), same=1)
    people.write_csv("people.csv")
    given = [LOG, *REWARDS, "--features", "age", "--features", "same"]
    assert "people.csv lacks 1 of" in run("fit", *given, "--units", "people.csv").stderr
    planned = run("plan", *given, "--roster", "-", stdin=people.write_csv())
    assert 'left out: "same"' in planned.stderr
    assert len(rows(planned.stdout)) == len(people)


def test_a_roster_for_a_saved_model_may_cross_its_group_columns():
    Path("log.csv").write_text(
        "unit,period,state,action,x,y\na,1,0,1,n,p\na,2,1,0,n,p\nb,1,1,0,s,p\nb,2,0,0,s,p\n"
    )
    Path("roster.csv").write_text("unit,y,x\nnew,p,s\n")
    groups = ["--group", "x", "--group", "y"]
    run("fit", "log.csv", "--reward=0=0", "--reward=1=1", *groups, "-o", "m.restive")
    [row] = rows(run("plan", "m.restive", "--roster", "roster.csv", *groups).stdout)
    assert (row["unit"], row["group"]) == ("new", "s / p")


def test_the_bus_plan(shared_data):
    folder = shared_data / "bus_engines"
    options = ["--discount", 0.999, "--budget", 5, "--spend", "exactly"]
    plan = rows(
        run("plan", folder / "log.csv", "--rewards", folder / "rewards.csv", *options).stdout
    )
    assert len(plan) == 162
    chosen = [row["unit"] for row in plan if row["action"] == "1"]
    assert set(chosen[:3]) == {"5327", "5333", "5324"}
    assert set(chosen[3:]) == {"5298", "5284"}


def test_a_log_its_saved_model_and_the_library_give_one_plan():
    fitting = [*REWARDS, "--group", "region", "--action-cost", 0.25]
    planning = ["--budget", 7, "--discount", 0.9, "--seed", 3]
    model = rs.fit(LOG, rewards=WORTH, group="region", action_cost=0.25)
    wanted = rs.plan(model, 7, discount=0.9, seed=3)
    direct = run("plan", LOG, *fitting, *planning)
    assert direct.stdout == wanted.table.write_csv()
    assert all(note in direct.stderr for note in wanted.notes)
    assert run("fit", LOG, *fitting, "-o", "model").stdout == ""
    assert run("plan", "model", *planning, "-o", "week.csv").stdout == ""
    assert Path("week.csv").read_text() == direct.stdout


def test_the_example_plan_calls_those_whom_the_simulation_helps_most():
    plan = rows(run("plan", LOG, *REWARDS, "--group", "region", "--budget", 3).stdout)
    assert {(row["group"], row["state"]) for row in plan[:3]} == {("north", "wavering")}


def test_columns_may_have_other_names():
    Path("log.csv").write_text("who,week,mood,called," + LOG.read_text().split("action,", 1)[1])
    columns = ["--unit", "who", "--period", "week", "--state", "mood", "--action", "called"]
    assert run("plan", "log.csv", *REWARDS, *columns).stdout == run("plan", LOG, *REWARDS).stdout


def test_the_options_for_reading_a_log_reach_the_fit():
    lines = ["a,01/02/2025,x,red", "a,08/02/2025,y,blue", "a,15/02/2025,x,red", "a,22/02/2025,y,"]
    Path("log.csv").write_text("\n".join(["unit,period,state,action", *lines]))
    options = ["--idle", "red", "--state-order", "y,x", "--step", "week", "--action-cost", "blue=2"]
    run("fit", "log.csv", "--reward=x=1", "--reward=y=0", *options, "--day-first", "-o", "model")
    arms = rs.load("model").arms
    assert (arms.state_labels, arms.action_labels) == (("y", "x"), ("red", "blue"))
    assert arms.rewards.tolist() == [[[0, 1], [-2, -1]]]
    run("fit", "log.csv", "--reward=x=1", "--reward=y=0", *options, "--month-first", status=2)


def test_every_keyword_of_fit_is_an_option():
    keywords = set(inspect.signature(rs.fit).parameters) - {"log", "seed"} | {"fit_seed"}
    for command in main.commands.values():
        assert keywords - {"executor", "keep"} <= {option.name for option in command.params}


def test_a_log_or_a_model_may_come_from_standard_input():
    wanted = run("plan", LOG, *REWARDS).stdout
    assert run("plan", "-", *REWARDS, stdin=LOG.read_bytes()).stdout == wanted
    model = run("fit", LOG, *REWARDS, "-o", "-").stdout_bytes
    assert run("plan", "-", stdin=model).stdout == wanted
    assert run("plan", "-", stdin=model[:99], status=2).stderr.startswith(
        "Error: standard input is"
    )


def test_fit_shows_the_moves_and_their_counts():
    Path("log.csv").write_text("unit,period,state,action\na,1,x,0\na,2,y,1\na,3,x,0\na,4,y,\n")
    moves = strict_json(run("fit", "log.csv", "--reward=x=1", "--reward=y=0", "--json").stdout)
    seen = {(m["state"], m["action"], m["next_state"]): m["seen"] for m in moves["moves"]}
    assert {move: count for move, count in seen.items() if count} == {
        ("x", "0", "y"): 2,
        ("y", "1", "x"): 1,
    }
    assert sum(move["probability"] for move in moves["moves"]) == pytest.approx(4)


def test_index_of_bare_arms_leaves_out_the_padding():
    rs.save(rs.Arms.rested([[[1]], [[0, 1], [0, 1]]], [[5], [0, 2]]), "arms")
    table = rows(run("index", "arms", "--discount", 0.75).stdout)
    assert [(row["group"], row["state"]) for row in table] == [("0", "0"), ("1", "0"), ("1", "1")]
    assert [float(row["index"]) for row in table] == pytest.approx([5, 1.5, 2])


def test_index_is_null_where_there_is_none():
    result = run("index", NOT_INDEXABLE, "--json")
    indices = strict_json(result.stdout)["indices"]
    assert [row["index"] for row in indices] == pytest.approx([2, 3, 1, None, None, None])
    assert 'group "odd"' in result.stderr


def test_infinities_are_strict_json():
    table = pl.DataFrame({"index": [math.inf, -math.inf, None, 1.5]})
    written = strict_json(formats.as_json({}, "rows", table))["rows"]
    assert [row["index"] for row in written] == ["Infinity", "-Infinity", None, 1.5]


def test_text_is_inert_in_csv_and_exact_in_json():
    ordinary = ["007", "-5", "+1.5e3", "A-1", "a=b", "Zoë", 'say "a,b"', "two\nlines", "[bold]x"]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1", "-1\n=2"]
    controls = {"\x1b[2J": r"\x1b[2J", "\r=1": r"\r=1", "a\x9bb": r"a\x9bb"}
    model = model_with_units([*ordinary, *formulas, *controls])
    table = rows(run("plan", model).stdout)
    wanted = {*ordinary, *("'" + text for text in formulas), *controls.values()}
    assert {row["unit"] for row in table} == wanted
    assert float(table[-1]["score"]) == pytest.approx(-1)
    run("plan", model, "-o", "plan.json")
    plan = strict_json(Path("plan.json").read_text())
    assert {row["unit"] for row in plan["plan"]} == {*ordinary, *formulas, *controls}
    assert plan["chosen"] == ["007"]


def test_the_terminal_gets_a_short_table_of_plain_text(monkeypatch):
    monkeypatch.setattr("restive._cli.output.on_terminal", lambda: True)
    result = run("plan", model_with_units(["[bold]:smile:\x1b]0;x\x07", *"abcdefghij"]))
    assert r"[bold]:smile:\x1b]0;x\x07" in result.stdout
    assert "2.0000" in result.stdout
    assert "Showing 6 of 11 rows" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["plan", "absent\x1b.csv"], r"absent\x1b.csv cannot be read"),
        (["plan", ""], "nothing to read"),
        (["plan", "."], "cannot be read"),
        (["plan", LOG], "reward"),
        (["plan", LOG, *REWARDS, "--state", "mood"], "mood"),
        (["plan", LOG, "--reward", "engaged"], "STATE=VALUE"),
        (["plan", LOG, "--reward", "engaged=nan"], "finite"),
        (["plan", LOG, *REWARDS, "--reward", "engaged=2"], "two different values"),
        (["plan", LOG, *REWARDS, "--rewards", "r.csv"], "Keep one"),
        (["plan", MACHINES, "--budget", -1], "--budget is -1"),
        (["plan", MACHINES, "--budget", 6, "--spend", "exactly"], "exactly 6"),
        (["plan", MACHINES, "--unit", "unit", "--action-cost", 0], "--unit, --action-cost"),
        (["index", MACHINES, "--month-first"], "Leave out --month-first"),
        (["plan", NOT_INDEXABLE, "--method", "best"], "Choose one of"),
        (["plan", NOT_INDEXABLE, "--uses", "nap=2"], 'no action "nap"'),
        (["index", MACHINES, "--discount", "nan"], "discount is nan"),
        (["fit", MACHINES], "not a log"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(arguments, cause):
    Path("out").write_text("earlier")
    result = run(*arguments, "-o", "out", status=2)
    [message] = result.stderr.splitlines()
    assert cause in message
    assert result.stdout == ""
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out", "earlier")]


@pytest.mark.parametrize("command", ["fit", "index", "plan"])
def test_an_input_is_never_overwritten(command):
    for name in ("log.csv", "rewards.csv"):
        Path(name).write_text("precious")
    Path("link").symlink_to("log.csv")
    Path("twin").hardlink_to("log.csv")
    for output in ("./log.csv", "rewards.csv", "link", "twin"):
        result = run(command, "log.csv", "--rewards", "rewards.csv", "-o", output, status=2)
        assert "would overwrite the input" in result.stderr


def test_a_hopeless_output_is_refused_before_the_work():
    assert "Create its folder" in run("plan", "absent.csv", "-o", "no/week.csv", status=2).stderr


def test_csv_is_not_written_under_another_formats_name():
    assert ".xlsx or .json" in run("plan", MACHINES, "-o", "week.ODS", status=2).stderr
    assert not list(Path().iterdir())


def test_the_librarys_progress_goes_to_standard_error(monkeypatch):
    from restive._kernels.compiling import _announce_once

    def compiling_load(path):
        _announce_once.__wrapped__(is_kept=True)
        return rs.Arms.rested([[1]], [1])

    monkeypatch.setattr("restive._storage.files.load", compiling_load)
    result = run("index", MACHINES)
    assert "Compiling" in result.stderr
    assert "Compiling" not in result.stdout
