import copy
import json
import re

import numpy as np
import pytest
from support.paths import EXAMPLES

import restive as rs
from restive._storage.files import decode

MACHINES = EXAMPLES / "machines.json"
MOVES = [[[0.75, 0.25], [0, 1]], [[1, 0], [0.5, 0.5]]]
CALLS = {
    "states": ["engagé", "lapsed"],
    "actions": ["wait", "call"],
    "transitions": MOVES,
    "rewards": [1, 0],
}


def read(document):
    return decode(json.dumps(document).encode(), "m.json")


@pytest.mark.parametrize(
    "changes",
    [
        {"rewards": [[1, 0], [0.75, -0.25]]},
        {"action_cost": 0.25},
        {"action_cost": {"call": 0.25}, "rewards": {"lapsed": 0, "engagé": 1}},
        {"rewards": {"call": {"lapsed": -0.25, "engagé": 0.75}, "wait": [1, 0]}},
        {
            "action_cost": [0, 0.25],
            "transitions": {
                "call": {"lapsed": [0.5, 0.5], "engagé": {"engagé": 1}},
                "wait": MOVES[0],
            },
        },
    ],
)
def test_lists_and_names_give_the_same_arms(changes):
    model = read(CALLS | changes)
    assert model.arms.transitions.tolist() == [MOVES]
    assert model.arms.rewards.tolist() == [[[1, 0], [0.75, -0.25]]]
    assert model.arms.state_labels == ("engagé", "lapsed")
    assert model.arms.action_labels == ("wait", "call")
    assert model.units is None


def test_labels_default_to_numbers():
    model = read({"transitions": MOVES, "rewards": {"1": 5, "0": 7}, "units": {"a": 1, "b": "0"}})
    assert model.arms.rewards.tolist() == [[[7, 5], [7, 5]]]
    assert model.units.last_state.tolist() == [1, 0]


def test_types_inherit_and_may_be_smaller():
    small = {"states": ["engagé"], "transitions": [[[1]], [[1]]], "rewards": [3]}
    units = [
        {"unit": 7, "type": "full", "state": "lapsed"},
        {"unit": "007", "type": "small", "state": None},
    ]
    model = read(CALLS | {"types": {"small": small, "full": {}}, "units": units, "period": 12})
    assert model.arms.sizes.tolist() == [1, 2]
    assert model.arms.transitions[1].tolist() == MOVES
    assert model.arms.type_labels == ("small", "full")
    assert model.arms.type_of.tolist() == [1, 0]
    assert model.units.ids.to_list() == ["7", "007"]
    assert model.units.last_state.tolist() == [1, -1]
    assert model.units.last_seen.to_list() == ["12", None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_json_is_recognised_by_its_content_in_any_utf(encoding):
    text = "\r\n " + json.dumps(CALLS, ensure_ascii=False)
    assert decode(text.encode(encoding), "model.txt").arms.state_labels[0] == "engagé"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Transition": 1}, 'm.json: there is no key "Transition". Did you mean "transitions"?'),
        ({"rewards": {"engagé": 1}}, 'm.json, rewards: the state "lapsed" is missing'),
        ({"rewards": [1, "0,5"]}, 'rewards[1]: found "0,5". Give a number'),
        ({"rewards": [1, True]}, "rewards[1]: found true"),
        ({"rewards": [1, np.nan]}, "rewards[1]: found NaN. Give a finite number"),
        ({"rewards": [1, 10**400]}, "Give a finite number"),
        ({"transitions": [MOVES[0], [[1, 0], [1]]]}, "transitions[1][1]: the list has length 1"),
        ({"transitions": [MOVES[0], [[1, 0], [0.5, 0.4]]]}, 'action "call", state "lapsed"'),
        ({"transitions": {"wait": MOVES[0], "cal": MOVES[1]}}, 'Did you mean "call"?'),
        ({"states": ["a", "a"]}, 'states: the state "a" is given 2 times'),
        ({"actions": ["wait"]}, "actions: there is only one action"),
        ({"units": {"A 1": "lapse"}}, 'units["A 1"]: there is no state "lapse". Did you mean'),
        ({"units": {"\ud800": "lapsed"}}, "half of a character"),
        ({"units": [{"unit": "a", "state": "lapsed"}] * 2}, 'the unit "a" is given 2 times'),
        ({"types": {"a": {}, "b": {}}, "units": {"u": "lapsed"}}, 'units.u: the key "type" is'),
        ({"types": {"a": {}, "b": {"states": ["x", "y"]}}}, "types.b: its states are not the"),
        ({"version": 2}, "upgrade restive"),
    ],
)
def test_errors_name_the_place(changes, message):
    with pytest.raises(rs.InputError, match=re.escape(message)):
        read(CALLS | changes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"rewards": [1, 0],\n"states" []}', "m.json, line 3, column 10: this is not JSON"),
        (b'{"rewards": [1], "rewards": [2]}', 'the key "rewards" is given twice'),
        (b'{"transitions": {"call": [], "wait": []}}', 'List them under "actions"'),
        ('{\n"states": ["engagé"]}'.encode("cp1252"), "line 2: this is not UTF-8"),
        (b"[" * 100_000, "too deep"),
        (b"", "line 1"),
    ],
    ids=["syntax", "repeat", "unordered", "encoding", "depth", "empty"],
)
def test_faulty_text_is_refused(content, message):
    with pytest.raises(rs.InputError, match=re.escape(message)):
        decode(content, "m.json")


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_a_wrong_kind_of_value_anywhere_is_an_input_error():
    document = json.loads(MACHINES.read_text())
    del document["description"], document["action_cost"]  # these take more kinds of value
    for *parents, key in places(document):
        for wrong in ([], {}, [[]], {"x": {}}, True, ""):
            changed = holder = copy.deepcopy(document)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            with pytest.raises(rs.InputError, match=r"^m\.json"):
                read(changed)


@pytest.mark.parametrize("actions", [["call", "idle"], ["replace", "Wait"], [1, 0]])
def test_an_idle_action_listed_later_is_refused(tmp_path, actions):
    path = tmp_path / "model.json"
    path.write_text(json.dumps({"actions": actions, "transitions": [[[1]]] * 2, "rewards": [0]}))
    with pytest.raises(rs.InputError, match=f'actions: .*"{actions[1]}" comes later. Put it first'):
        rs.load(path)
