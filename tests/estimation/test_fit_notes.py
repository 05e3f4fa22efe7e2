"""What the fit says of an action's effect, and of states that remember."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.doubt_worlds import with_untried_action
from support.fit_worlds import simulate
from support.programmes import says
from support.unit_worlds import CENTRE, REWARDS, programme, scattered

import restive as rs
from restive._estimation.association import association
from restive._estimation.notes import never_seen

WORTH = np.array([*REWARDS.values()])


def fit(moves, units=300, seed=0, **options):
    log = simulate(np.random.default_rng(seed), moves, units, 20)
    return rs.fit(log, **{"rewards": REWARDS, "pooling": "groups"} | options)


def test_the_effect_and_its_interval_are_those_of_a_stratified_difference():
    log = simulate(np.random.default_rng(0), CENTRE[None], 3000, 20)
    steps = log.with_columns(after=pl.col("state").shift(-1).over("unit") / 2).drop_nulls()
    cells = steps.group_by("action", "state").agg(
        n=pl.len(), mean=pl.mean("after"), variance=pl.var("after")
    )
    n, mean, variance = cells.sort("action", "state")[:, 2:].to_numpy().T.reshape(3, 2, 3)
    shares = n[1] / n[1].sum()
    margin = stats.norm.ppf(0.95) * np.sqrt(shares**2 @ (variance / n).sum(axis=0))
    model = rs.fit(log, rewards=REWARDS)
    [found] = model.effects().to_dicts()
    assert (found["action"], found["steps"], found["detected"]) == ("1", n[1].sum(), True)
    assert found["effect"] == pytest.approx(shares @ (mean[1] - mean[0]), abs=1e-3)
    assert found["effect_high"] - found["effect"] == pytest.approx(margin, rel=0.02)
    assert says(model, f"next period by {found['effect']:+.4f} on average (90% interval")


def test_no_effect_is_reported_as_often_as_the_interval_says():
    models = [fit(CENTRE[None, [0, 0]], 40, seed) for seed in range(60)]
    assert 48 <= sum(says(model, "no detectable effect") for model in models) <= 58


def test_effects_that_cancel_are_not_called_absent():
    moves = np.broadcast_to([[[0.1, 0.8, 0.1]], [[0.5, 0, 0.5]]], (1, 2, 3, 3))
    model = fit(moves)
    assert says(model, "about cancel")
    assert not says(model, "no detectable effect")


def test_a_group_that_fares_well_and_is_favoured_is_not_an_effect():
    rng = np.random.default_rng(1)
    parts = [
        simulate(rng, CENTRE[None, [side, side]], 300, 20, chance).with_columns(
            unit=pl.col("unit") + 1000 * side, group=side
        )
        for side, chance in enumerate((0.05, 0.5))
    ]
    apart, mixed = (rs.fit(pl.concat(parts), rewards=REWARDS, group=g) for g in ("group", None))
    assert not any(model.effects()["detected"][0] for model in (apart, mixed))
    assert [says(model, "differ in lasting ways") for model in (apart, mixed)] == [False, True]


def test_an_action_that_was_never_seen_has_no_effect_to_report():
    model = rs.fit(with_untried_action(programme(scattered, 30, 0)[1]), rewards=REWARDS)
    assert model.effects().row(1) == ("2", 0, None, None, None, False)
    assert [note for note in model.notes if '"2"' in note] == [never_seen("2")]


def test_bare_arms_have_no_uncertainty():
    with pytest.raises(rs.InputError, match="no record of the steps"):
        rs.Model(rs.Arms(CENTRE, [WORTH, WORTH])).effects()


@pytest.mark.parametrize("group", [None, "group"])
def test_heartsteps_shows_no_effect(shared_data, group):
    model = rs.fit(shared_data / "heartsteps" / "log.csv", rewards=REWARDS, group=group)
    assert says(model, 'Action "1" has no detectable effect')


def test_association_is_pearsons_test():
    seen = np.array([[30.0, 12, 8], [14, 25, 40], [20, 20, 20]])
    pearson = stats.chi2_contingency(seen)
    found = association(seen, np.ones((3, 3)), np.zeros(3, int))
    assert found.strength == pytest.approx((pearson.statistic - pearson.dof) / seen.sum())
    for chance, is_clear in ((0.0015, False), (0.0007, True)):
        scale = stats.chi2.isf(chance, pearson.dof) / pearson.statistic
        assert association(scale * seen, np.ones((3, 3)), np.zeros(3, int)).is_clear == is_clear
    assert not association(seen, np.ones((3, 3)), np.arange(3)).is_clear


def echoing(lag):
    """Units that tend to repeat the state of `lag` periods before the next."""
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=(20, 200))
    for period in range(lag, 20):
        states[period] = np.where(rng.random(200) < 0.4, states[period - lag], states[period])
    period, unit = np.indices(states.shape).reshape(2, -1)
    action = rng.integers(2, size=states.size)
    return pl.DataFrame({"unit": unit, "period": period, "state": states.ravel(), "action": action})


@pytest.mark.parametrize(
    ("lag", "history", "advice"),
    [(1, 1, []), (2, 1, ["--history 2"]), (2, 2, []), (3, 2, ["a longer --history"])],
)
def test_memory_is_pointed_out_until_the_history_holds_it(lag, history, advice):
    model = rs.fit(echoing(lag), rewards=REWARDS, history=history, pooling="groups")
    notes = [note for note in model.notes if "--history" in note]
    assert len(notes) == len(advice)
    assert all(words in note for words, note in zip(advice, notes, strict=True))


def test_differences_that_the_model_holds_are_not_memory():
    log = programme(lambda rng, units: scattered(rng, units, strength=2), 1000, 0)[1]
    models = [rs.fit(log, rewards=REWARDS, pooling=each) for each in ("groups", "units")]
    assert [says(model, "--history") for model in models] == [True, False]
