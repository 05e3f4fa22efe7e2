import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import joint, occupancy
from support.awkward_arms import KINDS, awkward_arm

import restive as rs
from restive._core.quasi_random import golden_sample
from restive._solvers.bounds.bound import bound_from, observed_form


def awkward_problem(rng, discount, most_arms=30, most_states=6):
    """Ragged, multichain and degenerate types, with two or three actions."""
    kinds = [kind for kind in KINDS if kind != "sticky"]
    pairs = [
        awkward_arm(rng, rng.choice(kinds), rng.integers(1, most_states + 1))
        for _ in range(rng.integers(1, 20))
    ]
    costs = (0, 1)
    if rng.random() < 0.4:
        costs = (0, 1, 3)
        pairs = [(np.r_[p, p[:1, ::-1]], np.r_[r, r[:1] + 0.25]) for p, r in pairs]
    count = rng.integers(1, most_arms + 1)
    arms = rs.Arms(*zip(*pairs, strict=True), type_of=rng.integers(len(pairs), size=count))
    spend = rng.choice(["at-most", "exactly"])
    problem = rs.Problem(arms, rng.integers(count + 1), discount=discount, spend=spend, costs=costs)
    return problem, rng.integers(arms.sizes[arms.type_of])


def dense_problem(rng, types, size, budget, **options):
    arms = rs.Arms(
        rng.dirichlet(np.full(size, 0.3), (types, 2, size)), rng.random((types, 2, size))
    )
    return rs.Problem(arms, budget, **options), rng.integers(size, size=types)


@pytest.mark.parametrize("discount", [0, 0.5, 0.95, 0.999, 1])
def test_bound_is_the_occupancy_program(discount):
    rng = np.random.default_rng(int(discount * 1000))
    for _ in range(15):
        problem, start = awkward_problem(rng, discount)
        expected = occupancy.relaxed_value(problem, start)
        assert_allclose(rs.bound(problem, start).value, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("discount", [0, 0.5, 0.95, 1])
def test_finite_horizon_bound_is_the_linear_program(discount):
    rng = np.random.default_rng(int(discount * 100))
    for _ in range(12):
        (problem, start), horizon = awkward_problem(rng, discount), rng.integers(1, 12)
        expected = occupancy.finite_horizon_value(problem, start, horizon)
        assert_allclose(rs.bound(problem, start, horizon).value, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("discount", [0.9, 0.999])
def test_large_types(discount):
    problem, start = dense_problem(np.random.default_rng(0), 3, 50, 1, discount=discount)
    assert_allclose(rs.bound(problem, start).value, occupancy.relaxed_value(problem, start), 1e-7)
    assert_allclose(
        rs.bound(problem, start, 3).value, occupancy.finite_horizon_value(problem, start, 3), 1e-7
    )


@pytest.mark.parametrize("horizon", [None, 1, 6])
def test_no_policy_passes_the_bound(horizon):
    rng = np.random.default_rng(horizon or 0)
    for _ in range(15):
        problem, start = awkward_problem(rng, 0.9, most_arms=3, most_states=3)
        row = (joint.all_states(problem) == start).all(axis=1)
        best = joint.optimal_value(problem, horizon)[row].item()
        assert best <= rs.bound(problem, start, horizon).value + 1e-9


def test_the_price_is_the_worth_of_more_budget():
    rng = np.random.default_rng(1)
    problem, start = dense_problem(rng, 400, 4, 60, discount=0.9)
    less, here, more = (
        rs.bound(rs.Problem(problem.arms, budget, discount=0.9), start) for budget in (59, 60, 61)
    )
    assert 0 < more.value - here.value <= here.price / 0.1 + 1e-9
    assert here.price / 0.1 <= here.value - less.value + 1e-9
    assert rs.bound(rs.Problem(problem.arms, 400), start).price == 0
    assert rs.bound(rs.Problem(problem.arms, 390, spend="exactly"), start).price < 0


@pytest.mark.parametrize("horizon", [None, 8])
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e9, 0), (1, 2.0**20)])
def test_rewards_may_have_any_scale(horizon, scale, offset):
    problem, start = dense_problem(np.random.default_rng(2), 20, 4, 3, discount=0.5)
    arms = rs.Arms(problem.arms.transitions, problem.arms.rewards * scale + offset)
    found = rs.bound(rs.Problem(arms, 3, discount=0.5), start, horizon).value
    shift = 20 * offset * (2 - 2 * 0.5 ** (horizon or np.inf))
    assert_allclose((found - shift) / scale, rs.bound(problem, start, horizon).value, rtol=1e-7)


@pytest.mark.parametrize("horizon", [None, 5])
def test_a_prohibitive_penalty_costs_no_accuracy(horizon):
    problem, start = dense_problem(np.random.default_rng(6), 12, 4, 3)
    found = []
    for penalty in (-1e3, -1e15):
        rewards = problem.arms.rewards.copy()
        rewards[:, 1, 0] = penalty
        forbidding = rs.Problem(rs.Arms(problem.arms.transitions, rewards), 3)
        actions = rs.policy("lp-update", forbidding).act(start)
        found.append([rs.bound(forbidding, start, horizon).value, *actions])
    assert_allclose(*found, rtol=1e-9)


@pytest.mark.parametrize("horizon", [None, 10])
def test_threads_change_no_bit(horizon, monkeypatch):
    problem, start = dense_problem(np.random.default_rng(3), 3000, 5, 200)
    found = set()
    for threads in "13":
        monkeypatch.setenv("RESTIVE_THREADS", threads)
        found.add(rs.bound(problem, start, horizon))
    assert len(found) == 1


@pytest.mark.parametrize("discount", [0.9, 1])
def test_very_many_types_have_the_bound_of_their_few_originals(discount):
    """Past some number of types, the search starts from a sample of them."""
    rng = np.random.default_rng(7)
    for _ in range(4):
        few, start = awkward_problem(rng, discount, most_states=4)
        copies = 10_000 // few.arms.n_arms + 1
        originals = [
            (few.arms.transitions[kind, :, :size, :size], few.arms.rewards[kind, :, :size])
            for kind, size in zip(few.arms.type_of, few.arms.sizes[few.arms.type_of], strict=True)
        ]
        arms = rs.Arms(*zip(*originals * copies, strict=True))
        many = replace(few, arms=arms, budget=few.budget * copies)
        found = rs.bound(many, np.tile(start, copies))
        expected = occupancy.relaxed_value(few, start), rs.bound(few, start).price
        assert_allclose([found.value / copies, found.price], expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
def test_a_sample_of_types_that_misleads_changes_nothing(spend):
    gains = np.random.default_rng(8).random(12_000)
    gains[golden_sample(12_000, int(12_000 ** (2 / 3)))] = -1e20 if spend == "exactly" else 1e3
    arms = rs.Arms(np.ones((12_000, 2, 1, 1)), np.stack([0 * gains, gains], axis=1)[..., None])
    found = rs.bound(rs.Problem(arms, 2000, discount=0, spend=spend), np.zeros(12_000))
    best = np.sort(gains)[::-1]
    assert_allclose([found.value, found.price], [best[:2000].sum(), best[2000]], rtol=1e-9)


@pytest.mark.parametrize("penalty", [1e9, 1e12, 1e18])
@pytest.mark.parametrize("seed", range(4))
def test_a_budget_that_takes_just_the_types_without_a_penalty(seed, penalty):
    """Every price down to the penalty then spends it, but the lowest leave no digits."""
    rng = np.random.default_rng(seed)
    rewards, is_barred = rng.random((12_000, 3, 1)), rng.random(12_000) < 0.5
    rewards[is_barred, 1:] = -penalty
    arms = rs.Arms(np.ones((12_000, 3, 1, 1)), rewards)
    problem = rs.Problem(arms, int((~is_barred).sum()), discount=0.9, spend="exactly")
    best = np.where(is_barred, rewards[:, 0, 0], rewards[:, 1:, 0].max(axis=1))
    assert_allclose(rs.bound(problem, np.zeros(12_000)).value, 10 * best.sum(), rtol=1e-9)


@pytest.mark.parametrize("spend", ["at-most", "exactly"])
@pytest.mark.parametrize(("likeness", "crowd"), [(0, 0), (0.97, 0), (0, 3000)])
def test_finite_horizon_bound_of_many_types(likeness, crowd, spend):
    rng = np.random.default_rng(9)
    arms = dense_problem(rng, 600, 2, 0)[0].arms
    parts = (likeness * x[:1] + (1 - likeness) * x for x in (arms.transitions, arms.rewards))
    arms = rs.Arms(*parts, type_of=np.r_[np.arange(600), np.arange(crowd) % 2])
    problem, start = rs.Problem(arms, arms.n_arms // 5, spend=spend), np.zeros(arms.n_arms, int)
    expected = occupancy.finite_horizon_value(problem, start, 5)
    assert -1e-9 <= rs.bound(problem, start, 5).value / expected - 1 <= 1e-7


@pytest.mark.parametrize("kind", ["deterministic", "banded"])
def test_a_small_budget_among_many_types_has_as_tight_a_bound(kind, monkeypatch):
    rng = np.random.default_rng(12)
    arms = rs.Arms(*zip(*(awkward_arm(rng, kind, 10) for _ in range(510)), strict=True))
    problem, start = rs.Problem(arms, 1), np.zeros(510)
    found = rs.bound(problem, start, 40)
    monkeypatch.setattr("restive._solvers.bounds.fluid._POLISHING_SECONDS", np.inf)
    assert_allclose(found.value, rs.bound(problem, start, 40).value, rtol=1e-5)


@pytest.mark.parametrize("discount", [0, 0.5, 0.999, 1])
def test_a_long_horizon_has_the_same_bound_in_stretches(discount, monkeypatch):
    rng = np.random.default_rng(10)
    for horizon in (2001, 4000, 4567):
        problem, start = awkward_problem(rng, discount)
        found = rs.bound(problem, start, horizon)
        with monkeypatch.context() as patch:
            patch.setattr("restive._solvers.bounds.bound._STRETCH", horizon)
            whole = rs.bound(problem, start, horizon)
        assert_allclose([found.value, found.price], [whole.value, whole.price], 1e-10, 1e-10)


@pytest.mark.parametrize(("discount", "horizon"), [(0.9, 10**6), (1, 10**5)])
def test_a_long_horizon_takes_little_memory(discount, horizon):
    problem, start = dense_problem(np.random.default_rng(11), 3, 12, 1, discount=discount)
    expected = rs.bound(problem, start).value * (horizon if discount == 1 else 1)
    rs.bound(problem, start, 2)  # compiling takes memory too
    tracemalloc.start()
    try:
        assert_allclose(rs.bound(problem, start, horizon).value, expected, rtol=1e-4)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_several_starts_bound_their_mean():
    rng = np.random.default_rng(4)
    problem, _ = dense_problem(rng, 6, 3, 2)
    starts = rng.integers(3, size=(5, 6))
    doubled = rs.Arms(problem.arms.transitions, problem.arms.rewards, type_of=np.tile(range(6), 5))
    pooled = occupancy.relaxed_value(rs.Problem(doubled, 10), starts.ravel())
    assert_allclose(rs.bound(problem, starts).value, pooled / 5)


def test_published_bounds(shared_data):
    for case in json.loads((shared_data / "hard_instances.json").read_text())["cases"]:
        arms = rs.Arms(case["transitions"], case["rewards"], type_of=np.zeros(100, int))
        budget = round(100 * case["budget_fraction"])
        found = rs.bound(rs.Problem(arms, budget, discount=1, spend="exactly"), np.zeros(100))
        assert_allclose(found.value / 100, case["bound_per_arm"], rtol=1e-6)


@pytest.mark.parametrize(
    ("start", "horizon", "message"),
    [
        ([0], None, "there are 2 arms"),
        ([0, 3], None, "arm 1 in state 3"),
        ([0, 0.5], None, "whole numbers"),
        (np.zeros((0, 2)), None, "start is empty"),
        ([0, 0], 0, "horizon is 0"),
    ],
)
def test_bad_arguments(start, horizon, message):
    problem, _ = dense_problem(np.random.default_rng(5), 2, 3, 1)
    with pytest.raises(rs.InputError, match=message):
        rs.bound(problem, start, horizon)


@pytest.mark.parametrize(
    ("budget", "costs", "message"),
    [
        (1, (1, 1, 1), "starting with 0"),
        (1, (0, 1), "all 3 actions"),
        (1, (0, 1, 2.5), r"costs\[2\] is 2.5"),
        (7, (0, 2, 4), "exactly 7 cannot be spent"),
        (14, (0, 1, 5), "exactly 14 cannot be spent on 3 arms"),
    ],
)
def test_bad_costs(budget, costs, message):
    arms = rs.Arms([np.eye(2)] * 3, np.zeros((3, 2)), type_of=[0, 0, 0])
    with pytest.raises(rs.InputError, match=message):
        rs.Problem(arms, budget, spend="exactly", costs=costs)


@pytest.mark.parametrize("costs", [(0, 1), (0, 3)], ids=str)
@pytest.mark.parametrize("discount", [0.3, 0.9, 1])
def test_a_budget_that_forces_every_arm_to_act_leaves_one_policy(discount, costs):
    for seed in range(25):
        options = {"discount": discount, "spend": "exactly", "costs": costs}
        problem, start = dense_problem(np.random.default_rng(seed), 2, 3, 2 * costs[1], **options)
        row = (joint.all_states(problem) == start).all(axis=1)
        for horizon in (2, 5, 30):
            expected = joint.optimal_value(problem, horizon)[row]
            assert_allclose(rs.bound(problem, start, horizon).value, expected, rtol=1e-9)


@pytest.mark.parametrize("discount", [0, 0.9, 1])
@pytest.mark.parametrize(
    ("spend", "prices"), [("at-most", [5, 3, 0.5, 0, 0]), ("exactly", [5, 3, 0.5, -2, -2])]
)
def test_the_price_is_what_the_next_unit_adds(spend, prices, discount):
    arms = rs.Arms(np.ones((4, 2, 1, 1)), [[[0], [gain]] for gain in (5, 3, 0.5, -2)])
    problems = [rs.Problem(arms, budget, discount=discount, spend=spend) for budget in range(5)]
    assert_allclose([rs.bound(problem, [0] * 4).price for problem in problems], prices, atol=1e-9)


@pytest.mark.parametrize("forbidden", [1, 9])
def test_penalties_do_not_hide_the_gains_of_arms_with_one_state(forbidden):
    arms = rs.Arms(np.ones((1 + forbidden, 2, 1, 1)), [[[0], [1]]] + [[[0], [-1e30]]] * forbidden)
    assert_allclose(rs.bound(rs.Problem(arms, 1, discount=0.5), [0] * arms.n_arms).value, 2)


def test_an_exact_budget_can_force_a_prohibitive_penalty():
    problem = rs.Problem(rs.Arms(np.full((2, 2, 2), 0.5), [[0, 1], [-1e30, 1]]), 1, spend="exactly")
    assert_allclose(rs.bound(problem, [0], 1).value, -1e30)


@pytest.mark.parametrize(("types", "seconds"), [(1, 0.02), (400, 0.01)])
def test_a_bound_that_is_cut_short_is_still_close(types, seconds):
    """Shor's algorithm does better on one wearing type, and secants on many that are alike."""
    if types == 1:
        at = np.arange(30)
        wear = 0.7 * np.eye(30) + 0.3 * np.eye(30)[np.minimum(at + 1, 29)]
        arms = rs.Arms([wear, np.eye(30)[0 * at]], [-((at / 30) ** 2)] * 2, type_of=[0] * 100)
        start = np.arange(100) % 30
    else:
        moves = dense_problem(np.random.default_rng(0), 400, 3, 0)[0].arms.transitions
        arms = rs.Arms(0.9 * np.eye(3) + 0.1 * moves, np.tile([0, 0.5, 1], (400, 2, 1)))
        start = np.zeros(400, int)
    problem = observed_form(rs.Problem(arms, arms.n_arms // 25), start)
    tight, hurried, untightened = (bound_from(*problem, 52, s).value for s in (None, seconds, 0))
    assert -1e-9 <= hurried - tight < 0.02 * (untightened - tight)
