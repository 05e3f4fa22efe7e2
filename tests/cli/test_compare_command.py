import io
import json

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from support.paths import EXAMPLES

import restive as rs
from restive._cli import main

LOG, MACHINES = EXAMPLES / "simulated_calls.csv", EXAMPLES / "machines.json"
WORTH = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
QUICK = ("--horizon=6", "--runs=12", "--policies=myopic, whittle")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_a_log_gives_the_librarys_table():
    rewards = [f"--reward={state}={value}" for state, value in WORTH.items()]
    result = run(LOG, *rewards, *QUICK, "--budget=10", "--seed=3", "--discount=0.9")
    model = rs.fit(LOG, rewards=WORTH)
    problem = rs.Problem(model.arms, 10, discount=0.9)
    expected = rs.compare(problem, model, ["myopic", "whittle"], 6, 12, 3)
    assert_frame_equal(pl.read_csv(io.StringIO(result.stdout)), expected.table)
    assert "Simulating whittle" in result.stderr
    assert expected.summary in result.stderr


def test_a_sweep_as_csv_as_json_and_on_a_terminal(monkeypatch):
    arguments = (MACHINES, *QUICK, "--budgets=2,1,3")
    sweep = pl.read_csv(io.StringIO(run(*arguments).stdout))
    whole = json.loads(run(*arguments, "--json").stdout, parse_constant=pytest.fail)
    assert sweep["budget"].to_list() == [1, 2, 3]
    assert whole["sweep"] == sweep.to_dicts()
    assert (whole["budget"], len(whole["policies"])) == (2, 2)
    monkeypatch.setattr("restive._cli.compare.on_terminal", lambda: True)
    shown = run(*arguments).stdout
    assert all(word in shown for word in ("behind", "per_unit", "±"))


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--budgets=1,x", "as in 40,50,60"),
        ("--budgets=1,-1", "--budgets is -1"),
        ("--runs=1", "--runs is 1"),
        ("--horizon=0", "--horizon is 0"),
        ("--policies=best", 'no policy "best"'),
    ],
)
def test_bad_options(option, message):
    assert message in run(MACHINES, option, status=2).stderr


def test_a_model_without_units(tmp_path):
    rs.save(rs.classic.machine_replacement(0.5), tmp_path / "arms.restive")
    assert "no units" in run(tmp_path / "arms.restive", status=2).stderr
