import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import joint

torch = pytest.importorskip("torch")

from numpy.testing import assert_allclose, assert_array_equal
from support.problems import ABLATIONS, SMALL, TINY_PAPER, reference_problem, sparse_arms

import restive as rs
from restive._policies.attention.device import DeviceArms, quick_max
from restive._policies.attention.tables import grounded_tables
from restive._policies.lagrangian import start_counts


@pytest.fixture(scope="module")
def trained():
    policy = rs.policy("attention", reference_problem(8))
    assert policy.outcome.kept_step
    return policy


def test_a_tenth_of_whittles_gap(trained):
    policies = {8: trained, **{n: rs.policy("attention", reference_problem(n)) for n in (1, 11)}}
    for number, policy in policies.items():
        best, whittle = SMALL[number]["optimum"], SMALL[number]["whittle"]
        gap = best - joint.policy_value(policy.problem, policy).mean()
        assert -1e-8 <= gap <= (best - whittle) / 10


def test_the_reported_gain_is_the_true_one(trained):
    problem, outcome = trained.problem, trained.outcome
    start = rs.policy("lagrangian", problem)
    gain = (
        joint.policy_value(problem, trained, 60) - joint.policy_value(problem, start, 60)
    ).mean()
    assert abs(outcome.gain - gain) < 4 * outcome.gain_error < gain / 4


@pytest.mark.parametrize(("kind", "seed"), [("penalties", 5), ("penalties", 37), ("ties", 35)])
def test_the_trial_is_of_the_policy_as_it_acts(kind, seed):
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.full(3, 0.2), (4, 2, 3)), rng.random((4, 2, 3))
    spend, budget = ("at-most", "exactly")[rng.integers(2)], int(rng.integers(1, 3))
    if kind == "penalties":
        rewards[:, 0, 0] = -1e9 * rng.random(4)
    else:
        moves, rewards = np.eye(3)[rng.integers(3, size=(4, 2, 3, 2))].mean(-2), rewards.round()
    problem = rs.Problem(rs.Arms(moves, rewards), budget, spend=spend)
    policy, start = rs.policy("attention", problem, steps=80), rs.policy("lagrangian", problem)
    gain = (joint.policy_value(problem, policy) - joint.policy_value(problem, start)).mean()
    assert abs(policy.outcome.gain - gain) <= 4 * policy.outcome.gain_error + 0.1 * gain


def test_it_beats_whittle_on_arms_too_many_to_solve():
    rng = np.random.default_rng(0)
    problem, start = rs.Problem(sparse_arms(rng, 20, 4), 4), rng.integers(4, size=(500, 20))
    ours, whittle = (
        rs.simulate(problem, policy, start, 60, 500).returns
        for policy in (rs.policy("attention", problem, steps=200), "whittle")
    )
    assert (ours - whittle).mean() > 3 * (ours - whittle).std() / 500**0.5


@pytest.mark.parametrize("learning_rate", [1e-9, 0.3, 1])
def test_bad_training_is_not_kept(learning_rate):
    problem = reference_problem(3)
    policy = rs.policy("attention", problem, steps=30, learning_rate=learning_rate)
    start = joint.policy_value(problem, rs.policy("lagrangian", problem)).mean()
    assert joint.policy_value(problem, policy).mean() >= start - 0.02


def test_the_untrained_start_is_the_lagrangian_policy():
    problem = reference_problem(0)
    policy, states = rs.policy("attention", problem, steps=0), joint.all_states(problem)
    assert_array_equal(policy.act(states), rs.policy("lagrangian", problem).act(states))
    assert policy.outcome.kept_step is None
    assert "lagrangian" in policy.notes[0]


@pytest.mark.parametrize(("costs", "budget"), [((0, 1, 3), 2), ((0, 5, 2), 4), ((0, 2, 2), 3)])
def test_the_start_ignores_what_only_fractions_of_arms_could_use(costs, budget):
    arms = sparse_arms(np.random.default_rng(0), 4, 3, 3)
    problem = rs.Problem(arms, budget, costs=costs)
    policy, start = rs.policy("attention", problem, steps=0), rs.policy("lagrangian", problem)
    expected = np.where(np.array(costs) > budget, np.nan, start.advantages[..., 0])
    assert_allclose(policy.inspect([0] * 4).advantages, expected)
    assert_array_equal(policy.act(joint.all_states(problem)), start.act(joint.all_states(problem)))


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e9, 0), (1, -1e6), (1e90, 0)])
def test_any_reward_scale(trained, scale, offset):
    arms = trained.problem.arms
    problem = rs.Problem(rs.Arms(arms.transitions, scale * arms.rewards + offset), 1)
    policy = rs.policy("attention", problem, steps=200)
    best, whittle = SMALL[8]["optimum"], SMALL[8]["whittle"]
    assert best - joint.policy_value(trained.problem, policy).mean() < (best - whittle) / 5


@pytest.mark.parametrize(
    "terms",
    [
        {"costs": (0, 1, 2)},
        {"costs": (0, 1, 1), "spend": "exactly"},
        {"costs": (0, 2, 2), "discount": 1},
        {"costs": (0, 1, 2), "spend": "exactly", "discount": 0},
    ],
    ids=str,
)
def test_any_problem(terms):
    rng = np.random.default_rng(1)
    moves = [rng.dirichlet(np.full(size, 0.3), (3, size)) for size in (2, 3, 4)]
    arms = rs.Arms(moves, [rng.random(each.shape[:2]) for each in moves], type_of=[0, 1, 2, 1])
    problem = rs.Problem(arms, 2, **terms)
    policy = rs.policy("attention", problem, steps=150)
    rs.simulate(problem, policy, np.zeros(4, int), 5, 20)  # which checks the budget
    value, start = (
        joint.policy_value(problem, each).mean()
        for each in (policy, rs.policy("lagrangian", problem))
    )
    best = joint.optimal_value(problem).mean()
    assert best - value <= max((best - start) / 2, 3e-4 * best)
    assert np.isnan(policy.inspect([0, 0, 0, 0]).weights).sum(axis=1).tolist() == [2, 1, 0, 1]


@pytest.mark.parametrize("budget", [0, 9, 10**30])
@pytest.mark.parametrize("options", [{"steps": 5}, TINY_PAPER], ids=["grounded", "paper"])
def test_a_budget_of_nothing_or_of_plenty(budget, options):
    problem = replace(reference_problem(0), budget=budget)
    actions = rs.policy("attention", problem, **options).act(joint.all_states(problem))
    assert actions.any() == (budget > 0)


@pytest.mark.parametrize("options", [{}, TINY_PAPER], ids=["grounded", "paper"])
def test_the_decomposed_q_is_the_joint_q(trained, options):
    problem = trained.problem
    policy = rs.policy("attention", problem, **options) if options else trained
    states, arms = joint.all_states(problem), np.arange(5)
    chains = {tuple(a): joint.chain(problem, a) for a in joint.feasible_actions(problem)}
    for row in (0, 333, 1023):
        seen = policy.inspect(states[row])
        values = seen.values[arms, states].sum(axis=1)
        worth = {a: r[row] + problem.discount * p[row] @ values for a, (p, r) in chains.items()}
        for actions, joint_q in worth.items():
            decomposed = seen.advantages[arms, actions].sum()
            assert_allclose(decomposed, joint_q - worth[(0,) * 5], atol=1e-4)
        if not options:
            assert tuple(policy.act(states[row])) == max(worth, key=worth.get)


def algorithm_one(q_factors, most):
    actions, counter = [0] * len(q_factors), 0
    for arm, own in enumerate(q_factors):
        actions[arm] = int(np.argmax(own))
        counter += actions[arm]
        if counter == most:
            break
    return actions


@pytest.mark.parametrize("most", [1, 3, 8])
def test_quick_max_is_the_papers_algorithm(most):
    q_factors = np.random.default_rng(most).integers(3, size=(200, 8, 2))
    found = quick_max(torch.tensor(q_factors[..., 1] - q_factors[..., 0]), most)
    assert found.tolist() == [algorithm_one(each, most) for each in q_factors]


@pytest.mark.parametrize("ablation", ABLATIONS)
def test_the_papers_residual_is_equation_8(ablation):
    """Each arm has one state, so every batch is the same, and the rewards need the shift."""
    rewards = np.array([[-3, -1], [2, 5], [4, 1], [0, 7.0]])
    problem = rs.Problem(rs.Arms(np.ones((4, 2, 1, 1)), rewards[..., None]), 1, discount=0.9)
    options = {**TINY_PAPER, "ablation": ablation}
    seen = rs.policy("attention", problem, **options | {"steps": 0}).inspect([0] * 4)
    shifted = rewards + np.array([[3], [0], [0], [0]])
    values = seen.weights[:, 0] * shifted.max(axis=1) / (1 - 0.9)
    q_factors = shifted + 0.9 * values[:, None]
    residual = values.sum() - q_factors[range(4), algorithm_one(q_factors, 1)].sum()
    policy = rs.policy("attention", problem, **options)
    assert_allclose(policy.outcome.residuals[0], residual**2, rtol=1e-3)
    assert policy.outcome.residuals[-1] < policy.outcome.residuals[0]
    assert policy.act([0] * 4).tolist() == [1, 0, 0, 0]
    assert (seen.attention is None) == (ablation in ("static", "mlp"))


def test_the_papers_settings_and_weights():
    problem = rs.Problem(rs.classic.controlled_restart([0.2, 0.9]), 1, discount=0.9)
    policy = rs.policy("attention", problem, variant="paper", steps=1)
    settings, seen = policy.settings, policy.inspect([3, 8])
    assert (settings.width, settings.batch_size, settings.learning_rate) == (512, 128, 1e-3)
    assert policy.network.encoder.self_attn.num_heads == 8
    assert ((seen.weights > 0) & (seen.weights < 1)).all()
    assert_allclose(seen.attention.sum(), 1, rtol=1e-5)
    for arm in range(2):
        alone = rs.Problem(rs.classic.controlled_restart([0.2, 0.9][arm]), 1, discount=0.9)
        assert_allclose(seen.values[arm] / seen.weights[arm], joint.optimal_value(alone))


def test_weights_depend_on_the_other_arms(trained):
    one, other = trained.inspect([0, 1, 2, 3, 0]), trained.inspect([0, 2, 0, 1, 3])
    assert abs(one.weights[0] - other.weights[0]).max() > 1e-4
    assert_allclose(one.attention.sum(), 1)


def test_reordering_the_arms_reorders_the_decision(trained):
    arms, order = trained.problem.arms, [3, 0, 4, 2, 1]
    moved = trained.for_problem(
        rs.Problem(rs.Arms(arms.transitions[order], arms.rewards[order]), 1)
    )
    states = joint.all_states(trained.problem)
    assert moved.outcome.kept_step is not None
    assert_array_equal(moved.act(states[:, order]), trained.act(states)[:, order])


def test_equal_arms_tie_and_the_seed_decides(trained):
    arms = trained.problem.arms
    crowd = rs.Problem(rs.Arms(arms.transitions, arms.rewards, type_of=np.arange(35) % 5), 7)
    policy = rs.policy("attention", crowd, network=trained, steps=20)
    advantages = policy.inspect(np.zeros(35, int)).advantages
    assert_array_equal(advantages, np.tile(advantages[:5], (7, 1)))


def test_arms_join_and_leave(trained):
    arms = trained.problem.arms
    for type_of in ([0, 1, 2, 3], [0, 1, 2, 3, 4, 3]):
        problem = rs.Problem(rs.Arms(arms.transitions, arms.rewards, type_of=type_of), 1)
        states, reused = np.zeros(len(type_of), int), trained.for_problem(problem)
        start, value = (
            rs.simulate(problem, each, states, 60, 1000).returns.mean()
            for each in ("lagrangian", reused)
        )
        assert value > start + 1
    assert trained.for_problem(reference_problem(8)) is trained


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discount": 0.9}, "trained with discount 0.95, not 0.9"),
        ({"spend": "exactly"}, "trained with spend at-most"),
        ({"arms": reference_problem(2).arms}, "trained on other arms"),
        ({"arms": sparse_arms(np.random.default_rng(0), 5, 3)}, "4 states .* has 3"),
        ({"arms": sparse_arms(np.random.default_rng(0), 5, 4, 3), "costs": ()}, "2 actions"),
    ],
)
def test_a_problem_that_it_does_not_fit(trained, change, message):
    problem = replace(trained.problem, **change)
    with pytest.raises(rs.InputError, match=message):
        rs.compare(problem, np.zeros(5, int), [trained])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (range(21), 'has 21: it adds "20"'),
        ([*range(19), 25], 'adds "25" and lacks "19"'),
        ([*range(18), 19, 18], "in another order"),
    ],
)
def test_a_refusal_names_the_states_that_differ(labels, message):
    def problem(names):
        arms = sparse_arms(np.random.default_rng(0), 2, len(names))
        return rs.Problem(
            rs.Arms(arms.transitions, arms.rewards, state_labels=[*map(str, names)]), 1
        )

    with pytest.raises(rs.InputError, match=message):
        rs.policy("attention", problem(range(20)), steps=0).for_problem(problem(labels))


def test_a_seed_fixes_the_result_and_leaves_pytorch_alone():
    problem, before = reference_problem(8), (torch.get_rng_state(), torch.get_num_threads())
    with torch.no_grad():
        runs = [rs.policy("attention", problem, s, steps=9).outcome.residuals for s in (1, 1, 2)]
    assert_array_equal(runs[0], runs[1])
    assert (runs[0] != runs[2]).all()
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


def run_on_two_threads(code):
    prelude = """
import os, signal, threading, numpy as np, torch, restive as rs
from restive._policies.attention.training import Training
torch.set_num_threads(2)
problem = rs.Problem(rs.classic.random_shift(100), 20, discount=0.5)
"""
    command, environment = [sys.executable, "-c", prelude + code], {"RESTIVE_THREADS": "2"}
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_trains_and_acts():
    code = """
Training(problem, 0, steps=1, device="cpu").run()
if os.fork() == 0:
    signal.alarm(30)
    Training(problem, 0, steps=1, device="cpu").run().act(np.zeros((200, 100), int))
    os._exit(0)
print(os.wait()[1])
"""
    assert run_on_two_threads(code) == "0"


def test_overlapping_trainings_give_the_threads_back():
    code = """
overlapping, finished = threading.Event(), threading.Event()
def train(after_step):
    Training(problem, 0, steps=1, batch_size=1).run(after_step=after_step)
later = threading.Thread(target=train, args=[lambda: (overlapping.set(), finished.wait(60))])
train(lambda: (later.start(), overlapping.wait(60)))
finished.set()
later.join()
threading.Thread(target=lambda: print(torch.get_num_threads())).start()
"""
    assert run_on_two_threads(code) == "2"


def test_sampling_follows_the_transitions():
    rng = np.random.default_rng(0)
    arms = sparse_arms(rng, 2, 4, type_of=[1, 0, 1])
    problem, counts = rs.Problem(arms, 1), start_counts(arms, [2, 3, 0])
    device = DeviceArms(problem, grounded_tables(problem, counts), counts, torch.device("cpu"))
    generator = torch.Generator().manual_seed(0)
    starts = device.starts(20_000, generator).numpy()
    assert [set(column) for column in starts.T] == [{4, 6}, {3}, {4, 6}]
    uniforms = device.uniforms((20_000, 3), generator)
    moved = device.moved(torch.tensor([6, 3, 4]), torch.tensor([1, 0, 0]), uniforms).numpy()
    shares = (moved[..., None] - 4 * arms.type_of[:, None] == np.arange(4)).mean(axis=0)
    assert_allclose(shares, arms.transitions[[1, 0, 1], [1, 0, 0], [2, 3, 0]], atol=0.015)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "best"}, "Choose one of 'grounded', 'paper'"),
        ({"ablation": "mlp"}, 'Add variant "paper"'),
        ({"width": 30}, "multiple of 8"),
        ({"steps": -1}, "steps is -1"),
        ({"learning_rate": float("nan")}, "learning_rate is nan"),
        ({"batch_size": 10**9}, "too large"),
        ({"device": "tpu"}, 'device is "tpu"'),
        ({"step": 3}, 'Did you mean "steps"'),
        ({"network": "file.restive"}, "must be a trained attention policy"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.policy("attention", reference_problem(0), **options)


def test_what_the_published_method_does_not_cover():
    with pytest.raises(rs.InputError, match="Use the default variant"):
        rs.policy("attention", replace(reference_problem(0), discount=1), variant="paper")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_training_on_a_gpu():
    policy = rs.policy("attention", reference_problem(8))
    assert policy.network.centre.is_cuda
    best, whittle = SMALL[8]["optimum"], SMALL[8]["whittle"]
    assert best - joint.policy_value(policy.problem, policy).mean() <= (best - whittle) / 10
