"""The paper's method and its studies, and the command `index` on rested hidden arms."""

import json
import runpy

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from support.paths import ROOT

import restive as rs
from restive._cli import main
from restive._solvers.pomdp import return_to_state

CASES = json.loads((ROOT / "tests" / "reference" / "hidden_gittins.json").read_text())["cases"]


def arms_of(case):
    return rs.Arms.rested(case["transition"], case["reward"], emissions=case["emission"])


@pytest.mark.parametrize(
    "case", [c for c in CASES if len(c["reward"]) < 5], ids=lambda c: c["name"]
)
def test_returning_to_a_state_matches_the_reference(case):
    index = rs.hidden_gittins(arms_of(case), case["discount"], method="return-to-state")
    found = index.at([each["belief"] for each in case["beliefs"]])
    assert found.converged.all()
    assert (found.lower <= [each["upper"] for each in case["beliefs"]]).all()
    assert (found.upper >= [each["lower"] for each in case["beliefs"]]).all()


@pytest.mark.parametrize("seed", range(8))
def test_the_two_methods_agree_on_fresh_arms(seed):
    rng, size, scale = np.random.default_rng(seed), 2 + seed % 3, 1e3 ** (seed - 4)
    arms = rs.Arms.rested(
        rng.dirichlet(np.full(size, 0.4), size) / 2 + np.eye(size) / 2,
        rng.normal(size=size) * scale,
        emissions=rng.dirichlet(np.full(2, 0.5), size),
        emitted_by=("next", "current")[seed % 2],
    )
    beliefs = rng.dirichlet(np.ones(size), 2)
    one, other = (
        rs.hidden_gittins(arms, 0.8, 1e-4 * scale, method=method).at(beliefs)
        for method in ("bracket", "return-to-state")
    )
    assert (one.converged & other.converged).all()
    assert (np.maximum(one.lower, other.lower) <= np.minimum(one.upper, other.upper)).all()


def test_returning_to_a_state_has_limits(monkeypatch):
    walk, sticky = (next(c for c in CASES if c["name"] == name) for name in ("walk10", "sticky5"))
    with pytest.raises(rs.InputError, match="up to 6 states"):
        rs.hidden_gittins(arms_of(walk), method="return-to-state").at(np.full(10, 0.1))
    monkeypatch.setattr(return_to_state, "_MOST_PAIRS", 2000)
    found = rs.hidden_gittins(arms_of(sticky), 0.9, method="return-to-state").at(np.full(5, 0.2))
    assert not found.converged[0]
    assert found.lower[0] <= sticky["beliefs"][0]["lower"] <= found.upper[0]


def test_the_shortcuts_are_near_on_replacement_and_far_on_exploration(tmp_path):
    study = runpy.run_path(str(ROOT / "examples" / "hidden_shortcuts.py"))["main"]
    shares = study(tmp_path / "plot.png", runs=3000)
    assert shares["replacement", "gittins-expected"] == pytest.approx(1, abs=0.005)
    assert shares["replacement", "gittins-map"] == pytest.approx(0.992, abs=0.006)
    for name in ("gittins-expected", "gittins-map"):
        assert shares["exploration", name] == pytest.approx(0.62, abs=0.02)
    assert (tmp_path / "plot.png").stat().st_size


def test_the_sensor_switches_between_the_targets(tmp_path):
    watched = runpy.run_path(str(ROOT / "examples" / "hidden_tracking.py"))["main"](
        tmp_path / "p.png"
    )
    assert np.count_nonzero(np.diff(watched)) > 5


def test_the_commands_on_rested_hidden_arms(tmp_path):
    case = CASES[0]
    typed = {
        "symbols": ["good", "bad"],
        "transitions": [np.eye(2).tolist(), case["transition"]],
        "emissions": [None, case["emission"]],
        "rewards": [[0, 0], case["reward"]],
        "units": {f"u{at}": {"belief": each["belief"]} for at, each in enumerate(case["beliefs"])},
    }
    (tmp_path / "model.json").write_text(json.dumps(typed))

    def run(*arguments):
        common = [str(tmp_path / "model.json"), "--json", "--discount", "0.9"]
        return json.loads(CliRunner().invoke(main, [*arguments, *common]).stdout)

    expected = [each["lower"] for each in case["beliefs"]]
    for column in ("index", "upper"):
        assert_allclose([row[column] for row in run("index")["indices"]], expected, atol=1.1e-3)
    plan = run("plan", "--budget", "2")
    assert (plan["method"], plan["chosen"]) == ("gittins", ["u3", "u2"])
    compared = run("compare", "--budget", "1", "--runs", "10", "--horizon", "10")["policies"]
    assert {"auto (gittins)", "gittins-expected", "gittins-map"} <= {r["policy"] for r in compared}
