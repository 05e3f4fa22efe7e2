"""The Gittins policy for hidden arms, which refines indices only until the choice is settled."""

import numpy as np

from restive._core.problem import Problem
from restive._core.rules import Waits
from restive._policies.base import Policy
from restive._policies.selection import Keys, quota
from restive._policies.situation import Appraisal
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._solvers.pomdp.batch import Batch, distinct
from restive._solvers.pomdp.hidden_index import (
    HiddenIndex,
    checked_tol,
    default_tol,
    hidden_gittins,
)

_DECISION_SHARE = 1 / 30  # of the index's work limit: a simulation makes many decisions


class HiddenGittins(Policy):
    """Acts on the hidden arms with the highest Gittins indices, to within `tol`.

    Args:
        problem: Rested hidden arms, with a discount below 1.
        seed: Settles ties.
        tol: In units of reward. By default that of `index`, or a thousandth of the rewards' range.
        index: A result of `hidden_gittins` for these arms and this discount, to build on.

    Attributes:
        index: What has been learned, which `restive.save` can keep.
    """

    has_memory = True

    def __init__(
        self,
        problem: Problem,
        seed: int,
        *,
        tol: float | None = None,
        index: HiddenIndex | None = None,
    ) -> None:
        super().__init__(problem, "gittins", seed)
        if index is None:
            index = hidden_gittins(problem.arms, problem.discount, default_tol(problem.arms))
        _check_suits(index, problem)
        self.tol = index.tol if tol is None else checked_tol(tol)
        self.index, self._first_index = index, index.copy()
        self._last: tuple[Batch, Ints] | None = None

    def reset(self) -> None:
        self.index, self._last = self._first_index.copy(), None

    def blocks(self, runs: int, wanted: int) -> list[range]:
        return [range(runs)]  # what it learns in one run serves the others

    def advantages_at(self, beliefs: Floats) -> Floats:
        return self._refined(beliefs, self.index.max_work)

    def appraise_at(self, known: Floats, waits: Waits, tie_keys: Keys) -> Appraisal:
        [gains] = self.advantages_at(known[np.newaxis])
        return Appraisal(gains, gains)

    def preferences(self, known: Floats, waits: Waits | None) -> Floats:
        return self._refined(known, self.index.max_work * _DECISION_SHARE)

    def _refined(self, beliefs: Floats, work: float) -> Floats:
        known, places = self._distinct(beliefs)
        self.index.close(known, self.tol, work)
        widest = (known.upper - known.lower).max()
        note = f"The work limit left indices known only to {widest:.2g}, not {self.tol:.2g}."
        self.notes = (note,) if widest > self.tol else ()
        return _advantages(known.lower[places])

    def _decide(self, beliefs: Floats) -> Ints:
        """Rank by lower bounds. That is right once no arm left out can beat the last one in."""
        most = quota(self.problem)
        if most == 0:
            return np.zeros(beliefs.shape[:2], np.int64)
        (known, places), work = self._distinct(beliefs), self.index.max_work * _DECISION_SHARE
        self.index.begin(known)
        tried = np.full(len(known.types), np.inf)
        while True:
            lower = known.lower[places]
            actions = self._choose(_advantages(lower))
            edge = np.partition(lower, -most, axis=1)[:, -most, np.newaxis]
            if self.problem.spend == "at-most":
                edge = np.maximum(edge, 0)
            rivals = (actions == 0) & (known.upper[places] > edge + self.tol)
            # Half of the way to the edge, so that the bound still serves if the edge falls a bit.
            wanted = np.maximum((edge - lower)[rivals] / 2, self.tol)
            widths = np.full(len(tried), np.inf)
            np.minimum.at(widths, places[rivals], wanted)
            widths[widths >= tried] = np.inf
            if work <= 0 or np.isinf(widths).all():
                return actions
            work, tried = self.index.narrow(known, widths, work), np.minimum(tried, widths)

    def _distinct(self, beliefs: Floats) -> tuple[Batch, Ints]:
        """A batch, and each arm's row [B,N]. Bounds carry over where its belief is unchanged."""
        flat = beliefs.reshape(-1, beliefs.shape[-1])
        known, places = distinct(np.tile(self.problem.arms.type_of, len(beliefs)), flat)
        if self._last is not None and len(self._last[1]) == len(places):
            last, before = self._last
            same = np.flatnonzero((last.beliefs[before] == flat).all(axis=1))
            known.lower[places[same]] = last.lower[before[same]]
            known.upper[places[same]] = last.upper[before[same]]
        self._last = known, places
        return known, places.reshape(len(beliefs), -1)


def _advantages(indices: Floats) -> Floats:
    return np.stack([np.zeros_like(indices), indices], axis=-1)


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
