import dataclasses
import logging

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import joint

import restive as rs
from restive._evaluation.intervals import controlled_mean
from restive._evaluation.starts import starts_of
from restive._fitted.units import Units
from restive._runtime.progress import activities

START = [0, 1, 2, 0]
HORIZON = 8


def small_problem(budget=1, actions=2, scale=1.0, **options):
    rng = np.random.default_rng(3)
    moves, rewards = rng.dirichlet(np.ones(3), (4, actions, 3)), rng.random((4, actions, 3))
    return rs.Problem(rs.Arms(moves, rewards * scale), budget, **options)


def paying_problem(pay, budget, **options):
    """Each arm pays its own amount when acted on, and its state does not matter."""
    rewards = [[[1, 3], [1 + amount, 3 + amount]] for amount in pay]
    return rs.Problem(rs.Arms(np.full((len(pay), 2, 2, 2), 0.5), rewards), budget, **options)


def row(comparison, label):
    return comparison.table.row(by_predicate=pl.col("policy") == label, named=True)


def interval(found, name):
    return found[f"{name}_low"], found[f"{name}_high"]


class First:
    def act(self, states):
        return np.broadcast_to(np.arange(states.shape[1]) == 0, states.shape).astype(int)


def test_intervals_are_students_on_the_simulated_runs():
    problem, names = small_problem(), ["random", "whittle", "idle"]
    made = rs.compare(problem, START, names, HORIZON, 60, seed=4)
    returns = {name: rs.simulate(problem, name, START, HORIZON, 60, 4).returns for name in names}
    found = row(made, "random")
    assert made.best == made.table["policy"][0] == "whittle"
    assert made.bound == pytest.approx(rs.bound(problem, START, HORIZON).value)
    assert found["return"] == returns["random"].mean()
    for name, test in {
        "return": stats.ttest_1samp(returns["random"], 0),
        "gain": stats.ttest_rel(returns["random"], returns["idle"]),
        "behind": stats.ttest_rel(returns["whittle"], returns["random"]),
    }.items():
        assert interval(found, name) == pytest.approx(tuple(test.confidence_interval()))


def test_intervals_cover_the_exact_values_as_often_as_they_claim():
    problem = small_problem()
    policy, at = rs.policy("myopic", problem), joint.all_states(problem).tolist().index(START)
    value = joint.policy_value(problem, policy, HORIZON)[at]
    idle = joint.policy_value(problem, rs.policy("idle", problem), HORIZON)[at]
    tries = [rs.compare(problem, START, policy, HORIZON, 30, seed) for seed in range(100)]
    bound, table = tries[0].bound, pl.concat(made.table for made in tries)
    assert tries[0].idle == pytest.approx(idle)
    truths = {"gain": value - idle, "gap": bound - value, "share": (value - idle) / (bound - idle)}
    for name, truth in truths.items():
        low, high = interval(table, name)
        assert ((low < truth) & (high > truth)).sum() >= 89
        assert (high - low).mean() / 2 == pytest.approx(2 * table[name].std(), rel=0.25)


def test_the_luck_correction_is_a_regression_intercept():
    control, noise = np.random.default_rng(0).normal(size=(2, 40))
    fitted = stats.linregress(control - 0.3, 2 * control + noise)
    expected = fitted.intercept, stats.t.ppf(0.975, 38) * fitted.intercept_stderr
    assert controlled_mean(2 * control + noise, control, 0.3) == pytest.approx(expected)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_shares_do_not_depend_on_the_reward_scale(scale):
    plain, scaled = (
        rs.compare(small_problem(scale=each), START, "myopic", HORIZON, 20) for each in (1, scale)
    )
    assert scaled.table["share"][0] == pytest.approx(plain.table["share"][0], rel=1e-5)


def test_a_sweep_prices_each_step_of_the_budget():
    problem = paying_problem([5, 3, 1, -1], 2, discount=1)
    made = rs.compare(problem, [0] * 4, ["idle", First(), "myopic"], 10, 20, budgets=[4, 0, 2, 2])
    sweep = made.sweep
    assert sweep["budget"].to_list() == [0, 2, 4]
    assert set(sweep["policy"]) == {"myopic"}
    for name, expected in {
        "gain": [0, 80, 90],
        "extra": [None, 80, 10],
        "extra_high": [None, 80, 10],
        "per_unit": [None, 40, 5],
        "share": [None, 1, 1],
    }.items():
        assert sweep[name].to_list() == pytest.approx(expected)
    assert row(made, "First")["share"] == pytest.approx(5 / 8)
    assert "62.5% ±0.0%" in repr(made)
    single = rs.compare(problem, [0] * 4, "myopic", 2, 2, budgets=[3])
    assert single.sweep["budget"].to_list() == [2, 3]


def test_forced_spending_can_lose_to_idling():
    problem = paying_problem([-1, -2], 1, discount=1, spend="exactly")
    made = rs.compare(problem, [0, 0], ["idle", "myopic"], 10, 20)
    assert made.best == "myopic"
    assert made.bound == pytest.approx(made.idle - 10)
    assert row(made, "idle")["behind"] == pytest.approx(-10)
    assert made.table["share"].null_count() == 2
    assert "earns less than idling" in repr(made)


@pytest.mark.parametrize(("pay", "budget"), [([-1, 0], 1), ([0, 0], 2), ([1, 2], 0)])
def test_a_bound_equal_to_idling_leaves_no_share(pay, budget):
    made = rs.compare(paying_problem(pay, budget), [0, 1], "myopic", 10, 20)
    assert made.table["share"].to_list() == [None]
    assert "No policy can beat idling" in repr(made)


@pytest.mark.parametrize(
    ("problem", "index"),
    [
        (small_problem(), {"whittle"}),
        (small_problem(2, actions=3, costs=(0, 1, 2)), set()),
        (rs.Problem(rs.classic.bernoulli([1, 2, 3, 4], pulls=1), 2), {"gittins"}),
    ],
)
def test_default_policies_are_those_that_apply(problem, index):
    labels = set(rs.compare(problem, START, horizon=3, runs=4).table["policy"])
    assert (
        labels
        == {"auto (optimal)", "lagrangian", "myopic", "round-robin", "random", "idle"} | index
    )


def test_the_status_names_the_policy_that_is_running():
    under_way, shown = [], set()

    class Watching(First):
        def act(self, states):
            shown.update(map(str, under_way))
            return super().act(states)

    token = activities.set(under_way)
    rs.compare(problem := small_problem(), START, {"a": "myopic", "b": Watching()}, 3, 4)
    activities.reset(token)
    assert f"Simulating b at a budget of {problem.budget}: 2 of 5" in shown


def test_labels_notes_and_progress(caplog):
    problem = small_problem()
    with caplog.at_level(logging.INFO, "restive"):
        made = rs.compare(problem, START, [First(), First(), rs.policy("myopic", problem)], 3, 4)
    assert list(made.returns) == ["First", "First 2", "myopic"]
    assert "Simulating First 2" in caplog.text
    mapped = rs.compare(problem, START, {"mine": First(), "usual": "whittle"}, 3, 4)
    assert list(mapped.returns) == ["mine", "usual"]
    close = rs.compare(problem, START, {"a": "whittle", "b": "optimal"}, 20, 10)
    assert "cannot tell" in close.notes[-1]
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.bound = 0


def units(last_state, gaps):
    ids = pl.Series([str(unit) for unit in range(len(gaps))])
    return Units(ids, np.array(last_state), np.array(gaps), ids, np.array([[1, 2, 1]]), None)


def test_unseen_units_start_where_the_model_puts_them():
    rng = np.random.default_rng(1)
    moves = [rng.dirichlet(np.ones(size), (2, size)) for size in (3, 2)]
    arms = rs.Arms(moves, [rng.random((2, size)) for size in (3, 2)], type_of=[0, 0, 0, 0, 1])
    known = units([2, 0, 1, -1, -1], [0, 2, 1, 0, 0])
    starts, notes = starts_of(arms, known, 8000, 0)
    idle, active = moves[0]
    seen = [np.eye(3)[2], active[0] @ idle, idle[1]]
    shares = (starts[..., np.newaxis] == np.arange(3)).mean(axis=0)
    np.testing.assert_allclose(shares, [*seen, np.mean(seen, axis=0), [0.5, 0.5, 0]], atol=0.02)

    problem = rs.Problem(arms, 1)
    made = rs.compare(problem, known, "myopic", 2, 50)
    same = starts_of(arms, known, 50, 0)[0]
    assert made.bound == pytest.approx(rs.bound(problem, same, 2).value)
    assert made.notes == tuple(notes)
    assert len(notes) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": []}, "policies is empty"),
        ({"policies": ["whitle"]}, 'Did you mean "whittle"'),
        ({"policies": 3}, "a name or an object"),
        ({"runs": 1}, "runs is 1"),
        ({"start": [0, 1]}, "start has shape"),
        ({"start": np.zeros((3, 4), int)}, "runs is 200"),
        ({"budgets": [1, -2]}, r"budgets\[1\] is -2"),
        ({"budgets": [1, 2], "policies": [First()]}, "given by name"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare(small_problem(), **{"start": START, **options})
