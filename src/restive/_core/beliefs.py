"""Beliefs about hidden states: checking them, and the one filter that updates them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.checks import check_type
from restive._core.stacking import copy_distributions, dense, row_fault, whole_numbers
from restive._kernels.filtering import NOTHING, Channel, run_filter
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges
from restive._runtime.wording import quoted


def check_hidden(arms: Arms) -> None:
    check_type("arms", arms, Arms, "For a fitted model, pass model.arms.")
    if not arms.is_hidden:
        raise InputError("These arms' states are observed. Give them emissions to hide them.")


def check_observed(arms: Arms, what: str, instead: str) -> None:
    if arms.is_hidden:
        raise InputError(f"{what} needs observed states, and these arms' are hidden. {instead}")


def check_two_actions(arms: Arms) -> None:
    if arms.n_actions != 2:
        raise InputError(
            f"An index weighs one action against idling, but these arms have {arms.n_actions} "
            "actions. Keep idle and one other action."
        )


def checked_start(arms: Arms, start: ArrayLike, name: str = "start") -> Ints | Floats:
    """States [...,N], or beliefs [...,N,S] if the states are hidden."""
    return (
        checked_beliefs(arms, start, name) if arms.is_hidden else arms.checked_states(start, name)
    )


def checked_beliefs(arms: Arms, given: ArrayLike, name: str = "beliefs") -> Floats:
    """A copy of `given [...,N,S]`. A list of N states stands for beliefs that are certain."""
    array, shape = dense(name, given), (arms.n_arms, arms.n_states)
    if array.shape == shape[:1] and (array % 1 == 0).all():
        return np.eye(arms.n_states)[arms.checked_states(array, name)]
    if array.shape[-2:] != shape or array.ndim > 3:
        raise InputError(
            f"{name} has shape {array.shape}, but these arms' states are hidden. Give each arm's "
            f"chance of each state, in the shape {shape}, or rows of such."
        )
    sizes = arms.sizes[arms.type_of]
    return distributions(array, sizes, lambda row: f"{name}, arm {row % arms.n_arms}")


def distributions(rows: Floats, sizes: Ints | int, place: Callable[[int], str]) -> Floats:
    """A copy of `rows [...,S]`, each of which must be a distribution over `sizes [...]` states."""
    copy, flat = np.empty(rows.shape), rows.reshape(-1, rows.shape[-1])
    unused = np.zeros((2, len(flat)))
    if (row := copy_distributions(rows, unused[0], copy, unused[1])) >= 0:
        raise InputError(f"{place(row)}: {row_fault(flat[row], 'state', 'the states')}")
    if np.min(sizes) < rows.shape[-1]:
        lacking = np.arange(rows.shape[-1]) >= np.expand_dims(sizes, -1)
        for row, state in np.argwhere((lacking & (copy > 0)).reshape(flat.shape))[:1].tolist():
            raise InputError(f"{place(row)}: its type has no state {state}. Give that no chance.")
    return copy


def channel_of(arms: Arms) -> Channel:
    stays = (arms.transitions == np.eye(arms.n_states)).all(axis=(2, 3))
    shows = np.asarray(arms.emissions[:, :, 0].any(axis=-1))
    first = arms.emitted_by == "current"
    return Channel(arms.transitions, arms.emissions, frozen(stays), frozen(shows), first)


def advance_beliefs(
    channel: Channel,
    types: Ints,
    edges: Ints,
    actions: Ints,
    symbols: Ints,
    beliefs: Floats,
    history: Floats | None = None,
) -> int:
    """Take each row m of `beliefs [M,S]` through steps `edges[m]` to `edges[m + 1]`, in place.

    The arguments are trusted. Returns the first step whose symbol is impossible, or -1.
    """
    size = beliefs.shape[1]
    kept = np.empty((0, size)) if history is None else history
    types, edges, actions, symbols = (
        frozen(np.ascontiguousarray(each, np.int64).view())
        for each in (types, edges, actions, symbols)
    )

    def task(start: int, stop: int) -> int:
        steps = (types[start:stop], edges[start:], actions, symbols)
        return run_filter(channel, *steps, beliefs[start:stop], kept, np.empty(size))

    work = (10 + size**2) * len(actions) / max(len(beliefs), 1)
    return next((row for row in map_ranges(task, len(beliefs), work_each=work) if row >= 0), -1)


def filter_beliefs(arms: Arms, start: ArrayLike, actions: ArrayLike, symbols: ArrayLike) -> Floats:
    """The beliefs [...,T+1,N,S] at the start and after each of T periods.

    Args:
        arms: Arms with emissions.
        start: [N,S], or [B,N,S] for a batch of runs.
        actions: [T,N] or [B,T,N].
        symbols: Like `actions`: what each action brought to light, or -1 for nothing.

    Raises:
        InputError: If a symbol is impossible. The message names the arm and the period.
    """
    check_hidden(arms)
    first = checked_beliefs(arms, start, "start")
    taken = _checked_steps("actions", actions, arms.n_arms, 0, arms.n_actions)
    seen = _checked_steps("symbols", symbols, arms.n_arms, NOTHING, arms.n_symbols)
    if taken.shape != seen.shape or first.shape[:-2] not in ((), taken.shape[:-2]):
        raise InputError(
            f"actions has shape {taken.shape}, symbols {seen.shape} and start {first.shape}. "
            "Give one symbol for each action, and one start for all runs or for each."
        )
    batch, periods = taken.shape[:-2], taken.shape[-2]
    first = np.broadcast_to(first, (*batch, arms.n_arms, arms.n_states))
    taken, seen = taken.swapaxes(-1, -2), seen.swapaxes(-1, -2)
    beliefs, history = first.reshape(-1, arms.n_states).copy(), np.empty((seen.size, arms.n_states))
    types, edges = np.resize(arms.type_of, len(beliefs)), periods * np.arange(len(beliefs) + 1)
    steps = (types, edges, taken.ravel(), seen.ravel())
    if (row := advance_beliefs(channel_of(arms), *steps, beliefs, history)) >= 0:
        *run, arm, period = where = np.unravel_index(row, seen.shape)
        place = f"Arm {arm}, period {period}" + "".join(f", run {number}" for number in run)
        raise InputError(
            f"{place}: symbol {quoted(arms.symbol_labels[seen[where]])} is impossible after action "
            f"{quoted(arms.action_labels[taken[where]])} and what was seen before. Correct it, use "
            "-1 if nothing was seen, or give that symbol some chance in the emissions."
        )
    after = history.reshape(*seen.shape, arms.n_states).swapaxes(-2, -3)
    return np.concatenate([np.expand_dims(first, -3), after], axis=-3)


def _checked_steps(name: str, given: ArrayLike, arms: int, least: int, limit: int) -> Ints:
    array = whole_numbers(name, given)
    if array.ndim not in (2, 3) or array.shape[-1] != arms:
        raise InputError(
            f"{name} has shape {array.shape}. Give it the shape [periods, {arms}], with a column "
            "for each arm, or rows of such."
        )
    for where in np.argwhere((array < least) | (array >= limit))[:1].tolist():
        raise InputError(
            f"{name}, arm {where[-1]}, period {where[-2]}: {array[tuple(where)]} is out of range. "
            f"Use a number from {least} to {limit - 1}."
        )
    return array
