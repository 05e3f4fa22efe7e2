"""Each how-to's commands run as written on the real logs, and give what the page says."""

from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from support.manual import commands
from support.pages import Page
from support.paths import ROOT

import restive as rs
from restive._cli import main


@pytest.fixture
def follow(shared_data, tmp_path, monkeypatch):
    """Run a page's commands beside the data's folders. Returns its text and what they said."""
    for folder in shared_data.iterdir():
        (tmp_path / folder.name).symlink_to(folder)
    monkeypatch.chdir(tmp_path)

    def run(name):
        page = ROOT / "docs" / "how-to" / f"{name}.md"
        results = [CliRunner().invoke(main, arguments) for arguments in commands(page)]
        assert {result.exit_code for result in results} == {0}, [r.stderr for r in results]
        return " ".join(page.read_text("utf-8").split()), "".join(r.stderr for r in results)

    return run


def table(name):
    return pl.read_csv(name, schema_overrides={"unit": pl.String})


def chosen(name):
    return table(name).filter(action=1)["unit"].to_list()


def report(name):
    return Page(Path(name).read_text("utf-8"))


def test_replace_engines(follow):
    text, _ = follow("replace-engines")
    five = ["5327", "5324", "5333", "5298", "5284"]
    assert f"The first five are {', '.join(five[:4])} and {five[4]}" in text
    assert table("buses.csv")["unit"][:5].to_list() == chosen("five.csv") == five
    assert chosen("buses.csv") == five[:3]
    assert (table("buses.csv")["score"][3:] < 0).all()
    indices = pl.read_csv("indices.csv").sort("state")
    assert indices["index"].is_sorted()
    assert 67 <= indices.filter(pl.col("index") > 0)["state"].min() <= 69
    page = report("buses.html")
    assert "Plan for period 1985-07" in page.text[""]
    assert "The model forecasts a gain." in page.text[""]
    assert any(words in page.text[""] for words in ("next to nothing", "no clear gain"))
    assert page.rows["data"][2][1] == "124"


def test_evaluate_a_trial(follow):
    _, said = follow("evaluate-a-trial")
    assert "no detectable effect" in said
    latest = table("heartsteps/log.csv").sort("period").group_by("unit").last()
    barred = set(latest.filter(eligible=0)["unit"])
    assert barred
    assert barred.isdisjoint(chosen("people.csv"))
    last = table("people.csv").tail(len(barred))
    assert set(last.filter(rule="ineligible")["unit"]) == barred
    best = pl.read_csv("gains.csv").row(0, named=True)
    assert best["gain_low"] <= 0 <= best["gain_high"]
    top = report("people.html").text[""]
    assert "caution. The log shows no detectable effect" in top
    assert "forecasts a gain" not in top


def test_inspect_bridges(follow):
    text, said = follow("inspect-bridges")
    assert all(count in text and count in said for count in ("2,304", "12,139"))
    model = rs.load("bridges.restive")
    assert model.gap_counts.sum() > model.counts.sum()
    listed = table("bridges.csv").filter(action=1)
    assert len(listed) == 100
    assert (listed["state"] == 0).mean() > 0.5
    page = report("bridges.html")
    assert "Plan for period 2014" in page.text[""]
    assert "drawn by lot" in page.text[""]
    assert "from 100 to 150 is forecast to add" in page.text[""]
    assert "Acting did best for “pre1960”" in page.text["responses"]
    assert "Inferred from gaps" in page.rows["data"][0]
