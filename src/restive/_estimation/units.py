"""Which period a log leaves to be planned, and where each unit stands in it."""

import numpy as np
import polars as pl

from restive._data.formats.table import Codes
from restive._data.log import Log
from restive._fitted.units import Units
from restive._runtime.arrays import Bools, Ints, frozen
from restive._runtime.wording import counted


def read_units(log: Log) -> tuple[Units, list[str]]:
    planned, period_name, notes = planned_period(log)
    rows = lasts = last_of_each(log.unit)
    if (log.state[lasts] < 0).any():
        observations = np.flatnonzero(log.state >= 0)
        rows = observations[last_of_each(log.unit[observations])]
    seen = log.unit[rows]

    last_row = np.full(len(log.ids), len(log.unit))
    last_state, since = np.full(len(log.ids), -1), np.zeros(len(log.ids), dtype=np.int64)
    last_row[seen], last_state[seen], since[seen] = (
        rows,
        log.state[rows],
        planned - log.period[rows],
    )

    moments, positions = np.unique(log.moments.values[rows], return_inverse=True)
    names = pl.Series("last_seen", [*map(log.moments.written, moments.tolist()), None], pl.String)
    name_of = np.full(len(log.ids), len(moments))
    name_of[seen] = positions

    acted = np.flatnonzero(log.action > 0)
    waited, acted_before = _waits(log, planned, lasts, acted)
    acted = acted[acted >= last_row[log.unit[acted]]]
    taken = (log.unit[acted], planned - log.period[acted], log.action[acted])
    actions = np.stack(taken, axis=1, dtype=np.int64)
    eligible, eligibility_notes = _eligibility(log)
    units = Units(
        log.ids,
        frozen(last_state),
        frozen(since),
        names.gather(name_of),
        frozen(actions),
        period_name,
        eligible=eligible,
        waited=waited,
        acted_before=acted_before,
    )
    return units, notes + eligibility_notes


def _waits(log: Log, planned: int, lasts: Ints, rows: Ints) -> tuple[Ints, Bools]:
    """Each unit's periods in a row without an action, and whether it ever had one.

    `lasts` are the units' last rows, and `rows` those with an action.
    """
    first_rows = np.append(0, lasts[:-1] + 1)
    began, acted = log.period[first_rows], np.zeros(len(log.ids), bool)
    if len(rows):
        rows = rows[last_of_each(log.unit[rows])]
        began[log.unit[rows]], acted[log.unit[rows]] = log.period[rows] + 1, True
    return frozen(planned - began), frozen(acted)


def _eligibility(log: Log) -> tuple[Bools | None, list[str]]:
    """As each unit's latest row that says, and not eligible if none does."""
    if log.eligible is None:
        return None, []
    rows = np.flatnonzero(log.eligible >= 0)
    rows = rows[last_of_each(log.unit[rows])]
    eligible = np.zeros(len(log.ids), bool)
    eligible[log.unit[rows]] = log.eligible[rows] > 0
    unknown = len(log.ids) - len(rows)
    blank = f" It is always blank for {counted(unknown, 'unit')}, taken as not eligible."
    return frozen(eligible), [
        f"Eligibility is each unit's latest in the log.{blank * bool(unknown)}"
    ]


def last_of_each(unit: Codes) -> Ints:
    """The position of each unit's last row, among rows sorted by unit."""
    return np.flatnonzero(np.append(unit[1:] != unit[:-1], True))


def planned_period(log: Log) -> tuple[int, str, list[str]]:
    """The latest period while its decision is open, and otherwise the next.

    One recorded action other than idle closes it: its budget is being spent, and a second list
    for it could act on a unit twice.
    """
    latest, moment = int(log.period.max()), int(log.moments.values.max())
    name = log.moments.written(moment)
    rows = np.flatnonzero(log.period == latest)
    actions = log.action[rows]
    # A symbol may come only with the action, so a row without one can still await its decision.
    pending = int(np.count_nonzero((actions < 0) & ((log.state[rows] >= 0) | log.has_symbols)))
    if actions.max() < 0 or (actions.max() == 0 and pending):
        return latest, name, []
    following = log.moments.written(log.step.after(moment))
    note = f"Actions for period {name} are already recorded, so period {following} is planned"
    blanks = f", with {counted(pending, 'blank action')} taken as idle" * (pending > 0)
    return latest + 1, following, [f"{note}{blanks}."]
