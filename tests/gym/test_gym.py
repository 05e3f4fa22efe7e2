"""The Gymnasium environment is the simulator, stepped from outside."""

import copy
import itertools
import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from support.paths import EXAMPLES

import restive as rs

ID, ARMS, HORIZON = "restive.gym:restive/Restless-v0", 12, 14
TYPES = np.arange(ARMS) % 3
RULES = rs.Rules(
    eligible=np.arange(ARMS) != 5, cooldown=1, longest_wait=6, group_budgets={0: 2}, waited=TYPES
)


def posed(hidden=False, costs=(0, 1), spend="at-most", rules=None):
    """A problem on types of different sizes, and a start."""
    rng, sizes, width = np.random.default_rng(0), (2, 3, 4), len(costs)
    moves = [rng.dirichlet(np.ones(size), (width, size)) for size in sizes]
    shown = [rng.dirichlet(np.ones(2), (width, size)) for size in sizes] if hidden else None
    rewards = [rng.random((width, size)) for size in sizes]
    arms = rs.Arms(moves, rewards, type_of=TYPES, emissions=shown)
    start = (arms.has_state / arms.sizes[:, None])[TYPES] if hidden else TYPES
    return rs.Problem(arms, 4, spend=spend, costs=costs, rules=rules), start


CASES = {
    "-".join(words): posed(
        words[0] == "hidden",
        {"two": (0, 1), "level": (0, 1, 1), "costs": (0, 1, 3)}[words[1]],
        words[2],
        RULES if words[3] == "rules" else None,
    )
    for words in itertools.product(
        ("seen", "hidden"), ("two", "level", "costs"), ("at-most", "exactly"), ("free", "rules")
    )
}
each_case = pytest.mark.parametrize(("problem", "start"), CASES.values(), ids=CASES)
each_form = pytest.mark.parametrize("form", ["choices", "scores"])


def play(env, decide, **reset):
    """The observations, the actions that were taken and the rewards of one episode."""
    seen, taken, rewards, truncated = [env.reset(**reset)[0]], [], [], False
    while not truncated:
        observation, reward, terminated, truncated, info = env.step(decide(seen[-1]))
        assert observation in env.observation_space
        assert not terminated
        seen.append(observation)
        taken.append(info["action"])
        rewards.append(reward)
    return seen, np.array(taken), rewards


def known_in(observation):
    if isinstance(observation, dict):
        return observation["states" if "states" in observation else "beliefs"]
    return observation


@each_form
@each_case
def test_gymnasium_finds_no_fault(problem, start, form):
    check_env(rs.gym.Env(problem, start, actions=form))  # warnings are errors


@each_form
@each_case
def test_any_action_is_mended_to_keep_the_budget_and_the_rules(problem, start, form):
    env = rs.gym.Env(problem, start, 40, actions=form)
    env.action_space.seed(0)
    nothing = np.zeros(env.action_space.shape, int)
    for decide in (lambda _: env.action_space.sample(), lambda _: nothing, lambda _: nothing + 1):
        seen, taken, _ = play(env, decide, seed=1)
        spent = np.take(problem.costs, taken)
        assert spent.sum(axis=1).max() <= 4
        assert problem.spend == "at-most" or spent.sum(axis=1).min() == 4
        if problem.rules is None:
            continue
        assert spent[:, TYPES == 0].sum(axis=1).max() <= 2
        waited = TYPES
        for observation, actions in zip(seen, taken, strict=False):
            assert (observation["waited"] == np.minimum(waited, 6)).all()
            assert (observation["allowed"] == RULES.eligible & (waited >= 1)).all()
            assert not actions[observation["allowed"] == 0].any()
            waited = np.where(actions, 0, waited + 1)
            assert waited[RULES.eligible].max() <= 6


@pytest.mark.parametrize("name", ["myopic", "round-robin", "random"])
@each_form
@each_case
def test_a_policy_drives_episodes_that_equal_the_runs(problem, start, form, name):
    runs = rs.simulate(problem, name, start, HORIZON, 3, seed=5, trajectories=True)
    known = runs.beliefs if problem.arms.is_hidden else runs.states
    env = rs.gym.Env(problem, start, HORIZON, actions=form)
    for run, reset in [(0, {"seed": 5}), (1, {}), (2, {}), (1, {"options": {"run": 1}})]:
        seen, taken, rewards = play(env, lambda _: env.action_of(name), **reset)
        assert np.array_equal(taken, runs.actions[run])
        assert rewards == runs.rewards[run].tolist()
        assert np.allclose([*map(known_in, seen)], known[run], rtol=1e-15, atol=0)


@pytest.mark.parametrize("case", [name for name in CASES if name.startswith("seen")])
def test_a_policy_with_another_seed_and_its_waits_drives_it_too(case):
    problem, start = CASES[case]
    policy = rs.policy("lagrangian", problem, seed=9)
    runs = rs.simulate(problem, policy, start, HORIZON, 1, seed=2)
    env = rs.gym.Env(problem, start, HORIZON)
    assert play(env, lambda _: env.action_of(policy), seed=2)[2] == runs.rewards[0].tolist()


def greedy_agent(problem, form):
    """It asks for too much, and depends on all that it is shown."""
    width = problem.arms.n_actions

    def predict(observation):
        known = known_in(observation)
        signs = (known[..., 0] * 100).astype(int) if problem.arms.is_hidden else known
        if isinstance(observation, dict):
            signs = signs + observation["waited"] + observation["allowed"]
        if form == "choices":
            return signs % width
        return np.sin(signs[..., None] + np.arange(1, width)).reshape(*signs.shape[:-1], -1)

    return predict


@each_form
@each_case
def test_an_agent_earns_in_simulate_what_it_earns_in_the_environment(problem, start, form):
    env, predict = rs.gym.Env(problem, start, HORIZON, actions=form), greedy_agent(problem, form)
    earned = [play(env, predict, seed=3, options={"run": run})[2] for run in range(2)]
    for batched in (False, True):
        agent = rs.gym.Agent(env, predict, batched=batched, seed=3)
        assert rs.simulate(problem, agent, start, HORIZON, 2, seed=3).rewards.tolist() == earned
    first = play(env, predict, seed=3)[1][0]
    assert np.array_equal(agent.act(start), first)


def test_an_agent_is_compared_on_the_same_luck():
    problem, start = posed()
    env, index = rs.gym.Env(problem, start, actions="scores"), rs.whittle(problem.arms).values
    agent = rs.gym.Agent(env, lambda states: index[TYPES, states], name="mine")
    found = rs.compare(problem, start, [agent, "whittle", "random"], horizon=10, runs=8).returns
    assert np.array_equal(found["mine"], found["whittle"])
    assert not np.array_equal(found["mine"], found["random"])


def test_choices_that_fit_are_kept_and_the_rest_are_only_cut():
    problem, start = posed(costs=(0, 1, 3))
    env, rng = rs.gym.Env(problem, start, 200), np.random.default_rng(0)
    env.reset(seed=0)
    for asked in rng.choice(3, (200, ARMS), p=[0.75, 0.15, 0.1]):
        taken = env.step(asked)[4]["action"]
        prices = np.sort(np.take(problem.costs, asked[asked > 0]))
        assert ((taken == asked) | (taken == 0)).all()
        assert np.count_nonzero(taken) == np.count_nonzero(prices.cumsum() <= 4)


def test_choices_that_leave_some_of_a_group_budget_are_kept():
    problem, start = posed(costs=(0, 2, 3), rules=rs.Rules(group_budgets={0: 3}))
    env = rs.gym.Env(replace(problem, budget=5, spend="exactly"), start)
    env.reset(seed=0)
    for arm in np.flatnonzero(TYPES == 0):
        asked = (np.arange(ARMS) == arm) + 2 * (np.arange(ARMS) == 1)
        assert np.array_equal(env.step(asked)[4]["action"], asked)


def test_runs_take_rows_of_starts_in_turn():
    problem, _ = posed()
    starts = np.array([TYPES, 0 * TYPES])
    env = rs.gym.Env(problem, starts)
    starts[1] = 1
    seen = [env.reset(seed=0)[0], env.reset()[0], env.reset()[0]]
    assert np.array_equal(seen, [TYPES, 0 * TYPES, TYPES])
    assert (env.reset(options={"start": starts[1]})[0] == 1).all()


def test_a_model_gives_its_waits_and_draws_the_states_not_seen():
    examples = EXAMPLES
    model = rs.fit(examples / "simulated_calls.csv", rewards=examples / "call_rewards.csv")
    env = rs.gym.Env(rs.Problem(model.arms, 10, rules=rs.Rules(cooldown=1)), model)
    check_env(env)
    seen = [env.reset(seed=0)[0], *(env.reset()[0] for _ in range(20))]
    assert (seen[0]["allowed"] == (model.units.waited > 0) | ~model.units.acted_before).all()
    states, fresh = np.array([*map(known_in, seen)]), model.units.periods_since_seen == 0
    assert (states[:, fresh] == model.units.last_state[fresh]).all()
    assert np.ptp(states[:, ~fresh], axis=0).any()


def test_unseeded_environments_differ():
    envs = [rs.gym.Env(*posed()) for _ in range(2)]
    one, other = (play(env, lambda _: 0 * TYPES)[2] for env in envs)
    assert one != other


def test_a_copy_carries_on_alone():
    env = rs.gym.Env(*CASES["hidden-two-at-most-rules"])
    env.reset(seed=0)
    env.step(env.action_of("random"))
    twin = copy.deepcopy(env)
    ahead = [env.step(env.action_of("random")) for _ in range(3)]
    assert data_equivalence(tuple(ahead), tuple(twin.step(twin.action_of("random")) for _ in ahead))


# Forking is Gymnasium's default on Linux, and Python 3.12 warns of it once there are threads.
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_environments_run_a_seed_each(mode):
    problem, start = CASES["hidden-two-exactly-rules"]
    given = {"problem": problem, "start": start, "horizon": 3}
    single = gymnasium.make(ID, **given)
    alone = [
        play(single, lambda _: TYPES % 2, seed=seed)[2] + [0] + play(single, lambda _: TYPES % 2)[2]
        for seed in (4, 5)
    ]
    envs = gymnasium.make_vec(ID, 2, vectorization_mode=mode, **given)
    try:
        envs.reset(seed=4)
        together = [envs.step(np.tile(TYPES % 2, (2, 1)))[1] for _ in range(7)]
    finally:
        envs.close()
    assert np.transpose(together).tolist() == alone


@pytest.mark.parametrize(
    ("form", "action", "message"),
    [
        ("choices", None, "is None"),
        ("choices", [1, 0], r"shape \(2,\)"),
        ("choices", TYPES, "arm 2 is 2"),
        ("choices", -TYPES, "arm 1 is -1"),
        ("choices", TYPES / 2, "whole numbers"),
        ("scores", np.where(TYPES == 1, np.nan, 0), "arm 1 is not finite"),
        ("scores", "call", "real numbers"),
    ],
)
def test_a_bad_action_is_refused_and_plays_no_period(form, action, message):
    env = rs.gym.Env(*posed(), actions=form)
    env.reset(seed=0)
    with pytest.raises(rs.InputError, match=message):
        env.step(action)
    assert env.step(0 * TYPES)[4]["period"] == 1


def test_other_misuse_is_refused():
    problem, start = posed()
    env = rs.gym.Env(problem, start, 1)
    with pytest.raises(ResetNeeded):
        env.step(0 * TYPES)
    play(env, lambda _: 0 * TYPES)
    with pytest.raises(ResetNeeded):
        env.step(0 * TYPES)
    flat = gymnasium.wrappers.FlattenObservation(env)
    for message, misuse in {
        "must be restive.Problem": lambda: rs.gym.Env(problem.arms, start),
        "puts arm 0 in state 2": lambda: rs.gym.Env(problem, start + 2),
        "start has shape": lambda: rs.gym.Env(problem, np.zeros((0, ARMS), int)),
        "horizon is 0": lambda: rs.gym.Env(problem, start, 0),
        "Choose one of": lambda: rs.gym.Env(problem, start, actions="ranks"),
        "has no units": lambda: rs.gym.Env(problem, rs.Model(problem.arms)),
        'no option "runs"': lambda: env.reset(options={"runs": 1}),
        "run is -1": lambda: env.reset(options={"run": -1}),
        "seed is -1": lambda: env.reset(seed=-1),
        "wrappers are not run": lambda: rs.gym.Agent(flat, abs),
        "must be a function": lambda: rs.gym.Agent(env, 3),
        "must be one restive.gym.Env": lambda: rs.gym.Agent(problem, abs),
    }.items():
        with pytest.raises(rs.InputError, match=message):
            misuse()


def test_nothing_else_needs_gymnasium():
    code = (
        "import sys; sys.modules['gymnasium'] = None\n"
        "from restive import *\n"
        "import inspect, restive\n"
        "inspect.getmembers(restive)\n"
        "try: restive.gym\n"
        "except InputError as error: print(error)"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert 'pip install ".[gym]"' in said.stdout
