"""Carrying units forward under the model, from their last sighting to the planned period."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from restive._kernels.arrays import Floats, Ints
from restive._model.arms import Arms
from restive._tasks.model import Units

_BLOCK_HISTORIES = 8192
# One call of NumPy from Python costs about as much as this many multiplications.
_CALL_COST = 2000


def carried_beliefs(arms: Arms, units: Units) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
    """Where the units last seen before the planned period may be now, a block at a time.

    Units with the same type, state, gap and actions since share one history, which is carried
    once. A block of H histories is `(members [n], history of each [n], types [H], beliefs [H,S])`.
    """
    if not units.periods_since_seen.any():
        return
    for block in _histories(arms, units).iter_slices(_BLOCK_HISTORIES):
        members = block["unit"].explode().to_numpy()
        history = np.repeat(np.arange(len(block)), block["unit"].list.len().to_numpy())
        yield members, history, block["type"].to_numpy(), _carry(arms, block)


def _histories(arms: Arms, units: Units) -> pl.DataFrame:
    """One row for each history, sorted so that rounding cannot depend on the units' order."""
    stale = np.flatnonzero((units.periods_since_seen > 0) & (units.last_state >= 0))
    sightings = pl.DataFrame(
        {
            "unit": stale,
            "type": arms.type_of[stale],
            "state": units.last_state[stale],
            "gap": units.periods_since_seen[stale],
        }
    )
    unit, before, action = units.actions_since_seen.reshape(-1, 3).astype(np.int64).T
    actions = (
        pl.DataFrame({"unit": unit, "before": before, "action": action})
        .filter((before > 0) & (before <= units.periods_since_seen[unit]))
        .sort("before", descending=True)
        .group_by("unit")
        .agg("before", "action")
    )
    keys = ("type", "state", "gap", "before", "action")
    return sightings.join(actions, on="unit", how="left").group_by(keys).agg("unit").sort(keys)


def _carry(arms: Arms, histories: pl.DataFrame) -> Floats:
    """Alternate runs of idle periods with recorded actions, oldest first."""
    types = histories["type"].to_numpy()
    remaining = histories["gap"].to_numpy().copy()
    beliefs = np.zeros((len(histories), arms.n_states))
    beliefs[np.arange(len(histories)), histories["state"].to_numpy()] = 1
    matrices = arms.transitions.reshape(-1, arms.n_states, arms.n_states)
    action_counts = histories["before"].list.len().fill_null(0).to_numpy()
    for turn in range(action_counts.max()):
        rows = np.flatnonzero(action_counts > turn)
        before, action = (
            histories[n][rows].list.get(turn).to_numpy() for n in ("before", "action")
        )
        idled = _idle(arms, beliefs[rows], types[rows], remaining[rows] - before)
        beliefs[rows] = _step(idled, matrices, types[rows] * arms.n_actions + action)
        remaining[rows] = before - 1
    return _idle(arms, beliefs, types, remaining)


def _idle(arms: Arms, beliefs: Floats, types: Ints, periods: Ints) -> Floats:
    """Advance each belief by its own number of idle periods, in place, by repeated squaring."""
    present, which = np.unique(types, return_inverse=True)
    powers = arms.transitions[present, 0]
    for bit in range(int(periods.max()).bit_length()):
        if bit:
            powers = powers @ powers
            powers /= powers.sum(axis=-1, keepdims=True)  # squaring doubles a sum's error
        rows = np.flatnonzero(periods >> bit & 1)
        beliefs[rows] = _step(beliefs[rows], powers, which[rows])
    return beliefs


def _step(beliefs: Floats, matrices: Floats, which: Ints) -> Floats:
    """Row h of the result is `beliefs[h] @ matrices[which[h]]`."""
    order = np.argsort(which, kind="stable")
    starts = np.flatnonzero(np.diff(which[order], prepend=-1))
    if len(beliefs) * matrices[0].size <= len(starts) * _CALL_COST:
        return np.asarray(np.einsum("hi,hij->hj", beliefs, matrices[which]))
    moved = np.empty_like(beliefs)
    for rows in np.split(order, starts[1:]):
        moved[rows] = beliefs[rows] @ matrices[which[rows[0]]]
    return moved
