"""A log's rows, whether it is long or wide, and in one table or two."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from restive._data.columns.ids import refuse_near_misses
from restive._data.formats.grid import Grid
from restive._data.formats.header import Keep, Wanted, absent
from restive._data.formats.sources import (
    choose_sheet,
    is_titled,
    read_grids,
    tidied,
    with_labels_encoded,
)
from restive._data.formats.table import Table, blank_cells
from restive._data.wide import as_wide, melt
from restive._runtime.errors import InputError
from restive._runtime.wording import listed

_IF_WIDE = (
    'In a wide table, name columns as "state 2024-03" and "action 2024-03", with the year. '
    "The state and action options give other words for those."
)


def read_rows(source: Any, wanted: Mapping[str, Wanted], actions: Any, keep: Keep) -> Table:
    period, action = wanted["period"], wanted["action"]
    wanted = {**wanted, "period": period._replace(cure=f"{period.cure} {_IF_WIDE}")}
    for_states = {role: column for role, column in wanted.items() if role != "action"}
    for_actions = {role: wanted[role] for role in ("unit", "period")}
    for_actions["action"] = action._replace(cure=None)

    grids = read_grids(source, wanted, "log", keep)
    titles = ["actions", *action.names]
    beside = [grid for grid in grids if is_titled(grid, titles) and len(grids) > 1]
    others = [grid for grid in grids if grid not in beside] or grids
    grid = _sheet(others, for_states, ["log", "state", *wanted["state"].names])
    if actions is not None:
        beside = read_grids(actions, for_actions, "actions")
    elif not beside:
        return _whole(grid, wanted, keep)

    table = _rows(grid, {**wanted, "action": for_actions["action"]}, "state", keep)
    if "action" in table.headers:
        if actions is None:
            return table
        raise InputError(
            f"{table.name} has actions of its own, and the actions option gives more. "
            "Keep one of the two."
        )
    taken = _rows(_sheet(beside, for_actions, titles), for_actions, "action")
    if "action" not in taken.headers:
        taken = replace(taken, cells=taken.cells.with_columns(action=pl.lit("1")))
    return _joined(table, taken, action.names[0])


def _sheet(grids: list[Grid], wanted: Mapping[str, Wanted], titles: list[str]) -> Grid:
    def lacks(grid: Grid) -> int:
        if wide := as_wide(grid, wanted):
            return int("unit" in absent(wide.grid.header, wanted))
        return len(absent(grid.header, wanted))

    return choose_sheet(grids, lacks, titles)


def _rows(grid: Grid, wanted: Mapping[str, Wanted], holds: str, keep: Keep = ()) -> Table:
    wide = as_wide(grid, wanted)
    table = melt(wide, wanted, holds, keep) if wide else grid.table(wanted, keep)
    if holds not in table.headers and wide:
        raise InputError(f"{grid.place}: no column for a period holds the {holds}. {_IF_WIDE}")
    return tidied(table, grid)


def _whole(grid: Grid, wanted: Mapping[str, Wanted], keep: Keep) -> Table:
    table = _rows(grid, wanted, "state", keep)
    if wanted["action"].cure is None and not _has_actions(table):
        return _all_idle(table)
    if "action" not in table.headers:
        raise InputError(
            f"{grid.place}: the table has columns for periods, but does not show which cells are "
            "actions. Give a second table of them with the actions option, or give each unit a "
            f'row marked "state" and one marked "action". {_IF_WIDE}'
        )
    return table


def _has_actions(table: Table) -> bool:
    return "action" in table.headers and not blank_cells(table.cells["action"]).all()


def _all_idle(table: Table) -> Table:
    note = f'{table.name} has no actions in a column "action", so every period was taken as idle.'
    return replace(
        table,
        cells=table.cells.with_columns(action=pl.lit(None, pl.String)),
        headers={"action": "action"} | table.headers,
        notes=(*table.notes, note),
        lists_actions=True,
    )


def _joined(states: Table, actions: Table, header: str) -> Table:
    """The rows of both. Those for the same unit and period are merged later, as in any log."""
    logged, acted_on = states.column("unit").texts, actions.column("unit")
    refuse_near_misses(actions, acted_on, logged, "actions")
    strangers = acted_on.texts.filter(~acted_on.texts.is_in(logged.implode())).to_list()
    unmatched = f" Only there, and not in the log: unit {listed(strangers)}." * bool(strangers)
    parts = [
        pl.DataFrame({role: table.column(role).cells() for role in table.cells.columns})
        for table in (states, actions)
    ]
    cells = pl.concat(parts, how="diagonal")
    joined = replace(
        states,
        cells=cells,
        headers={"action": header} | actions.headers | states.headers,
        row_numbers=range(cells.height),
        notes=(*states.notes, *actions.notes, f"The actions are from {actions.name}.{unmatched}"),
        origin=partial(_either_source, states, actions),
        other=pl.concat([states.other, states.other.clear(actions.cells.height)]),
        orders=actions.orders | states.orders,
        lists_actions=actions.origin is None,
    )
    return with_labels_encoded(joined)


def _either_source(first: Table, second: Table, row: int) -> tuple[str, str]:
    split = first.cells.height
    return first.source_of(row) if row < split else second.source_of(row - split)
