"""The registry, the baselines and the index policies."""

import numpy as np
import pytest
from support.paths import SAMPLES

import restive as rs


def problem_for(arms=6, budget=2, costs=(0, 1), spend="at-most"):
    random = np.random.default_rng(0)
    shape = (arms, len(costs), 3)
    population = rs.Arms(random.dirichlet(np.ones(3), shape), random.random(shape))
    return rs.Problem(population, budget, costs=costs, spend=spend)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Whitle", {}, 'Did you mean "whittle"'),
        ("lagrangian", {"strat": 0}, 'no option "strat". Did you mean "start"'),
        ("myopic", {"depth": 2}, "It takes none"),
        ("random", {"seed": -1}, "seed is -1"),
        ("gittins", {}, "moves while idle"),
        (len, {}, "an object with act"),
        (rs.Policy, {}, "Pass an instance"),
    ],
)
def test_bad_requests_are_explained(name, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.policy(name, problem_for(), **options)


def test_an_index_policy_points_elsewhere_for_several_actions():
    with pytest.raises(rs.InputError, match="lagrangian"):
        rs.policy("whittle", problem_for(costs=(0, 1, 2)))


def test_a_made_policy_passes_through_without_options():
    made = rs.policy("myopic", problem := problem_for())
    assert rs.policy(made, problem) is made
    with pytest.raises(rs.InputError, match="already made"):
        rs.policy(made, problem, start=0)


@pytest.mark.parametrize("name", ["idle", "random", "round-robin", "myopic", "whittle"])
def test_act_keeps_the_shape_and_checks_the_states(name):
    policy = rs.policy(name, problem_for())
    for shape in ((6,), (1, 6), (4, 6), (0, 6)):
        actions = policy.act(np.zeros(shape, int))
        assert (actions.shape, actions.dtype) == (shape, np.int64)
    for states in ([0] * 5, [3] * 6, [-1] * 6, [0.5] * 6, np.zeros((2, 2, 6))):
        with pytest.raises(rs.InputError, match="states"):
            policy.act(states)


def test_myopic_ranks_by_the_difference_in_reward():
    arms = rs.Arms(np.ones((3, 2, 1, 1)), [[[9], [10]], [[0], [2]], [[5], [4]]])
    for budget, expected in ((1, [0, 1, 0]), (3, [1, 1, 0])):
        assert rs.policy("myopic", rs.Problem(arms, budget)).act([0, 0, 0]).tolist() == expected


def test_whittle_acts_on_the_highest_indices():
    problem = problem_for(spend="exactly")
    states = np.random.default_rng(1).integers(3, size=(30, 6))
    index = rs.whittle(problem.arms).values[np.arange(6), states]
    policy = rs.policy("whittle", problem)
    assert (policy.act(states) == (index >= np.sort(index)[:, [-2]])).all()
    assert policy.notes == ()


def test_whittle_says_when_a_type_in_use_has_no_index():
    arms = rs.load(SAMPLES / "not_indexable.json").arms
    policy = rs.policy("whittle", problem := rs.Problem(arms, 1))
    [note] = policy.notes
    assert '"odd"' in note
    assert (policy.advantages[0, 1] == rs.whittle(arms).values[0]).all()
    assert (policy.advantages[1] == rs.policy("lagrangian", problem).advantages[1]).all()
    only_plain = rs.Arms(arms.transitions, arms.rewards, type_of=[0, 0])
    assert rs.policy("whittle", rs.Problem(only_plain, 1)).notes == ()


def test_the_seed_settles_ties():
    problem = rs.Problem(rs.Arms(np.ones((2, 1, 1)), [[0], [1]], type_of=[0] * 4), 1)
    firsts = {rs.policy("myopic", problem, seed).act([0] * 4).argmax() for seed in range(30)}
    assert firsts == {0, 1, 2, 3}


def test_round_robin_takes_turns_and_can_start_again():
    policy = rs.policy("round-robin", problem_for(arms=5))
    turns = [np.flatnonzero(policy.act([0] * 5)).tolist() for _ in range(4)]
    assert turns == [[0, 1], [2, 3], [0, 4], [1, 2]]
    assert policy.fresh().act([0] * 5).tolist() == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("name", ["random", "round-robin"])
@pytest.mark.parametrize(
    ("costs", "budget", "spent"),
    [((0, 1), 2, 2), ((0, 2), 5, 4), ((0, 1, 1), 3, 3), ((0, 3, 5), 9, 9), ((0, 1, 2), 99, 12)],
)
def test_baselines_spend_all_they_can_and_favour_no_arm(name, costs, budget, spent):
    policy = rs.policy(name, problem_for(budget=budget, costs=costs))
    actions = np.concatenate([policy.act(np.zeros((50, 6), int)) for _ in range(60)])
    assert (np.array(costs)[actions].sum(axis=1) == spent).all()
    assert np.ptp((actions > 0).mean(axis=0)) < 0.06


def test_random_draws_every_choice_equally_often():
    policy = rs.policy("random", problem_for(arms=4, costs=(0, 1, 1)))
    _, counts = np.unique(policy.act(np.zeros((24_000, 4), int)), axis=0, return_counts=True)
    assert len(counts) == 24
    assert abs(counts - 1000).max() < 130


def test_idle_says_that_it_ignores_an_exact_budget():
    policy = rs.policy("idle", problem := problem_for(spend="exactly"))
    assert not policy.act([0] * 6).any()
    assert not rs.simulate(problem, policy, [0] * 6, trajectories=True).actions.any()
    assert "baseline" in policy.notes[0]
