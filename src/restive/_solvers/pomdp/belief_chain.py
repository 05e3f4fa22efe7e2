"""Hidden arms as observed ones, whose states are beliefs.

A belief that falls between the chain's points is split among them so that its mean is kept. That
tells the planner a little more than it could know, so the chain's optimum is never the lower.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.beliefs import channel_of, check_hidden, checked_beliefs
from restive._core.checks import checked_count, is_number
from restive._core.merging import arms_from_padded
from restive._core.problem import Problem
from restive._kernels.belief_chain import (
    Points,
    choose_points,
    link_points,
    new_space,
    new_waiting,
    place_beliefs,
)
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.errors import InputError
from restive._runtime.threads import map_ranges

_USUAL_STATES, _USUAL_REVEALED_STATES, _MOST_STATES = 200, 400, 5000
_USUAL_ENTRIES, _MOST_ENTRIES = 2**25, 2**28
_STATES_PER_ROOT = 8
_LEAPS = 10
_NOTABLE_ERROR = 1e-3


class Mixtures(NamedTuple):
    """Each belief as up to S of the chain's states, both [...,N,S], for arms of `types [N]`."""

    states: Ints
    weights: Floats
    types: Ints

    def mean(self, table: Floats) -> Floats:
        """[...,N], each mixture's mean of `table [K,G]`."""
        values = table[self.types[:, np.newaxis], self.states]
        return np.asarray((np.where(self.weights > 0, values, 0) * self.weights).sum(axis=-1))

    @property
    def heaviest(self) -> Ints:
        places = self.weights.argmax(axis=-1)[..., np.newaxis]
        return np.take_along_axis(self.states, places, axis=-1)[..., 0]


@dataclass(frozen=True, eq=False)
class BeliefChain:
    """A finite stand-in for hidden arms.

    Attributes:
        arms: Observed arms, with the same types and actions. State j, below S, is certainty of j.
        beliefs: [K,G,S], the belief that each state stands for. NaN past a type's own states.
        error: The most that one step displaces a belief, in mean total variation.
        converged: Whether that is within the error that was asked for.
    """

    arms: Arms
    beliefs: Floats
    error: float
    converged: bool
    _hidden: Arms = field(repr=False)
    _points: Points = field(repr=False)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know, if the chain is rough."""
        rough = (
            f"Beliefs are followed on a chain of {self.arms.n_states:,} states, on which a step "
            f"displaces one by up to {self.error:.2g}."
        )
        return (rough,) * (self.error > _NOTABLE_ERROR)

    def states(self, beliefs: ArrayLike) -> Ints:
        """The chain's states [...,N] for `beliefs [...,N,S]`, or the nearest that it has."""
        return self.mixtures(checked_beliefs(self._hidden, beliefs)).heaviest

    def mixtures(self, beliefs: Floats, type_of: Ints | None = None) -> Mixtures:
        """Split checked `beliefs [...,N,S]` among the chain's states. By default N is the arms'."""
        type_of = self.arms.type_of if type_of is None else type_of
        (_, size, most), flat = self._points.columns.shape, beliefs.reshape(-1, beliefs.shape[-1])
        flat, types = frozen(flat.view()), np.resize(type_of, len(flat))
        states, weights = np.zeros(flat.shape, np.int64), np.zeros(flat.shape)

        def task(start: int, stop: int) -> None:
            part, space = slice(start, stop), new_space(size, most)
            place_beliefs(self._points, types[part], flat[part], states[part], weights[part], space)

        map_ranges(task, len(flat), work_each=most * size * size)
        return Mixtures(states.reshape(beliefs.shape), weights.reshape(beliefs.shape), type_of)

    def counts(self, mixtures: Mixtures) -> Floats:
        """[K,G], the mean number of arms in each state over the rows of `mixtures`."""
        arms = self.arms
        cells = mixtures.states + (arms.type_of * arms.n_states)[:, np.newaxis]
        total = np.bincount(cells.ravel(), mixtures.weights.ravel(), arms.n_types * arms.n_states)
        return total.reshape(arms.n_types, -1) / math.prod(cells.shape[:-2])


def belief_chain(
    arms: Arms,
    error: float = 1e-6,
    *,
    start: ArrayLike | None = None,
    max_states: int | None = None,
) -> BeliefChain:
    """Observed arms whose states are the beliefs that hidden ones can reach.

    Where acting reveals the state and idling shows nothing, those beliefs lie on a few paths, and
    the chain is all but exact. Otherwise it has to stop at `max_states`, and `error` says how close
    it came. The bound of the chain holds for the hidden arms either way.

    Args:
        arms: Arms with emissions.
        error: The most that one step may displace a belief, in mean total variation.
        start: [N,S], beliefs that the chain should also serve.
        max_states: For each type. By default 400 if the state is revealed and 200 if not, or fewer
            if there are many types.
    """
    check_hidden(arms)
    if not (is_number(error) and 0 <= error < 1):
        raise InputError(f"error is {error!r}. Give a number from 0 to below 1, such as 1e-6.")
    most = _most_states(arms, max_states)
    roots = _roots(arms, start, max(most // _STATES_PER_ROOT, 1))
    for radius in error / arms.n_states**2 * np.array([1, 1e-2, 1e-4]):
        points = _chosen_points(arms, roots, radius, most)
        moves, reached = _linked(arms, points)
        if reached <= error or points.counts.max() == most:
            break
    beliefs = points.columns[:, :, : moves.shape[-1]].swapaxes(1, 2).copy()
    observed = _observed(arms, moves, beliefs, points.counts)
    beliefs[np.arange(moves.shape[-1]) >= points.counts[:, np.newaxis]] = np.nan
    return BeliefChain(observed, frozen(beliefs), reached, reached <= error, arms, points)


def chain_problem(problem: Problem, start: ArrayLike | None) -> tuple[Problem, BeliefChain]:
    chain = belief_chain(problem.arms, start=start)
    return replace(problem, arms=chain.arms), chain


def is_revealing(arms: Arms) -> bool:
    """Whether every action shows either the state itself or nothing at all."""
    tells = (np.count_nonzero(arms.emissions, axis=2) <= 1).all(axis=-1)
    return bool((tells | ~arms.informs).all())


def _most_states(arms: Arms, given: int | None) -> int:
    matrices = arms.n_types * arms.n_actions
    if given is None:
        usual = _USUAL_REVEALED_STATES if is_revealing(arms) else _USUAL_STATES
        return max(min(usual, math.isqrt(_USUAL_ENTRIES // matrices)), 2 * arms.n_states)
    most = checked_count("max_states", given, least=arms.n_states)
    if most > (limit := min(_MOST_STATES, math.isqrt(_MOST_ENTRIES // matrices))):
        raise InputError(f"max_states is {most:,}. For these arms, give at most {limit:,}.")
    return most


def _roots(arms: Arms, start: ArrayLike | None, most: int) -> list[Floats]:
    """For each type, up to `most` of its arms' different beliefs, evenly spaced among them."""
    if start is None:
        return [np.empty((0, arms.n_states))] * arms.n_types
    beliefs = checked_beliefs(arms, start, "start").reshape(-1, arms.n_states)
    types = np.resize(arms.type_of, len(beliefs))
    rows = np.column_stack([types, beliefs])[np.lexsort((*beliefs.T, types))]
    rows = rows[np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)][: len(rows)]]
    groups = np.split(rows[:, 1:], np.searchsorted(rows[:, 0], np.arange(1, arms.n_types)))
    return [group[:: max(-(-len(group) // most), 1)].copy() for group in groups]


def _chosen_points(arms: Arms, roots: list[Floats], radius: float, most: int) -> Points:
    channel, size = channel_of(arms), arms.n_states
    points = Points(
        np.zeros((arms.n_types, size, most)), np.zeros(arms.n_types, np.int64), arms.sizes.copy()
    )
    leaps, drifts = _leaps(arms), ~arms.informs[:, 0] & ~channel.stays[:, 0]
    room = most * (arms.n_actions * arms.n_symbols + _LEAPS + 2)

    def task(first: int, last: int) -> None:
        space, waiting = new_space(size, most), new_waiting(size, room)
        for kind in range(first, last):
            offers = roots[kind], leaps[kind, : _LEAPS * int(drifts[kind])]
            choose_points(channel, kind, *offers, radius, points, waiting, space)

    map_ranges(task, arms.n_types, work_each=room * most * size)
    return points


def _linked(arms: Arms, points: Points) -> tuple[Floats, float]:
    """The moves [K,A,G,G] among the points, and the chain's error."""
    channel, longest = channel_of(arms), int(points.counts.max())
    moves = np.zeros((arms.n_types, arms.n_actions, longest, longest))

    def task(first: int, last: int) -> float:
        space, kinds = new_space(arms.n_states, longest), range(first, last)
        return max(link_points(channel, kind, points, moves[kind], space) for kind in kinds)

    work = moves[0].size * arms.n_symbols * arms.n_states**2
    return moves, max(map_ranges(task, arms.n_types, work_each=work))


def _leaps(arms: Arms) -> Floats:
    """[K,J,S,S], the moves of 2, 4, 8 and more idle periods."""
    powers = [arms.transitions[:, 0]]
    for _ in range(_LEAPS):
        squared = powers[-1] @ powers[-1]
        powers.append(squared / squared.sum(axis=-1, keepdims=True))
    return np.stack(powers[1:], axis=1)


def _observed(arms: Arms, moves: Floats, beliefs: Floats, counts: Ints) -> Arms:
    moves /= np.maximum(moves.sum(axis=-1, keepdims=True), 0.5)  # so that staying put is exact
    rewards = arms.rewards @ beliefs.swapaxes(1, 2)
    labels = {"action_labels": arms.action_labels, "type_labels": arms.type_labels}
    return arms_from_padded(moves, rewards, counts, type_of=arms.type_of, **labels)
