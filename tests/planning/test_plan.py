import dataclasses
import tracemalloc
from collections import Counter

import numpy as np
import polars as pl
import pytest
from support.paths import SAMPLES

import restive as rs
from restive._fitted.expectation import expected_scores
from restive._fitted.units import Units
from restive._policies.belief_states import with_belief_states
from restive._solvers.bounds.augmentation import StateDistribution

# Acting leaves the moves as they are, so each state's index is just what acting adds.
WEAR = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
GAINS = [-1.0, 0.0, 4.0]


def units_of(states, gaps=None, actions=(), ids=None):
    gaps = np.zeros(len(states), np.int64) if gaps is None else np.asarray(gaps)
    return Units(
        ids=pl.Series(ids or [f"u{number}" for number in range(len(states))]),
        last_state=np.asarray(states),
        periods_since_seen=gaps,
        last_seen=pl.Series(100 - gaps).cast(pl.String).set(pl.Series(states) < 0, None),
        actions_since_seen=np.array(actions, np.int64).reshape(-1, 3),
        period="100",
    )


def wearing(states, type_of=None, **history):
    types = 1 if type_of is None else max(type_of) + 1
    arms = rs.Arms(
        [[WEAR, WEAR]] * types,
        [[[0, 0, 0], GAINS]] * types,
        type_of=type_of or [0] * len(states),
        state_labels=["new", "worn", "old"],
        action_labels=["leave", "fix"],
    )
    return rs.Model(arms, units_of(states, **history), notes=("From the fit.",))


def test_the_table_lists_every_unit_best_first():
    plan = rs.plan(wearing([0, 2, 1, 1], gaps=[0, 0, 0, 1]), budget=1)
    assert plan.table.drop("score").rows() == [
        (1, "u1", "old", "fix", "100"),
        (2, "u3", "worn", "leave", "99"),
        (3, "u2", "worn", "leave", "100"),
        (4, "u0", "new", "leave", "100"),
    ]
    assert plan.table.columns == ["rank", "unit", "state", "action", "score", "last_seen"]
    assert plan.table["score"].to_list() == pytest.approx([4, 2, 0, -1])
    assert (plan.chosen, plan.period, plan.notes[0]) == (("u1",), "100", "From the fit.")
    assert "1 unit last seen in an earlier period" in plan.notes[1]
    assert "act on 1 of 4 units" in repr(plan)
    assert "u1" in repr(plan)
    with pytest.raises(dataclasses.FrozenInstanceError):
        plan.chosen = ()


@pytest.mark.parametrize(
    ("states", "budget", "spend", "chosen", "note"),
    [
        ([0, 2, 1], 3, "at-most", ("u1",), "Only 1 unit is worth acting on"),
        ([0, 1], 1, "at-most", (), "No unit is worth acting on"),
        ([2], 9, "at-most", ("u0",), "there are no more"),
        ([0, 2, 1], 2, "exactly", ("u1", "u2"), "1 unit without a positive score"),
        ([0, 2, 1], 0, "at-most", (), "From the fit."),
    ],
)
def test_the_budget_and_its_note(states, budget, spend, chosen, note):
    plan = rs.plan(wearing(states), budget, spend=spend)
    assert plan.chosen == chosen
    assert note in plan.notes[-1]


def test_ties_follow_the_seed_and_not_the_order():
    ids = [f"u{number}" for number in range(8)]
    forward, backward = wearing([2] * 8, ids=ids), wearing([2] * 8, ids=ids[::-1])
    plans = [rs.plan(forward, 2, seed=seed) for seed in range(40)]
    assert {unit for plan in plans for unit in plan.chosen} == set(ids)
    for plan in plans[:5]:
        assert plan.table.equals(rs.plan(backward, 2, seed=plan.seed).table)
    assert "8 units tie at the edge of the budget, and the seed chose 2" in plans[0].notes[-1]
    # Pinned, so that a seed and a period keep giving the same list in later releases.
    assert plans[0].chosen == ("u2", "u5")


@pytest.mark.parametrize("method", ["auto", "whittle", "lagrangian", "random"])
@pytest.mark.parametrize("gap", [0, 1])
def test_ties_rotate_from_period_to_period(method, gap):
    model, calls = wearing([2] * 300, gaps=[gap] * 300), Counter()
    for week in range(52):
        units = dataclasses.replace(model.units, period=f"2024-W{week + 1:02}")
        plan = rs.plan(rs.Model(model.arms, units), 30, method=method)
        calls.update(plan.chosen)
    assert plan.chosen == rs.plan(rs.Model(model.arms, units), 30, method=method).chosen
    # A fair lot misses 300 × 0.9⁵², or about 1, and gives each unit about 5 calls.
    assert len(calls) >= 294
    assert max(calls.values()) <= 16


@pytest.mark.parametrize("method", ["optimal", "lp-update", "lagrangian"])
def test_ties_rotate_among_equal_units_that_have_types_of_their_own(method):
    model, called = wearing([2] * 4, type_of=[0, 1, 2, 3]), set()
    for week in range(25):
        units = dataclasses.replace(model.units, period=str(week))
        called.update(rs.plan(rs.Model(model.arms, units), 1, method=method).chosen)
    assert len(called) == 4


def test_ties_rotate_with_the_states_where_no_period_is_named():
    arms, rng = wearing([2] * 60).arms, np.random.default_rng(0)
    weeks = rng.choice([1, 2], (40, 60), p=[0.1, 0.9])
    called = {unit for week in weeks for unit in rs.plan(arms, 12, states=week).chosen}
    assert len(called) == 60


def test_the_summary_says_when_the_budget_was_only_the_default():
    model = wearing([2] * 60)
    assumed, given = rs.plan(model), rs.plan(model, 50)
    assert "the budget of 50 is only the default" in assumed.summary
    assert "default" not in given.summary
    assert assumed.table.equals(given.table)


def test_printed_results_spell_out_control_characters():
    model = wearing([2, 1], ids=["a\x1b[2J", "b"])
    model = dataclasses.replace(model, notes=("\x1b[2J",))
    compared = rs.compare(model.problem(1), [2, 1], {"\x1b[2J": "myopic"}, horizon=2, runs=2)
    for text in (repr(model), repr(rs.plan(model, 1)), repr(compared), compared.as_text()):
        assert "\x1b" not in text
        assert r"\x1b[2J" in text


@pytest.mark.parametrize(("types", "states"), [(2, 4), (150, 2), (3, 60)])
def test_carrying_matches_one_step_at_a_time(types, states):
    rng = np.random.default_rng(types)
    count = 300
    moves = rng.dirichlet(np.full(states, 0.2), (types, 3, states))
    moves[:, 0] = 0.1 * moves[:, 0] + 0.9 * np.eye(states)  # slow, so that every period counts
    type_of = rng.integers(types, size=count)
    arms = rs.Arms(moves, np.zeros((types, 3, states)), type_of=type_of)
    last, gaps = rng.integers(states, size=count), rng.choice([0, 1, 2, 3, 21], count)
    values = rng.normal(size=(types, states))
    recorded, wanted = [], []
    for unit, kind in enumerate(type_of):
        belief = np.eye(states)[last[unit]]
        for before in range(gaps[unit], 0, -1):
            action = rng.choice(3, p=[0.8, 0.1, 0.1])
            recorded += [(unit, before, action)] if action else []
            belief = belief @ moves[kind, action]
        wanted.append(belief @ values[kind])
    units = units_of(last, gaps, rng.permutation(recorded))
    np.testing.assert_allclose(expected_scores(arms, units, values), wanted, atol=1e-12)


def test_more_histories_than_a_block_holds():
    gaps = np.arange(1, 20_001)
    arms = rs.Arms([[[1 - 1e-4, 1e-4], [0, 1]]] * 2, np.zeros((2, 2)), type_of=0 * gaps)
    scores = expected_scores(arms, units_of(0 * gaps, gaps), np.array([[1.0, 0]]))
    np.testing.assert_allclose(scores, (1 - 1e-4) ** gaps, rtol=1e-9)


def test_a_huge_gap_reaches_the_stationary_mix():
    arms = rs.Arms([[[0.9, 0.1], [0.3, 0.7]]] * 2, np.zeros((2, 2)))
    scores = expected_scores(arms, units_of([1], [10**18]), np.array([[1.0, 0]]))
    assert scores == pytest.approx([0.75])


def test_carrying_keeps_equal_scores_equal():
    rng = np.random.default_rng(0)
    arms = rs.Arms(rng.dirichlet(np.ones(7), (2, 7)), np.zeros((2, 7)), type_of=[0] * 30)
    units = units_of([-1, *rng.integers(7, size=29)], range(30))
    assert set(expected_scores(arms, units, np.full((1, 7), 0.1))) == {0.1}


def test_an_infinite_index_counts_only_where_it_can_be_reached():
    model = wearing([0, 1, 0, 1], gaps=[1, 1, 2, 0])
    scores = expected_scores(model.arms, model.units, np.array([[1, 3, np.inf]]))
    assert scores.tolist() == [2, np.inf, np.inf, 3]
    scores = expected_scores(model.arms, model.units, np.array([[1, -np.inf, np.inf]]))
    assert scores.tolist() == [-np.inf, 0, -np.inf, -np.inf]


def test_a_unit_never_seen_is_like_its_group_or_else_last():
    plan = rs.plan(wearing([-1, 0, 2, -1, 0], type_of=[0, 1, 1, 1, 2]), budget=5)
    assert plan.chosen == ("u2", "u3")
    assert plan.table.row(1) == (2, "u3", "1", None, "fix", pytest.approx(1.5), None)
    assert plan.table.row(4) == (5, "u0", "0", None, "leave", None, None)
    assert sum("never seen" in note for note in plan.notes) == 2


def test_memory_does_not_grow_as_units_times_states():
    count, states = 50_000, 400
    rng = np.random.default_rng(0)
    arms = rs.Arms([np.eye(states)] * 2, np.zeros((2, states)), type_of=np.zeros(count))
    units = units_of(rng.integers(states, size=count), rng.integers(2, size=count))
    tracemalloc.start()
    expected_scores(arms, units, np.ones((1, states)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < count * states * 8 / 10


def test_a_type_with_no_index_is_named_unless_no_unit_has_it():
    model = rs.load(SAMPLES / "not_indexable.json")
    plan = rs.plan(model, method="whittle")
    assert 'no Whittle index for arm type "odd"' in plan.notes[0]
    assert plan.table["score"].is_finite().all()
    arms = rs.Arms(model.arms.transitions, model.arms.rewards, type_of=[0, 0])
    plan = rs.plan(rs.Model(arms, model.units), method="whittle")
    assert plan.table["score"].to_list() == pytest.approx([2, 2])
    assert "Whittle" not in "".join(plan.notes)


def test_arrays_go_to_a_plan_and_its_bound():
    rng = np.random.default_rng(0)
    arms = rs.Arms(rng.dirichlet([1, 1], (50, 2, 2)), rng.random((50, 2, 2)))
    states = rng.integers(2, size=50)
    plan = rs.plan(arms, 5, states=states, method="whittle")
    best_first = np.argsort(-rs.whittle(arms).values[np.arange(50), states])
    assert plan.table["unit"].to_list() == list(map(str, best_first))
    assert plan.table["group"].to_list() == [arms.type_labels[arm] for arm in best_first]
    assert plan.bound == rs.bound(rs.Problem(arms, 5), states)


def test_hidden_arms_are_planned_from_beliefs():
    arms = rs.Arms.rested(np.eye(2), [0, 1], emissions=np.eye(2), type_of=[0, 0, 0])
    assert rs.plan(arms, 1, states=[[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]]).chosen == ("1",)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("log.csv", {}, r"restive\.fit\(log\)"),
        (wearing([0]).arms, {}, "no units"),
        (wearing([0]), {"states": [0]}, "states of their own"),
        (wearing([0]).arms, {"states": [[0], [1]]}, "one for each arm"),
        (wearing([0]).arms, {"states": [3]}, "Use a state from 0 to 2"),
        (wearing([3]), {}, "Use a state from 0 to 2"),
        (wearing([0], gaps=[1], actions=[(0, 1, 2)]), {}, "history"),
        (wearing([0]), {"budget": -1}, "budget is -1"),
        (wearing([0]), {"budget": 2, "spend": "exactly"}, "exactly 2"),
        (wearing([0]), {"discount": 1.5}, "discount is 1.5"),
        (wearing([0]), {"method": "best"}, "Choose one of 'auto'"),
        (wearing([0], gaps=[1]), {"method": "optimal"}, "every unit's state"),
        (wearing([0]), {"costs": {"fax": 2}}, 'Did you mean "fix"'),
        (wearing([0]), {"costs": {"leave": 2}}, "idle action"),
        (wearing([0]), {"seed": 0.5}, "seed is 0.5"),
    ],
)
def test_bad_input_is_refused(model, options, cause):
    with pytest.raises(rs.InputError, match=cause):
        rs.plan(model, **options)


@pytest.mark.parametrize("method", ["optimal", "lp-update", "lagrangian", "myopic"])
def test_every_method_spends_on_actions_with_costs(method):
    arms = rs.Arms(
        [WEAR] * 3,
        [[0, 0, 0], [-1, 2, 3], [-1, 1, 8]],
        type_of=[0] * 4,
        action_labels=["leave", "call", "visit"],
    )
    plan = rs.plan(rs.Model(arms, units_of([1, 2, 0, 2])), 5, method=method, costs={"Visit": 3})
    assert plan.method == method
    assert plan.table["action"].to_list() == ["visit", "call", "call", "leave"]
    assert plan.table["score"].to_list() == pytest.approx([8, 3, 2, -1])


@pytest.mark.parametrize("method", ["optimal", "lp-update", "lagrangian", "whittle"])
def test_no_method_depends_on_the_order_of_the_units(method):
    rng = np.random.default_rng(1)
    dynamics = rng.dirichlet(np.ones(2), (2, 2, 2)), rng.random((2, 2, 2))
    types, states, plans = rng.integers(2, size=7), rng.integers(2, size=7), []
    for order in (np.arange(7), rng.permutation(7)):
        units = units_of(states[order], ids=[f"u{number}" for number in order])
        model = rs.Model(rs.Arms(*dynamics, type_of=types[order]), units)
        plans.append(rs.plan(model, 3, method=method, spend="exactly").table.drop("score"))
    assert plans[0].equals(plans[1])


@pytest.mark.parametrize("stale", [0, 1, 10, 120])
def test_lp_update_still_holds_units_back_when_some_are_stale(stale):
    # Starting a unit (state 0) takes 1 of the budget, and pays only if it is served in the next
    # period (state 1), which takes 2. So 21 keeps up a flow of 7, where a ranking would start 21.
    done = [0, 0, 0.5, 0.5]
    stay, start = [[1, 0, 0, 0], done, done, done], [[0, 1, 0, 0], done, done, done]
    rewards = [[0, 0, 0, 0], [-1, -1, -1, -1], [-5, 10, -5, -5]]
    arms = rs.Arms([stay, start, stay], rewards, type_of=[0] * 120)
    states, gaps = [0] * 110 + [2] * 10, [0] * (120 - stale) + [1] * stale
    model = rs.Model(arms, units_of(states, gaps))
    plan = rs.plan(model, 21, method="lp-update", costs={"1": 1, "2": 2})
    assert len(plan.chosen) == 7


@pytest.mark.parametrize("histories", [1, 60])
def test_lp_update_plans_a_stale_unit_as_a_state_that_mixes_the_others(histories):
    rng, count = np.random.default_rng(histories), 200
    moves, rewards = rng.dirichlet(np.full(4, 0.3), (2, 4)), rng.random((2, 4))
    moves[0] = 0.1 * moves[0] + 0.9 * np.eye(4)
    last, gaps = rng.integers(4, size=count), rng.integers(histories + 1, size=count)
    model = rs.Model(rs.Arms(moves, rewards, type_of=[0] * count), units_of(last, gaps))
    beliefs = np.array(
        [np.linalg.matrix_power(moves[0], g)[s] for s, g in zip(last, gaps, strict=True)]
    )
    arms, states = with_belief_states(
        model.arms, StateDistribution(*beliefs.nonzero(), beliefs[beliefs > 0])
    )
    found = arms.transitions[arms.type_of, :, states]
    np.testing.assert_allclose(found[..., :4], np.einsum("ns,asj->naj", beliefs, moves), atol=1e-12)
    np.testing.assert_allclose(arms.rewards[arms.type_of, :, states], beliefs @ rewards.T)
    # A belief's score is the mean of its states' scores.
    scores = dict(rs.plan(model, 20, method="lp-update").table.select("unit", "score").iter_rows())
    scores = np.array([scores[unit] for unit in model.units.ids])
    np.testing.assert_allclose(beliefs @ np.linalg.lstsq(beliefs, scores)[0], scores, atol=1e-9)


def test_the_bound_starts_from_where_the_units_may_be():
    # The unit seen a period ago is new or worn, with equal chances.
    plan = rs.plan(wearing([2, 0], gaps=[0, 1]), budget=1)
    problem = rs.Problem(wearing([2, 0]).arms, 1)
    assert plan.bound.value == pytest.approx(rs.bound(problem, [[2, 0], [2, 1]]).value)
