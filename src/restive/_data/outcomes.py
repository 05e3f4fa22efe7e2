"""Logs whose state is the outcome of the action on its own row: reading and recognising them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from restive._data.log import Log
from restive._data.panel import Rows
from restive._data.visits import is_known
from restive._runtime.arrays import Bools, Floats, Ints

_LOOKED_AT = 100_000  # rows
_BANDS = 6  # of states, so that tables of counts stay full
_CLEAR, _FAINT = 6, 3  # standard deviations


def with_states_a_period_later(rows: Rows) -> Rows:
    """What a period ends in, the next begins in. Actions and rewards keep their periods."""
    unit, period, state = rows.unit, rows.period, rows.facts["state"]
    is_followed = np.append((unit[1:] == unit[:-1]) & (np.diff(period) == 1), False)
    copies = 1 + (~is_followed & is_known(state))
    source = np.arange(len(unit)).repeat(copies)
    is_added = np.append(False, source[1:] == source[:-1])
    unit, period = unit[source], period[source] + is_added

    facts = {role: values[source] for role, values in rows.facts.items()}
    blank = np.nan if state.dtype.kind == "f" else -1
    follows = np.append(False, (unit[1:] == unit[:-1]) & (np.diff(period) == 1))
    facts["state"] = np.where(follows, np.roll(facts["state"], 1), blank)
    # A period without a row is idle, unless it is yet to be decided.
    facts["action"][is_added] = np.where(period[is_added] == period.max(), -1, 0)
    if "reward" in facts:
        facts["reward"][is_added] = np.nan
    values = rows.moments.values[source]
    distinct, places = np.unique(values[is_added], return_inverse=True)
    values[is_added] = np.array([*map(rows.step.after, distinct.tolist())], dtype=np.int64)[places]
    other = rows.other
    if other.width:
        other = other.select(pl.all().gather(pl.Series(source).set(pl.Series(is_added), None)))
    moments = replace(rows.moments, values=values)
    return replace(rows, unit=unit, period=period, facts=facts, moments=moments, other=other)


def outcome_notes(log: Log) -> list[str]:
    """A note if the actions seem to come before the state on their row, and not after it.

    In a log that is as it should be, that state leads to the action, which changes the next state.
    Otherwise the previous state leads to the action, and the next state owes little to it.
    """
    unit, period, state, action = (
        values[:_LOOKED_AT] for values in (log.unit, log.period, log.state, log.action)
    )
    is_seen = (state >= 0) & (action >= 0)
    is_step = (unit[1:] == unit[:-1]) & (np.diff(period) == 1) & is_seen[1:] & is_seen[:-1]
    at = 1 + np.flatnonzero(is_step[1:] & is_step[:-1])
    if log.eligible is not None:  # who may be acted on often depends on the state
        at = at[log.eligible[at] != 0]
    band = state.astype(np.int64) * _BANDS // len(log.states.names)
    before, own, after, acted = band[at - 1], band[at], band[at + 1], action[at] > 0

    with_own = _association(acted, own, 2 * before + (action[at - 1] > 0))
    with_before = _association(acted, before, 2 * own + (action[at - 1] > 0))
    with_after = _association(acted, after, _BANDS * own + before)
    if with_after.deviations < _FAINT:
        is_random = _association(acted, before, np.zeros_like(before)).deviations < _FAINT
        is_suspect = with_before.deviations > _CLEAR or is_random
    else:  # units that differ give some tie to the next state, often with the wrong sign
        is_reversal = bool(with_own.surplus @ with_before.surplus < 0)
        is_suspect = is_reversal and with_before.excess > 4 * with_after.excess
    note = (
        "The state on a row may be the outcome of that row's action: actions go with a change of "
        "state on their own row, and far less with one on the next. If so, the effects are wrong, "
        'even in sign: give the outcome option as "same-row". If not, "next-row" drops this note.'
    )
    return [note] * bool(is_suspect and with_own.deviations > _CLEAR)


class _Association(NamedTuple):
    """Pearson's chi-square less its mean, that in standard deviations, and [bands] the actions
    beyond those expected."""

    excess: float
    deviations: float
    surplus: Floats


def _association(acted: Bools, band: Ints, stratum: Ints) -> _Association:
    """Between being acted on and the band of states, within each stratum."""
    cells, shape = stratum * _BANDS + band, (_BANDS**2, _BANDS)
    rows, acts = (
        np.bincount(cells, weights, math.prod(shape)).reshape(shape) for weights in (None, acted)
    )
    share = acts.sum(axis=1, keepdims=True) / np.maximum(rows.sum(axis=1, keepdims=True), 1)
    surplus, variance = acts - rows * share, rows * share * (1 - share)
    used = variance > 0
    freedom = int(used.sum() - used.any(axis=1).sum())
    excess = float((surplus[used] ** 2 / np.maximum(variance[used], 1)).sum()) - freedom
    return _Association(excess, excess / math.sqrt(2 * freedom + 1), surplus.sum(axis=0))
