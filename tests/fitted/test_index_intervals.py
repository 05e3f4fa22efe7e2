"""Intervals on the indices, and each unit's chance of belonging on the list."""

import io

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from support.doubt_worlds import fitted
from support.paths import EXAMPLES
from support.unit_worlds import REWARDS, alike, kinds, programme, scattered

import restive as rs
from restive._cli import main

MACHINES = EXAMPLES / "machines.json"


def run(*arguments):
    result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return pl.read_csv(io.StringIO(result.stdout)), result.stderr


@pytest.fixture(scope="module")
def model():
    return fitted(scattered, 100, 0, pooling="units")[0]


# An interval holds a kind of unit whole or not at all, so there it must hold more than its level.
@pytest.mark.parametrize(("world", "most"), [(scattered, 0.95), (kinds, 0.98)])
def test_units_true_indices_are_covered(world, most):
    held = []
    for seed in range(3):
        model, truth, _ = fitted(world, 600, seed)
        low, high = (end[model.arms.type_of] for end in model.index_intervals(draws=39))
        indices = rs.whittle(truth).values
        held.append(((low <= indices) & (indices <= high)).mean())
    assert 0.85 <= np.mean(held) <= most


def test_the_ends_are_quantiles_over_the_models_draws(model):
    values = [rs.whittle(arms, 0.5).values for arms in model.draws(39, seed=2)]
    expected = np.quantile(values, [0.05, 0.95], axis=0, method="weibull")
    assert_allclose(model.index_intervals(0.5, draws=39, seed=2), expected)


def test_the_command_gives_intervals_where_it_can(model, tmp_path):
    rs.save(model, path := tmp_path / "model.restive")
    table, _ = run("index", path)
    assert ((table["index_low"] < table["index"]) & (table["index"] < table["index_high"])).all()
    assert run("index", path, "--draws=0")[0].equals(table.drop("index_low", "index_high"))
    table, notes = run("index", MACHINES)
    assert ("index_low" in table.columns, "not carried" in notes) == (False, True)


def test_chance_is_how_often_a_unit_is_among_the_best(model):
    plan = rs.plan(model, 10, method="whittle", spend="exactly", chance=True)
    places = model.arms.type_of, model.units.last_state
    scores = np.array([rs.whittle(arms).values[places] for arms in model.draws(100)])
    expected = (scores >= np.sort(scores)[:, -10:-9]).mean(axis=0)
    found = dict(plan.table.select("unit", "chance").rows())
    assert_allclose([found[unit] for unit in model.units.ids], expected, atol=0.03)
    without = rs.plan(model, 10, method="whittle", spend="exactly")
    assert plan.table.drop("chance").equals(without.table)


def test_equals_share_their_places_and_rules_hold():
    log = programme(alike, 60, 0)[1].with_columns(eligible=pl.col("unit") % 3 > 0)
    model = rs.fit(log.filter(pl.col("period") < 19), rewards=REWARDS, pooling="groups")
    table = rs.plan(model, 5, spend="exactly", chance=True).table
    assert table["chance"].sum() == pytest.approx(5)
    assert table.filter(rule="ineligible")["chance"].to_list() == [0] * 20
    assert table["chance"].max() < 0.9


def test_chance_on_the_command_line(model, tmp_path):
    rs.save(model, path := tmp_path / "model.restive")
    table, _ = run("plan", path, "--budget=10", "--chance")
    assert table["chance"][:10].mean() > 2 * table["chance"][10:].mean()
    table, notes = run("plan", MACHINES, "--budget=2", "--chance")
    assert ("chance" in table.columns, "not carried" in notes) == (False, True)
