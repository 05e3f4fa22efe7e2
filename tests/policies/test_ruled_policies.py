"""Policies and bounds that allow for a cooldown and a longest wait."""

import numpy as np
import pytest
from support.calls import LOG, WORTH
from support.problems import one_state_arms, sparse_arms
from support.rule_oracles import best_value

import restive as rs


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
