"""Rules, against checks and searches that share no code with ours."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import joint
from support.belief_trees import random_arms
from support.problems import one_state_arms, sparse_arms
from support.rule_oracles import best_value, first_clocks, next_clocks

import restive as rs

NAMES = ["auto", "random", "round-robin", "myopic", "whittle", "lagrangian", "lp-update", "optimal"]


def random_rules(rng, arms):
    cooldown = int(rng.integers(3))
    return rs.Rules(
        eligible=rng.random(arms) < 0.85,
        cooldown=cooldown,
        longest_wait=[None, int(rng.integers(cooldown, 6))][int(rng.random() < 0.7)],
        groups=np.arange(arms) % 3,
        group_budgets={g: int(rng.integers(1, 3)) for g in range(3) if rng.random() < 0.4},
        waited=rng.integers(4, size=arms),
        acted_before=rng.random(arms) < 0.7,
    )


def assert_kept(problem, runs):
    spent = np.take(problem.costs, runs.actions).sum(axis=-1)
    assert problem.budget * (problem.spend == "exactly") <= spent.min()
    assert spent.max() <= problem.budget
    for actions in runs.actions:
        clocks = first_clocks(problem.rules)
        for taken in actions:
            clocks = next_clocks(problem.rules, problem.costs, clocks, taken)
            assert clocks is not None


def can_hold(plain, rules):
    """Whether the clocks can be brought round to where they have been before."""
    vectors, path = joint.feasible_actions(plain), set()

    @cache
    def lasts(clocks):
        path.add(clocks)
        after = (next_clocks(rules, plain.costs, clocks, vector) for vector in vectors)
        if any(each in path or lasts(each) for each in after if each):
            return True
        path.remove(clocks)
        return False

    return lasts(first_clocks(rules))


def feasible_problem(rng, arms, budget, **terms):
    while True:
        try:
            return rs.Problem(arms, budget, rules=random_rules(rng, arms.n_arms), **terms)
        except rs.InputError:
            continue


def tight_rules(rng, arms, dearest):
    cooldown = int(rng.integers(3))
    return rs.Rules(
        eligible=rng.random(arms) < 0.95,
        cooldown=cooldown,
        longest_wait=cooldown + int(rng.integers(3)) if rng.random() < 0.7 else None,
        groups=np.arange(arms) % 2,
        group_budgets={g: int(rng.integers(dearest + 1)) + 1 for g in (0, 1) if rng.random() < 0.4},
        waited=rng.integers(cooldown + 2, size=arms),
        acted_before=rng.random(arms) < 0.6,
    )


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize("costs", [(0, 1), (0, 1, 3), (0, 2, 3)], ids=str)
def test_rules_are_refused_just_when_they_cannot_hold(costs, spend):
    rng, verdicts, count = np.random.default_rng(0), set(), 8 - len(costs)
    arms = sparse_arms(rng, count, 2, len(costs))
    for _ in range(50):
        plain = rs.Problem(arms, int(rng.integers(3)) + costs[1], spend=spend, costs=costs)
        rules = tight_rules(rng, count, costs[-1])
        verdicts.add(possible := can_hold(plain, rules))
        try:
            problem = replace(plain, rules=rules)
        except rs.InputError:
            assert not possible
        else:
            assert possible
            for name in ("myopic", "random"):
                runs = rs.simulate(problem, name, [0] * count, 12, 3, trajectories=True)
                assert_kept(problem, runs)
    assert verdicts == {True, False}


def test_a_small_group_is_not_used_up_before_an_exact_budget_needs_it():
    gains = np.array([1] * 12 + [9] * 3)
    rules = rs.Rules(cooldown=2, groups=np.arange(15) // 12, group_budgets={0: 2})
    problem = rs.Problem(one_state_arms(gains), 3, spend="exactly", rules=rules)
    runs = rs.simulate(problem, "myopic", [0] * 15, 3, 1, trajectories=True)
    assert_array_equal(runs.actions[0, :, 12:].sum(axis=1), [1, 1, 1])


@pytest.mark.parametrize("costs", [(0, 1), (0, 1, 2)], ids=str)
def test_the_runs_do_not_depend_on_the_threads(costs, monkeypatch):
    rng, found = np.random.default_rng(5), []
    rules = replace(random_rules(rng, 300), longest_wait=14, group_budgets={0: 9})
    arms = sparse_arms(rng, 300, 3, len(costs))
    problem = rs.Problem(arms, 30, costs=costs, rules=rules)
    for threads in "13":
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        found.append(rs.simulate(problem, "myopic", [0] * 300, 16, 240 // costs[-1] ** 3).rewards)
    assert_array_equal(*found)
    assert_kept(problem, rs.simulate(problem, "myopic", [0] * 300, 30, 1, trajectories=True))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("costs", [(0, 1), (0, 1, 2)], ids=str)
def test_every_policy_keeps_to_the_rules(name, costs):
    rng = np.random.default_rng(len(costs))
    for _ in range(0 if (name, len(costs)) == ("whittle", 3) else 3):
        problem = feasible_problem(rng, sparse_arms(rng, 5, 2, len(costs)), 2, costs=costs)
        runs = rs.simulate(problem, name, np.zeros(5, int), 10, 3, trajectories=True)
        assert_kept(problem, runs)
        assert_array_equal(rs.policy(name, problem).act(np.zeros(5, int)), runs.actions[0, 0])


@pytest.mark.parametrize("name", ["whittle", "myopic", "lp-update", "round-robin", "attention"])
def test_hidden_arms_and_trained_policies_keep_to_them_too(name):
    rng = np.random.default_rng(1)
    arms = random_arms(rng, [2], silent_idle=True, type_of=[0] * 5)
    problem = feasible_problem(rng, arms.observed if name == "attention" else arms, 2)
    policy = rs.policy(name, problem, **({"steps": 3} if name == "attention" else {}))
    assert_kept(problem, rs.simulate(problem, policy, [0] * 5, 4, 2, trajectories=True))


def test_an_exact_budget_is_spent_within_the_rules():
    rng = np.random.default_rng(2)
    rules = replace(random_rules(rng, 30), cooldown=2, longest_wait=8, group_budgets={0: 1, 1: 2})
    for costs, name in product([(0, 1), (0, 1, 2)], ["myopic", "random"]):
        rules = replace(rules, waited=np.full(30, 2), longest_wait=14)
        arms = sparse_arms(rng, 30, 2, len(costs))
        problem = rs.Problem(arms, 4, spend="exactly", costs=costs, rules=rules)
        assert_kept(problem, rs.simulate(problem, name, [0] * 30, 40, 3, trajectories=True))


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_holds_and_is_tighter(seed):
    rng = np.random.default_rng(seed)
    arms = sparse_arms(rng, 2, 2, 2 + seed % 2, type_of=[0, 1, 0, 1])
    problem = feasible_problem(rng, arms, 2, discount=0.9)
    states = joint.all_states(problem)
    upper = rs.bound(problem, states, 5).value
    assert best_value(problem, 5).mean() <= upper + 1e-9
    assert upper <= rs.bound(problem.without_rules(), states, 5).value + 1e-6


def test_the_bound_is_exact_where_only_the_rules_bind():
    arms = sparse_arms(np.random.default_rng(0), 3, 3)
    rules = rs.Rules(eligible=[1, 1, 0], cooldown=2, waited=[0, 5, 1], acted_before=[1, 1, 1])
    problem = rs.Problem(arms, 3, rules=rules)
    exact = best_value(problem, 6)[0]
    assert rs.bound(problem, [0, 0, 0], 6).value == pytest.approx(exact)
    assert exact < rs.bound(problem.without_rules(), [0, 0, 0], 6).value - 0.1


def by_reward(gains, budget, **rules):
    problem = rs.Problem(one_state_arms(gains), budget, rules=rs.Rules(**rules))
    return np.flatnonzero(rs.policy("myopic", problem).act([0] * len(gains))).tolist()


def test_the_best_that_the_rules_allow_are_chosen():
    gains = [6, 5, 4, 3, 2, -1]
    assert by_reward(gains, 2, eligible=[0, 1, 0, 1, 1, 1]) == [1, 3]
    assert by_reward(gains, 2, cooldown=2, waited=[1, 2, 0, 9, 9, 9]) == [1, 3]
    assert by_reward(gains, 2, cooldown=2) == [0, 1]
    assert by_reward(gains, 3, groups=[*"aaabbb"], group_budgets={"A": 1}) == [0, 3, 4]
    assert by_reward(gains, 2, longest_wait=9, waited=[0, 0, 0, 0, 8, 9]) == [0, 5]
    # Three fall due next period, which has two places, so the best of them goes now.
    assert by_reward(gains, 2, longest_wait=9, waited=[0, 0, 0, 8, 8, 8]) == [0, 3]


def test_the_scale_of_the_scores_does_not_matter():
    for scale in (1e-200, 1e90):
        gains = np.array([1, 3, 2, -1e9, 4]) * scale
        assert by_reward(gains, 3, longest_wait=5, waited=[0, 0, 0, 5, 0]) == [1, 3, 4]


def test_a_policy_of_ones_own_is_held_to_the_rules():
    class First:
        def act(self, states):
            return np.arange(6) < np.full((len(states), 1), 2)

    class Asking:
        def act(self, states, allowed):
            return allowed & (allowed.cumsum(axis=1) <= 2)

    rules = replace(random_rules(np.random.default_rng(0), 6), eligible=np.ones(6, bool))
    rules = replace(rules, cooldown=1, longest_wait=7, group_budgets={})
    problem = rs.Problem(sparse_arms(np.random.default_rng(0), 6, 2), 2, rules=rules)
    first, asking = (
        rs.simulate(problem, own, [0] * 6, 20, 2, trajectories=True) for own in (First(), Asking())
    )
    assert_kept(problem, first)
    assert_kept(problem, asking)
    assert first.actions.sum() < asking.actions.sum() == 80


@pytest.mark.parametrize(
    ("rules", "spend", "message"),
    [
        ({"cooldown": 6, "longest_wait": 5}, "at-most", "conflicts with the cooldown of 6"),
        ({"longest_wait": 3}, "at-most", "with the budget of 2: .* wait to 4 or more"),
        ({"longest_wait": 6, "waited": 6}, "at-most", "10 have already waited .* to 10 or more"),
        ({"longest_wait": 8, "group_budgets": {"0": 1}}, "at-most", 'budget of 1 for group "0"'),
        ({"longest_wait": 99, "group_budgets": {"0": 0}}, "at-most", r"Raise that budget\."),
        ({"eligible": np.arange(10) < 1}, "exactly", "eligibility: only 1 unit"),
        ({"cooldown": 5}, "exactly", "10 units are too few to take turns"),
        ({"cooldown": 1, "waited": 0}, "exactly", "only 0 units may be acted on now"),
        ({"group_budgets": {"0": 1}}, "exactly", "with the groups' budgets"),
        (
            {"cooldown": 3, "waited": [9] * 3 + [0] * 7},
            "exactly",
            "with the cooldown of 3: the 10 eligible units cannot",
        ),
        (
            {"cooldown": 5, "longest_wait": 5, "waited": [0] * 3 + [1, 1, 2, 2, 3, 3, 4]},
            "at-most",
            "with the cooldown of 5 and the budget of 2: .* to 6 or more",
        ),
        ({"group_budgets": {"north": 1}}, "at-most", 'no group "north"'),
        ({"eligible": [2] * 10}, "at-most", "not a list of arms"),
        ({"eligible": [1]}, "at-most", "one for each of 10 arms"),
        ({"cooldown": -1}, "at-most", "cooldown is -1"),
    ],
)
def test_conflicts_and_mistakes_are_named(rules, spend, message):
    arms = sparse_arms(np.random.default_rng(0), 1, 2, type_of=[0] * 10)
    with pytest.raises(rs.InputError, match=message):
        rs.Problem(arms, 2, spend=spend, rules=rs.Rules(**rules))


def test_compare_under_a_longest_wait():
    arms = sparse_arms(np.random.default_rng(3), 12, 3)
    problem = rs.Problem(arms, 3, rules=rs.Rules(cooldown=1, longest_wait=5))
    made = rs.compare(problem, [0] * 12, horizon=15, runs=40, budgets=[2, 3])
    assert made.best != "idle"
    assert (made.table["gap_high"] > 0).all()
    assert any("longest wait" in note for note in made.notes)
    with pytest.raises(rs.InputError, match="does not take rules"):
        rs.optimum(problem)


def test_rules_too_large_to_prove_are_still_never_broken_in_silence(monkeypatch):
    arms = one_state_arms([1] * 10)
    rules = rs.Rules(cooldown=3, waited=[9] * 3 + [0] * 7)
    monkeypatch.setattr("restive._core.timetable._MOST_CELLS", 0)
    with pytest.raises(rs.InputError, match="Period 1: Spending exactly 2 conflicts"):
        rs.simulate(rs.Problem(arms, 2, spend="exactly", rules=rules), "myopic", [0] * 10)
    rules = rs.Rules(cooldown=5, longest_wait=5, waited=[0] * 3 + [1, 1, 2, 2, 3, 3, 4])
    with pytest.raises(rs.InputError, match="Period 5: The longest wait of 5 conflicts"):
        rs.simulate(rs.Problem(arms, 2, rules=rules), "myopic", [0] * 10)
