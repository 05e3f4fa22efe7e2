"""Models for single units and for clusters, and the groups that they keep."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from support.fit_worlds import distance, simulate
from support.programmes import run, says
from support.unit_worlds import (
    REWARDS,
    alike,
    by_unit,
    earnings,
    habits,
    kinds,
    levels,
    lifted,
    programme,
    responders,
    scattered,
)

import restive as rs
from restive._cli import main
from restive._estimation.hierarchy import unit_types

SIDES = ("east", "west")


def fit(log, **options):
    return rs.fit(log, **{"rewards": REWARDS} | options)


@pytest.fixture(scope="module")
def log():
    return programme(kinds, 300, 0)[1].with_columns(side=pl.Series(SIDES).gather([0, 1] * 3000))


@pytest.fixture(scope="module", params=[{}, {"clusters": 3}], ids=["units", "clusters"])
def model(request, log):
    rewards = [(side, s, (1 + g) * s) for g, side in enumerate(SIDES) for s in range(3)]
    table = pl.DataFrame(rewards, ["group", "state", "reward"], orient="row")
    model = fit(log, group="side", rewards=table, **request.param)
    assert model.arms.n_types == (8 if request.param else 302)
    return model


@pytest.mark.parametrize("world", [kinds, scattered, levels, responders, habits])
@pytest.mark.parametrize(("units", "seeds"), [(100, 8), (1000, 2)])
def test_the_default_plan_beats_raw_counts_and_one_model(world, units, seeds):
    default, pooled, raw, _ = np.mean([earnings(world, units, s) for s in range(seeds)], axis=0)
    assert default > 1.03 * max(pooled, raw)


def test_units_that_are_alike_keep_one_model():
    sizes = [10, 30, 100, 300, 1000] * 4
    models = [fit(programme(alike, units, seed)[1]) for seed, units in enumerate(sizes)]
    apart = [model for model in models if model.arms.n_types > 1]
    assert len(apart) <= 3
    assert sum(distance(m.arms.transitions[1:], m.arms.transitions[:1]) for m in apart) < 0.05
    assert all("not clearly better" in model.notes[0] for model in apart)
    assert "No clusters" in fit(programme(alike, 500, 0)[1], clusters="auto").notes[0]


def test_clusters_are_counted_and_found():
    truth, log = programme(kinds, 3000, 0, chance=0.3)
    model = fit(log, clusters="auto")
    assert model.cluster_of_type.tolist() == [0, 1, 2, 3]
    pooled = fit(log, pooling="groups")
    assert distance(by_unit(model), truth) < 0.4 * distance(by_unit(pooled), truth)
    assert np.array_equal(model.counts[1:].sum(axis=0), pooled.counts[0])


@pytest.mark.parametrize("world", [scattered, kinds])
def test_weights_give_the_spread_of_the_truth(world):
    truth, log = programme(world, 2000, 0, chance=0.3)
    model = fit(log)
    rows, weights = model.arms.transitions[1:], model.weights[1:, ..., None]
    claimed = (rows * (1 - rows) / (weights + 1)).mean()
    assert 0.7 < ((by_unit(model) - truth) ** 2).mean() / claimed < 1.4


@pytest.mark.parametrize("options", [{}, {"clusters": 3}])
def test_row_order_does_not_matter(log, options):
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    assert np.array_equal(by_unit(fit(log, **options)), by_unit(fit(shuffled, **options)))


def test_an_action_never_taken_has_no_effect_on_any_unit():
    moves = fit(programme(scattered, 300, 0, chance=0)[1]).arms.transitions
    assert len(moves) == 301
    assert np.array_equal(moves[:, 1], moves[:, 0])


def test_plans_rewards_and_budgets_go_by_group(model, tmp_path):
    rs.save(model, tmp_path / "model")
    loaded, rules = rs.load(tmp_path / "model"), rs.Rules(group_budgets={"West": 2})
    table = rs.plan(loaded, 20, rules=rules).table
    assert table.equals(rs.plan(model, 20, rules=rules).table)
    assert table["group"].to_list() == [SIDES[int(unit) % 2] for unit in table["unit"]]
    assert table.filter(action="1")["group"].value_counts().sort("group")["count"][1] == 2
    best = loaded.arms.rewards[loaded.arms.type_of, 0, 2]
    assert best.tolist() == [2 + 2 * (int(unit) % 2) for unit in loaded.units.ids]


def test_newcomers_get_their_groups_model(model, log):
    roster = {"unit": ["0", "1", "2", "3", "new"], "group": [None, None, "east", "east", "west"]}
    current = model.with_roster(pl.DataFrame(roster))
    own = model.arms.type_of[model.units.ids.cast(int).arg_sort()]
    assert current.arms.type_of.tolist() == [*own[:3], 0, 1]
    groups = fit(log, group="side", pooling="groups").arms.transitions
    assert np.array_equal(current.arms.transitions[:2], groups)
    scores = dict(rs.plan(current, 1, method="whittle").table.select("unit", "score").rows())
    assert scores["new"] == scores["1"]
    east = model.with_roster(["0", "2"])
    assert rs.plan(east, 1, spend="exactly", rules=rs.Rules(group_budgets={"west": 0})).chosen
    with pytest.raises(rs.InputError, match="its group is not known"):
        model.with_roster(["0", "new"])
    with pytest.raises(rs.InputError, match="groups that its types do not belong to"):
        rs.plan(replace(model, units=replace(model.units, group=1 - model.units.group)))


@pytest.mark.parametrize(("options", "types"), [([], 2), (["--clusters=3"], 8)])
@pytest.mark.parametrize(("command", "rows"), [("fit", 18), ("index", 3)])
def test_tables_list_groups_and_clusters(log, tmp_path, options, types, command, rows):
    log.write_csv(path := tmp_path / "log.csv")
    rewards = [f"--reward={state}={value}" for state, value in REWARDS.items()]
    result = CliRunner().invoke(main, [command, str(path), "--group=side", *rewards, *options])
    table = pl.read_csv(io.StringIO(result.stdout))
    assert (len(table), set(table["group"])) == (types * rows, set(SIDES))
    assert ("cluster" in table.columns) == bool(options)


def test_past_the_limits_units_share_their_groups_model(log, monkeypatch):
    many = run(50, 10, spread=1, states=13)
    assert says(many.fit(), "more than 12 states")
    assert many.fit(pooling="units").arms.n_types == 51
    monkeypatch.setattr(unit_types, "_MOST_PROBABILITIES", 5000)
    model = fit(log, pooling="units")
    assert (model.arms.n_types, says(model, "more than 5,000")) == (1, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": 0}, "from 1 to 50, or auto"),
        ({"clusters": 2.5}, "from 1 to 50, or auto"),
        ({"pooling": "none"}, "Choose one of"),
        ({"clusters": 2, "hidden_states": 2}, "clusters option is for observed states"),
    ],
)
def test_faults(log, options, message):
    with pytest.raises(rs.InputError, match=message):
        fit(log, **options)


def test_gaps_inform_units():
    truth, log = programme(levels, 500, 0)
    sparse = log.with_columns(pl.when(pl.col("period") % 2 == 0).then("state"))
    own, pooled = (by_unit(fit(sparse, pooling=each)) for each in ("auto", "groups"))
    assert distance(own, truth) < 0.8 * distance(pooled, truth)


@pytest.mark.parametrize("difference", [0, 2.4])
def test_steps_in_a_former_group_inform_a_unit_without_pulling_it_toward_that_group(difference):
    rng = np.random.default_rng(0)
    own = levels(rng, 1000)
    before, after = (lifted(own, np.full((1000, 2), side * difference / 2)) for side in (-1, 1))
    earlier = simulate(rng, before, 1000, 15).filter(pl.col("unit") < 500)
    later = simulate(rng, after, 1000, 15).with_columns(pl.col("period") + 100)
    log = pl.concat([earlier, later]).with_columns(group=pl.col("period") // 100)
    movers, others = np.split(by_unit(fit(log, group="group")) - after, 2)
    assert abs(movers[:, 0].mean(axis=0)).max() < 0.08
    assert (movers**2).mean() < 0.9 * (others**2).mean()


def test_certain_moves_keep_one_model():
    cycle_or_reset = np.eye(3)[[[1, 2, 0], [0, 0, 0]]]
    model = fit(simulate(np.random.default_rng(0), cycle_or_reset[None], 100, 10))
    assert model.arms.n_types == 1
