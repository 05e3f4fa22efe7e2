"""Sorting a log's rows, and merging those for the same unit and period."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._data.columns.clock import read_clock
from restive._data.columns.dates import Moments
from restive._data.columns.labels import Labels
from restive._data.columns.periods import Step, choose_step
from restive._data.combinations import combined
from restive._data.formats.table import Codes, Table
from restive._data.lone_rows import one_period_error, refuse_far_rows, refuse_off_grid
from restive._data.visits import Facts, merged_runs, reconciled, run_starts
from restive._runtime.arrays import Bools, Ints
from restive._runtime.pieces import filled, gathered, in_pieces
from restive._runtime.wording import counted, quoted

_ENOUGH_PAIRS = 500_000
_PAIRS_FOR_SPACING = 50_000
_DAY = 86_400_000_000  # in microseconds


@dataclass(frozen=True, eq=False)
class Rows:
    """One row for each unit and period, sorted, with each role's `facts` and `other` columns."""

    unit: Codes
    period: Ints
    moments: Moments
    step: Step
    facts: Facts
    actions: Labels
    other: pl.DataFrame
    notes: list[str]


def as_panel(
    table: Table,
    unit: Codes,
    moments: Moments,
    facts: Facts,
    actions: Labels,
    given: Step | None,
    *,
    states_follow: bool,
) -> Rows:
    rows, unit, in_order = sorted_rows(unit, moments.values)
    moments = replace(moments, values=in_order)
    facts = {role: _reordered(values, rows) for role, values in facts.items()}
    same_unit = unit[1:] == unit[:-1]
    earlier, later = _neighbours(same_unit, moments.values)
    step = choose_step(moments, earlier, later, given)
    period = filled(lambda piece: step.periods(moments.values[piece]), len(unit), np.int64)
    distances = step.periods(later[:_PAIRS_FOR_SPACING]) - step.periods(
        earlier[:_PAIRS_FOR_SPACING]
    )
    if not (given and moments.style == "number" and moments.ticks == 1):  # a count may leap
        usual_gap = float(np.median(distances)) if len(distances) else 1
        refuse_far_rows(table, period, rows, are_dates=moments.are_dates, usual_gap=usual_gap)
    if given is None:
        refuse_off_grid(table, period, rows, distances, step)

    repeats = same_unit & (period[1:] == period[:-1])
    visit_notes: list[str] = []
    if repeats.any():
        instants = moments.values
        if given and moments.style == "day":  # the time of day orders the visits of one day
            clock, offset = read_clock(table)
            instants = instants * _DAY + gathered(clock - offset, rows)
            order = np.lexsort((instants, period, unit))
            rows, instants = rows[order], instants[order]
            moments = replace(moments, values=moments.values[order])
            facts = {role: values[order] for role, values in facts.items()}
        visits = run_starts(unit, instants)
        facts = {
            role: _merged(table, role, values, visits, rows, step) for role, values in facts.items()
        }
        unit, period, when = unit[visits], period[visits], moments.values[visits]
        acts = facts["action"]
        is_moved, facts, visit_notes = reconciled(unit, period, facts, states_follow=states_follow)
        period = period + is_moved
        when[is_moved] = step.starts(period[is_moved])
        starts = run_starts(unit, period)
        facts = {role: np.fmax.reduceat(values, starts) for role, values in facts.items()}
        if len(starts) == unit[-1] + 1 < len(visits):
            at = int(np.argmax(unit[1:] == unit[:-1]))
            raise one_period_error(table, rows[visits[at : at + 2]], step)
        runs = np.arange(len(starts)).repeat(np.diff(starts, append=len(unit)))
        taken = combined(table.name, actions, runs, acts)
        facts["action"][taken.slots], actions = taken.codes, taken.actions
        visit_notes += taken.notes
        unit, period = unit[starts], period[starts]
        moments = replace(moments, values=np.maximum.reduceat(when, starts))
        other = last_filled(table.other, rows, visits[starts])
    else:
        is_as_read = not table.other.width or (rows[1:] > rows[:-1]).all()
        other = table.other if is_as_read else table.other[rows]
    notes = []
    if given is None and (moments.style != "number" or step.length > 1):
        first, last = (moments.written(int(f(moments.values))) for f in (np.min, np.max))
        notes.append(
            f"The log runs from {first} to {last}, and one period was taken to be {step} "
            "(the step option changes that)."
        )
    # A wide table has a row for each cell.
    if repeats.any() and table.origin is None and not visit_notes:
        notes.append(f"Merged {counted(int(repeats.sum()), 'repeated row')}.")
    return Rows(unit, period, moments, step, facts, actions, other, notes + visit_notes)


def last_filled(frame: pl.DataFrame, rows: Ints, starts: Ints) -> pl.DataFrame:
    """Each column's last value that is not blank, in each run of `rows`. Runs begin at `starts`."""

    def last(cells: pl.Series) -> pl.Series:
        is_filled = (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null()
        places = np.where(is_filled.to_numpy()[rows], np.arange(len(rows)), -1)
        latest = np.maximum.reduceat(places, starts)
        return cells.gather(pl.Series(rows[latest]).set(pl.Series(latest < 0), None))

    return pl.DataFrame([*map(last, frame)])


def sorted_rows(unit: Codes, moment: Ints) -> tuple[Ints, Codes, Ints]:
    """The order of rows by unit, then time, then place in the source; and both in that order."""
    first, bits = int(moment.min()), len(unit).bit_length()
    time_bits = (int(moment.max()) - first).bit_length()
    if int(unit.max()).bit_length() + time_bits + bits > 63:
        keys = pl.DataFrame({"unit": unit, "moment": moment}).with_row_index()
        rows = keys.sort("unit", "moment", "index")["index"].to_numpy().astype(np.int64)
        return rows, gathered(unit, rows), gathered(moment, rows)

    # Sorting numbers that hold their own place is several times as fast as an argsort.
    def packed(piece: slice) -> Ints:
        key = unit[piece].astype(np.int64) << time_bits | (moment[piece] - first)
        return np.asarray(key << bits | np.arange(piece.start, piece.stop))

    rows = filled(packed, len(unit), np.int64)
    rows.sort()
    units = filled(lambda piece: rows[piece] >> bits + time_bits, len(rows), np.int32)
    mask = (1 << time_bits) - 1
    times = filled(lambda piece: (rows[piece] >> bits & mask) + first, len(rows), np.int64)
    rows &= (1 << bits) - 1
    return rows, units, times


def _reordered(values: NDArray[Any], rows: Ints) -> NDArray[Any]:
    is_small = values.dtype.kind == "i" and values.max() <= np.iinfo(np.int8).max
    source = values.astype(np.int8) if is_small else values  # so that more stay in the cache
    return filled(lambda piece: source.take(rows[piece]), len(rows), values.dtype)


def _neighbours(same_unit: Bools, moments: Ints) -> tuple[Ints, Ints]:
    """The distinct moments of a unit's neighbouring rows: some pairs, among them every distance."""
    share = _ENOUGH_PAIRS / len(moments)

    def pairs(piece: slice) -> Ints:
        distances = moments[1:][piece] - moments[piece]
        places = np.flatnonzero(same_unit[piece] & (distances != 0))
        some, rest = np.split(places, [int(np.ceil(share * len(places)))])
        rest = rest[~np.isin(distances[rest], distances[some])]
        rest = rest[np.unique(distances[rest], return_index=True)[1]]
        return np.asarray(piece.start + np.concatenate([some, rest]))

    places = np.concatenate(in_pieces(pairs, len(same_unit)))
    return moments[places], moments[places + 1]


def _merged(
    table: Table, role: str, values: NDArray[Any], starts: Ints, rows: Ints, step: Step
) -> NDArray[Any]:
    """One value for each run of rows with the same unit and time. A blank yields to a value."""
    merged, is_different = merged_runs(values, starts)
    differs = np.flatnonzero(is_different)
    if not len(differs):
        return merged
    at = differs[rows[differs].argmin()]
    run = np.searchsorted(starts, at, side="right") - 1
    other = starts[run] + np.argmax(values[starts[run] :] == merged[run])
    first, second = sorted((int(rows[at]), int(rows[other])))
    units, periods = table.column("unit"), table.column("period")
    one, another = (periods.texts[int(periods.codes[row])] for row in (first, second))
    subject = f"unit {quoted(units.texts[int(units.codes[first])])} has two rows for"
    what = "eligibility" if role == "eligible" else f"{role.split()[0]}s"
    cure = f"Keep one row for each unit and period (the other is {table.row_name(first)})"
    if one == another:
        when = one if one.isprintable() else quoted(one)
        raise table.error(second, f"{subject} period {when}, with different {what}. {cure}.")
    raise table.error(
        second,
        f"{subject} one period of {step}, {quoted(one)} and {quoted(another)}, with different "
        f"{what}. {cure}, or give the step option, and the latest visit in a period counts. "
        "Number periods that are shorter than a day."
        " If the rows are events, say so with the events option.",
    )
