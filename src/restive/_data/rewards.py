"""Rewards and action costs that the user states, by mapping or by table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from restive._core.checks import is_number
from restive._data.columns.labels import Labels, is_numeric
from restive._data.columns.numbers import read_numbers
from restive._data.formats.header import Wanted
from restive._data.formats.sources import as_text, is_table, read_table
from restive._data.formats.table import Column, Table
from restive._data.log import Log
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._runtime.wording import listed, quoted, suggestion

_AXES = ("group", "action", "state")


@dataclass(frozen=True, eq=False)
class Amounts:
    """Rewards or costs, each for the state, action or group that its row names."""

    table: Table
    keys: dict[str, Column]
    values: Floats
    noun: str

    def names(self, role: str) -> list[str]:
        return self.keys[role].texts.to_list() if role in self.keys else []

    def describe(self, row: int) -> str:
        return ", ".join(
            f"{role} {quoted(column.texts[int(column.codes[row])])}"
            for role, column in self.keys.items()
        )


def read_rewards(given: Any, log_columns: Mapping[str, str]) -> Amounts:
    """Read a mapping or a table, whose columns may also be named as in the log."""
    if not is_table(given):
        cure = "a mapping from each state to its reward, or a table's path or data frame"
        return _from_mapping("rewards", given, "state", "reward", cure)
    cure = "A reward table has the columns state and reward, and may have action and group."
    # Of crossed group columns, no one holds the group.
    aliases = {**log_columns, "group": "group"} if "group 2" in log_columns else log_columns
    wanted = {
        role: Wanted((role, aliases.get(role, role)), cure if role == "state" else None)
        for role in reversed(_AXES)
    }
    table = read_table(given, wanted | {"reward": Wanted(("reward",), cure)}, "rewards")
    if "group" in table.headers and "group" not in log_columns:
        raise InputError(
            f"{table.name} gives rewards by group, but the log is pooled. Name the log's group "
            "column with the group option, or remove that column from the rewards."
        )
    return _amounts(table, "reward")


def read_costs(given: Any) -> Amounts | float:
    if given is None or is_number(given):
        return float(given or 0)
    cure = "a finite number, or a mapping from each action to its cost"
    return _from_mapping("action cost", given, "action", "cost", cure)


def reward_array(rewards: Amounts, log: Log) -> Floats:
    """[K,A,S]. Every state needs a reward, for every action and group if the table has them."""
    array = _with_combinations(_spread(rewards, log), log)
    _refuse_gaps(rewards, array, log)
    return np.broadcast_to(array, log.shape)


def cost_array(costs: Amounts | float, log: Log) -> Floats:
    """[1,A,1]. Idling is free unless it is given a cost."""
    if isinstance(costs, float):
        taken = [len(log.actions.parts.get(at, [at])) for at in range(1, log.shape[1])]
        return np.array([0.0, *(costs * count for count in taken)]).reshape(1, -1, 1)
    array = _spread(costs, log)
    array[:, 0] = np.nan_to_num(array[:, 0])
    array = _with_combinations(array, log)
    _refuse_gaps(costs, array, log)
    return array


def _with_combinations(array: Floats, log: Log) -> Floats:
    """Unless it has an amount of its own, a combined action adds what each part adds to idling."""
    for at, parts in log.actions.parts.items() if array.shape[1] > 1 else ():
        total = array[:, 0] + (array[:, list(parts)] - array[:, :1]).sum(axis=1)
        array[:, at] = np.where(np.isnan(array[:, at]), total, array[:, at])
    return array


def _from_mapping(name: str, given: Any, role: str, noun: str, cure: str) -> Amounts:
    if not hasattr(given, "items") or not len(given):
        raise InputError(f"{name} is {quoted(given)}. Give {cure}.")
    pairs = [(as_text(key), as_text(value)) for key, value in given.items()]
    cells = pl.DataFrame(pairs, schema={role: pl.String, noun: pl.String}, orient="row")
    entries = [quoted(key) for key, _ in pairs]
    return _amounts(Table(name, cells, {}, role, entries), noun)


def _amounts(table: Table, noun: str) -> Amounts:
    keys = {role: table.column(role) for role in table.cells.columns if role != noun}
    for role, column in keys.items():
        table.refuse(column.codes < 0, f"the {role} is blank. Fill it in, or remove the row.")
    values = read_numbers(table, noun)
    table.refuse(np.isnan(values), f"the {noun} is missing. Give a number, even if it is 0.")
    return Amounts(table, keys, values, noun)


def _axes(log: Log) -> dict[str, Labels | None]:
    return dict(zip(_AXES, (log.groups, log.actions, log.states), strict=True))


def _spread(amounts: Amounts, log: Log) -> Floats:
    """[K,A,S], of length 1 along axes that the amounts do not name. NaN where none is given."""
    table = amounts.table
    positions, shape = np.zeros((3, len(amounts.values)), dtype=np.int64), [1, 1, 1]
    for axis, (role, labels) in enumerate(_axes(log).items()):
        if labels and role in amounts.keys:
            positions[axis], shape[axis] = labels.encode(amounts.keys[role]), len(labels.names)
            _refuse_unknown(amounts, role, labels, log.name)
    rows = np.flatnonzero((positions >= 0).all(axis=0))
    cells = np.ravel_multi_index(tuple(positions[:, rows]), shape)
    _, firsts, inverse = np.unique(cells, return_index=True, return_inverse=True)
    first_rows = rows[firsts][inverse]
    for at in np.flatnonzero(amounts.values[rows] != amounts.values[first_rows])[:1]:
        raise table.error(
            rows[at],
            f"{amounts.describe(rows[at])} already has a different {amounts.noun}, at "
            f"{table.row_name(first_rows[at])}. Keep one of the two.",
        )
    array = np.full(shape, np.nan)
    array.flat[cells] = amounts.values[rows]
    return array


def _refuse_unknown(amounts: Amounts, role: str, labels: Labels, log_name: str) -> None:
    """Refuse what may be a typing error. A table may cover more groups and numbered actions."""
    column = amounts.keys[role]
    numbered_actions = role == "action" and all(map(is_numeric, [*labels.names, *column.texts]))
    if role == "group" or (numbered_actions and amounts.noun == "reward"):
        return
    for position, text in enumerate(column.texts):
        if labels.find(text) < 0:
            unvisited = ", or list it in the state order if it is yet to be visited" * (
                role == "state"
            )
            raise amounts.table.error(
                column.first_row(position),
                f"{log_name} has no {role} {quoted(text)}.{suggestion(text, labels.names)} "
                f"Use one of {listed(labels.names)}{unvisited}.",
            )


def _refuse_gaps(amounts: Amounts, array: Floats, log: Log) -> None:
    gaps = np.argwhere(np.isnan(array))
    if len(gaps):
        named = [
            f"{role} {quoted(labels.names[at])}"
            for (role, labels), at in zip(_axes(log).items(), gaps[0], strict=True)
            if labels and role in amounts.keys
        ]
        where = ", ".join(reversed(named))
        more = f" (or for {len(gaps) - 1:,} more)" * (len(gaps) > 1)
        raise InputError(
            f"{amounts.table.name}: there is no {amounts.noun} for {where}{more}. "
            f"Give one for every {' and '.join(amounts.keys)} in {log.name}, even if it is 0."
        )
