"""Draws of a fitted model, and `compare` under them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support.doubt_worlds import WORTH, fitted, sees_nothing, with_untried_action, without_effect
from support.fit_worlds import distance, simulate
from support.paths import EXAMPLES
from support.programmes import assert_effect
from support.unit_worlds import CENTRE, REWARDS, alike, kinds, programme, scattered

import restive as rs
from restive._cli import main
from restive._evaluation.intervals import over_draws

MACHINES = EXAMPLES / "machines.json"


def stacked(model, count, seed=0):
    return np.array([arms.transitions for arms in model.draws(count, seed)])


@pytest.fixture(scope="module")
def model():
    return fitted(alike, 60, 0, pooling="groups")[0]


def test_draws_are_seeded_and_survive_saving(tmp_path):
    model = fitted(scattered, 60, 0, pooling="units")[0]
    rs.save(model, tmp_path / "model")
    assert_array_equal(stacked(model, 3)[:2], stacked(rs.load(tmp_path / "model"), 2))
    assert (stacked(model, 1, seed=1) != stacked(model, 1)).any()


def test_rows_with_many_steps_spread_as_their_frequencies_do():
    model = fitted(alike, 2000, 0, pooling="groups")[0]
    draws, rows = stacked(model, 600), model.arms.transitions
    errors = np.sqrt(rows * (1 - rows) / model.counts.sum(axis=-1, keepdims=True))
    assert_allclose(draws.std(axis=0), errors, rtol=0.15)
    assert (abs(draws.mean(axis=0) - rows) < 0.2 * errors).all()


@pytest.mark.parametrize("options", [{"group": "group"}, {"pooling": "units"}], ids=str)
def test_borrowing_does_not_make_an_average_better_known_than_all_its_steps(options):
    log = simulate(np.random.default_rng(0), np.array([CENTRE] * 100), 300, 20)
    model = rs.fit(log, rewards=REWARDS, **options)
    taken = model.counts[model.arms.type_of, 1].sum(axis=-1)
    acting = stacked(model, 200)[:, model.arms.type_of, 1] @ WORTH
    averages = (acting * taken).sum(axis=(1, 2)) / taken.sum()
    steps = model.counts[: len(model.group_labels), 1].sum(axis=(0, 2))
    error = np.sqrt(steps @ (CENTRE[1] @ WORTH**2 - (CENTRE[1] @ WORTH) ** 2)) / steps.sum()
    assert 0.85 < averages.std() / error < 1.5


@pytest.mark.parametrize("options", [{}, {"pooling": "units"}, {"clusters": 2}], ids=str)
def test_impossible_moves_and_unseen_actions_stay_as_they_are(options):
    log = with_untried_action(programme(kinds, 60, 0)[1])
    model = rs.fit(log, rewards=REWARDS, history=2, **options)
    draws = stacked(model, 10)
    assert_array_equal(draws > 0, np.broadcast_to(model.arms.transitions > 0, draws.shape))
    assert_array_equal(draws[:, :, 2], draws[:, :, 0])


def test_the_interval_over_draws_holds_their_spread_but_not_the_runs_luck():
    rng, sizes = np.random.default_rng(0), np.full(2000, 5)
    samples = rng.normal(7, 2, len(sizes)).repeat(sizes) + rng.normal(0, 4, sizes.sum())
    assert over_draws(samples, sizes).margin == pytest.approx(stats.norm.ppf(0.975) * 2, rel=0.06)


def test_compare_agrees_with_exact_values_under_the_draws(model):
    """With a budget for everyone, `random` always acts, and each draw's values are sums."""
    problem, start = rs.Problem(model.arms, 60, discount=1), model.units.last_state
    made = rs.compare(problem, model, ["random"], horizon=6, runs=800, seed=5)
    draws = stacked(model, 40, seed=5)[:, 0]
    values = sum(np.linalg.matrix_power(draws, t) @ WORTH for t in range(6))[..., start].sum(-1)
    gains, best = values[:, 1] - values[:, 0], np.zeros((40, 3))
    for _ in range(6):
        best = WORTH + np.einsum("dast,dt->das", draws, best).max(axis=1)
    [found] = made.table.to_dicts()
    assert (made.draws, made.idle) == (40, pytest.approx(values[:, 0].mean()))
    assert made.bound == pytest.approx(best[:, start].sum(axis=1).mean())
    assert found["gain"] == pytest.approx(gains.mean(), rel=0.03)
    assert found["gain_high"] - found["gain"] == pytest.approx(2.05 * gains.std(ddof=1), rel=0.1)
    assert found["share"] == pytest.approx(gains.mean() / (made.bound - made.idle), abs=0.02)
    assert found["share_high"] - found["share"] < 0.4 * found["gain_high"] / found["gain"] - 0.4


def test_units_that_only_seem_to_respond_are_not_reported_as_a_gain():
    found = np.array([sees_nothing(without_effect(scattered), 300, seed) for seed in range(5)])
    assert found[:, 1].sum() >= 4
    assert not found[:, 2].any()


def test_kinds_that_are_found_on_a_sample_serve_all_units():
    model, truth, effect = fitted(kinds, 12_000, 0)
    assert model.population.n_kinds == 3
    assert_effect(model, effect, widest=0.01)
    assert distance(model.arms.transitions[model.arms.type_of], truth.transitions) < 0.05


def test_heartsteps_shows_no_gain(shared_data):
    model = rs.fit(shared_data / "heartsteps" / "log.csv", rewards=REWARDS)
    made = rs.compare(rs.Problem(model.arms, 5), model, ["whittle", "random"], horizon=10)
    assert (made.table["gain_low"] <= 0).all()
    assert any("cannot be told from zero" in note for note in made.notes)


def test_rules_sweeps_and_uneven_shares_of_runs(model):
    problem = rs.Problem(model.arms, 6, rules=rs.Rules(cooldown=1))
    made = rs.compare(problem, model, "whittle", 5, runs=23, budgets=[0, 6, 12], draws=5)
    alone = rs.compare(replace(problem, budget=12), model, "whittle", 5, runs=23, draws=5)
    assert made.sweep["bound"].to_list() == [made.idle, made.bound, alone.bound]
    assert made.sweep["gain"].to_list() == [0, made.table["gain"][0], alone.table["gain"][0]]


def test_no_draws_takes_the_model_as_true(model):
    problem = rs.Problem(model.arms, 6)
    tables = [
        rs.compare(problem, start, "whittle", 5, 10, draws=draws).table
        for start, draws in ((model, 0), (model.units, 40), (model, 40))
    ]
    assert [table.equals(tables[0]) for table in tables] == [True, True, False]


def test_only_clusters_are_said_to_be_taken_as_known(model):
    for each, is_said in ((model, False), (fitted(kinds, 60, 0, clusters=2)[0], True)):
        notes = rs.compare(rs.Problem(each.arms, 6), each, "whittle", 2, 4).notes
        assert any("taken as known" in note for note in notes) == is_said


def test_mistakes(model):
    with pytest.raises(rs.InputError, match="draws is 1"):
        rs.compare(rs.Problem(model.arms, 6), model, draws=1)
    with pytest.raises(rs.InputError, match="not the model's"):
        rs.compare(rs.Problem(next(model.draws(1)), 6), model)


def test_the_command_draws_by_default_and_says_when_it_cannot(model, tmp_path):
    def run(path, *options):
        quick = ["--budget=2", "--horizon=4", "--runs=10", "--policies=whittle", "--json"]
        made = json.loads(CliRunner().invoke(main, ["compare", str(path), *quick, *options]).stdout)
        return made["draws"], any("not carried" in note for note in made["notes"])

    rs.save(model, path := tmp_path / "model.restive")
    assert [run(path), run(path, "--draws=0"), run(MACHINES)] == [(5, False), (0, False), (0, True)]


def test_groups_of_many_units_spread_as_their_frequencies_do():
    model = fitted(scattered, 5000, 0, pooling="groups")[0]
    rows, draws = model.arms.transitions, stacked(model, 150)
    errors = np.sqrt(rows * (1 - rows) / model.counts.sum(axis=-1, keepdims=True))
    assert 0.8 < (draws.std(axis=0) / errors).mean() < 1.3
    assert (abs(draws.mean(axis=0) - rows) < errors).all()
