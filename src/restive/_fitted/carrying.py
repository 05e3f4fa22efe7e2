"""Carrying units forward under the model, from their last sighting to the planned period."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from restive._core.arms import Arms
from restive._fitted.units import Units
from restive._runtime.arrays import Floats, Ints
from restive._runtime.child_process import fork_safe

_BLOCK_HISTORIES = 8192
# One call of NumPy from Python costs about as much as this many multiplications.
_CALL_COST = 2000


class _Courses(NamedTuple):
    """Lists of actions, end to end. List c is the part `edges[c]:edges[c + 1]`."""

    edges: Ints
    before: Ints
    action: Ints


def carried_beliefs(arms: Arms, units: Units) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
    """Where the units last seen before the planned period may be now, a block at a time.

    Units with the same type, state, gap and actions since share one history, which is carried
    once. A block of H histories is `(members [n], history of each [n], types [H], beliefs [H,S])`.
    """
    if not units.periods_since_seen.any():
        return
    members, rows, courses = _histories(units, arms.type_of * arms.n_states + units.last_state)
    is_new = np.diff(rows, axis=0, prepend=-1).any(axis=1)
    history, edges = is_new.cumsum() - 1, np.append(np.flatnonzero(is_new), len(rows))
    for first in range(0, len(edges) - 1, _BLOCK_HISTORIES):
        starts = edges[first : first + _BLOCK_HISTORIES + 1]
        cells, gaps, course = rows[starts[:-1]].T
        types, states = np.divmod(cells, arms.n_states)
        block, beliefs = (
            slice(starts[0], starts[-1]),
            _carry(arms, types, states, gaps, courses, course),
        )
        yield members[block], history[block] - first, types, beliefs


@fork_safe
def _histories(units: Units, cells: Ints) -> tuple[Ints, Ints, _Courses]:
    """The n units to carry, their rows [n,3] of cell, gap and course, and the courses."""
    stale = np.flatnonzero((units.periods_since_seen > 0) & (units.last_state >= 0))
    course_of, courses = _courses(units)
    keys = pl.DataFrame(
        {"cell": cells[stale], "gap": units.periods_since_seen[stale], "course": course_of[stale]}
    )
    # Sorted by history, so that rounding cannot depend on the units' order.
    order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()
    return stale[order], keys.to_numpy()[order], courses


def _courses(units: Units) -> tuple[Ints, _Courses]:
    """Each unit's place among the sorted, distinct lists of actions. The first is empty."""
    unit, before, action = units.actions_since_seen.reshape(-1, 3).astype(np.int64).T
    taken = (
        pl.DataFrame({"unit": unit, "before": before, "action": action})
        .filter((before > 0) & (before <= units.periods_since_seen[unit]))
        .sort("before", descending=True)
        .group_by("unit")
        .agg("before", "action")
        .group_by("before", "action")
        .agg("unit")
        .sort("before", "action")
    )
    course_of, takers = np.zeros(len(units.ids), dtype=np.int64), taken["unit"]
    course = np.arange(1, len(taken) + 1).repeat(takers.list.len().to_numpy())
    course_of[takers.explode(empty_as_null=False).drop_nulls().to_numpy()] = course
    edges = np.r_[0, 0, taken["before"].list.len().to_numpy().cumsum(dtype=np.int64)]
    flat = (
        taken[name].explode(empty_as_null=False).drop_nulls().to_numpy()
        for name in ("before", "action")
    )
    return course_of, _Courses(edges, *flat)


def _carry(
    arms: Arms, types: Ints, states: Ints, gaps: Ints, courses: _Courses, course: Ints
) -> Floats:
    """Alternate runs of idle periods with recorded actions, oldest first."""
    remaining, beliefs = gaps.copy(), np.zeros((len(types), arms.n_states))
    beliefs[np.arange(len(types)), states] = 1
    matrices = arms.transitions.reshape(-1, arms.n_states, arms.n_states)
    firsts = courses.edges[course]
    action_counts = courses.edges[course + 1] - firsts
    for turn in range(action_counts.max()):
        rows = np.flatnonzero(action_counts > turn)
        before, action = courses.before[firsts[rows] + turn], courses.action[firsts[rows] + turn]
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
