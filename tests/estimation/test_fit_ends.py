"""Ends, stated moves, long gaps, and units that have left."""

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.linalg import matrix_power
from numpy.testing import assert_allclose
from support.fit_worlds import simulate
from support.unit_worlds import REWARDS, alike, programme

import restive as rs
from restive._cli import main

WORTH = {0: 1, 1: 0.5, 2: 0}
MORTAL = np.array(
    [
        [[0.8, 0.17, 0.03], [0.15, 0.65, 0.2], [0, 0, 1]],
        [[0.9, 0.08, 0.02], [0.5, 0.42, 0.08], [0, 0, 1]],
    ]
)


def until_state_2(chance, units=600, periods=12):
    log = simulate(np.random.default_rng(0), MORTAL[None], units, periods, chance)
    before = (pl.col("state") == 2).shift(fill_value=False).over("unit")
    return log.sort("unit", "period").filter(~before).drop("group", strict=False)


def everywhere(model):
    return np.concatenate([arms.transitions for arms in (model.arms, *model.draws(5))])


@pytest.mark.parametrize("options", [{}, {"absorbing": 2}, {"pooling": "units"}, {"clusters": 2}])
def test_the_dead_stay_dead_and_are_never_called(options):
    model = rs.fit(until_state_2(0.25), rewards=WORTH, **options)
    assert (everywhere(model)[:, :, 2] == [0, 0, 1]).all()
    assert_allclose(model.arms.transitions[0], MORTAL, atol=0.08)
    plan = rs.plan(model, 50, method="random")
    assert set(plan.table["state"]) == {"0", "1"}
    assert "rule" not in plan.table.columns


def test_an_end_holds_across_gaps_and_in_histories():
    log = until_state_2(0.25)
    model = rs.fit(log.filter((pl.col("period") % 3 > 0) | (pl.col("state") == 2)), rewards=WORTH)
    assert (model.arms.transitions[:, :, 2, 2] == 1).all()
    model = rs.fit(log, rewards=WORTH, history=2)
    assert (model.arms.transitions[:, :, 2::3, 8] == 1).all()


def test_a_state_first_reached_as_the_log_stops_is_no_end():
    log = until_state_2(0.25).filter(pl.col("state") < 2)
    is_last = pl.col("period") == pl.col("period").max()
    model = rs.fit(
        log.with_columns(state=pl.when(is_last).then(2).otherwise("state")), rewards=WORTH
    )
    assert model.arms.transitions[0, 0, 2, 2] < 1
    assert any("absorbing option" in note for note in model.notes)


@pytest.mark.parametrize(
    "edit",
    [
        lambda log: log,
        lambda log: log.drop("action"),
        lambda log: log.with_columns(action=None),
    ],
)
def test_a_run_to_failure_gives_the_true_indices(edit):
    log = edit(until_state_2(0, units=2000))
    model = rs.fit(log, rewards=WORTH, resets={"repair": 0}, action_cost=2)
    true = rs.Arms([MORTAL[0], [[1, 0, 0]] * 3], [[1, 0.5, 0], [-1, -1.5, -2]])
    assert model.arms.action_labels[1] == "repair"
    assert (everywhere(model)[:, 1] == [1, 0, 0]).all()
    assert_allclose(rs.whittle(model.arms).values[0], rs.whittle(true).values[0], atol=0.3)
    assert set(rs.plan(model, 20).table.head(20)["state"]) == {"2"}

    [(_, steps, effect, low, high, detected)] = model.effects().rows()
    seen = model.counts[0, 0]
    assert (steps, detected) == (0, True)
    assert low < 1 - seen.sum(axis=0) @ [1, 0.5, 0] / seen.sum() < high < effect + 0.02


@pytest.mark.parametrize(
    "stated",
    [
        {0: 0.75, 1: 0.25},
        {0: {0: 0.75, 1: 0.25}, 1: {0: 0.75, 1: 0.25}},
        [[0.75, 0.25, 0], [0.75, 0.25, 0], [0, 0, 1]],
    ],
)
def test_stated_rows_are_exact_for_every_unit_and_draw(stated, tmp_path):
    log = until_state_2(0.25, units=200)
    model = rs.fit(log, rewards=WORTH, resets={1: stated}, absorbing=[2], pooling="units")
    rs.save(model, tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    assert (everywhere(loaded)[:, 1] == [[0.75, 0.25, 0], [0.75, 0.25, 0], [0, 0, 1]]).all()
    assert (loaded.units.has_left == model.units.has_left).all()
    assert any("against that" in note for note in model.notes)


def test_a_stated_action_joins_those_of_the_log():
    resets = pl.DataFrame({"action": ["renew"], "state": [1], "next_state": [0]})
    log = until_state_2(0.25).with_columns(pl.col("action").replace_strict([0, 1], ["no", "call"]))
    model = rs.fit(log, rewards=WORTH, resets=resets)
    moves = everywhere(model)
    assert (moves[:, 2, 1] == [1, 0, 0]).all()
    assert (moves[:, 2, 0] == moves[:, 0, 0]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"absorbing": [1]}, 'state "1" is given as absorbing, but unit'),
        ({"absorbing": ["gone"]}, 'has no state "gone"'),
        ({"resets": {"repair": 0}}, 'has no action "repair"'),
        ({"resets": {1: {0: 0.5}}}, "add up to 0.5"),
        ({"resets": {1: np.eye(2)}}, "a row and a column for each"),
        ({"resets": {1: 0}, "hidden_states": 2}, "for observed states"),
    ],
)
def test_faults(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(until_state_2(0.25, units=50), rewards=WORTH, **options)


@pytest.mark.parametrize("absorbing", [[], ["--absorbing", "2"]])
def test_the_command_reports_on_a_stated_action(tmp_path, absorbing):
    until_state_2(0, units=100).write_csv(tmp_path / "log.csv")
    options = ["--reward=0=1", "--reward=1=0.5", "--reward=2=0", "--resets", "repair=0", *absorbing]
    report = tmp_path / "report.html"
    arguments = ["plan", str(tmp_path / "log.csv"), *options, "--report", str(report)]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert ",repair," in result.stdout
    assert "moves units as stated" in report.read_text()
    assert "never seen" not in report.read_text()


@pytest.mark.parametrize(("spacing", "next_day"), [(180, 0), (1000, 0), (365, 0.6)])
def test_distant_visits_do_not_forget_the_state(spacing, next_day):
    rate, rng, rows = 0.15 / spacing, np.random.default_rng(0), []
    daily = np.eye(3) + rate * np.array([[-1, 1, 0], [0.5, -1.5, 1], [0, 0.5, -0.5]])
    for unit in range(800):
        state, day = unit % 3, 0
        gaps = rng.integers(0.9 * spacing, 1.1 * spacing, 7)
        for gap in np.where(rng.random(7) < next_day, 1, gaps).tolist():
            rows.append((unit, day, state, 0))
            state, day = int(rng.choice(3, p=matrix_power(daily, gap)[state])), day + gap
    log = pl.DataFrame(rows, ["unit", "period", "state", "action"], orient="row")
    fitted = rs.fit(log, rewards=WORTH).arms.transitions[0, 0]
    assert_allclose(matrix_power(fitted, spacing), matrix_power(daily, spacing), atol=0.04)


def test_heart_transplants_agree_with_msm(shared_data):
    worth = {"none": 1, "mild": 0.7, "severe": 0.4, "dead": 0}
    arms = rs.fit(shared_data / "heart_transplants" / "log.csv", rewards=worth, step=0.05).arms
    order = [*map(arms.state_labels.index, worth)]
    msm = [[0.851, 0.086, 0.013, 0.05], [0.159, 0.566, 0.177, 0.098], [0.018, 0.082, 0.63, 0.27]]
    year = matrix_power(arms.transitions[0, 0], 20)[np.ix_(order, order)]
    assert_allclose(year, [*msm, [0, 0, 0, 1]], atol=0.02)


def test_leavers_are_not_listed_unless_a_roster_has_them():
    unit, period = pl.col("unit"), pl.col("period")
    log = programme(alike, 100, 0)[1].filter((unit >= 30) | (period < 5))
    log = log.with_columns(state=pl.when((unit < 99) | (period < 5)).then("state"))
    model = rs.fit(log, rewards=REWARDS)
    assert sorted(map(int, rs.plan(model, 80).table["unit"])) == [*range(30, 100)]
    assert len(rs.plan(model.with_roster(range(100)), 80).table) == 100


def test_a_unit_between_its_usual_visits_has_not_left():
    log = programme(alike, 100, 0)[1].filter((pl.col("unit") + pl.col("period")) % 8 == 0)
    assert rs.fit(log, rewards=REWARDS).units.has_left is None


@pytest.mark.parametrize(("name", "states"), [("bus_engines", 78), ("ontario_bridges", 5)])
def test_no_bus_or_bridge_has_left(shared_data, name, states):
    model = rs.fit(shared_data / name / "log.csv", rewards={at: at for at in range(states)})
    assert model.units.has_left is None
