"""The report's reasons and charts, in worlds where it is known who responds and why."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support.pages import Page
from support.paths import EXAMPLES

import restive as rs

UNITS, WORTH = 1500, {0: 0, 1: 1}
ODD = "<b>shoe</b>"


@pytest.fixture(autouse=True)
def _few_runs(monkeypatch):
    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 4)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "unit": [f"u{at}" for at in range(UNITS)],
            "age": rng.integers(20, 70, UNITS),
            "phone": rng.choice(["yes", "no"], UNITS),
            ODD: rng.choice(["<i>", "flat"], UNITS),
            "keen": rng.random(UNITS) < 0.3,
        }
    )


def log_of(people, response, periods=20):
    """Calls at random, which add `response(period)` to the log odds of doing well."""
    rng, rows = np.random.default_rng(1), []
    state = rng.integers(0, 2, len(people))
    for period in range(periods):
        action = rng.integers(0, 2, len(people))
        rows.append(people.select("unit", period=period, state=state, action=action))
        state = 1 * (rng.random(len(people)) < expit(state - 1.8 + action * response(period)))
    return pl.concat(rows).with_columns(pl.when(pl.col("period") < periods - 1).then("action"))


def fitted(people, response, periods=20, features=("age", "phone", ODD), **options):
    log = log_of(people, response, periods)
    return rs.fit(log, rewards=WORTH, units=people, features=list(features), **options)


def page_of(model, budget):
    return Page(rs.report(model, budget, method="whittle", spend="exactly").html)


def with_reasons(people, page):
    reasons = pl.DataFrame([*page.reasons().items()], ["unit", "reason"], orient="row")
    return people.join(reasons, "unit").filter(pl.col("reason").str.contains("Acting lifts"))


def naming(listed, words):
    return listed.filter(pl.col("reason").str.contains(words, literal=True))


def bars(page):
    numbers = {row[0]: re.findall(r"-?[\d.]+", row[-1]) for row in page.rows["responses"]}
    return {label: [*map(float, some)] for label, some in numbers.items()}


@pytest.fixture(scope="module")
def response(people):
    return ((people["age"] - 20) / 30 + 1.2 * (people["phone"] == "yes")).to_numpy()


@pytest.fixture(scope="module")
def model(people, response):
    return fitted(people, lambda _: response)


def test_reasons_name_the_true_causes_with_the_units_own_values(people, model):
    listed = with_reasons(people, page_of(model, 700))
    assert set(naming(listed, "“phone: yes”")["phone"]) == {"yes"}
    assert naming(listed, "phone: no").is_empty()
    assert naming(listed, "shoe").is_empty()
    assert len(naming(listed, "own record")) < 0.02 * len(listed)
    both = listed.filter(pl.col("age") > 58, phone="yes")
    assert len(naming(naming(both, "“age: "), "“phone: yes”")) > 0.9 * len(both) > 50
    for age, reason in naming(listed, "“age: ").select("age", "reason").rows():
        low, high = re.search(
            r"“age: (\d+)(?: to (\d+))?", reason.replace("or more", "to 99")
        ).groups()
        assert 40 < int(low) <= age <= int(high or low)


def test_reasons_give_the_units_chances_and_a_typical_units(people, response, model):
    people = people.with_columns(truth=expit(response - 0.8))
    listed = naming(with_reasons(people, page_of(model, 100)), "In state “1”")
    said = np.array([re.findall(r"(\d+)%", reason) for reason in listed["reason"]], int) / 100
    assert len(said) > 20
    assert said[:, 1] == pytest.approx(listed["truth"].to_numpy(), abs=0.07)
    in_state = log_of(people, lambda _: response).filter(state=1).join(people, "unit")
    assert said[:, 3] == pytest.approx(in_state["truth"].mean(), abs=0.03)
    assert said[:, [0, 2]] == pytest.approx(expit(-0.8), abs=0.03)


def test_the_charts_show_the_true_effects(people, response, model):
    page = page_of(model, 5)
    text, shown = page.text["responses"], bars(page)
    assert "Acting did best for “yes”, and worst for “no”." in text
    assert "By age" in text
    assert f"no clear difference in response by “{ODD}”." in text
    assert "Over time" not in text
    assert not page.tags & {"b", "i"}
    truth = people.with_columns(response=response).join(log_of(people, lambda _: response), "unit")
    for (phone,), rows in truth.filter(action=1).group_by("phone"):
        level = rows["state"].to_numpy() - 1.8
        true = 100 * (expit(level + rows["response"].to_numpy()) - expit(level)).mean()
        effect, low, high = shown[phone]
        assert low < effect < high < low + 6
        assert effect == pytest.approx(true, abs=2.5)


def test_a_newcomer_is_explained_by_its_features(people, model):
    roster = (
        people.head(20)
        .drop("keen")
        .vstack(pl.DataFrame({"unit": "new", "age": 95, "phone": "yes", ODD: "flat"}))
    )
    page = page_of(model.with_roster(roster), 21)
    reason = page.reasons()["new"]
    assert reason.startswith("Never seen, so judged by its own model")
    assert re.search(r"“age: 6\d or more”", reason)
    assert "own record" not in reason
    assert "1 unit never seen in any state: each scored by its own model" in page.text["list"]


def test_a_cause_that_the_log_lacks_shows_as_the_units_record(people):
    people = people.head(500)
    page = page_of(fitted(people, lambda _: 2.5 * people["keen"].to_numpy(), 60), 100)
    listed = with_reasons(people, page)
    named = naming(listed, "What sets it apart: its own record.")
    assert len(named) > 90
    assert named["keen"].mean() > 0.9
    assert page.rows["responses"] == []
    assert "no clear difference in response by “age”, “phone” or" in page.text["responses"]


def test_an_effect_that_fades_is_shown_over_time(people):
    log = log_of(people, lambda period: 2.5 - period / 10, 25)
    page = page_of(rs.fit(log, rewards=WORTH), 5)
    first, *_, last = bars(page).values()
    assert "Over time" in page.text["responses"]
    assert "Acting did best in “0 to 3”" in page.text["responses"]
    assert "given no features or groups" in page.text["responses"]
    assert first[1] > 2 * last[2]


def test_a_group_is_a_reason_only_where_groups_differ():
    log = pl.read_csv(EXAMPLES / "simulated_calls.csv")
    log = log.with_columns(odd=pl.col("unit").str.tail(3).cast(int) % 2)
    worth = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
    real, sham = (page_of(rs.fit(log, rewards=worth, group=by), 5) for by in ("region", "odd"))
    assert "best for “north”, and worst for “south”" in real.text["responses"]
    assert "What sets it apart: “group: north”." in next(iter(real.reasons().values()))
    assert "no clear difference in response by “group”" in sham.text["responses"]
    assert "group:" not in sham.text["list"]
