"""One protocol serves `plan`, `simulate`, `compare` and `report`."""

import operator
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.own_policies import Lowest
from support.paths import ROOT

import restive as rs
from restive import _policies
from restive._planning.plan import _with_units
from restive._policies import registry

RNG = np.random.default_rng(0)
MOVES, REWARDS = RNG.dirichlet(np.ones(3), (6, 2, 3)), RNG.random((6, 2, 3))
ARMS, STATES = rs.Arms(MOVES, REWARDS), [2, 0, 2, 1, 0, 1]
HIDDEN = rs.Arms.rested(MOVES[:, 1], REWARDS[:, 1], emissions=MOVES[:, 0])
BELIEFS = RNG.dirichlet(np.ones(3), 6)


@pytest.fixture(scope="module")
def model():
    rewards = {"engaged": 1, "wavering": 0.5, "lapsed": 0}
    return rs.fit(ROOT / "examples/simulated_calls.csv", rewards=rewards)


class Scored(Lowest):
    def scores(self, states):
        return np.broadcast_to(np.arange(6.0), states.shape)


class Bandit:
    """Plays the arm with the best optimistic mean, pooling whatever rows it is shown."""

    def __init__(self):
        self.totals, self.tries = np.ones(6), np.ones(6)

    def act(self, states):
        return np.tile(np.arange(6) == (self.totals / self.tries).argmax(), (len(states), 1))

    def observe(self, states, actions, rewards, outcomes):
        self.totals += (actions * rewards).sum(axis=0)
        self.tries += actions.sum(axis=0)


class Resetting(Bandit):
    reset = Bandit.__init__


class Recorder:
    def __init__(self):
        self.seen = []

    def reset(self):
        self.seen.clear()

    def act(self, states):
        return np.tile(np.arange(6) < 2, (len(states), 1))

    def observe(self, *feedback):
        self.seen.append(feedback)


def test_a_plan_is_what_act_chooses():
    plan = rs.plan(ARMS, 3, states=STATES, method=Lowest())
    assert (set(plan.chosen), plan.method) == ({"1", "4"}, "Lowest")
    assert plan.table["score"].is_null().all()
    assert plan.notes == ("The list uses 2 of the budget of 3.",)
    with pytest.raises(rs.InputError, match="spent 2"):
        rs.plan(ARMS, 1, states=STATES, method=Lowest())


def test_scores_order_the_list_and_say_who_gives_way():
    table = rs.plan(ARMS, 2, states=STATES, method=Scored()).table
    assert table["score"].to_list() == [4, 1, 5, 3, 2, 0]
    rules = rs.Rules(longest_wait=9, waited=[9, 0, 0, 0, 0, 0])
    for seed in range(4):
        plan = rs.plan(ARMS, 2, states=STATES, method=Scored(), rules=rules, seed=seed)
        assert set(plan.chosen) == {"0", "4"}


def test_hidden_arms_come_as_beliefs():
    class Surest:
        def act(self, beliefs):
            return beliefs[..., 0] == beliefs[..., 0].max(axis=1, keepdims=True)

    plan = rs.plan(HIDDEN, 1, states=BELIEFS, method=Surest())
    assert plan.chosen == (str(BELIEFS[:, 0].argmax()),)


def test_stale_units_are_shown_in_their_likeliest_states():
    class Looking(Lowest):
        def act(self, states):
            self.states = states[0]
            return super().act(states)

    units = {"last_state": np.array(STATES), "periods_since_seen": np.array([0, 1, 2, 0, 1, 3])}
    model = _with_units(rs.Model(ARMS), STATES)
    model, policy = replace(model, units=replace(model.units, **units)), Looking()
    assert "4 units not seen" in rs.plan(model, 2, method=policy).notes[0]
    for arm, (state, gap) in enumerate(zip(*units.values(), strict=True)):
        assert policy.states[arm] == np.linalg.matrix_power(MOVES[arm, 0], gap)[state].argmax()


@pytest.mark.parametrize("name", [name for name in registry.METHODS if name != "attention"])
@pytest.mark.parametrize("rules", [None, rs.Rules(eligible=[False, *[True] * 5])])
def test_a_made_policy_plans_as_its_name_does(name, rules):
    arms, start = (HIDDEN, BELIEFS) if "gittins" in name else (ARMS, STATES)
    options = {"start": start} if registry.METHODS[name].takes_start else {}
    policy = rs.policy(name, rs.Problem(arms, 2, rules=rules), **options)
    named, made = (rs.plan(arms, 2, states=start, method=m, rules=rules) for m in (name, policy))
    assert named.table.equals(made.table)
    assert not (rules and "0" in made.chosen)
    with pytest.raises(rs.InputError, match="another budget"):
        rs.plan(arms, 3, states=start, method=policy)


def test_a_random_plan_is_fair():
    plans = [rs.plan(ARMS, 2, states=STATES, method="random", seed=seed) for seed in range(90)]
    counts = np.bincount([int(unit) for plan in plans for unit in plan.chosen], minlength=6)
    assert counts.sum() == 180
    assert abs(counts - 30).max() < 15


@pytest.mark.parametrize("method", [Lowest(), "random", "made"])
def test_a_report_forecasts_the_policy_itself(model, method, monkeypatch):
    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 4)
    rules = rs.Rules(cooldown=1)
    if method == "made":
        method = rs.policy("whittle", model.problem(2, rules=rules))
    report = rs.report(model, 2, method=method, rules=rules, chance=True)
    assert f"{report.plan.method}, made this list" in report.html
    assert report.plan.table["chance"].sum() == pytest.approx(2)


class Unimpressed(Lowest):
    def scores(self, states):
        return np.full(states.shape, -1.0)


@pytest.mark.parametrize("method", [Lowest(), Unimpressed(), "random", "round-robin"])
def test_a_report_does_not_take_a_methods_own_order_for_gains(model, method, monkeypatch):
    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 4)
    page = rs.report(model, 2, method=method).html
    assert '<td>Passed over by the method</td><td class="n">118</td>' in page
    untrue = ["nothing to go by", "spare place", "not expected to pay", "by lot", "now is worth"]
    assert [words for words in untrue if words in page] == []


@pytest.mark.parametrize("name", ["reset", "observe", "scores"])
def test_a_method_that_means_something_else_is_named(name):
    own = SimpleNamespace(act=Lowest().act, **{name: lambda one, two: None})
    with pytest.raises(rs.InputError, match=rf"SimpleNamespace\.{name} cannot be called as"):
        rs.simulate(rs.Problem(ARMS, 2), own, STATES)


def test_act_may_be_compiled_code_without_a_signature():
    own = SimpleNamespace(act=operator.methodcaller("clip", 0, 0), reset=dict)
    problem = rs.Problem(ARMS, 2)
    found, idle = (rs.simulate(problem, each, STATES, 3, 2).returns for each in (own, "idle"))
    assert_allclose(found, idle)


def test_a_learner_that_cannot_be_copied_is_explained():
    learner = Bandit()
    learner.lock = threading.Lock()
    with pytest.raises(rs.InputError, match=r"Bandit is run on a copy.*__deepcopy__"):
        rs.simulate(rs.Problem(ARMS, 1), learner, STATES)


def test_a_policy_of_ones_own_is_not_saved(tmp_path):
    class Bare(rs.Policy):
        __init__, act = object.__init__, Lowest.act

    with pytest.raises(rs.InputError, match="of your own cannot be saved"):
        rs.save(Bare(), tmp_path / "own.restive")


@pytest.mark.parametrize("kind", [Bandit, Resetting])
def test_a_learner_starts_each_run_knowing_nothing(kind):
    problem, policy = rs.Problem(ARMS, 1), kind()
    runs = rs.simulate(problem, policy, STATES, 15, 4, trajectories=True)
    for states, actions in zip(runs.states, runs.actions, strict=True):
        totals, tries = np.ones(6), np.ones(6)
        for now, taken in zip(states, actions, strict=False):
            arm = (totals / tries).argmax()
            assert taken[arm] == 1
            totals[arm], tries[arm] = totals[arm] + REWARDS[arm, 1, now[arm]], tries[arm] + 1
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            compared = rs.compare(problem, STATES, {"it": policy}, 15, 4, executor=executor)
            assert_array_equal(compared.returns["it"], runs.returns)


def test_a_learner_that_keeps_its_rows_apart_gets_them_together():
    class ByRow:
        independent_runs = True

        def reset(self):
            self.totals = self.tries = np.ones(6)

        def act(self, states):
            best = np.broadcast_to(self.totals / self.tries, states.shape).argmax(axis=1)
            return np.arange(6) == best[:, np.newaxis]

        def observe(self, states, actions, rewards, outcomes):
            self.totals, self.tries = self.totals + actions * rewards, self.tries + actions

    problem = rs.Problem(ARMS, 1)
    alone = rs.simulate(problem, Bandit(), STATES, 15, 8).returns
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            runs = rs.simulate(problem, ByRow(), STATES, 15, 8, executor=executor)
            assert_array_equal(runs.returns, alone)


def test_a_learner_goes_through_episodes_as_through_runs():
    pytest.importorskip("gymnasium")
    problem, policy = rs.Problem(ARMS, 1), Resetting()
    env = rs.gym.Env(problem, STATES, 15)
    for run, rewards in enumerate(rs.simulate(problem, Resetting(), STATES, 15, 2).rewards):
        env.reset(seed=0, options={"run": run})
        assert_array_equal([env.step(env.action_of(policy))[1] for _ in rewards], rewards)


def test_a_report_leaves_a_learner_what_it_knows(model, monkeypatch):
    class Knowing(Lowest):
        independent_runs, knows = False, True

        def reset(self):
            self.knows = False

    monkeypatch.setattr("restive._report.briefing.trial._MOST_RUNS", 4)
    assert rs.report(model, 2, method=(policy := Knowing())).comparison is not None
    assert policy.knows


def test_reset_comes_before_each_draw(model):
    class Counting(Lowest):
        independent_runs, periods = False, ()

        def reset(self):
            self.periods += (0,)

        def act(self, states):
            self.periods = (*self.periods[:-1], self.periods[-1] + 1)
            return super().act(states)

    rs.compare(model.problem(2), model, policy := Counting(), horizon=3, runs=8, draws=4)
    assert policy.periods == (3, 3, 3, 3)


@pytest.mark.parametrize(("arms", "start"), [(ARMS, STATES), (HIDDEN, BELIEFS)])
def test_observe_gets_what_really_happened(arms, start):
    problem, policy = rs.Problem(arms, 2, rules=rs.Rules(cooldown=1)), Recorder()
    runs = rs.simulate(problem, policy, start, 4, 1, trajectories=True)
    known, actions, rewards, outcomes = (np.stack(e, 1) for e in zip(*policy.seen, strict=True))
    assert_array_equal(actions.sum(axis=2), [[2, 0, 2, 0]])
    if arms.is_hidden:
        assert_array_equal(known, runs.beliefs[:, :-1])
        assert_array_equal(outcomes, runs.symbols)
        assert_allclose(rewards, actions * (known * REWARDS[:, 1]).sum(axis=-1))
    else:
        assert_array_equal(known, runs.states[:, :-1])
        assert_array_equal(outcomes, runs.states[:, 1:])
        assert_allclose(rewards.sum(axis=2), runs.rewards)


def test_a_subclass_that_overrides_act_is_asked():
    class First(rs.Policy):
        def act(self, states, allowed):
            return allowed & (allowed.cumsum(axis=1) == 1)

    for rules, turns in ((None, [0, 0, 0]), (rs.Rules(cooldown=1), [0, 1, 0])):
        policy = First(problem := rs.Problem(ARMS, 1, rules=rules), "first", 0)
        runs = rs.simulate(problem, policy, STATES, 3, 2, trajectories=True)
        assert runs.actions.argmax(axis=2).tolist() == [turns] * 2
        assert rs.plan(ARMS, 1, states=STATES, method=policy, rules=rules).chosen == ("0",)


def test_scores_and_reset_of_a_built_in_policy():
    policy = rs.policy("random", rs.Problem(ARMS, 2))
    acts = [policy.act(STATES) for _ in range(5)]
    policy.reset()
    for actions in acts:
        assert set(policy.scores(STATES)[:, 1].argsort()[-2:]) == set(actions.nonzero()[0])
        assert_array_equal(policy.act(STATES), actions)


def test_a_comparison_says_which_method_each_label_ran():
    policies = {"auto (whittle)": Lowest(), "ours": "auto"}
    compared = rs.compare(rs.Problem(ARMS, 2), STATES, policies, 3, 2)
    assert compared.methods == {"auto (whittle)": None, "ours": "optimal"}


NEW_POLICY = """
import numpy as np
from restive._policies.base import Policy

class Highest(Policy):
    def __init__(self, problem, seed):
        super().__init__(problem, "highest", seed)

    def preferences(self, known, waits):
        return np.stack([0.0 * known, 1.0 + known], axis=-1)
"""


def test_a_new_policy_needs_one_file_and_one_line(tmp_path, monkeypatch):
    (tmp_path / "highest.py").write_text(NEW_POLICY)
    monkeypatch.setattr(_policies, "__path__", [*_policies.__path__, str(tmp_path)])
    monkeypatch.setitem(registry.METHODS, "highest", registry.Method("highest.Highest"))
    plan = rs.plan(ARMS, 2, states=STATES, method="highest")
    assert (set(plan.chosen), plan.table["score"].to_list()) == ({"0", "2"}, [3, 3, 2, 2, 1, 1])
    problem = rs.Problem(ARMS, 2, rules=rs.Rules(cooldown=1))
    runs = rs.simulate(problem, "highest", STATES, 5, 3, trajectories=True)
    assert (runs.actions[:, 0] == [1, 0, 1, 0, 0, 0]).all()
    compared = rs.compare(problem, STATES, "highest", 5, 3, budgets=[1])
    assert_array_equal(compared.returns["highest"], runs.returns)
    del sys.modules["restive._policies.highest"]
