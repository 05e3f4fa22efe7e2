"""Rules, eligibility and rosters, from a log to a plan."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from support.calls import LOG, WORTH
from support.paths import EXAMPLES

import restive as rs
from restive._cli import main

FIT = ["--group", "region", *(f"--reward={state}={value}" for state, value in WORTH.items())]
WEEKS = LOG["period"].unique().sort().to_list()


@pytest.fixture(scope="module")
def model():
    return rs.fit(LOG, rewards=WORTH, group="region")


def run(*arguments):
    return CliRunner().invoke(main, [*map(str, arguments)])


def called_since(week):
    return set(LOG.filter(pl.col("action") == "1", pl.col("period") >= week)["unit"])


@pytest.mark.parametrize("method", ["auto", "lp-update", "lagrangian", "myopic"])
@pytest.mark.parametrize("cooldown", [1, 3])
def test_the_cooldown_counts_from_the_log(model, cooldown, method):
    plan = rs.plan(model, 10, method=method, spend="exactly", rules=rs.Rules(cooldown=cooldown))
    resting = called_since(WEEKS[-1 - cooldown])
    assert set(plan.table["unit"].tail(len(resting))) == resting
    assert set(plan.table.filter(rule="cooldown")["unit"]) == resting
    assert len(plan.chosen) == 10
    assert plan.bound.value < rs.plan(model, 10, spend="exactly").bound.value


def test_the_longest_wait_counts_from_the_log(model):
    longest = 12
    overdue = set(LOG["unit"]) - called_since(WEEKS[-1 - longest])
    plan = rs.plan(model, 20, rules=rs.Rules(longest_wait=longest))
    assert set(plan.table.filter(rule="due")["unit"]) == overdue <= set(plan.chosen)
    assert f"{len(overdue)} units chosen so that none passes the longest wait." in plan.notes


def test_group_budgets_through_the_command():
    arguments = [EXAMPLES / "simulated_calls.csv", *FIT, "--budget", 10, "--json"]
    free, capped = (
        pl.DataFrame(
            json.loads(run("plan", *arguments, *more).stdout)["plan"], infer_schema_length=None
        )
        for more in ([], ["--group-budget", "North=3"])
    )
    assert (
        free.head(10)["group"].eq("north").sum() > 3 == capped.head(10)["group"].eq("north").sum()
    )
    assert set(capped.filter(rule="group budget")["group"]) == {"north"}
    conflict = run("compare", *arguments, "--group-budget", "north=1", "--longest-wait", 30)
    assert (conflict.exit_code, 'budget of 1 for group "north"' in conflict.stderr) == (2, True)


def test_compare_takes_the_waits_from_the_units(model):
    problem = rs.Problem(model.arms, 60, rules=rs.Rules(cooldown=30))
    seen = []

    class Watcher:
        def act(self, states, allowed):
            seen.append(allowed[0])
            return np.zeros_like(states)

    rs.compare(problem, model.units, [Watcher()], horizon=1, runs=2)
    assert set(model.units.ids.filter(~seen[0])) == called_since(WEEKS[0])


def test_an_eligibility_column_is_used_unasked(model, tmp_path):
    barred = rs.plan(model, 10).chosen[:4]
    latest = pl.col("period") == WEEKS[-1]
    flags = pl.when(latest & pl.col("unit").is_in(barred)).then(pl.lit("No"))
    flags = flags.when(pl.col("period") == WEEKS[0]).then(pl.lit("yes"))
    log = LOG.with_columns(Eligible=flags)
    rs.save(rs.fit(log, rewards=WORTH, group="region"), tmp_path / "model.restive")
    plan = rs.plan(rs.load(tmp_path / "model.restive"), 10)
    assert set(plan.table.tail(4)["unit"]) == set(plan.table.filter(rule="ineligible")["unit"])
    assert (len(plan.chosen), set(plan.table.tail(4)["unit"])) == (10, set(barred))
    assert rs.fit(log, rewards=WORTH, eligible="").units.eligible is None
    with pytest.raises(rs.InputError, match='"north" in column "region" is neither yes nor no'):
        rs.fit(log, rewards=WORTH, eligible="region")


def test_ineligible_steps_do_not_pass_for_an_effect():
    rng = np.random.default_rng(0)
    eligible = rng.random((200, 50)) < 0.6
    good = rng.random((200, 50)) < np.where(np.roll(eligible, 1, axis=1), 0.7, 0.1)
    columns = {"state": good * 1, "action": eligible & (rng.random((200, 50)) < 0.5)}
    columns |= {"unit": np.indices((200, 50))[0], "period": np.indices((200, 50))[1]}
    log = pl.DataFrame({name: each.ravel() for name, each in {**columns, "ok": eligible}.items()})
    for option, effect in (("ok", 0), (None, 0.34)):
        moves = rs.fit(log, rewards={0: 0, 1: 1}, eligible=option).arms.transitions[0]
        assert_allclose(moves[1, :, 1] - moves[0, :, 1], effect, atol=0.05)


def test_heartsteps_picks_nobody_ineligible(shared_data):
    path = shared_data / "heartsteps" / "log.csv"
    latest = pl.read_csv(path).sort("period").group_by("unit").last()
    plan = rs.plan(rs.fit(path, rewards={0: 0, 1: 1, 2: 2}), 20, spend="exactly")
    barred = set(latest.filter(eligible=0)["unit"].cast(str))
    assert barred
    assert barred.isdisjoint(plan.chosen)


def test_a_roster_drops_leavers_and_adds_newcomers(model, tmp_path):
    stay = model.units.ids[60:].to_list()
    rows = ["Unit;Region;eligible", "NEW; South ;yes", *(f"{u};;{int(u != stay[0])}" for u in stay)]
    (tmp_path / "roster.csv").write_text("\n".join(rows))
    result = run(
        *("plan", EXAMPLES / "simulated_calls.csv", *FIT, "--method", "whittle", "--json"),
        *("--roster", tmp_path / "roster.csv"),
    )
    plan = {row["unit"]: row for row in json.loads(result.stdout)["plan"]}
    whole = rs.plan(model, method="whittle").table.filter(pl.col("unit").is_in(stay))
    assert set(plan) == {*stay, "NEW"}
    assert [plan[unit]["score"] for unit in whole["unit"]] == whole["score"].to_list()
    assert plan["NEW"]["score"] == pytest.approx(whole.filter(group="south")["score"].mean())
    assert (plan["NEW"]["last_seen"], plan[stay[0]]["rule"]) == (None, "ineligible")
    assert "1 with no history, and 60 of the model's left out" in result.stderr


def test_a_roster_of_one_column_and_hidden_units(tmp_path):
    (tmp_path / "roster.csv").write_text("unit\nA4\nB1\nA1\n")
    hidden = rs.load(EXAMPLES / "adherence.json")
    units = hidden.with_roster(tmp_path / "roster.csv").units
    assert units.ids.to_list() == ["A1", "A4", "B1"]
    assert_allclose(units.beliefs, [[0.05, 0.95], [1, 0], hidden.units.beliefs.mean(axis=0)])


@pytest.mark.parametrize(
    ("roster", "message"),
    [
        (["P001", "p002"], 'unit "p002" is not in the log, and the log\'s "P002"'),
        (["P001", "Q1"], 'unit "Q1" is not in the log, so its group is not known'),
        ({"unit": ["Q1"], "group": ["nort"]}, 'no group "nort". Did you mean "north"'),
        ({"unit": ["P001"] * 2, "eligible": [1, 0]}, "listed again"),
        ({"unit": ["P001", "P002"], "eligible": [1, None]}, "row 1: eligible is blank"),
        ({"name": ["P001"]}, 'no column "unit"'),
        ([], "no rows"),
        (3, "a path, a data frame or a list"),
    ],
)
def test_bad_rosters(model, roster, message):
    with pytest.raises(rs.InputError, match=message):
        model.with_roster(pl.DataFrame(roster) if isinstance(roster, dict) else roster)


def test_rules_in_a_typed_model(tmp_path):
    typed = json.loads((EXAMPLES / "adherence.json").read_text())
    typed["units"]["A4"] = {"state": "lapsed", "eligible": False}
    typed["units"]["A2"]["waited"] = 1
    (tmp_path / "model.json").write_text(json.dumps(typed))
    plan = rs.plan(rs.load(tmp_path / "model.json"), 1, rules=rs.Rules(cooldown=2))
    assert (plan.chosen, plan.table["rule"].to_list()[-2:]) == (("A5",), ["ineligible", "cooldown"])


def test_a_roster_in_a_legacy_encoding(tmp_path):
    name = "Липки"
    (tmp_path / "roster.csv").write_text(f"unit\nA1\n{name}\n", encoding="cp1251")
    model = rs.load(EXAMPLES / "adherence.json")
    units = model.with_roster(tmp_path / "roster.csv", encoding="cp1251").units
    assert units.ids.to_list() == ["A1", name]


def test_a_groups_budget_covers_its_units_own_types():
    model = rs.fit(LOG, rewards=WORTH, group="region", clusters=2)
    assert model.arms.n_types > 2
    problem = rs.Problem(model.arms, 30, rules=rs.Rules(group_budgets={"north": 1}))
    chosen = rs.policy("random", problem).act(np.zeros(model.arms.n_arms, int)) > 0
    assert np.bincount(model.units.group[chosen]).tolist() == [1, 29]


def test_acted_before_may_be_given_alone(model):
    plan = rs.plan(model, 10, rules=rs.Rules(cooldown=3, acted_before=False))
    assert plan.table["rule"].is_null().all()


def test_a_due_unit_that_seems_to_have_left_is_noted():
    is_seen = (pl.col("unit") != "P001") | (pl.col("period") < WEEKS[2])
    model, rules = rs.fit(LOG.filter(is_seen), rewards=WORTH), rs.Rules(longest_wait=14)
    assert "P001" not in rs.plan(model, 20, rules=rules).table["unit"]
    plan = rs.plan(model.with_roster(model.units.ids), 20, rules=rules)
    assert "P001" in plan.chosen
    assert any("1 went unseen for more than 14 periods" in note for note in plan.notes)


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
def test_a_programme_keeps_its_rules_week_after_week(spend):
    rng, rows, last_call = np.random.default_rng(0), [], {}
    rules = rs.Rules(cooldown=3, longest_wait=5, group_budgets={"odd": 3})
    joined, good = dict.fromkeys(range(20), 0), np.arange(50) % 3 == 0
    for week in range(17):
        del joined[rng.choice(list(joined))]
        joined[20 + week] = week
        now = [
            {"unit": unit, "period": week, "group": ["even", "odd"][unit % 2]}
            | {"state": int(good[unit]) if rng.random() < 0.8 else None, "action": None}
            for unit in joined
        ]
        called = set(list(joined)[5 * week :][:5])
        if week >= 4:
            log = pl.DataFrame(rows + now, infer_schema_length=None)
            model = rs.fit(log, rewards={0: 0, 1: 1}, group="group").with_roster(list(joined))
            called = set(map(int, rs.plan(model, 5, spend=spend, rules=rules).chosen))
            assert all(week - last_call.get(unit, -9) > 3 for unit in called)
            assert all(week - last_call.get(u, joined[u] - 1) < 6 for u in set(joined) - called)
            assert sum(unit % 2 for unit in called) <= 3
        last_call |= dict.fromkeys(called, week)
        rows += [row | {"action": int(row["unit"] in called)} for row in now]
        good = rng.random(50) < 0.1 + 0.5 * good + 0.3 * np.isin(np.arange(50), list(called))
