"""States, actions, groups and rewards, as `fit` reads them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import restive as rs

REWARDS = {"engaged": 1, "lapsed": 0}


def history(states, actions=0, **columns):
    """One unit's log."""
    rows = {"unit": "a", "period": range(len(states)), "state": states, "action": actions}
    return pl.DataFrame(rows | columns)


def calls(actions=(0, 1, 0, None), **columns):
    return history(["engaged", "lapsed", "engaged", "engaged"], actions, **columns)


def test_a_blank_action_is_unknown_not_idle():
    model = rs.fit(calls([0, None, 1, None]), rewards=REWARDS)
    assert model.counts.tolist() == [[[[0, 1], [0, 0]], [[1, 0], [0, 0]]]]


def test_states_sort_by_number_or_as_told():
    model = rs.fit(history(["10", "9", "-1", "9.0"]), rewards={10: 3, "9": 2, -1.0: 1})
    assert model.arms.state_labels == ("-1", "9", "10")
    assert model.arms.rewards[0, 0].tolist() == [1, 2, 3]
    model = rs.fit(calls(), rewards=REWARDS | {"gone": -1}, state_order="gone, lapsed, engaged")
    assert model.arms.state_labels == ("gone", "lapsed", "engaged")


@pytest.mark.parametrize("names", [("+", "-"), ("EU", "NA"), ("AA", "Aa"), ("1.1", "1.10")])
@pytest.mark.parametrize("ordered", [False, True])
def test_states_that_the_user_names_are_neither_missing_nor_merged(names, ordered):
    rewards = dict(zip(names, [1, 2], strict=True))
    model = rs.fit(history(names * 2), rewards=rewards, state_order=names if ordered else None)
    assert model.arms.state_labels == names
    assert model.counts[0, 0].tolist() == [[0, 2], [1, 0]]
    assert model.arms.rewards[0, 0].tolist() == [1, 2]


def test_numbered_states_with_a_reward_need_not_have_been_visited():
    model = rs.fit(history([0, 1, 3]), rewards=dict(enumerate([5, 4, 3, 2, 1])))
    assert model.arms.rewards[0, 0].tolist() == [5, 4, 3, 2, 1]


@pytest.mark.parametrize(
    ("actions", "options", "labels"),
    [
        (["none", "call", "None", "visit"], {}, ("none", "call", "visit")),
        (["keep", "fix", "keep", None], {"idle": "Keep"}, ("keep", "fix")),
        ([0, -1, 0, 2], {}, ("0", "-1", "2")),
        ([2, 1, 2, 1], {"idle": 2}, ("2", "1")),
        (["none", "rest", "none", None], {}, ("none", "rest")),
        (["wait", "off", "wait", None], {}, ("wait", "off")),
        (["skip", "control", "skip", None], {"idle": "skip"}, ("skip", "control")),
        (["control", "call", "control", None], {}, ("control", "call")),
        (["-", "call", "-", None], {"idle": "-"}, ("-", "call")),
        (["f", "t", "f", None], {}, ("0", "1")),
    ],
)
def test_idle_comes_first(actions, options, labels):
    model = rs.fit(calls(actions), rewards=REWARDS, **options)
    assert model.arms.action_labels == labels
    assert model.counts[0, 0].sum() == 2


def test_a_step_counts_for_the_group_it_began_in():
    log = calls(0, region=[None, "NA", "eu", None])
    model = rs.fit(
        pl.concat(
            [log, calls(0, region=None).with_columns(unit=pl.lit("b"))], how="vertical_relaxed"
        ),
        rewards=REWARDS,
        group="region",
    )
    assert model.arms.type_labels == ("(no group)", "eu", "NA")
    assert model.counts.sum(axis=(1, 2, 3)).tolist() == [3, 1, 2]
    assert model.arms.type_of.tolist() == [1, 0]
    assert any("1 unit changed group" in note for note in model.notes)


def test_action_costs():
    log = calls(["none", "call", "visit", None])
    flat = rs.fit(log, rewards=REWARDS, action_cost=0.5)
    assert flat.arms.rewards.tolist() == [[[1, 0], [0.5, -0.5], [0.5, -0.5]]]
    each = rs.fit(log, rewards=pd.Series(REWARDS), action_cost={"Call": 1, "visit": 3})
    assert each.arms.rewards.tolist() == [[[1, 0], [0, -1], [-2, -3]]]


def test_reward_table_by_action_and_group(tmp_path):
    lines = [
        f"{state};{action};{group};{100 * g + 10 * a + s},5"
        for g, group in enumerate(["east", "west", "not in the log"])
        for a, action in enumerate(["no", "yes"])
        for s, state in enumerate(["Engaged", "Lapsed"])
    ]
    path = tmp_path / "rewards.csv"
    path.write_text("\n".join(["Our rewards", "State;Action;Region;Reward", *lines]))
    model = rs.fit(calls(region=["east", "east", "west", "west"]), rewards=path, group="region")
    assert (model.arms.rewards - 0.5).tolist() == [[[0, 1], [10, 11]], [[100, 101], [110, 111]]]


@pytest.mark.parametrize(("acting", "unseen"), [([-4, -2], 2), ([-9, -9], -9)])
def test_reward_column_extends_the_action_to_other_states(acting, unseen):
    log = history([0, 1, 2, 0, 1, 2], [0, 0, 0, 1, 1, 0], gain=[1, 3, 7, *acting, 7])
    rewards = rs.fit(log, reward_column="gain").arms.rewards
    np.testing.assert_allclose(rewards, [[[1, 3, 7], [*acting, unseen]]])


def test_noisy_reward_column_tends_to_the_true_means():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(2, 2, 3))
    group, action, state = (rng.integers(size, size=30_000) for size in truth.shape)
    log = history(state, action, group=group, gain=rng.normal(truth[group, action, state]))
    model = rs.fit(log, reward_column="gain", group="group")
    np.testing.assert_allclose(model.arms.rewards, truth, atol=0.08)


def test_an_action_never_taken_has_no_effect():
    rng = np.random.default_rng(0)
    group, state = rng.integers(3, size=(2, 200))
    log = history(state, group=group, gain=rng.normal(group * state))
    model = rs.fit(log, reward_column="gain", group="group")
    assert np.array_equal(model.arms.transitions[:, 1], model.arms.transitions[:, 0])
    np.testing.assert_allclose(model.arms.rewards[:, 1], model.arms.rewards[:, 0], atol=1e-12)
    assert any("never seen" in note for note in model.notes)
    priced = rs.fit(calls("none"), rewards=REWARDS, action_cost={"call": 1})
    assert priced.arms.action_labels == ("none", "call")


def table(**columns):
    return {"rewards": pl.DataFrame(columns)}


FAULTS = [
    (calls(), {"rewards": None}, 'no rewards are given.*"engaged", "lapsed"'),
    (calls(gain=1), {"reward_column": "gain"}, "Keep one of the two"),
    (calls(), {"rewards": {"engaged": 1}}, 'no reward for state "lapsed"'),
    (calls(), {"rewards": {"engaged": 1, "lapsd": 0}}, 'no state "lapsd". Did you mean "lapsed"'),
    (calls(), {"rewards": REWARDS | {"lapsed": np.nan}}, 'state "lapsed": .* is missing'),
    (calls(), {"rewards": REWARDS | {"lapsed": None}}, 'state "lapsed": .* is missing'),
    (calls(), {"rewards": REWARDS | {"Lapsed": 2}}, "already has a different reward"),
    (calls(), {"rewards": [1, 0]}, "Give a mapping"),
    (calls(), table(state=list(REWARDS), reward=[1, None]), "row 1: the reward is missing"),
    (calls(), table(state=list(REWARDS), action=0, reward=1), 'no reward for .* action "1"'),
    (calls(), table(state=list(REWARDS), group="x", reward=1), "the log is pooled"),
    (calls(), {"action_cost": np.inf}, "Give a finite number"),
    (calls(), {"action_cost": {2: 1}}, 'no action "2"'),
    (calls([0, 1, 2, 0]), {"action_cost": {1: 1}}, 'no cost for action "2"'),
    (calls(gain=[1, None, 1, 1]), {"rewards": None, "reward_column": "gain"}, 'state "lapsed"'),
    (calls(["a", "b", "a", "b"]), {}, "cannot tell which action is idle"),
    (calls([None, 1, None, 1]), {}, "A blank means unknown"),
    (calls(), {"idle": "rest up"}, 'idle action "rest up" is not among'),
    (calls([1, 1, 1, 0]), {}, "no step shows what happens under the idle action"),
    (calls(), {"state_order": ["engaged"]}, 'row 1: state "lapsed" is not in the state order'),
    (history(np.linspace(0, 1, 50_000)), {}, "continuous measurement"),
    (history(np.linspace(0, 1, 50)), {}, "continuous measurement"),
    (history(np.arange(500) * 37), {}, "continuous measurement"),
    (
        history([0] * 200, group=range(200)),
        {"rewards": dict.fromkeys(range(1000), 0), "group": "group"},
        "Use fewer groups",
    ),
]


@pytest.mark.parametrize(("log", "options", "message"), FAULTS)
def test_fault_is_named(log, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(log, **{"rewards": REWARDS} | options)
