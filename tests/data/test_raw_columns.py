"""States from bins, from the last few periods, and from timestamped events."""

import datetime as dt
from collections import Counter

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import restive as rs
from restive._cli import main

WORTH = {"good": 1, "bad": 0}


def walk(states, unit="a"):
    periods = range(len(states))
    return pl.DataFrame({"unit": unit, "period": periods, "state": states, "action": 0})


def steps(model):
    """The steps that were counted, as {(state, action, next state): count}."""
    states, actions = model.arms.state_labels, model.arms.action_labels
    return {
        (states[state], actions[action], states[after]): model.counts[0, action, state, after]
        for action, state, after in np.argwhere(model.counts[0])
    }


def latest(model):
    return [model.arms.state_labels[state] for state in model.units.last_state]


def test_edges_cut_a_column_with_decimal_commas(tmp_path):
    log = tmp_path / "log.csv"
    walk(["-3", "0,5", "1,49", "1,5", "NaN", "1.200,5"]).write_csv(log, separator=";")
    model = rs.fit(log, edges=[0.5, 1.5], rewards={"bin1": 0, "0.5 to under 1.5": 1, "Bin 3": 5})
    low, middle, high = model.arms.state_labels
    assert (low, middle, high) == ("under 0.5", "0.5 to under 1.5", "1.5 or more")
    assert [model.counts[0, 0, at, at + 1] for at in (0, 1)] == [1, 1]
    assert model.arms.rewards[0, 0].tolist() == [0, 1, 5]
    options = "--edges 0,5;1,5 --state-order a,b,c --reward a=0 --reward b=1 --reward c=5"
    result = CliRunner().invoke(main, ["plan", str(log), "--method", "myopic", *options.split()])
    assert result.stdout.splitlines()[1].startswith("1,a,c,")


@pytest.mark.parametrize(
    ("values", "bins", "labels"),
    [
        ([1.234, 2.71, 3.14, 9.9, 11.1, 50], 3, ["under 3", "3 to under 10", "10 or more"]),
        ([0] * 20 + [1, 2, 3, 4], 3, ["under 1", "1 to under 3", "3 or more"]),
        ([1, 2, 3, 4] + [9] * 20, 3, ["under 4", "4 to under 9", "9 or more"]),
        ([0, 1, 0, 1], 4, ["under 1", "1 or more"]),
    ],
)
def test_equal_count_bins_have_round_edges_and_keep_ties_together(values, bins, labels):
    model = rs.fit(walk([float(value) for value in values]), bins=bins, reward_column="state")
    assert list(model.arms.state_labels) == labels
    assert any("no room" in note for note in model.notes) == (len(labels) < bins)


def test_history_recovers_second_order_dynamics_and_forbids_impossible_moves():
    rng = np.random.default_rng(1)
    chance = np.array([[0.1, 0.4], [0.5, 0.8]])  # of "good", by the last two states
    states, actions = rng.integers(2, size=(2, 600, 30))
    for t in range(2, 30):
        odds = chance[states[:, t - 2], states[:, t - 1]] + 0.15 * actions[:, t - 1]
        states[:, t] = rng.random(600) < odds
    unit, period = np.indices(states.shape).reshape(2, -1)
    names = np.array(["bad", "good"])[states.ravel()]
    log = pl.DataFrame({"unit": unit, "period": period, "state": names, "action": actions.ravel()})
    model = rs.fit(log, rewards=WORTH, history=2)
    assert model.arms.state_labels[1] == "bad then good"
    assert model.arms.rewards[0, 0].tolist() == [0, 1, 0, 1]
    to_good = model.arms.transitions[0, :, range(4), [1, 3, 1, 3]].T
    np.testing.assert_allclose(to_good, [chance.ravel(), chance.ravel() + 0.15], atol=0.04)

    thin = log.head(60).with_columns(site=pl.col("unit"))
    arms = rs.fit(thin, rewards=WORTH, history=3, group="site", pooling="units").arms
    for before, after in np.argwhere(arms.transitions.any(axis=(0, 1))):
        one, other = (arms.state_labels[at].split(" then ") for at in (before, after))
        assert one[1:] == other[:-1]


def test_incomplete_histories_place_a_unit_but_are_not_learned_from():
    log = pl.concat(
        [
            walk(["good", "good", "bad", "good"], "a"),
            walk(["bad", None, "good", "good"], "b").filter(pl.col("period") != 2),
            walk(["bad", "bad", "bad", "bad"], "c").tail(1),
        ]
    ).with_columns(gain=(pl.col("state") == "good") * 2.0)
    model = rs.fit(log, reward_column="gain", history=3)
    assert steps(model) == {("good then good then bad", "0", "good then bad then good"): 1}
    assert latest(model)[1:] == ["bad then bad then good", "bad then bad then bad"]
    assert model.arms.rewards[0, 0].tolist() == [0, 2] * 4
    assert any("history of 2 units is incomplete" in note for note in model.notes)


def events(*rows):
    """Rows of unit, day of March 2024 with its time, state and action. The 4th is a Monday."""
    rows = [(unit, f"2024-03-{when}", *rest) for unit, when, *rest in rows]
    return pl.DataFrame(rows, ["unit", "period", "state", "action"], orient="row")


QUIET = [("z", "04", "good", None), ("z", "11", "bad", None)]


@pytest.mark.parametrize(
    ("rows", "acted"),
    [
        # The recovery on the 12th came before the call, so the call found the unit good.
        (
            [("05", "bad", None), ("12", "good", None), ("13", None, "call"), ("19", "bad", None)],
            ("good", "bad"),
        ),
        # The call on the 11th led to that week's only value.
        ([("08", "bad", None), ("11", None, "call"), ("15", "good", None)], ("bad", "good")),
        # A value after the call is its outcome, and not the state in which it was made.
        (
            [
                ("04 9:00 am", "good", None),
                ("04 12:30 pm", "bad", None),
                ("04 1:00 pm", None, "call"),
                ("04 14:00", "good", None),
            ],
            ("bad", "good"),
        ),
        # Clocks went back between the call and the value that followed it.
        (
            [
                ("04", "bad", None),
                ("05 02:50+02:00", None, "call"),
                ("05 02:10+01:00", "good", None),
            ],
            ("bad", "good"),
        ),
        # With no time of day, the state is known before the action.
        ([("05", None, "call"), ("05 16:00", "bad", None), ("12", "good", None)], ("bad", "good")),
    ],
)
def test_an_action_is_credited_only_with_what_follows_it(rows, acted):
    log = events(*QUIET, *(("a", *row) for row in rows))
    for ordered in (log, log.reverse()):
        model = rs.fit(ordered, events="last", step="week", rewards=WORTH)
        assert [key[::2] for key in steps(model) if key[1] == "call"] == [acted]


def test_counts_match_a_tally_by_hand(tmp_path):
    rng = np.random.default_rng(2)
    monday = dt.datetime(2024, 3, 4)

    def draw(rows):
        pairs = rng.integers((15, 8 * 7 * 24), size=(rows, 2)).tolist()
        return [(unit, monday + dt.timedelta(hours=hours)) for unit, hours in pairs]

    visits, calls = draw(150), draw(40)
    tally, called = (Counter((u, (t - monday).days // 7) for u, t in x) for x in (visits, calls))
    rows = [
        (
            unit,
            monday + dt.timedelta(weeks=week),
            min(tally[unit, week], 2),
            min(called[unit, week], 1),
        )
        for unit in range(15)
        for week in range(min(week for u, week in tally | called if u == unit), 8)
    ]
    by_hand = pl.DataFrame(rows, ["unit", "period", "state", "action"], orient="row")
    expected = rs.fit(by_hand, rewards={0: 0, 1: 1, 2: 2})
    visits, calls = (pl.DataFrame(x, ["unit", "period"], orient="row") for x in (visits, calls))
    together = pl.concat([visits, calls.with_columns(action=1)], how="diagonal")
    options = {"events": "count", "step": "week", "edges": "1,2"}
    for log, actions in ((visits, calls), (together, None)):
        model = rs.fit(log, actions=actions, rewards={"bin1": 0, "bin2": 1, "bin3": 2}, **options)
        assert model.counts.tolist() == expected.counts.tolist()
        assert model.units.period == expected.units.period == "2024-04-29"
        assert model.units.waited.tolist() == expected.units.waited.tolist()


def test_counts_skip_rows_marked_no_and_fill_silent_periods():
    log = events(
        ("a", "04", "yes", 0), ("a", "05", "yes", 0), ("a", "06", "no", 0), ("b", "24", "yes", 0)
    )
    model = rs.fit(log, events="count", step="week", rewards={0: 0, 1: 1, 2: 2})
    assert steps(model) == {("2", "0", "0"): 1, ("0", "0", "0"): 1}
    assert (latest(model), model.units.period) == (["0", "1"], "2024-03-18")


def test_counts_skip_rows_marked_n():
    log = events(("a", "04", "Y", 0), ("a", "05", "N", 0), ("a", "17", "N", 0))
    assert steps(rs.fit(log, events="count", step="week", rewards={0: 0, 1: 1})) == {
        ("1", "0", "0"): 1
    }


def test_a_carried_value_holds_until_the_next():
    log = events(
        ("a", "04", "bad", None),
        ("a", "19", None, "call"),
        ("a", "20", "good", None),
        ("a", "21", None, "call"),
        ("b", "05", None, None),
        ("b", "12", "good", None),
    )
    model = rs.fit(log, events="carry", step="week", rewards=WORTH)
    idle = model.arms.action_labels[0]
    assert steps(model) == {
        ("bad", idle, "bad"): 2,
        ("bad", "call", "good"): 1,
        ("good", idle, "good"): 2,
    }
    assert (model.units.period, *model.units.periods_since_seen) == ("2024-03-25", 0, 0)


def test_single_precision_values_on_an_edge_are_above_it():
    log = walk(np.array([0.1, 0.7], dtype=np.float32))
    assert latest(rs.fit(log, edges=[0.7], reward_column="state")) == ["0.7 or more"]


def test_serial_times_order_events_within_a_day():
    rows = [(45355.3, "bad", None), (45355.4, None, "call"), (45355.5, "good", None)]
    rows.append((45369.0, "good", None))
    log = pl.DataFrame(rows, ["period", "state", "action"], orient="row").with_columns(unit=1)
    model = rs.fit(log, events="last", step="week", rewards=WORTH)
    assert steps(model)["bad", "call", "good"] == 1


WEEKLY = {"events": "last", "step": "week"}


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (walk(["1", "high"]), {"bins": 2}, 'row 1: the state "high" is not a finite number'),
        (walk([1, 1]), {"bins": 2}, "every value is 1"),
        (walk([1, 2]), {"bins": [1, 2]}, "edges option"),
        (walk([1, 2]), {"edges": "0,5,1,5"}, "decimal commas"),
        (walk([1, 2]), {"edges": "1,000, 2,000"}, "as 1000 or as 1.000"),
        (walk([1, 2]), {"edges": [2], "state_order": "a,b,c"}, "3 names, but there are 2 bins"),
        (walk(["good", "bad"]), {"history": 10**12}, "Use at most 10,"),
        (walk(["good", "bad"]), {"history": 2}, "3 periods in a row"),
        (walk(["good", "bad"]), {"history": 2, "hidden_states": 2}, "Keep one"),
        (events(*QUIET), {"events": "last"}, "step option"),
        (events(*QUIET, ("z", "11", "good", None)), WEEKLY, "row 2: .* same time on row 1"),
        (
            walk(["good", "bad"]).with_columns(pl.col("period") * 10**12),
            {"events": "last", "step": 1},
            "longer step",
        ),
    ],
)
def test_fault_is_named(log, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.fit(log, rewards=WORTH, **options)
