"""Restless hidden arms: the chain of beliefs, its bound, and the policies and plans on it."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from support.belief_trees import outcomes, random_arms, tree_value
from support.paths import EXAMPLES

import restive as rs
from restive._cli import main

EXAMPLE = EXAMPLES / "adherence.json"


def channels(p01, p11, **options):
    moves = [[[[1 - up, up], [1 - stay, stay]]] * 2 for up, stay in zip(p01, p11, strict=True)]
    count = len(moves)
    hiding = {"emissions": [[None, np.eye(2)]] * count, "emitted_by": "current"}
    return rs.Arms(moves, [[[0, 0], [0, 1]]] * count, **hiding, **options)


def test_the_gilbert_elliott_index():
    chain = rs.hidden.belief_chain(channels([0.2], [0.8]))
    states = chain.states([[[1 - good, good]] for good in (0.32, 0.392, 0.68)])[:, 0]
    index = rs.whittle(chain.arms, discount=1)
    assert_allclose(index.values[0, states], [0.392857, 0.518987, 0.772727], atol=1e-6)
    assert (chain.converged, chain.notes) == (True, ())


@pytest.mark.parametrize("error", [1e-2, 1e-5, 1e-9])
@pytest.mark.parametrize("emitted_by", ["next", "current"])
def test_the_chain_is_within_its_stated_error(error, emitted_by):
    rng = np.random.default_rng(0)
    moves = [rng.dirichlet(np.ones(size), (2, size)) * 0.6 + 0.4 * np.eye(size) for size in (2, 4)]
    hiding = {"emissions": [[None, np.eye(size)] for size in (2, 4)], "emitted_by": emitted_by}
    arms = rs.Arms(moves, [each[..., 0] for each in moves], **hiding)
    chain = rs.hidden.belief_chain(arms, error)
    assert chain.converged
    for kind, count in enumerate(chain.arms.sizes):
        points, steps = chain.beliefs[kind, :count], chain.arms.transitions[kind, :, :count, :count]
        assert_allclose(steps @ points, points @ arms.transitions[kind], atol=1e-8)
        drifted = points @ arms.transitions[kind, 0]
        distances = abs(drifted[:, np.newaxis] - points).sum(axis=-1) / 2
        assert (steps[0] * distances).sum(axis=1).max() <= chain.error + 1e-12 <= error + 1e-12
    assert np.isnan(chain.beliefs[0, chain.arms.sizes[0] :]).all()


def test_too_few_states_are_reported():
    chain = rs.hidden.belief_chain(channels([0.01], [0.99]), max_states=20)
    assert (chain.arms.n_states, chain.converged) == (20, False)
    assert 1e-3 < chain.error < 0.1
    assert "chain of 20 states" in chain.notes[0]


@pytest.mark.parametrize("idle", [np.eye(3), np.roll(np.eye(3), 1, axis=1)], ids=["still", "cycle"])
def test_beliefs_that_never_settle_make_an_exact_chain(idle):
    acted = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    arms = rs.Arms([idle, acted], np.eye(2, 3), emissions=[None, np.eye(3)], emitted_by="current")
    chain = rs.hidden.belief_chain(arms)
    assert (chain.error, chain.arms.n_states <= 12) == (0, True)


@pytest.mark.parametrize("seed", range(8))
def test_policy_is_below_optimum_is_below_bound(seed):
    rng = np.random.default_rng(seed)
    hiding = {"silent_idle": seed % 2, "emitted_by": ("next", "current")[seed // 4]}
    arms = random_arms(rng, [2, 3], actions=2 + (seed == 5), **hiding)
    problem = rs.Problem(arms, 1, discount=0.9, spend=("at-most", "exactly")[seed % 3 == 0])
    start = np.array([[*rng.dirichlet(np.ones(2)), 0], rng.dirichlet(np.ones(3))])
    best, upper_bound = tree_value(problem, start, 4), rs.bound(problem, start, 4).value
    assert tree_value(problem, start, 4, rs.policy("auto", problem)) <= best + 1e-9
    assert best <= upper_bound + 1e-8
    seen = rs.Problem(arms.observed, 1, discount=0.9, spend=problem.spend)
    draws = np.stack([rng.choice(3, 4000, p=belief) for belief in start], axis=1)
    assert upper_bound <= rs.bound(seen, draws, 4).value + 0.03


@pytest.mark.parametrize("max_states", [3, 5, 12, 200])
def test_a_coarse_chain_still_bounds_one_arm(max_states):
    arms = random_arms(np.random.default_rng(3), [3], silent_idle=True)
    arms = rs.Arms(
        arms.transitions * 0.3 + 0.7 * np.eye(3),
        [[1, 0, 0.2], [0, 1, 0.2]],
        emissions=arms.emissions,
    )
    chain = rs.hidden.belief_chain(arms, max_states=max_states)
    exact = tree_value(rs.Problem(arms, 1), [[0, 0, 1]], 7)
    excess = rs.bound(rs.Problem(chain.arms, 1), [2], 7).value - exact
    assert -1e-9 <= excess <= (1e-3 if max_states == 200 else 1.5)


def test_every_successor_keeps_its_mean_on_a_noisy_chain():
    arms = random_arms(np.random.default_rng(4), [6], symbols=3)
    chain = rs.hidden.belief_chain(arms)
    after = np.array([[b] for x in chain.beliefs[0] for _, b in outcomes(arms, 0, 1, x)])
    mixtures = chain.mixtures(after)
    means = np.stack([mixtures.mean(chain.beliefs[..., state]) for state in range(6)], axis=-1)
    assert mixtures.weights.min() >= 0
    assert_allclose(means, after, atol=1e-8)


@pytest.mark.parametrize("name", ["whittle", "lagrangian", "lp-update"])
def test_policies_on_channels_come_near_the_bound(name):
    arms = channels([0.1, 0.3], [0.7, 0.6], type_of=np.arange(40) % 2)
    problem, start = rs.Problem(arms, 8, discount=0.9), np.full((40, 2), 0.5)
    policy = rs.policy(name, problem, **({"lookahead": 3} if name == "lp-update" else {}))
    made = rs.compare(problem, start, [policy, "random"], horizon=8, runs=12)
    shares = dict(made.table.select("policy", "share").iter_rows())
    assert shares.pop("random") < 0.85 < 0.93 < shares.popitem()[1] < 1.07


def test_whittle_on_channels_is_that_of_the_ready_made_chain():
    rng = np.random.default_rng(5)
    p01, p11 = rng.uniform(0.05, 0.4, 6), rng.uniform(0.5, 0.9, 6)
    ready, states = rs.classic.gilbert_elliott(p01, p11), rng.integers(3, size=(50, 6))
    states += 30 * rng.integers(2, size=states.shape)
    good = ready.rewards[range(6), 1, states]
    assert_array_equal(
        rs.policy("whittle", rs.Problem(channels(p01, p11), 2)).act(np.stack([1 - good, good], -1)),
        rs.policy("whittle", rs.Problem(ready, 2)).act(states),
    )


@pytest.mark.parametrize("method", ["auto", "whittle", "lagrangian", "lp-update", "myopic"])
def test_a_plan_from_beliefs(method, tmp_path):
    model = rs.load(EXAMPLE)
    rs.save(model, tmp_path / "model.restive")
    plan = rs.plan(rs.load(tmp_path / "model.restive"), 2, method=method, spend="exactly")
    assert plan.table.columns[-2:] == ["P(lapsed)", "P(adherent)"]
    assert method == "myopic" or plan.chosen == ("A4", "A2")
    problem = rs.Problem(model.arms, 2, spend="exactly")
    assert plan.bound == rs.bound(problem, model.units.beliefs)


def test_the_commands_on_a_typed_hidden_model():
    def run(*arguments):
        return json.loads(CliRunner().invoke(main, [*arguments, str(EXAMPLE), "--json"]).stdout)

    indices = {row["unit"]: row["index"] for row in run("index")["indices"]}
    scores = {row["unit"]: row["score"] for row in run("plan", "--method", "whittle")["plan"]}
    assert indices == pytest.approx(scores)
    compared = run("compare", "--budget", "1", "--runs", "6", "--horizon", "4")
    assert compared["idle"] < compared["bound"]
    assert {"whittle", "myopic"} <= {row["policy"] for row in compared["policies"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"symbols": None}, 'List them under "symbols"'),
        ({"emissions": None}, 'has no "emissions"'),
        ({"emitted_by": "last"}, "Choose one of 'next', 'current'"),
        ({"units": {"A1": None}}, 'give a "belief"'),
        ({"units": {"A1": {"belief": [0.5, 0.4]}}}, '"A1": the probabilities sum to 0.9'),
    ],
)
def test_bad_typed_hidden_models(change, message, tmp_path):
    typed = {k: v for k, v in (json.loads(EXAMPLE.read_text()) | change).items() if v is not None}
    (tmp_path / "model.json").write_text(json.dumps(typed))
    with pytest.raises(rs.InputError, match=message):
        rs.load(tmp_path / "model.json")
