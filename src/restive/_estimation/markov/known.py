"""Rows that are known and not estimated: those of ends, and those that the user states."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from restive._data.columns.labels import Labels, is_numeric
from restive._data.columns.numbers import read_numbers
from restive._data.formats.header import Wanted
from restive._data.formats.sources import as_text, is_table, read_table
from restive._data.log import Log
from restive._estimation.absence import find_ends
from restive._runtime.arrays import Bools, Floats
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_FITTED_ACTIONS, MOST_FITTED_STATES, short_list
from restive._runtime.wording import listed, quoted, suggestion

_TOLERANCE = 1e-6


class Move(NamedTuple):
    """A stated move. `state` is None for every state. A number is a place among the states."""

    action: str
    state: str | int | None
    next_state: str | int
    chance: float


@dataclass(frozen=True, eq=False)
class Known:
    """The `rows` [A,S,S] that are known, with zeros for the rest, and the `ends` [S]."""

    rows: Floats
    ends: Bools
    notes: tuple[str, ...] = ()

    @property
    def is_known(self) -> Bools:
        """[A,S]."""
        return np.asarray(self.rows.any(axis=-1))

    @property
    def at_rest(self) -> Bools:
        """[A,S], where an action leaves a unit in its end."""
        return np.asarray(self.ends & ~self.rows[..., ~self.ends].any(axis=-1))

    @property
    def final(self) -> Bools:
        """[S], the ends that no action leads out of."""
        return np.asarray(self.at_rest.all(axis=0))

    @property
    def stated_actions(self) -> Bools:
        """[A], those with a known row other than an end's."""
        return np.asarray((self.is_known & ~self.at_rest).any(axis=1))

    def imposed(self, transitions: Floats) -> Floats:
        """`transitions` [K,A,S,S] with the known rows."""
        return np.where(self.is_known[..., None], self.rows, transitions)

    def for_histories(self, possible: Bools) -> "Known":
        """A history moves as its latest state does."""
        latest = np.arange(len(possible)) % len(self.ends)
        rows = self.rows[:, latest[:, None], latest] * possible
        return replace(self, rows=rows, ends=self.ends[latest])


def checked_absorbing(given: object) -> list[str] | None:
    if given is None:
        return None
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return short_list("absorbing", map(as_text, several), MOST_FITTED_STATES, "Name each once.")


def read_resets(given: Any) -> list[Move]:
    if given is None:
        return []
    if is_table(given):
        return _from_table(given)
    if not isinstance(given, Mapping):
        raise InputError(
            f'resets is {quoted(given)}. Give a mapping such as {{"repair": "new"}}, or a table.'
        )
    return [move for action, rows in given.items() for move in _moves_of(as_text(action), rows)]


def _moves_of(action: str, rows: Any) -> list[Move]:
    if isinstance(rows, list | tuple | np.ndarray):
        return _from_matrix(action, rows)
    has_chances = isinstance(rows, Mapping) and any(isinstance(x, float) for x in rows.values())
    by_state = rows if isinstance(rows, Mapping) and rows and not has_chances else {None: rows}
    moves = []
    for state, row in by_state.items():
        origin = None if state is None else as_text(state)
        for to, chance in (row if isinstance(row, Mapping) and row else {as_text(row): 1}).items():
            number = float(chance) if is_numeric(as_text(chance)) else np.nan
            moves.append(Move(action, origin, as_text(to), number))
    return moves


def _from_matrix(action: str, rows: Any) -> list[Move]:
    try:
        matrix = np.array(rows, float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1] <= MOST_FITTED_STATES:
        raise InputError(
            f"resets: the rows of action {quoted(action)} are not a square matrix of numbers. "
            "Give one, or the state that the action leads to."
        )
    return [Move(action, at, to, float(chance)) for (at, to), chance in np.ndenumerate(matrix)]


def _from_table(given: Any) -> list[Move]:
    cure = "A table of resets has the columns action and next_state, and may have state and "
    wanted = {role: Wanted((role,), f"{cure}probability.") for role in ("action", "next_state")}
    wanted |= {role: Wanted((role,)) for role in ("state", "probability")}
    table = read_table(given, wanted, "resets")
    for role in ("action", "next_state"):
        table.refuse(table.column(role).codes < 0, f"the {role} is blank. Fill it in.")
    cells = pl.DataFrame({role: table.column(role).cells() for role in table.headers})
    has_chances = "probability" in table.headers
    chances = read_numbers(table, "probability") if has_chances else np.ones(len(cells))
    return [
        Move(row["action"], row.get("state"), row["next_state"], float(chance))
        for row, chance in zip(cells.iter_rows(named=True), chances, strict=True)
    ]


def with_stated_actions(log: Log, moves: list[Move], priced: Iterable[str]) -> Log:
    """Add the actions that the log lacks. One that may be a slip must also have been `priced`."""
    actions = log.actions
    for name in dict.fromkeys(move.action for move in moves):
        if actions.find(name) >= 0:
            continue
        hint = suggestion(name, actions.names)
        is_unlike = is_numeric(name) != is_numeric(actions.names[-1])
        if (name not in priced and (hint or is_unlike)) or len(
            actions.names
        ) >= MOST_FITTED_ACTIONS:
            raise InputError(
                f"resets: {log.name} has no action {quoted(name)}.{hint} Use one of "
                f"{listed(actions.names)}, or if it is a new one, name it in the action costs too."
            )
        positions = actions.positions | {actions.key(name): len(actions.names)}
        actions = Labels((*actions.names, name), positions, actions.key)
    return log if actions is log.actions else replace(log, actions=actions)


def known_rows(log: Log, absorbing: list[str] | None, moves: list[Move]) -> Known:
    """A move from every state leads out of an end that was inferred, but not a stated one."""
    _, actions, states = log.shape
    stated = np.zeros(states, bool)
    stated[[_position(log, "absorbing", name) for name in absorbing or ()]] = True
    inferred, notes = (np.zeros(states, bool), []) if absorbing == [] else find_ends(log, stated)
    ends = stated | inferred
    rows = np.tile(np.diag(ends).astype(float), (actions, 1, 1))
    for action in dict.fromkeys(log.actions.find(move.action) for move in moves):
        given = _rows_of(log, [move for move in moves if log.actions.find(move.action) == action])
        if given[-1].any():
            rows[action, ~stated] = given[-1]
        named = given[:-1].any(axis=1)
        rows[action, named] = given[:-1][named]
    known = Known(rows, ends)
    _refuse_revivals(log, stated & known.final)
    if opened := [log.states.names[at] for at in np.flatnonzero(inferred & ~known.final)]:
        notes.append(
            f"The stated moves lead out of state {listed(opened)} too. If nothing can, say so "
            "with the absorbing option."
        )
    return replace(known, notes=tuple(notes))


def _rows_of(log: Log, moves: list[Move]) -> Floats:
    """[S+1,S], one action's rows. The last is that of every state."""
    states, subject = log.shape[2], f"resets: action {quoted(moves[0].action)}"
    if isinstance(moves[0].state, int) and len(moves) != states**2:
        raise InputError(
            f"{subject} needs a row and a column for each of {listed(log.states.names)}."
        )
    rows, is_given = np.zeros((states + 1, states)), np.zeros(states + 1, bool)
    for move in moves:
        at = -1 if move.state is None else _position(log, "resets", move.state)
        rows[at, _position(log, "resets", move.next_state)] += move.chance
        is_given[at] = True
    totals = rows.sum(axis=1)
    is_sound = (np.abs(totals - 1) < _TOLERANCE) & (rows > -_TOLERANCE).all(axis=1)
    for at in np.flatnonzero(is_given & ~is_sound)[:1]:
        origin = "every state" if at == states else f"state {quoted(log.states.names[at])}"
        raise InputError(
            f"{subject} has chances from {origin} that add up to {totals[at]:g}. Give numbers "
            "from 0 to 1 that add up to 1."
        )
    return rows.clip(0)


def _position(log: Log, option: str, state: str | int) -> int:
    if (at := state if isinstance(state, int) else log.states.find(state.strip())) < 0:
        raise InputError(
            f"{option}: {log.name} has no state {quoted(state)}."
            f"{suggestion(str(state), log.states.names)} Use one of {listed(log.states.names)}, "
            "or list it in the state order if it is yet to be visited."
        )
    return at


def _refuse_revivals(log: Log, absorbing: Bools) -> None:
    if not absorbing.any():
        return
    seen = np.flatnonzero(log.state >= 0)
    unit, state = log.unit[seen], log.state[seen]
    leaves = absorbing[state[:-1]] & (unit[1:] == unit[:-1]) & (state[1:] != state[:-1])
    for at in np.flatnonzero(leaves)[:1]:
        end, then = (quoted(log.states.names[each]) for each in state[at : at + 2])
        raise InputError(
            f"{log.name}: state {end} is given as absorbing, but unit "
            f"{quoted(log.ids[int(unit[at])])} goes from it to {then} in period "
            f"{log.moments.written(int(log.moments.values[seen[at + 1]]))}. Correct the log, or "
            "leave that state out of the absorbing option."
        )
