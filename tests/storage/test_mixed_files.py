from dataclasses import replace

import numba
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.feature_worlds import WORTH, eventful_model, log_of, people
from support.paths import SAMPLES

import restive as rs
from restive._kernels.mixed.units import infer_units
from restive._storage import archive
from restive._storage.files import decode, encode


def assert_same_draws(got, wanted):
    for mine, theirs in zip(got.draws(3), wanted.draws(3), strict=True):
        assert_array_equal(mine.transitions, theirs.transitions)


def test_draws_effects_and_newcomers_come_back_to_the_last_bit():
    model = eventful_model()
    assert model.mixed.terms
    assert model.mixed.drifting_terms
    assert len(model.mixed.evidence.spans)
    loaded, roster = decode(encode(model), "m"), people(5, 3, "later")
    assert_same_draws(loaded, model)
    for by in (None, "group", "age", "language", "period"):
        assert loaded.effects(by).equals(model.effects(by))
    assert encode(loaded.with_roster(roster)) == encode(model.with_roster(roster))
    assert encode(loaded) == encode(model)


def test_a_loaded_model_compiles_nothing():
    model = eventful_model()
    next(model.draws(1))
    loaded, compiled = decode(encode(model), "m"), len(infer_units.signatures)
    next(loaded.draws(1))
    assert len(infer_units.signatures) == compiled
    assert numba.typeof(loaded.mixed.evidence) == numba.typeof(model.mixed.evidence)
    assert loaded.mixed.evidence.counts.dtype == np.float32


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("evidence.counts", value) for value in (-1, 0.5, 1e30, np.nan)),
        *((f"evidence.{name}", 10**6) for name in ("groups", "legs", "spans", "spell_edges")),
        ("evidence.path_edges", -1),
        ("evidence.spans", 0),
        ("population.destinations", 0),
        ("population.bands", 2),
        ("population.base", 0),
        ("population.scatter", np.inf),
        ("types", 2**40),
        ("bins", 10**6),
        ("features.6.coarse", 2**40),
        ("effects.steps", -1),
    ],
)
def test_an_impossible_value_is_refused(name, value):
    found = archive.unpack(encode(eventful_model()), "m")
    found.arrays[f"mixed.{name}"].flat[-1] = value
    with pytest.raises(rs.InputError, match="damaged"):
        decode(archive.pack(found), "m")


def test_no_array_may_be_cut_short_or_laid_out_otherwise():
    content = encode(eventful_model())
    for name, array in archive.unpack(content, "m").arrays.items():
        # A root may have any rank, and no axis of an empty array is short.
        if name.startswith("mixed.") and array.size and not name.endswith("root"):
            found = archive.unpack(content, "m")
            found.arrays[name] = array[:-1]
            with pytest.raises(rs.InputError, match="damaged"):
                decode(archive.pack(found), "m")
    found = archive.unpack(content, "m")
    found.details["mixed"]["evidence"]["counts"] = [0, 1, 3, 2]
    with pytest.raises(rs.InputError, match="damaged"):
        decode(archive.pack(found), "m")


@pytest.mark.parametrize("name", ["units", "population"])
def test_format_1_keeps_its_parts_and_gives_effects_and_draws(name):
    content = (SAMPLES / f"version_1_{name}.restive").read_bytes()
    stored, model = archive.unpack(content, "m"), decode(content, "m")
    assert_array_equal(model.arms.transitions, stored.arrays["transitions"])
    for part in ("counts", "weights"):
        assert_array_equal(getattr(model, part), stored.arrays[part])
    assert model.notes == tuple(stored.details["notes"])
    assert model.units.ids.to_list() == stored.details["units"]["ids"]
    assert model.effects()["effect_high"][0] > model.effects()["effect"][0] > 0
    draws = np.array([arms.transitions for arms in model.draws(300)])
    assert np.abs(draws.mean(axis=0) - model.arms.transitions).mean() < draws.std(axis=0).mean() / 4
    assert_same_draws(decode(encode(model), "m"), model)


def in_format_1(model):
    found = archive.unpack(encode(replace(model, mixed=None)), "m")
    found.version, found.details["type_labels"] = 1, model.arms.type_labels
    return decode(archive.pack(found), "m")


@pytest.mark.parametrize("scale", [1, 10**6])
def test_pooled_counts_of_format_1_have_binomial_errors(scale):
    model = rs.fit(log_of(people(300, 0), 12).drop("group"), rewards=WORTH, pooling="groups")
    old = in_format_1(replace(model, counts=model.counts * scale, weights=model.weights * scale))
    steps, rows = old.counts[0].sum(axis=-1), old.arms.transitions[0, ..., 1]
    variances, shares = rows * (1 - rows) / steps, steps[1] / steps[1].sum()
    _, taken, effect, low, high, _ = old.effects().row(0)
    assert taken == steps[1].sum()
    assert effect == pytest.approx(shares @ (rows[1] - rows[0]), abs=0.005)
    assert high - low == pytest.approx(3.29 * np.sqrt((shares**2 * variances).sum()), rel=0.1)
    if scale == 1:
        draws = np.array([arms.transitions[0, ..., 1] for arms in old.draws(300)])
        assert_allclose(draws.std(axis=0), np.sqrt(variances), rtol=0.2)


@pytest.mark.parametrize("options", [{"pooling": "units"}, {"clusters": 2}])
def test_types_of_format_1_give_the_effect_of_a_randomised_log(options):
    log = log_of(people(2000, 0), 12)
    old = in_format_1(rs.fit(log.drop("group"), rewards=WORTH, **options))
    onward = log.with_columns(next=pl.col("state").shift(-1).over("unit"))
    idle, acted = onward.group_by("action").agg(pl.col("next").mean()).sort("action")["next"]
    assert old.effects()["effect"][0] == pytest.approx(acted - idle, abs=0.01)
    assert (next(old.draws(1)).transitions != old.arms.transitions).all()


def test_clusters_of_format_1_err_as_their_own_steps_do():
    model = rs.fit(log_of(people(600, 0), 12).drop("group"), rewards=WORTH, clusters=4)
    steps = model.counts.sum(axis=-1)
    arms = model.arms.with_dynamics(model.counts / steps[..., None], model.arms.rewards)
    old = in_format_1(replace(model, arms=arms, weights=steps + 5))
    rows = old.arms.transitions[..., 1]
    draws = np.array([arms.transitions[..., 1] for arms in old.draws(300)])
    assert_allclose(draws.std(axis=0), np.sqrt(rows * (1 - rows) / (steps + 5)), rtol=0.2)


@pytest.mark.parametrize("kind", ["groups", "clusters", "features"])
def test_the_samples_of_format_version_2_open_whole(kind):
    path = SAMPLES / f"version_2_{kind}.restive"
    model, stored = rs.load(path), archive.unpack(path.read_bytes(), "")
    assert stored.version == 2
    assert_allclose(model.arms.transitions, stored.arrays["transitions"], atol=1e-15)
    assert_array_equal(model.counts, stored.arrays["counts"])
    assert list(model.notes) == stored.details["notes"]
    # What was stored of the posterior gives the stored rows again.
    rows = model.mixed.type_rows(model.mixed.member_rows()[0]).swapaxes(1, 2)
    assert_allclose(rows, model.arms.transitions, atol=1e-6)
    effect = model.effects().row(0, named=True)
    assert any(f"{effect['effect']:+.2f}"[:4] in note for note in model.notes)
    assert not np.array_equal(next(model.draws(1)).transitions, model.arms.transitions)
