"""Features: what they tell of each unit, and effects broken down by them."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.programmes import blanked, of_units, on_a_hunch, run, says
from support.unit_worlds import by_unit

import restive as rs

UNITS = 3000
RNG = np.random.default_rng(0)
X, Y = RNG.uniform(-1, 1, (2, UNITS))
CLINIC, IS_BLANK = RNG.integers(200, size=UNITS), RNG.random(UNITS) < 0.3
NOISE = {f"noise{at}": of_units(RNG.normal(size=UNITS)) for at in range(6)}
COLUMNS = {
    "x": of_units(X),
    "y": of_units(Y),
    "clinic": "c" + of_units(CLINIC).cast(pl.String),
    "income": pl.when(~of_units(IS_BLANK)).then(of_units(Y)),
}


def responses(rows):
    """[N], each unit's effect in the mean state."""
    return (rows[:, 1, :, 1] - rows[:, 0, :, 1]).mean(axis=1)


def error(model, programme):
    return np.sqrt(((by_unit(model) - programme.rows) ** 2).mean())


@pytest.mark.parametrize(
    ("response", "features"),
    [
        (0.5 + X, ["x"]),
        (1.5 * (X > 0.4), ["x"]),
        (1.5 * (X * Y > 0), ["x", "y"]),
        (1.5 * IS_BLANK, ["income"]),
    ],
    ids=["line", "threshold", "interaction", "blanks"],
)
def test_who_responds_is_learned_from_features(response, features):
    programme = run(UNITS, 10, response=response).with_columns(**COLUMNS, **NOISE)
    model = programme.fit(features=[*features, "noise0"])
    found, truth = responses(by_unit(model)), responses(programme.rows)
    assert np.mean((found - truth) ** 2) < 0.3 * truth.var()
    assert set(model.mixed.leading_features(responses=True)) == set(features)
    assert says(
        model, f'how they respond goes with "{model.mixed.leading_features(responses=True)[0]}"'
    )


def test_hundreds_of_levels_are_each_learned_and_shrunk():
    level = np.random.default_rng(1).normal(0, 0.6, 200)[CLINIC]
    programme = run(UNITS, 6, level=level).with_columns(**COLUMNS)
    assert error(programme.fit(features="clinic"), programme) < 0.6 * error(
        programme.fit(), programme
    )


def test_the_plan_goes_by_the_latest_value_of_a_feature_that_changes():
    is_ill = np.random.default_rng(1).random((10, 1000)) < 0.3
    programme = run(1000, 10, response=lambda now: 2 * is_ill[now.period])
    model = programme.with_columns(ill=is_ill.ravel().astype(int)).fit(features="ill")
    assert_allclose(responses(by_unit(model)), responses(programme.rows), atol=0.08)
    chosen = rs.plan(model, 100, method="whittle").chosen
    assert is_ill[-1, [*map(int, chosen)]].sum() == 100


def test_useless_features_lose_nothing():
    programme = run(1000, 12, spread=0.7).with_columns(**COLUMNS, **NOISE)
    model = programme.fit(features=[*COLUMNS, *NOISE])
    assert error(model, programme) < 1.02 * error(programme.fit(), programme)
    assert says(model, "no clear part for the features")


@pytest.fixture(scope="module")
def broken_down():
    language, site = (np.array(names)[CLINIC % len(names)] for names in ([*"abc"], [*"ns"]))
    response = 0.6 * X + 0.8 * (language == "b") + 0.5 * (site == "s")
    programme = run(UNITS, 10, response=response)
    programme = programme.with_columns(
        x=of_units(X), language=of_units(language), group=of_units(site)
    )
    return programme, programme.fit(features=["x", "language"], group="group")


def assert_strata(table, treated, key):
    truth = treated.group_by(key).agg(pl.len(), pl.mean("effect")).sort(pl.first())
    assert_allclose(table["steps"], truth["len"], rtol=0.1)
    widths = table["effect_high"] - table["effect_low"]
    assert ((table["effect"] - truth["effect"]).abs() < widths).all()
    assert widths.max() < np.ptp(truth["effect"].to_numpy())


@pytest.mark.parametrize("by", ["group", "language"])
def test_effects_by_a_group_or_a_category(broken_down, by):
    programme, model = broken_down
    table = model.effects(by=by).sort(by)
    assert table[by].to_list() == sorted(set(programme.log[by]))
    assert_strata(table, programme.treated, by)
    assert table["steps"].sum() == len(programme.treated)


def test_effects_find_a_name_whatever_its_case_and_spacing(broken_down):
    _, model = broken_down
    assert model.effects(by=" Language").equals(model.effects(by="language"))


def test_effects_by_a_number(broken_down):
    programme, model = broken_down
    table = model.effects(by="x", bins=3)
    starts = np.array([float(name.split(" to ")[0]) for name in table["x"]])
    assert_allclose(starts, [-1, -1 / 3, 1 / 3], atol=0.06)
    assert_strata(
        table, programme.treated, pl.Series("bin", starts[1:].searchsorted(programme.treated["x"]))
    )


def test_effects_by_periods_and_months():
    programme = run(1000, 14, response=lambda now: 1.4 - 0.1 * now.period)
    day = pl.date(2024, 1, 1) + pl.duration(weeks=pl.col("period"))
    model = programme.with_columns(period=day).fit()
    months, halves = model.effects(by="month"), model.effects(by="period", bins=2)
    assert months["month"].to_list() == ["2024-01", "2024-02", "2024-03"]
    assert_strata(months, programme.treated, day.dt.month())
    assert halves["period"].to_list() == ["2024-01-01 to 2024-02-12", "2024-02-19 to 2024-03-25"]
    assert_strata(halves, programme.treated, pl.col("period") > 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "languag"}, 'Did you mean "language"'),
        ({"by": "month"}, "not days or months"),
        ({"bins": 3}, "bins goes with by"),
        ({"by": "x", "bins": 0}, "bins is 0"),
    ],
)
def test_mistakes(broken_down, options, message):
    with pytest.raises(rs.InputError, match=message):
        broken_down[1].effects(**options)


def test_neither_row_order_nor_threads_matter(monkeypatch):
    programme = run(
        400, 12, level=lambda now: X[:400] - 0.1 * now.period, spread=0.8, choose=on_a_hunch
    )
    programme = blanked(programme, 0.1).with_columns(**COLUMNS)
    shuffled = programme._replace(log=programme.log.sample(fraction=1, shuffle=True, seed=0))
    models = []
    for each, count in ((programme, "1"), (shuffled, "3")):
        monkeypatch.setenv("RESTIVE_THREADS", count)
        models.append(each.fit(features=["x", "clinic"]))
    assert_array_equal(*map(by_unit, models))
    assert_array_equal(*(next(model.draws(1)).transitions for model in models))
    assert models[0].effects(by="x").equals(models[1].effects(by="x"))
