"""Putting timestamped events into periods, so that no action is credited with what preceded it."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from restive._data.columns.clock import read_clock
from restive._data.columns.dates import Moments
from restive._data.columns.labels import Labels, says_no
from restive._data.columns.periods import Step, calendar_step
from restive._data.combinations import combined
from restive._data.formats.table import Codes, Table
from restive._data.lone_rows import refuse_far_rows
from restive._data.options import Events
from restive._data.panel import Rows, last_filled, sorted_rows
from restive._data.recording import recorded_span
from restive._data.visits import Facts, is_known
from restive._runtime import limits
from restive._runtime.arrays import Bools, Floats, Ints
from restive._runtime.pieces import gathered
from restive._runtime.wording import counted

_DAY = 86_400_000_000  # microseconds
_KEY = "slot"
_STATES = {
    "last": "the last value before any action",
    "carry": "the last value before any action, which holds until the next",
    "count": "the number of events",
}


def counted_rows(table: Table, action: Codes) -> Floats:
    """1 for a row to be counted and NaN for the others."""
    if "state" not in table.headers:
        return np.where(action > 0, np.nan, 1.0)
    column = table.column("state").without_missing()
    happened = column.recoded([int(not says_no(text)) for text in column.texts])
    return np.where(happened > 0, 1.0, np.nan)


def into_periods(
    table: Table,
    unit: Codes,
    moments: Moments,
    facts: Facts,
    labels: Labels,
    given: Step,
    mode: Events,
    *,
    states_follow: bool,
) -> Rows:
    """Under "count", the state is 1 on each row that is to be counted."""
    step = calendar_step(moments, given)
    rows, unit, period = sorted_rows(unit, step.periods(moments.values))
    refuse_far_rows(table, period, rows, are_dates=moments.are_dates)
    slots = _Slots(table.name, unit, period, step)
    columns = (
        dict(zip(("seen_at", "acted_at"), _instants(table, moments, states_follow), strict=True))
        | facts
    )
    # Polars groups by one sorted number ten times as fast as by a unit and a period.
    events = pl.DataFrame(
        {_KEY: slots.of(unit, period), "row": rows}
        | {name: gathered(values, rows) for name, values in columns.items()}
    ).set_sorted(_KEY)
    blanks = [
        pl.col(role).fill_nan(None)
        if facts[role].dtype.kind == "f"
        else pl.col(role).replace(-1, None)
        for role in facts
    ]
    events = events.with_columns(blanks)
    readings = events.filter(pl.col("state").is_not_null()).select(_KEY, "state", "seen_at", "row")
    actions = events.filter(pl.col("action") > 0).select(_KEY, "action", "acted_at", "row")
    if mode == "count":
        states, notes = _counts(readings, actions)
    elif mode == "carry":  # the state at every action is known, so none needs to be moved
        states, notes = _last_values(table, readings, actions, outcome_after="first"), []
    else:
        actions, notes = _before_their_outcome(actions, readings)
        states = _last_values(table, readings, actions, outcome_after="last")
    taken = combined(table.name, labels, actions[_KEY].to_numpy(), actions["action"].to_numpy())
    notes += taken.notes
    others = [role for role in facts if role not in ("state", "action", "reward")]
    latest = [_latest(events.select(_KEY, "seen_at", role), role) for role in others]

    parts = [states, pl.DataFrame({_KEY: taken.slots, "action": taken.codes}), *latest]
    if "reward" in facts:
        rewards, reward_notes = _rewards(events, actions)
        parts.append(rewards)
        notes += reward_notes
    used = [part[_KEY].to_numpy() for part in (*parts, events)]
    unit, period, places = slots.every_period(used, to_the_end=mode != "last")
    filled: Facts = {}
    for part, place in zip(parts, places[:-1], strict=True):
        for cells in part.drop(_KEY):
            kind, blank = facts[cells.name].dtype, _blank(facts[cells.name])
            is_total = cells.name == "reward" or (cells.name, mode) == ("state", "count")
            filled[cells.name] = np.full(len(unit), 0 if is_total else blank, dtype=kind)
            filled[cells.name][place] = cells.fill_null(blank).to_numpy()
    if mode == "carry":
        filled["state"] = _carried(filled["state"], unit)
    if mode != "last":
        is_record = _are_records(table, facts)
        first, last, span_notes = recorded_span(
            moments, is_record, step, are_counted=mode == "count"
        )
        filled["state"][(period < first) | (period > last)] = _blank(filled["state"])
        notes += span_notes
    notes.insert(
        0,
        f"Put {counted(len(events), 'row')} into periods of {step}. The state is {_STATES[mode]}.",
    )
    moments = replace(moments, values=step.starts(period))
    other = _other_columns(table.other, events, places[-1], len(unit))
    return Rows(unit, period, moments, step, filled, taken.actions, other, notes)


def _blank(values: NDArray[Any]) -> float:
    return np.nan if values.dtype.kind == "f" else -1


def _are_records(table: Table, facts: Facts) -> Bools:
    """The rows that show that events were being recorded, even if they say that none happened."""
    if "state" not in table.headers:
        return is_known(facts["state"])
    return np.asarray(table.column("state").codes >= 0)


def _rewards(events: pl.DataFrame, actions: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Each period's total. A reward on an action's row counts for the action's period."""
    reward, has_state = pl.col("reward"), pl.col("state").is_not_null()
    placed = actions.select("row", action_slot=_KEY)
    events = events.join(placed, on="row", how="left", maintain_order="left")
    # Where events as a rule have a reward, one without is unknown. Otherwise it earned nothing.
    is_usual = (events.select(reward.filter(has_state).is_not_null().mean()).item() or 0) > 0.5
    is_unknown = (reward.is_null() & has_state).any() & is_usual
    totals = events.group_by(pl.coalesce("action_slot", _KEY).alias(_KEY), maintain_order=True).agg(
        pl.when(~is_unknown).then(reward.sum()).alias("reward")
    )
    earned = _with_actions(events.filter(reward != 0, pl.col("action_slot").is_null()), actions)
    early = earned.filter(pl.col("seen_at") < pl.col("first")).height
    note = (
        f"{counted(early, 'reward')} came before an action in the same period, and count in its "
        "total. If they prompted the action, give rewards by state or use a shorter step."
    )
    return totals, [note] * (early > 0)


def _other_columns(
    other: pl.DataFrame, events: pl.DataFrame, places: Ints, height: int
) -> pl.DataFrame:
    """Each period's last values, or null. The `places` are those of the events' periods."""
    if not other.width:
        return other
    rows = events.select(_KEY, "seen_at", "row").sort(pl.all())["row"].to_numpy()
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    runs = pl.repeat(None, height, dtype=pl.Int64, eager=True)
    runs.scatter(places[starts], np.arange(len(starts)))
    return last_filled(other, rows, starts).select(pl.all().gather(runs))


def _differs(role: str) -> pl.Expr:
    return pl.col(role).min() != pl.col(role).max()


def _at_the_latest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("seen_at") == pl.col("seen_at").max().over(_KEY))


def _latest(rows: pl.DataFrame, role: str) -> pl.DataFrame:
    """Each period's last value, or the greatest of those that came last together."""
    return _at_the_latest(rows.drop_nulls(role)).group_by(_KEY).agg(pl.col(role).max())


def _instants(table: Table, moments: Moments, states_follow: bool) -> tuple[Ints, Ints]:
    """When each row's state was seen, and when its action was taken.

    Where the time of day is not given, a state is taken to come before that day's actions,
    unless `states_follow` them.
    """
    if moments.style in ("number", "duration"):
        return moments.values, moments.values - states_follow
    clock, offset = read_clock(table)
    seen_at = moments.values * _DAY + clock - offset
    if states_follow:
        return np.where(clock == 0, seen_at + _DAY - 1, seen_at), seen_at - 1
    return seen_at, np.where(clock == 0, seen_at + _DAY - 1, seen_at)


def _counts(readings: pl.DataFrame, actions: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """An action's outcome is the next period's count, all of which comes after it."""
    late = _with_actions(readings, actions).filter(pl.col("seen_at") > pl.col("first")).height
    note = (
        f"{counted(late, 'event')} followed an action in its own period, and it gets no credit "
        "for those. If actions work that quickly, use a shorter step."
    )
    return readings.group_by(_KEY).agg(state=pl.len()), [note] * (late > 0)


def _with_actions(readings: pl.DataFrame, actions: pl.DataFrame) -> pl.DataFrame:
    """The readings, with the times of the first and the last action in their periods."""
    when = pl.col("acted_at")
    spans = actions.group_by(_KEY).agg(first=when.min(), last=when.max())
    return readings.join(spans, on=_KEY, how="left", maintain_order="left").set_sorted(_KEY)


def _before_their_outcome(
    actions: pl.DataFrame, readings: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """An action that precedes all of its period's readings belongs to the step that led to them."""
    firsts = readings.group_by(_KEY).agg(pl.col("seen_at").min())
    actions = actions.join(firsts, on=_KEY, how="left")
    is_early = (actions["acted_at"] < actions["seen_at"]).fill_null(False)
    note = (
        f"{counted(int(is_early.sum()), 'action')} came before the first value of a period, and "
        "counted for the period before it."
    )
    moved = actions.with_columns(pl.col(_KEY) - is_early.cast(pl.Int64)).drop("seen_at")
    return moved, [note] * is_early.any()


def _last_values(
    table: Table, readings: pl.DataFrame, actions: pl.DataFrame, *, outcome_after: str
) -> pl.DataFrame:
    """A reading after its period's first or last action is the next one's, unless that has one."""
    readings, when = _with_actions(readings, actions), pl.col("seen_at")
    before = readings.filter(pl.col("first").is_null() | (when <= pl.col("first")))
    after = readings.filter(when > pl.col(outcome_after)).with_columns(pl.col(_KEY) + 1)
    latest = _at_the_latest(before.merge_sorted(after, _KEY).set_sorted(_KEY))
    states = latest.group_by(_KEY).agg(pl.col("state").min(), is_tied=_differs("state"))
    if states["is_tied"].any():
        tied = latest.join(states.filter("is_tied"), on=_KEY, how="semi").sort("state", "row")
        ends = tied.group_by(_KEY).agg(low=pl.col("row").first(), high=pl.col("row").last())
        rows = ends.sort("low").select("low", "high").row(0)
        raise table.error(
            max(rows),
            f"the unit has a different state at the same time on {table.row_name(min(rows))}, so "
            "it cannot be told which is the last. Add the time of day, or remove one of the two.",
        )
    return states.select(_KEY, "state")


def _carried(states: NDArray[Any], unit: Codes) -> NDArray[Any]:
    """Each blank takes its unit's last value. A unit's first row stays as it is."""
    is_source = is_known(states) | np.append(True, unit[1:] != unit[:-1])
    return states.take(np.maximum.accumulate(np.arange(len(unit)) * is_source))


class _Slots:
    """One number for each unit and period, from before a unit's first event to after its last.

    The rows are sorted by unit and period. A unit's next period is its next slot.
    """

    def __init__(self, name: str, unit: Codes, period: Ints, step: Step) -> None:
        self._name, self._step = name, step
        edges = np.flatnonzero(np.diff(unit, prepend=-1, append=-1))
        self._first, self._last = period[edges[:-1]], period[edges[1:] - 1]
        self._room = self._lengths(self._first, self._last) + 2
        self._shift = self._room.cumsum() - self._room - (self._first - 1)

    def of(self, unit: Codes, period: Ints) -> Ints:
        return np.asarray(self._shift[unit] + period)

    def every_period(self, used: list[Ints], *, to_the_end: bool) -> tuple[Codes, Ints, list[Ints]]:
        """Rows from each unit's first period to its last or the log's, and where `used` goes."""
        is_used = np.zeros(self._room.sum(), dtype=bool)
        for slots in used:
            is_used[slots] = True
        first = self._first - is_used[self._shift + self._first - 1]
        last = self._last + is_used[self._shift + self._last + 1]
        lengths = self._lengths(first, last.max(keepdims=True) if to_the_end else last)
        shift = lengths.cumsum() - lengths - first
        unit = np.arange(len(first), dtype=np.int32).repeat(lengths)
        moves = (shift - self._shift).repeat(self._room)
        return unit, np.arange(len(unit)) - shift[unit], [slots + moves[slots] for slots in used]

    def _lengths(self, first: Ints, last: Ints) -> Ints:
        lengths = last - first + 1
        limits.check_size(
            f"{self._name}: periods of {self._step} make",
            int(lengths.sum(dtype=np.float64)),  # as integers, the sum could overflow
            "rows",
            limits.MOST_EVENT_ROWS,
            "Use a longer step, or look for a mistyped date.",
        )
        return lengths
