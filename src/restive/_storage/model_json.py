"""Reading a model typed by hand as JSON. docs/model-files.md describes the layout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._core.beliefs import distributions
from restive._data.columns.labels import is_plainly_idle
from restive._fitted.model import Model
from restive._fitted.units import Units
from restive._runtime.arrays import Bools, Floats
from restive._runtime.errors import InputError
from restive._runtime.limits import check_dense
from restive._runtime.wording import quoted
from restive._storage.json_nodes import Node, parse_json

_VERSION = 1
_TYPE_KEYS = ("states", "transitions", "rewards", "action_cost", "emissions", "description")
_MODEL_KEYS = (
    *_TYPE_KEYS,
    "actions",
    "symbols",
    "emitted_by",
    "types",
    "units",
    "period",
    "version",
)
_UNIT_KEYS = ("state", "belief", "type", "eligible", "waited", "description")

Members = Mapping[str, Node]
Positions = dict[str, int]


@dataclass(frozen=True)
class _Type:
    node: Node
    states: Positions
    actions: Positions
    transitions: Floats
    rewards: Floats
    emissions: Floats | None


def parse_model(content: bytes, name: str) -> Model:
    root = parse_json(content, name)
    _check_version(root.members().get("version"))
    top = root.members("key", _MODEL_KEYS)
    types = _types(root, top)
    widest = max(types.values(), key=lambda kind: len(kind.states))
    for kind in types.values():
        _check_same_axes(kind, widest)
    units, type_of = _units(top, types) if "units" in top else (None, None)
    try:
        arms = Arms(
            [kind.transitions for kind in types.values()],
            [kind.rewards for kind in types.values()],
            type_of=type_of,
            state_labels=list(widest.states),
            action_labels=list(widest.actions),
            type_labels=list(types) if "types" in top else None,
            **_emission_options(top, types),
        )
        if units is not None and units.beliefs is not None:
            ids = units.ids
            beliefs = distributions(
                units.beliefs, arms.n_states, lambda row: f"units, {quoted(ids[row])}"
            )
            units = replace(units, beliefs=beliefs)
    except InputError as error:
        raise root.error(str(error)) from None
    return Model(arms, units)


def _check_version(version: Node | None) -> None:
    if version is not None and version.number() != _VERSION:
        raise version.error(
            f"this release reads version {_VERSION} only. Correct it, or upgrade restive."
        )


def _types(root: Node, top: Members) -> dict[str, _Type]:
    """Each type takes from the top level whatever it leaves out."""
    if "types" not in top:
        return {"0": _type(root, top, 1)}
    nodes = top["types"].members("type")
    if not nodes:
        raise top["types"].error("there are no types. Add one, or leave this key out.")
    return {
        name: _type(node, {**top, **node.members("key", _TYPE_KEYS)}, len(nodes))
        for name, node in nodes.items()
    }


def _type(node: Node, members: Members, types: int) -> _Type:
    """One of so many `types`, all of which are stored at the size of the largest."""
    moves = node.required(members, "transitions")
    actions = _labels("action", members.get("actions"), moves)
    if len(actions) < 2:
        raise members.get("actions", moves).error(
            "there is only one action. Give the idle action first, then at least one more."
        )
    idle = next(filter(is_plainly_idle, actions), None)
    if idle is not None and actions[idle] > 0:
        raise members["actions"].error(
            f"the first action is the idle one, but {quoted(idle)} comes later. "
            "Put it first, or rename it if it is not idle."
        )
    matrices = _one_each(moves, "action", actions)
    states = _labels("state", members.get("states"), matrices[0])
    check_dense(moves.place, types * len(actions) * len(states) ** 2)
    transitions = [
        [_numbers_or_zeros(row, "state", states) for row in _one_each(matrix, "state", states)]
        for matrix in matrices
    ]
    rewards = _rewards(node.required(members, "rewards"), states, actions)
    if "action_cost" in members:
        with np.errstate(over="ignore"):  # Arms names the reward that overflowed
            rewards -= _costs(members["action_cost"], actions)[:, np.newaxis]
    emissions = _emissions(members, states, actions, types) if "emissions" in members else None
    return _Type(node, states, actions, np.array(transitions), rewards, emissions)


def _emissions(members: Members, states: Positions, actions: Positions, types: int) -> Floats:
    """[A,S,Y], from each action's matrix, which is null if it shows nothing."""
    given = members["emissions"]
    if "symbols" not in members:
        raise given.error('the symbols have no names. List them under "symbols".')
    symbols = _labels("symbol", members["symbols"], given)
    check_dense(given.place, types * len(actions) * len(states) * len(symbols))
    emissions = np.zeros((len(actions), len(states), len(symbols)))
    for filled, matrix in zip(emissions, _one_each(given, "action", actions), strict=True):
        if matrix.value is not None:
            rows = _one_each(matrix, "state", states)
            filled[:] = [_numbers_or_zeros(row, "symbol", symbols) for row in rows]
    return emissions


def _emission_options(top: Members, types: dict[str, _Type]) -> dict[str, Any]:
    """The keywords of `Arms` that hide the states, if they are hidden."""
    plain = [kind for kind in types.values() if kind.emissions is None]
    if len(plain) == len(types) and not {"symbols", "emitted_by"} & set(top):
        return {}
    if plain:
        raise InputError('the states are hidden, so every type needs "emissions". Add them.')
    return {
        "emissions": [kind.emissions for kind in types.values()],
        "emitted_by": top["emitted_by"].value if "emitted_by" in top else "next",
        "symbol_labels": [item.text() for item in top["symbols"].items()],
    }


def _labels(kind: str, listed: Node | None, counted: Node) -> Positions:
    """The names in `listed`, or else a number for each entry of `counted`."""
    if listed is not None:
        names = [item.text() for item in listed.items()]
        listed.check_distinct(kind, names)
    elif counted.is_object:
        raise counted.error(f'the {kind}s have names but no order. List them under "{kind}s".')
    else:
        names = [str(number) for number in range(len(counted.items()))]
    if not names:
        raise (listed or counted).error(f"the list is empty. Give an entry for each {kind}.")
    return {name: position for position, name in enumerate(names)}


def _one_each(node: Node, kind: str, labels: Positions) -> list[Node]:
    """One entry for each label, from a list in their order or an object with their names."""
    if node.is_object:
        members = node.members(kind, labels)
        return [node.required(members, label, kind) for label in labels]
    if not node.is_list:
        raise node.mistyped(f"a list or an object, with an entry for each {kind}")
    if len(node.value) != len(labels):
        raise node.error(
            f"the list has length {len(node.value)}, not {len(labels)}. "
            f"Give one entry for each {kind}."
        )
    return node.items()


def _numbers(node: Node, kind: str, labels: Positions) -> Floats:
    return np.array([entry.number() for entry in _one_each(node, kind, labels)])


def _numbers_or_zeros(node: Node, kind: str, labels: Positions) -> Floats:
    """Like `_numbers`, but an object may leave out its zeros."""
    if not node.is_object:
        return _numbers(node, kind, labels)
    numbers = np.zeros(len(labels))
    for label, entry in node.members(kind, labels).items():
        numbers[labels[label]] = entry.number()
    return numbers


def _rewards(node: Node, states: Positions, actions: Positions) -> Floats:
    """[A,S]. Depth tells the two forms apart, since states and actions may share names."""
    entries = node.members().values() if node.is_object else node.items()
    if any(entry.is_object or entry.is_list for entry in entries):
        rows = _one_each(node, "action", actions)
        return np.array([_numbers(row, "state", states) for row in rows])
    return np.tile(_numbers(node, "state", states), (len(actions), 1))


def _costs(node: Node, actions: Positions) -> Floats:
    if node.is_object or node.is_list:
        return _numbers_or_zeros(node, "action", actions)
    return np.array([0.0] + [node.number()] * (len(actions) - 1))


def _check_same_axes(kind: _Type, widest: _Type) -> None:
    if kind.actions != widest.actions:
        raise kind.node.error(
            f"this type has {len(kind.actions)} actions, but {widest.node.path} has "
            f"{len(widest.actions)}. Give every type the same actions."
        )
    if not kind.states.items() <= widest.states.items():
        raise kind.node.error(
            f"its states are not the first states of {widest.node.path}. Use the same names in "
            "the same order for every type. A smaller type leaves out the last ones."
        )


def _units(top: Members, types: dict[str, _Type]) -> tuple[Units, list[int]]:
    entries = _unit_entries(top["units"])
    kinds = list(types.values())
    type_positions = {name: position for position, name in enumerate(types)}
    type_of, states = [], []
    is_hidden = kinds[0].emissions is not None
    shape = (len(entries) * is_hidden, max(len(kind.states) for kind in kinds))
    check_dense(top["units"].place, shape[0] * shape[1])
    beliefs = np.zeros(shape)
    for unit, (_, node, members) in enumerate(entries):
        if "type" in members and "types" not in top:
            raise members["type"].error('the model has no "types". Add them, or leave this out.')
        named = "type" in members or len(types) > 1
        kind = node.required(members, "type").position("type", type_positions) if named else 0
        type_of.append(kind)
        own = kinds[kind].states
        if is_hidden:
            beliefs[unit, : len(own)] = _belief(node, members, own)
            states.append(-1)
        elif "belief" in members:
            raise members["belief"].error('the model has no "emissions". Give the "state".')
        else:
            state = node.required(members, "state")
            states.append(-1 if state.value is None else state.position("state", own))
    period = top["period"].text() if "period" in top else None
    units = Units(
        ids=pl.Series([name for name, _, _ in entries], dtype=pl.String),
        last_state=np.array(states, dtype=np.int64),
        periods_since_seen=np.zeros(len(states), dtype=np.int64),
        last_seen=pl.Series([None if state < 0 else period for state in states], dtype=pl.String),
        actions_since_seen=np.zeros((0, 3), dtype=np.int64),
        period=period,
        beliefs=beliefs if is_hidden else None,
        eligible=_eligibility(entries),
        waited=np.array([_waited(members) for _, _, members in entries]),
        acted_before=np.array(["waited" in members for _, _, members in entries]),
    )
    return units, type_of


def _eligibility(entries: list[tuple[str, Node, Members]]) -> Bools | None:
    stated = [members.get("eligible") for _, _, members in entries]
    for node in filter(None, stated):
        if not isinstance(node.value, bool):
            raise node.mistyped("true or false")
    return np.array([node is None or node.value for node in stated]) if any(stated) else None


def _waited(members: Members) -> int:
    if "waited" not in members:
        return 0
    if (periods := members["waited"].number()) % 1 or not 0 <= periods < 2**40:
        raise members["waited"].mistyped("a whole number of periods")
    return int(periods)


def _belief(node: Node, members: Members, states: Positions) -> Floats:
    if "belief" in members and "state" not in members:
        return _numbers_or_zeros(members["belief"], "state", states)
    if "belief" in members or node.required(members, "state").value is None:
        raise node.error('give a "belief", or a "state" if it is certain, but not both or neither.')
    return np.asarray(np.eye(1, len(states), members["state"].position("state", states))[0])


def _unit_entries(units: Node) -> list[tuple[str, Node, Members]]:
    """Each unit's name, node and members, from an object by name or a list of records."""
    entries: list[tuple[str, Node, Members]] = []
    if units.is_list:
        for node in units.items():
            members = node.members("key", ("unit", *_UNIT_KEYS))
            entries.append((node.required(members, "unit").text(), node, members))
        units.check_distinct("unit", (name for name, _, _ in entries))
    else:
        for name, node in units.members("unit").items():
            members = node.members("key", _UNIT_KEYS) if node.is_object else {"state": node}
            entries.append((name, node, members))
    if not entries:
        raise units.error("there are no units. Add some, or leave this key out.")
    return entries
