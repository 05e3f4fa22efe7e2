"""Fitting across missing states and periods."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.fit_worlds import distance, later_inspections, regions, simulate, wear
from support.programmes import says
from support.unit_worlds import REWARDS, alike, programme

import restive as rs
from restive._estimation.markov.steps import read_steps

SLOW = np.array([[[[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0, 0.1, 0.9]], [[0.9, 0.1, 0]] * 3]])


def fit(log, states=3, **options):
    return rs.fit(log, rewards={state: state for state in range(states)}, **options)


def blanked(log, where, column="state"):
    return log.with_columns(pl.when(~where).then(column))


def test_expected_steps_match_a_sum_over_every_path():
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(2), (2, 2, 2))
    log = simulate(rng, moves, 40, 9, chance=0.3).with_columns(group=rng.random(360) < 0.1)
    log = log.cast({"group": int}).filter(rng.random(360) < 0.7)
    log = blanked(log, pl.Series(rng.random(len(log)) < 0.5))
    log = blanked(log, pl.Series(rng.random(len(log)) < 0.2), "action")
    rates = np.bincount(log["action"].drop_nulls()) / log["action"].count()
    wanted, height = np.zeros(moves.shape), 0
    for unit in log.sort("period").partition_by("unit"):
        rows = {period: (action, group) for _, period, _, action, group in unit.rows()}
        seen = unit.drop_nulls("state").select("period", "state").rows()
        for (first, start), (last, end) in itertools.pairwise(seen):
            if last - first == 1:
                continue
            periods, steps, total = range(first, last), np.zeros(moves.shape), 0
            groups = [rows[max(row for row in rows if row <= at)][1] for at in periods]
            given = [rows.get(at, (0,))[0] for at in periods]
            for actions in itertools.product(*([0, 1] if a is None else [a] for a in given)):
                odds = np.prod([rates[a] for a, g in zip(actions, given, strict=True) if g is None])
                for inner in itertools.product([0, 1], repeat=last - first - 1):
                    path = groups, actions, (start, *inner), (*inner, end)
                    total += (chance := odds * moves[path].prod())
                    np.add.at(steps, path, chance)
            wanted, height = wanted + steps / total, height + np.log(total)
    gaps = read_steps(rs.read_log(log, group="group"), use_gaps=True).gaps
    found = gaps.expect(moves)
    assert_allclose(found[0], wanted, atol=1e-7)
    assert found[1] == pytest.approx(height)


def test_sightings_every_other_period_give_the_model_of_one():
    log = simulate(np.random.default_rng(0), SLOW, 4000, 13)
    model = fit(blanked(log, pl.col("period") % 2 == 1))
    assert model.counts.sum() == 0
    assert 0.2 < model.gap_counts.sum() / (4000 * 12) < 0.8
    assert_allclose(model.arms.transitions, SLOW, atol=0.04)
    assert any("not identified" in note for note in model.notes)


@pytest.mark.parametrize(("world", "units"), [(wear, 150), (regions, 600)])
def test_gaps_improve_thin_rows_in_any_row_order(world, units):
    errors = np.zeros(2)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        truth = world(rng)
        log = blanked(simulate(rng, truth, units, 12), pl.Series(rng.random(12 * units) < 0.6))
        models = [fit(log, truth.shape[-1], group="group", gaps=gaps) for gaps in ("drop", "use")]
        errors += [distance(model.arms.transitions, truth) for model in models]
    assert errors[1] < errors[0]
    again = fit(log.reverse(), truth.shape[-1], group="group")
    assert np.array_equal(again.arms.transitions, models[1].arms.transitions)


def test_a_gap_of_a_billion_periods_does_not_bury_the_steps():
    log = simulate(np.random.default_rng(0), SLOW, 300, 10)
    late = log.filter(unit=0, period=9).with_columns(pl.col("period") + 10**9)
    model = fit(pl.concat([log, late]), step=1)
    assert model.gap_counts.sum() <= 32
    assert_allclose(model.arms.transitions, fit(log).arms.transitions, atol=0.01)


def test_gaps_do_not_open_a_dead_end():
    truth = np.array([[[[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0, 0, 1]]] * 2])
    rng = np.random.default_rng(0)
    model = fit(blanked(simulate(rng, truth, 300, 12), pl.Series(rng.random(3600) < 0.5)))
    assert model.arms.transitions[0, :, 2].tolist() == [[0, 0, 1]] * 2


def test_gaps_while_ineligible_do_not_pass_for_an_effect():
    rng = np.random.default_rng(0)
    truth = np.array([[[[0.3, 0.7]] * 2] * 2, [[[0.9, 0.1]] * 2] * 2])
    log = simulate(rng, truth, 1000, 20, chance=0.5).with_columns(eligible=1 - pl.col("group"))
    log = log.with_columns(pl.col("action") * pl.col("eligible"))
    moves = fit(blanked(log, pl.col("period") % 3 == 2), 2).arms.transitions[0]
    assert_allclose(moves, truth[0], atol=0.05)


def test_a_saved_model_keeps_its_evidence(tmp_path):
    log = blanked(simulate(np.random.default_rng(0), SLOW, 50, 9), pl.col("period") % 3 == 1)
    rs.save(model := fit(log), tmp_path / "model")
    loaded = rs.load(tmp_path / "model")
    assert np.array_equal(loaded.gap_counts, model.gap_counts)
    assert (loaded.weights > (model.counts + model.gap_counts).sum(axis=-1)).all()
    assert says(model, "100 single steps and 150 across a gap")


def test_a_few_steps_and_gaps_do_not_make_a_move_certain():
    log = blanked(simulate(np.random.default_rng(0), SLOW, 50, 9), pl.col("period") % 3 == 1)
    assert fit(log).arms.transitions[0][SLOW[0] > 0].min() > 0.01


@pytest.mark.parametrize("options", [{}, {"group": "group"}])
def test_bridges_are_predicted_better_with_their_gaps(shared_data, options):
    path = shared_data / "ontario_bridges" / "log.csv"
    used, dropped = (later_inspections(path, 2009, gaps=g, **options) for g in ("use", "drop"))
    gains = used - dropped
    assert gains.mean() > 3 * gains.std() / np.sqrt(len(gains))


def test_blank_actions_give_no_effect_to_one_that_was_only_just_taken():
    period = pl.col("period")
    log = programme(alike, 200, 0, chance=0)[1].with_columns(
        state=pl.when(period % 3 != 2).then("state"),
        action=pl.when(period == 19).then(1).when(period % 5 != 2).then(0),
    )
    model = rs.fit(log, rewards=REWARDS)
    assert (model.arms.transitions[:, 0] == model.arms.transitions[:, 1]).all()
    assert any("never seen" in note for note in model.notes)
