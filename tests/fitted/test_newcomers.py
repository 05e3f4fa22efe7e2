from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support.feature_worlds import chances, fit, log_of, people
from support.programmes import of_units, run

import restive as rs
from restive._data.features import Features
from restive._fitted.model import with_other_units
from restive._storage.files import decode, encode

UNITS, NEW = people(1500, 0), people(200, 1, "new")
LOG = log_of(UNITS, 12)


@pytest.fixture(scope="module")
def model():
    return fit(LOG, UNITS)


def rows(model):
    return model.arms.transitions[model.arms.type_of]


def test_newcomers_track_the_truth(model):
    truth, known = chances(NEW), model.with_roster(NEW)
    plain = model.with_roster(NEW.select("unit", "group"))
    assert np.abs(rows(known)[..., 1] - truth).mean() < 0.03
    assert np.abs(rows(plain)[..., 1] - truth).mean() > 0.1
    assert known.notes[-1].endswith("200 units got a model from their features.")
    assert (plain.arms.n_types, "features" in plain.notes[-1]) == (model.arms.n_types, False)


def test_a_newcomer_is_like_a_logged_unit_of_which_nothing_was_seen():
    twins = people(6, 2, "twin")
    unseen = twins.select("unit", "group", period=11, state=None, action=None)
    model = fit(pl.concat([LOG, unseen], how="vertical_relaxed"), pl.concat([UNITS, twins]))
    # A newcomer is taken to start like similar units, and one never seen like a middling one.
    model.mixed.covariates[:] = model.mixed.covariates[2]
    now = model.with_roster(pl.concat([twins, twins.with_columns(unit="z" + pl.col("unit"))]))
    assert (now.arms.type_of[6:] >= model.arms.n_types).all()
    assert_allclose(rows(now)[6:], rows(now)[:6], atol=1e-9)
    assert_allclose(*now.weights[now.arms.type_of].reshape(2, 6, -1), rtol=1e-6)


def test_newcomers_track_the_truth_where_staff_chose_on_the_feature_and_on_a_hunch():
    is_old = np.arange(1500) % 2
    programme = run(
        1500,
        16,
        level=0.4 - 0.8 * is_old,
        spread=0.8,
        choose=lambda now: expit(-1.9 + 1.6 * is_old - now.trait),
    )
    model = programme.with_columns(is_old=of_units(is_old)).fit(features="is_old")
    found = rows(model.with_roster(pl.DataFrame({"unit": ["a", "b"], "is_old": [0, 1]})))
    assert_allclose(found, [programme.rows[at::2].mean(axis=0) for at in (0, 1)], atol=0.04)


def test_a_new_value_revises_only_its_unit_and_a_blank_keeps_the_old(model):
    ages = UNITS["age"].to_numpy()
    young = int(np.argmin(ages))
    roster = UNITS.with_columns(age=UNITS["age"].scatter(young, 69).scatter(young + 1, None))
    before, after = model.with_roster(UNITS), model.with_roster(roster)
    assert before.mixed is model.mixed
    assert np.flatnonzero((rows(before) != rows(after)).any(axis=(1, 2, 3))).tolist() == [young]
    assert (rows(after)[young, 1, :, 1] > rows(before)[young, 1, :, 1] + 0.2).all()
    assert after.notes[-1].endswith("1 unit had its model revised for new values.")
    assert_array_equal(after.counts, model.counts)
    assert_allclose(rows(after.with_roster(UNITS)), rows(before), atol=1e-12)


def test_a_level_never_seen_is_a_blank(model):
    odd = model.with_roster(NEW.with_columns(language=pl.lit("fr")))
    assert_array_equal(rows(odd), rows(model.with_roster(NEW.drop("language"))))
    assert "For 200 units" in odd.notes[-2]
    assert "never saw" in odd.notes[-2]


def test_the_units_table_fills_the_rosters_blanks_even_from_a_file(model):
    languages = NEW["language"].replace_strict(["en", "hi", "ta"], range(3))
    values = np.column_stack([NEW["age"], languages]).astype(float)
    told = decode(encode(with_other_units(model, Features((), NEW["unit"], values, ()))), "m")
    listed = NEW.select("unit", "group").reverse()
    assert_array_equal(rows(told.with_roster(listed)), rows(model.with_roster(NEW.reverse())))
    older = NEW.with_columns(age=69)
    assert_array_equal(
        rows(told.with_roster(older.drop("language"))), rows(model.with_roster(older))
    )


def test_a_unit_that_changes_group_keeps_its_features(model):
    moved = UNITS.filter(group="north").head(5).with_columns(group=pl.lit("south"))
    alike = model.with_roster(moved.with_columns(pl.col("unit") + "b"))
    assert_array_equal(rows(model.with_roster(moved.select("unit", "group"))), rows(alike))


@pytest.mark.parametrize("options", [{"pooling": "groups"}, {"pooling": "auto", "clusters": 2}])
def test_without_unit_types_newcomers_get_their_groups(options):
    now = fit(LOG, UNITS, **options).with_roster(NEW)
    assert_array_equal(now.arms.type_of, NEW["group"] == "south")


def test_everything_works_with_newcomers():
    units = UNITS.head(120)
    model = fit(log_of(units, 12, unseen=0.1), units)
    model = replace(model, reward_precisions=np.pad(np.ones((2, 2, 2)), [(0, 120), (0, 0), (0, 0)]))
    first = model.with_roster(pl.concat([units.head(20), NEW.head(10)]))
    now = decode(encode(first), "m").with_roster(pl.concat([units.head(20), NEW.head(15)]))
    assert_array_equal(np.delete(rows(now), range(10, 15), axis=0), rows(first))
    assert now.notes[-1].endswith("5 units got a model from their features.")
    assert now.arms.type_labels[-1] == f"{NEW['group'][14]}: unit new000014"
    assert len(now.gap_counts) == len(now.reward_precisions) == now.arms.n_types == 137
    draws = np.array([arms.transitions[-15:] for arms in now.draws(100)])
    assert np.abs(draws.mean(axis=0) - rows(now)[:15]).mean() < draws.std(axis=0).mean() / 4
    assert draws.std(axis=0).min() > 0.01
    assert rs.plan(now, 5).table["score"].is_not_null().sum() == 35
    assert len(rs.compare(now.problem(5), start=now.units, runs=4, horizon=3).table) > 1
    assert "new" in str(rs.report(now, 30).html)


def test_a_plan_prefers_the_newcomers_who_respond(model):
    table = rs.plan(model.with_roster(pl.concat([NEW, UNITS])), 50).table.sort("unit").head(200)
    gains = np.diff(chances(NEW), axis=1).mean(axis=(1, 2))
    assert np.corrcoef(table["score"], gains)[0, 1] > 0.9
