"""Policies and bounds that allow for a cooldown and a longest wait."""

import numpy as np
import pytest
from support.calls import LOG, WORTH
from support.problems import one_state_arms, sparse_arms
from support.rule_oracles import best_value

import restive as rs
from restive._solvers.bounds.augmentation import Clock, StateDistribution, augmented
from restive._solvers.bounds.relaxation import Relaxation, Scaled


@pytest.mark.parametrize("cooldown", [0, 2])
def test_the_bound_is_exact_where_only_the_clocks_bind(cooldown):
    arms = sparse_arms(np.random.default_rng(1), 3, 3)
    rules = {"eligible": [1, 1, 1], "cooldown": cooldown, "waited": [0, 5, 1]}
    rules["acted_before"] = [0, 1, 1]
    problem = rs.Problem(arms, 3, rules=rs.Rules(**rules, longest_wait=2))
    exact = best_value(problem, 7)[0]
    assert rs.bound(problem, [0, 0, 0], 7).value == pytest.approx(exact)
    assert exact < rs.bound(rs.Problem(arms, 3, rules=rs.Rules(**rules)), [0, 0, 0], 7).value - 0.1


def test_auto_does_not_start_a_cooldown_just_before_a_better_chance():
    cycle = np.roll(np.eye(2), 1, axis=1)
    arms = rs.Arms([cycle, cycle], [[0, 0], [1, 10]])
    problem = rs.Problem(arms, 1, discount=0.9, rules=rs.Rules(cooldown=1))
    earned = {
        name: rs.simulate(problem, name, [0], 4, 1).rewards[0] for name in ("auto", "whittle")
    }
    assert earned["auto"].tolist() == [0, 10, 0, 10]
    assert earned["whittle"].tolist() == [1, 0, 1, 0]


def test_auto_puts_off_a_costly_action_until_it_is_due():
    problem = rs.Problem(one_state_arms([-1, 2]), 1, rules=rs.Rules(longest_wait=3))
    runs = rs.simulate(problem, "auto", [0, 0], 8, 1, trajectories=True)
    assert runs.actions[0, :, 0].tolist() == [0, 0, 0, 1] * 2


def test_auto_comes_nearer_the_bound_than_an_index_that_ignores_the_clocks():
    rng = np.random.default_rng(4)
    arms = sparse_arms(rng, 3, 3, type_of=np.arange(120) % 3)
    problem = rs.Problem(arms, 12, rules=rs.Rules(cooldown=2, longest_wait=12))
    made = rs.compare(problem, [0] * 120, {"a": "auto", "w": "whittle"}, horizon=30, runs=60)
    assert made.best == "a"
    assert made.table["behind_low"][1] > 0
    assert (made.table["gap_high"] > 0).all()


@pytest.mark.parametrize("discount", [0.9, 0.9999])
@pytest.mark.parametrize(
    ("costs", "spend"), [((0, 1), "at-most"), ((0, 1, 2), "at-most"), ((0, 1), "exactly")]
)
@pytest.mark.parametrize(("cooldown", "wait"), [(0, 7), (3, None), (2, 8)])
def test_scores_match_arms_that_carry_their_clocks(cooldown, wait, costs, spend, discount):
    rng, count = np.random.default_rng(cooldown), 40
    moves = rng.dirichlet(np.ones(3), (count, len(costs), 3))
    rewards = rng.random((count, len(costs), 3))
    rewards[:, 1:] -= spend == "exactly"  # so that the price is negative
    arms, states = rs.Arms(moves, rewards), rng.integers(3, size=count)
    rules = rs.Rules(cooldown=cooldown, longest_wait=wait, waited=np.arange(count) % 6)
    problem = rs.Problem(arms, 7, costs=costs, spend=spend, discount=discount, rules=rules)
    clock, waits = Clock(cooldown, wait), problem.constraints.first_waits
    start = StateDistribution(np.arange(count), states, np.ones(count))
    whole, counts = augmented(problem, problem.constraints, clock, start, np.ones(count, bool))
    scaled = Scaled.of(whole)
    table = scaled.advantages(Relaxation(scaled, counts, discount).values(), discount)
    wanted = table[np.arange(count), :, states * clock.stages + clock.stage_of(waits)]
    [found] = rs.policy("auto", problem, start=states).preferences(states[np.newaxis], waits)
    free = waits.resting == 0
    np.testing.assert_allclose(found[free], wanted[free], atol=1e-5)


@pytest.mark.parametrize(("cooldown", "wait"), [(0, 12), (8, None), (2, 40)])
def test_thousands_of_types_gain_as_much_as_the_three_that_they_resemble(cooldown, wait):
    rng, count = np.random.default_rng(1), 3000
    moves, kinds = rng.dirichlet(np.ones(3), (3, 2, 3)), np.arange(count) % 3
    rewards, start = np.tile([0, 0.5, 1], (3, 2, 1)), np.zeros(count, int)
    own = 0.999 * moves[kinds] + 0.001 * rng.dirichlet(np.ones(3), (count, 2, 3))
    rules = rs.Rules(cooldown=cooldown, longest_wait=wait, waited=np.arange(count) % 10)
    gains = []
    for arms in (rs.Arms(moves, rewards, type_of=kinds), rs.Arms(own, rewards[kinds])):
        problem = rs.Problem(arms, 300, rules=rules)
        auto, idle = (rs.simulate(problem, name, start, 60, 8).returns for name in ("auto", "idle"))
        gains.append((auto - idle).mean())
    assert gains[1] == pytest.approx(gains[0], rel=0.05)


def test_an_action_with_no_effect_is_put_off_until_it_is_due():
    moves = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    arms = rs.Arms([moves, moves], [[0, 1, 2]] * 2, type_of=[0] * 3)
    rules = rs.Rules(longest_wait=4, waited=[0, 4, 2])
    assert rs.plan(arms, 3, states=[0, 1, 2], rules=rules).chosen == ("1",)


def test_hidden_arms_are_scored_by_their_waits_too():
    seen = sparse_arms(np.random.default_rng(4), 1, 2, type_of=[0] * 12)
    hidden = rs.Arms(seen.transitions, seen.rewards, emissions=np.eye(2), type_of=seen.type_of)
    rules = rs.Rules(longest_wait=6, waited=np.arange(12) // 2)
    scores = rs.policy("auto", rs.Problem(hidden, 2, rules=rules)).scores(np.full((12, 2), 0.5))
    assert scores[-1, 1] > scores[0, 1] + 1e-3  # acting near the deadline saves a forced turn


def test_a_wait_too_long_to_plan_for_is_named():
    rules = rs.Rules(longest_wait=10**6)
    plan = rs.plan(one_state_arms([1, 2]), 1, states=[0, 0], rules=rules)
    assert plan.chosen == ("1",)
    assert "longest wait of 1,000,000 is kept to" in plan.notes[0]


def test_a_plan_scores_by_wait_as_the_policy_acts():
    model = rs.fit(LOG, rewards=WORTH)
    model = model.with_roster(model.units.ids.filter(model.units.periods_since_seen == 0))
    rules = rs.Rules(cooldown=1, longest_wait=14)
    policy = rs.policy("auto", model.problem(15, rules=rules), start=model.units.last_state)
    waits = policy.problem.constraints.first_waits
    [gains] = policy.preferences(model.units.last_state[np.newaxis], waits)
    scores = dict(rs.plan(model, 15, rules=rules).table.select("unit", "score").iter_rows())
    assert [scores[unit] for unit in model.units.ids] == pytest.approx(gains[:, 1])
    assert len(set(scores.values())) > model.arms.n_states
    assert abs(gains).max() < 10  # the fine for idling when due is no part of a score


def test_compare_blames_the_longest_wait_for_a_loss():
    problem = rs.Problem(one_state_arms([-1, -2]), 1, rules=rs.Rules(longest_wait=3))
    notes = rs.compare(problem, [0, 0], ["auto"], horizon=8, runs=2).notes
    assert any("keep to the longest wait earns less than idling" in note for note in notes)


@pytest.mark.parametrize("name", ["lagrangian", "lp-update"])
@pytest.mark.parametrize("costs", [(0, 1), (0, 1, 2)], ids=str)
def test_arms_that_are_not_eligible_might_as_well_be_absent(name, costs):
    rng = np.random.default_rng(0)
    arms = sparse_arms(rng, 2, 4, len(costs), type_of=np.arange(120) % 2)
    among = np.arange(120) >= 90
    ruled = rs.Problem(arms, 9, costs=costs, rules=rs.Rules(eligible=among))
    alone = rs.Problem(arms.with_types(arms.type_of[among]), 9, costs=costs)
    states = rng.integers(4, size=(12, 120))
    actions = (
        rs.policy(name, ruled).act(states)[:, among],
        rs.policy(name, alone).act(states[:, among]),
    )
    cells = (arms.type_of * 4 + states)[:, among] * len(costs)
    assert np.array_equal(*(np.sort(cells + each) for each in actions))


@pytest.mark.parametrize("rules", [{"eligible": [1, 1, 0]}, {"cooldown": 1, "waited": [1, 1, 0]}])
def test_the_bound_does_not_spend_an_exact_budget_on_forbidden_actions(rules):
    problem = rs.Problem(one_state_arms([-1] * 3), 1, spend="exactly", rules=rs.Rules(**rules))
    assert rs.bound(problem, [0, 0, 0]).value == pytest.approx(-20)
