import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from support.fit_worlds import simulate, wear
from support.pages import Page
from support.paths import EXAMPLES
from support.unit_worlds import REWARDS, kinds, programme

import restive as rs
from restive._cli import main
from restive._display.rounding import amount, percent

LOG, MACHINES = EXAMPLES / "simulated_calls.csv", EXAMPLES / "machines.json"
WORTH = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
SECTIONS = {"", "list", "policies", "budget", "left-out", "indices", "dynamics", "data"}


@pytest.fixture(autouse=True)
def _few_runs(monkeypatch):
    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 10)


@pytest.fixture(scope="module")
def calls():
    return rs.fit(LOG, rewards=WORTH, group="region")


def page_of(model, budget, **options):
    return Page(rs.report(model, budget, **options).html)


def typed(folder, **changes):
    """Two states, where a call lifts the chance of doing well from 0.1 to 0.6, or 0.8 to 0.9."""
    model = {
        "states": ["ill", "well"],
        "actions": ["wait", "call"],
        "transitions": {"wait": [[0.9, 0.1], [0.2, 0.8]], "call": [[0.4, 0.6], [0.1, 0.9]]},
        "rewards": {"ill": 0, "well": 1},
        "units": {"a": "ill", "b": "well", "c": "well"},
    }
    (folder / "model.json").write_text(json.dumps(model | changes))
    return rs.load(folder / "model.json")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_the_page_gives_the_plan_and_the_runs(calls):
    report = rs.report(calls, 30, method="whittle", seed=2)
    page, plan = Page(report.html), rs.plan(calls, 30, method="whittle", seed=2)
    units = plan.table["unit"].to_list()
    assert list(page.reasons()) == units[:15] + units[30:35] + units[15:30]
    problem = rs.Problem(calls.arms, 30)
    expected = rs.compare(problem, calls, "whittle", 52, 10, 2, budgets=[30, 45])
    assert f"doing nothing is {amount(expected.table['gain'][0])} (" in page.text[""]
    [more] = [row for row in page.rows["budget"] if row[0] == "45"]
    assert more[2].startswith(f"{amount(expected.sweep['extra'][1])} (")
    assert "The model forecasts a gain" in page.text[""]
    assert "caution" not in page.text[""]
    assert all(note in page.text["data"] for note in calls.notes)
    steps = pl.read_csv(LOG).filter(pl.col("action") == 1)["state"].count()
    assert 0.9 * steps < int(page.rows["data"][2][1].replace(",", "")) <= steps
    listed = dict(plan.table.head(30)["group"].value_counts().iter_rows())
    shown = {row[0]: int(row[2].split()[0]) for row in page.rows["left-out"] if row[0] in listed}
    assert shown == listed


def test_reasons_and_tables_hold_the_models_numbers(tmp_path):
    model = typed(tmp_path)
    page = page_of(model, 2, method="whittle")
    first, second, third = page.reasons().values()
    assert first.endswith("Acting lifts the chance of state “well” next period from 10% to 60%.")
    assert second.endswith("from 80% to 90%. Drawn by lot among equals.")
    assert "lost the draw" in third
    assert "from 2 to 3 is forecast to add" in page.text[""]
    assert [row for row in page.rows["dynamics"] if row[0] == "ill"] == [
        ["ill", "90%", "10%"],
        ["ill", "40%", "60%"],
    ]
    indices = [float(row[-1]) for row in page.rows["indices"]]
    assert indices == pytest.approx(rs.whittle(model.arms).values[0], rel=5e-3)


def test_a_reward_for_acting_is_a_reason(tmp_path):
    reason = page_of(typed(tmp_path, action_cost=-2), 1, method="whittle").reasons()["a"]
    assert "Acting earns 2.00 more this period, and lifts the chance" in reason


def test_a_unit_not_seen_lately_is_explained_by_where_it_may_be(tmp_path):
    model = typed(tmp_path)
    model = replace(model, units=replace(model.units, periods_since_seen=np.array([1, 0, 0])))
    reason = page_of(model.with_roster(["a", "b", "new"]), 3, method="whittle").reasons()
    assert reason["a"].startswith("Last seen in state “ill”")
    assert reason["a"].endswith("from 17% to 63%.")  # it is now well with a chance of 0.1
    assert reason["new"].startswith("Never seen")


def test_users_text_stays_text_and_nothing_is_loaded(tmp_path):
    names = ["<script>", "=1+1", "007", "-5", '"><img src=x>', "{{ 7*7 }}", "a&amp;b", "x\u202ey"]
    rows = {"<u>": [[0.9, 0.1], [0.2, 0.8]], "<i>": [[0.4, 0.6], [0.1, 0.9]]}
    units = {name: {"type": "</style><b>", "state": "<script>"} for name in names}
    (tmp_path / "odd.json").write_text(
        json.dumps(
            {
                "states": ["<script>", "=1+1"],
                "actions": list(rows),
                "types": {"</style><b>": {"transitions": rows}},
                "rewards": {"<script>": -2, "=1+1": -1},
                "period": "</title><em>",
                "units": units,
            }
        )
    )
    report = rs.report(rs.load(tmp_path / "odd.json"), 8, method="whittle")
    page = Page(report.html)
    assert set(page.reasons()) == {*names[:-1], r"x\u202ey"}
    assert "</style><b> · Action (<i>)" in page.text["dynamics"]
    assert f"earns -{-report.comparison.idle:.0f}." in page.text["policies"]
    assert not page.tags & {"script", "img", "b", "i", "u", "em", "link"}
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert {link.removeprefix("#") for link in links} == SECTIONS - {""}
    assert dict(Page(report._repr_html_()).attributes)["srcdoc"] == report.html


def test_rules_are_named_as_causes(calls):
    eligible = np.arange(len(calls.units.ids)) >= 7
    rules = rs.Rules(eligible=eligible, cooldown=2, longest_wait=30)
    report = rs.report(calls, 10, rules=rules)
    page, table = Page(report.html), report.plan.table
    assert ["Not eligible", "7"] in page.rows["left-out"]
    resting = str((table["rule"] == "cooldown").sum())
    assert ["Resting after a recent action", resting] in page.rows["left-out"]
    assert "every eligible unit got an action" in page.text["left-out"]
    assert "rests for 2 periods" in page.text["list"]


def test_a_due_unit_and_budgets_that_the_rules_forbid(tmp_path):
    report = rs.report(typed(tmp_path), 2, rules=rs.Rules(longest_wait=1, waited=[0, 1, 0]))
    assert "Due" in Page(report.html).reasons()["b"]
    assert "1 unit chosen for the longest wait" in Page(report.html).text[""]
    assert report.comparison.sweep["budget"].to_list() == [2, 3, 4]


def test_a_failed_simulation_leaves_the_list(tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise rs.InputError("Period 3: too many are resting.")

    monkeypatch.setattr("restive._report.briefing.trial.compare", fail)
    page = page_of(typed(tmp_path), 1)
    assert "There is no forecast. The simulation could not go on. Period 3" in page.text[""]
    assert next(iter(page.reasons())) == "a"


@pytest.mark.parametrize(
    ("action", "options", "words"),
    [
        (pl.col("action").shuffle(0), {}, "no detectable effect of action “1”"),
        (0, {}, "never shows what follows action “1”"),
        (0, {"hidden_states": 2, "restarts": 1}, "never shows what follows action “1”"),
    ],
    ids=["noise", "unseen", "unseen and hidden"],
)
def test_a_doubtful_effect_heads_the_page_whatever_the_notes_say(action, options, words):
    model = rs.fit(pl.read_csv(LOG).with_columns(action=action), rewards=WORTH, **options)
    top = page_of(replace(model, notes=()), 5, method="whittle").text[""]
    assert "caution" in top
    assert words in top
    assert "forecasts a gain" not in top


def test_doubt_about_an_action_that_the_list_does_not_use_leaves_the_forecast():
    log = pl.read_csv(LOG).with_row_index()
    is_sham = (pl.col("action") == 0) & (pl.col("index") % 7 == 0)
    log = log.with_columns(action=pl.when(is_sham).then(2).otherwise("action"))
    top = page_of(rs.fit(log, rewards=WORTH), 5, method="lagrangian").text[""]
    assert "no detectable effect of action “2”" in top
    assert "The model forecasts a gain." in top


def test_an_action_with_a_reward_of_its_own_need_not_move_anyone():
    log = pl.read_csv(LOG).with_columns(pl.col("action").shuffle(0))
    top = page_of(rs.fit(log, rewards=WORTH, action_cost=-1), 5, method="whittle").text[""]
    assert "caution" not in top
    assert "The model forecasts a gain." in top


def test_a_forecast_that_takes_the_fit_as_true_says_so():
    model = rs.fit(LOG, rewards=WORTH, hidden_states=2, restarts=1)
    assert "if its fit is right" in page_of(model, 10, method="whittle").text[""]


def test_a_budget_that_must_be_spent_at_a_loss_is_not_called_good(tmp_path):
    page = page_of(typed(tmp_path, action_cost=50), 2, spend="exactly", method="whittle")
    assert "not expected to pay, but the whole budget must be spent" in page.text[""]
    assert "with all 2 spent in every period" in page.text[""]
    assert "from 2 to 3 is forecast to lower the gain by" in page.text[""]
    assert "no way of choosing that spends the whole budget" in page.text["policies"]


def test_one_more_unit_of_budget_is_valued_for_a_single_period(tmp_path):
    still = [[1, 0], [0, 1]]
    model = typed(tmp_path, transitions={"wait": still, "call": still}, action_cost=-2)
    page = page_of(model, 2, method="whittle")
    assert [row[-1] for row in page.rows["budget"][1:]] == ["", "2.00", "2.00", "0"]
    assert "each period counts 0.95 times as much" in page.text[""]
    assert "forecast to change nothing" in page_of(model, 3, method="whittle").text[""]


def test_a_reason_is_not_a_rise_in_a_bad_state(tmp_path):
    rows = {"wait": [[0.1, 0.8, 0.1]] * 3, "call": [[0.5, 0.1, 0.4]] * 3}
    worth = {"ill": 0, "fair": 1, "well": 9}
    model = typed(tmp_path, states=list(worth), rewards=worth, transitions=rows)
    assert "“well” next period from 10% to 40%" in page_of(model, 3).reasons()["a"]


def test_budgets_for_groups_are_named_in_ties_and_in_the_value_of_more(calls):
    page = page_of(calls, 10, method="whittle", rules=rs.Rules(group_budgets={"north": 2}))
    assert next(iter(page.reasons().values())).endswith("Drawn by lot among equals.")
    assert "if the groups' budgets stay as they are" in page.text[""]


def test_a_turn_for_everyone_is_promised_only_as_the_budget_allows(calls):
    assert "at least 60 periods" in page_of(calls, 2, method="whittle").text["left-out"]
    assert "longest wait" not in page_of(calls, 0, method="whittle").text["left-out"]


def compared(folder, *options):
    run("compare", MACHINES, "--budget=2", *options, "--report", folder / "page.html")
    return Page((folder / "page.html").read_text("utf-8"))


def test_a_baseline_does_not_speak_for_the_list(tmp_path):
    page = compared(tmp_path, "--policies=random,idle", "--runs=4")
    assert "There is no forecast" in page.text[""]
    assert "this list" not in page.text["policies"]


def test_a_comparisons_other_budgets_take_only_the_runs_that_a_report_can_afford(tmp_path):
    page = compared(tmp_path, "--policy=whittle", "--runs=50")
    assert "simulated 50 times" in page.text["policies"]
    assert "simulated 10 times, with whittle" in page.text["budget"]


def test_runs_that_end_before_actions_pay_are_not_called_a_loss(tmp_path):
    slow = {"wait": [[1, 0], [0, 1]], "call": [[0, 1], [0, 1]]}
    model = typed(tmp_path, transitions=slow, action_cost=100)
    assert "forecasts a gain" in page_of(model, 1, discount=0.999, method="whittle").text[""]
    options = ("--budget=1", "--discount=0.999", "--policy=whittle", "--runs=2")
    run("compare", tmp_path / "model.json", *options, "--report", tmp_path / "short.html")
    top = Page((tmp_path / "short.html").read_text("utf-8")).text[""]
    assert "No clear gain shows within these runs" in top


def test_the_models_uncertainty_reaches_the_page(calls):
    report = rs.report(calls, 10, method="whittle", chance=True)
    page = Page(report.html)
    header, first, *_ = page.rows["list"]
    assert first[header.index("Chance")] == percent(report.plan.table["chance"][0])
    assert "draws of it" in page.text["policies"]
    indices = report.html.partition('id="indices"')[2].partition("</section>")[0]
    assert indices.count('class="range"') == 6


def test_equals_tie_even_if_a_dearer_action_would_score_more(tmp_path):
    rows = {
        "wait": [[0.9, 0.1], [0.2, 0.8]],
        "call": [[0.4, 0.6], [0.2, 0.8]],
        "visit": [[0.3, 0.7], [0.2, 0.8]],
    }
    model = typed(
        tmp_path, actions=list(rows), transitions=rows, units=dict.fromkeys("abcd", "ill")
    )
    report = rs.report(model, 3, costs={"visit": 3}, method="lagrangian")
    first, *_, last = Page(report.html).reasons().values()
    assert "Drawn by lot" in first
    assert "lost the draw" in last
    indices = report.html.partition('id="indices"')[2].partition("</section>")[0]
    assert indices.count('width="100.0%"') == 1  # the two actions share a scale
    beyond = page_of(model, 1, costs={"visit": 3}, method="lagrangian")
    assert beyond.rows["indices"][-1] == ["None can be given."]


def test_a_typed_model_has_no_log_to_cite():
    assert "log" not in page_of(rs.load(MACHINES), 2, method="whittle").text["left-out"]


def test_several_actions(tmp_path):
    rows = {
        "wait": [[0.9, 0.1], [0.2, 0.8]],
        "call": [[0.8, 0.2], [0.1, 0.9]],
        "visit": [[0.1, 0.9], [0.1, 0.9]],
    }
    model = typed(tmp_path, actions=list(rows), transitions=rows)
    page = page_of(model, 2, costs={"visit": 2}, method="lagrangian")
    assert page.rows["list"][1][1:3] == ["a", "visit"]
    assert page.reasons()["a"].endswith("from 10% to 90%.")
    assert "several actions" in page.text["indices"]
    assert len(page.rows["indices"]) == 4


def test_hidden_states():
    page = page_of(rs.load(EXAMPLES / "adherence.json"), 2, method="whittle")
    assert page.reasons()["A2"].startswith("Likeliest state “lapsed” (55%).")
    assert page.reasons()["A2"].endswith("“adherent” next period from 41% to 70%.")
    assert [row[0] for row in page.rows["indices"]] == ["lapsed", "adherent"]


@pytest.mark.parametrize(
    ("options", "words", "tables"),
    [({"pooling": "units"}, "a typical unit's", 2), ({"clusters": 2}, "cluster 2 · Action", 4)],
)
def test_units_that_differ(options, words, tables):
    model = rs.fit(programme(kinds, 300, 0)[1], rewards=REWARDS, **options)
    page = page_of(model, 20, method="whittle")
    assert words in page.text["dynamics"]
    assert len(page.rows["dynamics"]) == 4 * tables


def test_many_states_and_a_long_list_stay_small():
    rng = np.random.default_rng(0)
    log = simulate(rng, wear(rng, 120), 3000, 4, 0.1)
    model = rs.fit(log, rewards={state: -state for state in log["state"].unique()})
    report = rs.report(model, 1200, method="whittle", spend="exactly")
    page = Page(report.html)
    assert len(page.reasons()) == 1005
    assert "The last 200 chosen units did not fit" in page.text["rest"]
    assert "Each cell merges 2" in page.text["dynamics"]
    assert len(report.html) < 400_000


def test_a_stand_in_is_named(calls, monkeypatch):
    monkeypatch.setattr("restive._policies.affordability.REPORT_SECONDS", 0.01)
    page = page_of(calls, 10, method="lp-update")
    assert "made by the method lp-update, which was not simulated" in page.text["policies"]


@pytest.mark.parametrize("command", [["plan"], ["compare", "--runs=4", "--horizon=5"]])
def test_the_option_adds_a_page_and_leaves_the_table(tmp_path, command):
    arguments = (*command, MACHINES, "--budget=2", "--policy=whittle")
    result = run(*arguments, "--report", tmp_path / "page.html")
    assert result.stdout == run(*arguments).stdout
    assert "Simulating whittle at a budget of 3" in result.stderr
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert set(page.text) == SECTIONS
    assert ("4 times for 5 periods" in page.text["policies"]) == (command[0] == "compare")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report=model.json"], "--report model.json would overwrite the input"),
        (["--report=absent/page.html"], "Create its folder"),
        (["--report=page.pdf"], "End the name with .html"),
        (["--report=-"], "a file of its own"),
        (["--report=out", "-o", "./out"], "a file of its own"),
    ],
)
def test_a_bad_path_is_refused_before_any_work(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    typed(tmp_path)
    [error] = run("plan", "model.json", *options, status=2).stderr.splitlines()
    assert message in error
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_rounding_never_claims_none_or_all():
    shares = (0, 1e-4, 0.004, 0.5, 0.999, 1, -0.2)
    assert [*map(percent, shares)] == ["0%", "<0.1%", "0.4%", "50%", ">99%", "100%", "-20%"]
    values = (-0.0, -0.012345, 1234567.8, -2.34567e10, -np.inf, None)
    assert [*map(amount, values)] == ["0", "-0.0123", "1,234,568", "-23.46 billion", "-∞", ""]
