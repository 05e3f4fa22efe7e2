"""`choose` against enumeration, plain dynamic programming and sorting."""

from itertools import product

import numpy as np
import pytest

import restive as rs
from restive._policies.selection import choose

SPENDS = ("at-most", "exactly")


def problem_for(arms, budget, costs, spend):
    stay = np.ones((len(costs), 1, 1))
    population = rs.Arms(stay, np.zeros((len(costs), 1)), type_of=np.zeros(arms, int))
    return rs.Problem(population, budget, spend=spend, costs=costs)


def feasible_problem(random, arms, costs, spend):
    budget = np.array(costs)[random.integers(len(costs), size=arms)].sum()
    return problem_for(arms, budget, costs, spend)


def with_idle(advantages):
    return np.insert(np.array(advantages, float), 0, 0, axis=-1)


def chosen(problem, advantages, keys=None):
    """The actions and their advantages, after checking the budget."""
    keys = np.arange(problem.arms.n_arms) if keys is None else keys
    actions = choose(problem, advantages, np.array(keys, np.uint64))
    gains = np.take_along_axis(advantages, actions[..., None], axis=-1)[..., 0]
    spent = np.array(problem.costs)[actions].sum(axis=1)
    if problem.spend == "exactly":
        assert (spent == problem.budget).all()
    else:
        assert (spent <= problem.budget).all()
        assert (gains[actions > 0] > 0).all()
    return actions, gains


def best_total(problem, advantages):
    best = np.full(problem.budget + 1, -np.inf)
    best[0] = 0
    for values in advantages:
        shifted = [np.r_[np.full(cost, -np.inf), best][: len(best)] for cost in problem.costs]
        best = (np.array(shifted) + values[:, None]).max(axis=0)
    return best[-1] if problem.spend == "exactly" else best.max()


@pytest.mark.parametrize("spend", SPENDS)
def test_one_cost_takes_the_top_of_a_sort(spend):
    random = np.random.default_rng(0)
    for budget in range(13):
        scores = random.choice([-np.inf, -1, -0.0, 0, 1e-320, 1, 2, np.inf], (20, 12))
        keys = random.permutation(12)
        actions, _ = chosen(
            problem_for(12, budget, (0, 1), spend), with_idle(scores[..., None]), keys
        )
        for row, own in zip(actions, scores, strict=True):
            top = sorted(range(12), key=lambda arm: (-own[arm], keys[arm]))[:budget]
            assert set(np.flatnonzero(row)) == {a for a in top if spend == "exactly" or own[a] > 0}


@pytest.mark.parametrize("spend", SPENDS)
@pytest.mark.parametrize(
    "costs", [(0, 2, 2), (0, 1, 2), (0, 3, 2), (0, 4, 6), (0, 1, 3, 3), (0, 2, 5, 1)], ids=str
)
def test_small_costs_are_packed_exactly_at_any_size(costs, spend):
    random = np.random.default_rng(1)
    for arms, scale in product((1, 2, 5, 40, 150), (1, 1e-200, 1e200)):
        problem = feasible_problem(random, arms, costs, spend)
        shape = (3, arms, len(costs) - 1)
        kinds = (
            random.normal(size=shape),
            random.integers(-1, 4, shape),
            costs[1:] * (1 + 0.01 * random.random(shape)),
        )
        advantages = with_idle(np.concatenate(kinds))
        _, gains = chosen(problem, advantages * scale, random.permutation(arms))
        expected = [best_total(problem, own) for own in advantages]
        np.testing.assert_allclose(gains.sum(axis=1) / scale, expected, atol=1e-9)


@pytest.mark.parametrize("spend", SPENDS)
@pytest.mark.parametrize("costs", [(0, 997, 1000), (0, 97, 100, 301), (0, 1, 1000)], ids=str)
def test_large_costs_keep_the_budget_and_come_close(costs, spend):
    random = np.random.default_rng(2)
    for arms in (6, 200, 200):
        problem = feasible_problem(random, arms, costs, spend)
        advantages = with_idle(random.random((1, arms, len(costs) - 1)) * costs[1:])
        actions, gains = chosen(problem, advantages)
        share = 1 - 1e-12 if arms == 6 else 0.99
        assert gains.sum() >= share * best_total(problem, advantages[0])
        left = problem.budget - np.array(costs)[actions].sum()
        extra = np.array(costs) - np.array(costs)[actions[0], None]
        assert not ((extra <= left) & (advantages[0] > gains[0, :, None]) & (left > 0)).any()


def test_an_exact_budget_is_met_far_from_the_greedy_choice():
    problem = problem_for(3000, 999 * 1500 + 1000 * 1200, (0, 999, 1000), "exactly")
    advantages = with_idle(np.random.default_rng(3).random((2, 3000, 2)) + np.array([0, 5]))
    actions, _ = chosen(problem, advantages)
    assert ((actions == 1).sum(axis=1) % 1000 == 500).all()


@pytest.mark.parametrize("spend", SPENDS)
def test_infinite_advantages_outweigh_finite_ones_without_hiding_them(spend):
    random = np.random.default_rng(4)
    for arms in (3, 8, 60):
        problem = feasible_problem(random, arms, (0, 2, 3), spend)
        advantages = with_idle(random.choice([-np.inf, -2, 1, 2, 5, np.inf], (30, arms, 2)))
        _, gains = chosen(problem, advantages)
        expected = [best_total(problem, own.clip(-1e6, 1e6)) for own in advantages]
        assert gains.clip(-1e6, 1e6).sum(axis=1).tolist() == expected


@pytest.mark.parametrize("spend", SPENDS)
@pytest.mark.parametrize("arms", [7, 300])
@pytest.mark.parametrize("values", [(0.1, 0.7), (0.3, 0.4), (0.2, 0.3)])
def test_equal_arms_are_served_in_order_of_key(values, arms, spend):
    keys = np.random.default_rng(5).permutation(arms)
    for budget in (4, 5, 7, 11, 2 * arms + 1):
        problem = problem_for(arms, budget, (0, 2, 3), spend)
        actions, _ = chosen(problem, with_idle(np.tile(values, (1, arms, 1))), keys)
        assert (np.diff(actions[0, np.argsort(keys)]) <= 0).all()


@pytest.mark.parametrize("costs", [(0, 1, 1), (0, 1, 2)])
def test_a_vast_budget_buys_each_arm_its_best(costs):
    advantages = with_idle([[[1, 2], [3, 2], [-1, 0]]])
    assert chosen(problem_for(3, 10**30, costs, "at-most"), advantages)[0].tolist() == [[2, 1, 0]]


def test_nan_is_refused():
    with pytest.raises(rs.InputError, match="NaN"):
        chosen(problem_for(1, 1, (0, 1), "at-most"), with_idle([[[np.nan]]]))
