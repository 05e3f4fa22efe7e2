"""The Gittins policy for hidden arms, which refines indices only until the choice is settled."""

import copy
from typing import NamedTuple, Self

import numpy as np

from restive._kernels.arrays import Floats, Ints
from restive._model.errors import InputError
from restive._model.problem import Problem, check_problem
from restive._policies.base import BeliefPolicy
from restive._policies.selection import quota
from restive._solvers.hidden_index.index import (
    HiddenIndex,
    checked_tol,
    default_tol,
    hidden_gittins,
)

_DECISION_SHARE = 1 / 30  # of the index's work limit: a simulation makes many decisions


class _Distinct(NamedTuple):
    """The different pairs of type and belief in a batch, sorted by type, and bounds on each."""

    types: Ints
    beliefs: Floats
    lower: Floats
    upper: Floats
    places: Ints
    """[B,N], which of them each arm has."""


class HiddenGittins(BeliefPolicy):
    """Acts on the hidden arms with the highest Gittins indices, to within `tol`.

    Args:
        problem: Rested hidden arms, with a discount below 1.
        seed: Settles ties.
        tol: In units of reward. By default that of `index`, or a thousandth of the rewards' range.
        index: A result of `hidden_gittins` for these arms and this discount, to build on.

    Attributes:
        index: What has been learned, which `restive.save` can keep.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        *,
        tol: float | None = None,
        index: HiddenIndex | None = None,
    ) -> None:
        check_problem(problem)
        super().__init__(problem, "gittins", seed)
        if index is None:
            index = hidden_gittins(problem.arms, problem.discount, default_tol(problem.arms))
        _check_suits(index, problem)
        self.tol = index.tol if tol is None else checked_tol(tol)
        self.index, self._first_index = index, index.copy()
        self._last: _Distinct | None = None

    def fresh(self) -> Self:
        twin = copy.copy(self)
        twin.index, twin._last = self._first_index.copy(), None
        return twin

    def advantages_at(self, beliefs: Floats) -> Floats:
        known = self._distinct(beliefs)
        self._narrow(known, np.full(len(known.types), self.tol), self.index.max_work)
        if (widest := (known.upper - known.lower).max()) > self.tol:
            note = f"The work limit left indices known only to {widest:.2g}, not {self.tol:.2g}."
            self.notes = (note,)
        return _advantages(known)

    def _decide_on_beliefs(self, beliefs: Floats) -> Ints:
        """Rank by lower bounds. That is right once no arm left out can beat the last one in."""
        most = quota(self.problem)
        if most == 0:
            return np.zeros(beliefs.shape[:2], np.int64)
        known, work = self._distinct(beliefs), self.index.max_work * _DECISION_SHARE
        tried = np.full(len(known.types), np.inf)
        while True:
            actions, lower = self._choose(_advantages(known)), known.lower[known.places]
            edge = np.partition(lower, -most, axis=1)[:, -most, np.newaxis]
            if self.problem.spend == "at-most":
                edge = np.maximum(edge, 0)
            rivals = (actions == 0) & (known.upper[known.places] > edge + self.tol)
            # Half of the way to the edge, so that the bound still serves if the edge falls a bit.
            wanted = np.maximum((edge - lower)[rivals] / 2, self.tol)
            widths = np.full(len(tried), np.inf)
            np.minimum.at(widths, known.places[rivals], wanted)
            widths[widths >= tried] = np.inf
            if work <= 0 or np.isinf(widths).all():
                return actions
            work, tried = self._narrow(known, widths, work), np.minimum(tried, widths)

    def _distinct(self, beliefs: Floats) -> _Distinct:
        """Bounds carry over from the last batch for the arms whose belief is unchanged."""
        flat = beliefs.reshape(-1, beliefs.shape[-1]) + 0.0  # no negative zeros
        types = np.tile(self.problem.arms.type_of, len(beliefs))
        firsts, places = _groups(types, flat)
        lower, upper = np.full(len(firsts), -np.inf), np.full(len(firsts), np.inf)
        known = _Distinct(
            types[firsts], flat[firsts], lower, upper, places.reshape(len(beliefs), -1)
        )
        if (last := self._last) is not None and last.places.shape == known.places.shape:
            before = last.places.ravel()
            same = np.flatnonzero((last.beliefs[before] == flat).all(axis=1))
            lower[places[same]] = last.lower[before[same]]
            upper[places[same]] = last.upper[before[same]]
        for arm_type, rows, points in self._by_type(known, np.flatnonzero(np.isinf(lower))):
            lower[rows], upper[rows] = self.index.first_bounds(points, arm_type)
        self._last = known
        return known

    def _narrow(self, known: _Distinct, widths: Floats, work: float) -> float:
        """Share `work` among the types by their open beliefs, and return what is left."""
        lower, upper = known.lower, known.upper
        open_rows = np.flatnonzero(upper - lower > widths)
        waiting = len(open_rows)
        for arm_type, rows, points in self._by_type(known, open_rows):
            share, bounds = work * len(rows) / waiting, (lower[rows], upper[rows])
            lower[rows], upper[rows], spent = self.index.narrow(
                points, arm_type, bounds, widths[rows], share
            )
            work, waiting = work - spent, waiting - len(rows)
        return work

    def _by_type(self, known: _Distinct, rows: Ints) -> list[tuple[int, Ints, Floats]]:
        """Each type among `rows`, with its rows and their beliefs over its own states."""
        types, sizes = known.types[rows], self.problem.arms.sizes
        parts = np.split(rows, np.flatnonzero(types[1:] != types[:-1]) + 1) if len(rows) else []
        firsts = (int(known.types[part[0]]) for part in parts)
        return [
            (arm_type, part, np.ascontiguousarray(known.beliefs[part, : sizes[arm_type]]))
            for arm_type, part in zip(firsts, parts, strict=True)
        ]


def _advantages(known: _Distinct) -> Floats:
    advantages = np.zeros((*known.places.shape, 2))
    advantages[..., 1] = known.lower[known.places]
    return advantages


def _groups(types: Ints, beliefs: Floats) -> tuple[Ints, Ints]:
    """One row of each group of equal rows, by type, and the group of every row."""
    bits = beliefs.view(np.uint64)
    salts = np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1)
    order = np.lexsort(((bits ^ (bits >> np.uint64(32))) @ salts, types))
    types, beliefs, is_new = types[order], beliefs[order], np.ones(len(order), bool)
    is_new[1:] = (types[1:] != types[:-1]) | (beliefs[1:] != beliefs[:-1]).any(axis=1)
    places = np.empty(len(order), np.int64)
    places[order] = is_new.cumsum() - 1
    return order[is_new], places


def _check_suits(index: HiddenIndex, problem: Problem) -> None:
    if not isinstance(index, HiddenIndex):
        raise InputError(
            f"index must be a result of restive.hidden_gittins, not {type(index).__name__}. "
            "Leave it out to have one made."
        )
    if index.discount != problem.discount:
        raise InputError(
            f"index is for the discount {index.discount}, but the problem's is {problem.discount}. "
            "Make the index with the problem's discount."
        )
    own, other = index.arms, problem.arms
    # Saving and loading may scale a row of chances by a rounding error.
    if own is not other and not all(
        np.shape(getattr(own, name)) == np.shape(getattr(other, name))
        and np.allclose(getattr(own, name), getattr(other, name), rtol=1e-14, atol=0)
        and own.emitted_by == other.emitted_by
        for name in ("sizes", "transitions", "rewards", "emissions")
    ):
        raise InputError("index was made for other types of arm. Make it from problem.arms.")
