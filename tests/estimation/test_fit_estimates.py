"""The estimator, against known models and real logs."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.special import digamma, gammaln
from support.fit_worlds import dense, errors, nudge, regions, simulate, smoothed, spiky, wear

import restive as rs
from restive._core import special


def fit(log, states, **options):
    return rs.fit(log, rewards={state: state for state in states}, group="group", **options)


@pytest.mark.parametrize("world", [wear, nudge, regions])
def test_sparse_logs_gain_from_borrowing(world):
    ours, raw, laplace = errors(world, units=40)
    assert ours < 0.8 * min(raw, laplace)


@pytest.mark.parametrize("world", [wear, nudge, regions, dense, spiky])
def test_rich_logs_lose_nothing(world):
    ours, raw, laplace = errors(world, units=3000)
    assert ours < 1.02 * min(raw, laplace)


@pytest.mark.parametrize("world", [dense, regions])
def test_much_data_gives_the_frequencies(world):
    rng = np.random.default_rng(0)
    truth = world(rng)[:2]
    model = fit(simulate(rng, truth, 20_000, 10, chance=0.5), range(truth.shape[-1]))
    np.testing.assert_allclose(model.arms.transitions, smoothed(model.counts, 0), atol=2e-3)


def test_counts_match_a_plain_loop_in_any_row_order():
    rng = np.random.default_rng(0)
    log = simulate(rng, regions(rng, groups=3), 30, 12).sample(fraction=0.7, shuffle=True, seed=0)
    states = {(unit, period): state for unit, period, state, *_ in log.rows()}
    expected = Counter(
        (group, action, state, states[unit, period + 1])
        for unit, period, state, action, group in log.rows()
        if (unit, period + 1) in states
    )
    model = fit(log, range(3))
    assert {cell: count for cell, count in np.ndenumerate(model.counts[:3]) if count} == expected
    assert np.array_equal(fit(log.reverse(), range(3)).arms.transitions, model.arms.transitions)


def steps(pairs, repeats=1):
    """A log of (state, action, next state), with a unit for each step."""
    rows = [
        row
        for unit, (state, action, outcome) in enumerate(pairs * repeats)
        for row in ((unit, 0, state, action, 0), (unit, 1, outcome, None, 0))
    ]
    return pl.DataFrame(rows, ["unit", "period", "state", "action", "group"], orient="row")


def test_unseen_rows_copy_the_destination_or_the_displacement():
    staying = [(state, 0, state) for state in range(10)]
    reset = fit(steps(staying + [(s, 1, 2) for s in (5, 6, 7, 8)], 10), range(10))
    assert reset.arms.transitions[0, 1, :, 2].min() > 0.95
    lifted = fit(steps(staying + [(s, 1, s + 2) for s in (0, 1, 2, 3)], 10), range(10))
    assert lifted.arms.transitions[0, 1, range(10), np.minimum(np.arange(2, 12), 9)].min() > 0.95


def test_displacement_spans_states_never_visited():
    visited = [0, 1, 2, 3, 4, 5, 6, 8]
    log = steps([(s, 0, s) for s in visited] + [(s, 1, s + 2) for s in (0, 1, 2, 6)], 10)
    acting = fit(log, visited).arms.transitions[0, 1]
    assert acting[3, 5] > 0.95
    assert acting[4, 6] > 0.95


def test_an_unseen_row_is_no_windfall():
    # The action does nothing where it was tried, and the worst state has never seen it.
    pairs = [(s, 0, s) for s in range(6)] + [(s, 1, s) for s in (3, 4, 5)]
    assert fit(steps(pairs, 10), range(6)).arms.transitions[0, 1, 0, 0] > 0.95


@pytest.mark.parametrize("names", [["well", "mild", "ill", "gone"], ["0", "1", "2", "3"]])
@pytest.mark.parametrize("groups", [1, 3])
def test_units_in_a_dead_end_are_not_chosen(names, groups):
    idle = [[0.8, 0.2, 0, 0], [0.1, 0.6, 0.3, 0], [0, 0.1, 0.7, 0.2], [0, 0, 0, 1]]
    call = [[0.95, 0.05, 0, 0], [0.6, 0.35, 0.05, 0], [0.4, 0.3, 0.25, 0.05], [0, 0, 0, 1]]
    log = simulate(np.random.default_rng(0), np.array([[idle, call]] * groups), 150, 15)
    log = log.with_columns(
        pl.col("action") * (pl.col("state") < 3), state=pl.Series(names).gather(log["state"])
    )
    model = rs.fit(log, rewards=dict(zip(names, [1, 0.6, 0.3, 0], strict=True)), group="group")
    chosen = rs.plan(model, budget=150).table.filter(action="1")
    assert set(chosen["state"]) >= set(names[1:3])
    assert names[3] not in chosen["state"]
    assert any(f'leave state "{names[3]}"' in note for note in model.notes)


WEARING = [(s, 0, min(s + jump, 9)) for s in range(10) for jump in (0, 0, 1)]


def test_a_reset_opens_the_last_state_of_wear():
    model = fit(steps(WEARING + [(s, 1, 0) for s in (4, 5, 6)], 20), range(10))
    assert model.arms.transitions[0, 1, 9, 0] > 0.95


def test_so_does_a_reset_that_sometimes_fails():
    tried = [(s, 1, after) for s in (3, 4, 5, 6) for after in (0, 0, 0, 0, s, s, s + 1)]
    assert fit(steps(WEARING + tried, 30), range(10)).arms.transitions[0, 1, 9, 0] > 0.3


def test_repairs_seen_only_after_failure_rank_worn_units_by_wear():
    log = steps([*WEARING, (9, 1, 0)], 60)
    model = rs.fit(log, rewards={state: -state for state in range(10)})
    assert (np.diff(rs.whittle(model.arms).values[0]) > 0).all()


def test_a_row_that_breaks_the_pattern_keeps_its_own_data():
    pairs = [(s, 0, s + 1) for s in range(30) if s != 12] + [(12, 0, 0)]
    assert fit(steps(pairs, 20), range(31)).arms.transitions[0, 0, 12, 0] > 0.9


def test_a_group_never_acted_on_gets_no_effect_from_differing():
    rng = np.random.default_rng(0)
    stays = rng.uniform(0.2, 0.9, (12, 2))
    idle = np.stack([stays, 1 - stays], axis=-1)
    truth = np.stack([idle, idle], axis=1)
    log = simulate(rng, truth, 2400, 10, chance=0.3)
    log = log.with_columns(pl.col("action") * (pl.col("group") > 0))
    moves = fit(log, range(2)).arms.transitions
    assert np.abs(moves[0, 1] - moves[0, 0]).max() < 0.06


def test_special_functions_match_scipy():
    x = np.geomspace(1e-100, 1e9, 500)
    np.testing.assert_allclose(special.log_gamma(x), gammaln(x), atol=1e-5, rtol=1e-12)
    np.testing.assert_allclose(special.digamma(x), digamma(x), atol=1e-5, rtol=1e-12)


@pytest.mark.parametrize("group", [None, "model"])
def test_bus_engines(shared_data, group):
    folder = shared_data / "bus_engines"
    model = rs.fit(folder / "log.csv", rewards=folder / "rewards.csv", group=group)
    idle, replace = model.counts.sum(axis=0)
    assert [idle.trace(offset) for offset in range(3)] == [7324, 7850, 108]
    assert replace[:, 0].sum() == replace.sum() == 124
    assert model.units.period == "1985-07"
    assert model.arms.transitions[:, 1, :, 0].min() > 0.999
    assert np.tril(np.triu(model.arms.transitions[:, 0]), 2).sum(axis=-1).min() > 0.99
    index = rs.whittle(model.arms, discount=0.999).values
    assert (np.diff(index) > 0).all()
    if group is None:
        assert np.argmax(index[0] > 0) in (68, 69)


@pytest.mark.parametrize(
    ("name", "states", "units", "steps"),
    [("heartsteps", 3, 37, 6901), ("ontario_bridges", 5, 2779, 2304)],
)
def test_other_real_logs(shared_data, name, states, units, steps):
    model = fit(shared_data / name / "log.csv", range(states), eligible="", pooling="groups")
    assert (model.arms.n_arms, model.counts.sum()) == (units, steps)


@pytest.mark.parametrize("states", [30, 80])
def test_thin_dense_rows_show_no_effect_of_their_own_noise(states):
    errors = []
    for seed in range(6):
        log = simulate(
            np.random.default_rng(seed),
            np.full((1, 2, states, states), 1 / states),
            states,
            11,
            0.3,
        )
        _, _, effect, low, high, _ = fit(log, range(states)).effects().row(0)
        errors.append(effect / (high - low) * 2 * 1.645)
    assert np.sqrt(np.mean(np.square(errors))) < 1.6
