"""Maximising the likelihood of hidden Markov models by EM, many models at once.

A prior is a count added to each event, so the objective is the log-likelihood plus the sum of those
counts times the logs of their chances.
"""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from restive._estimation.hmm.sequences import Parameters, Sequences, expect
from restive._runtime.arrays import Bools, Floats

_PLAIN_STEPS, _MEMORY, _WINDOW = 3, 12, 4
_LONGEST_STEP, _MOST_STRETCH = 0.15, 1000
_ROUNDING = 1e-13
_TINY = 1e-300


@dataclass(frozen=True)
class EmSettings:
    """How to run EM, and when to stop.

    Attributes:
        tol: Converged means that no chance is projected to move further than this.
        least_gain: If given, also stop once the objective is projected to rise by less than this.
        race: Stop the models that cannot be expected to catch up with the best.
    """

    max_iterations: int = 1000
    tol: float = 1e-4
    accelerate: bool = True
    fixed_emissions: bool = False
    least_gain: float | None = None
    race: bool = False


@dataclass(frozen=True, eq=False)
class EmFits:
    """Where R runs of EM ended. `history` [I+1,R] is the log-likelihood after each iteration."""

    models: Parameters
    counts: Parameters
    objectives: Floats
    history: Floats
    converged: Bools

    @property
    def log_likelihood(self) -> Floats:
        return np.asarray(self.history[-1])


def run_em(
    sequences: Sequences, starts: Parameters, prior: Parameters, settings: EmSettings
) -> EmFits:
    """Run EM from each start, under one prior or one for each. Zero chances stay zero."""
    function = _Objective(sequences, starts, prior, settings.fixed_emissions)
    moving = np.ones(len(starts.initial), dtype=bool)
    here = function.at(_flat(starts), moving)
    lbfgs, convergence = _Lbfgs(len(moving)), _Convergence(here, settings)
    history = [here.log_likelihood.copy()]
    moving &= np.isfinite(here.objective)
    for iteration in range(settings.max_iterations):
        if not moving.any():
            break
        leaps = settings.accelerate and iteration >= _PLAIN_STEPS
        trial = function.rows(lbfgs.propose(here) ** 2) if leaps else here.improved
        there = _Point(*(part.copy() for part in here))
        for whole, part in zip(there, function.at(trial, moving), strict=True):
            whole[moving] = part
        if settings.accelerate:
            refused = lbfgs.judge(here, there)
            for new, old in zip(there, here, strict=True):
                new[refused] = old[refused]
        here = there
        history.append(here.log_likelihood)
        if len(history) % _WINDOW == 1:
            moving &= ~convergence.stops(here, moving)
    models, counts = function.shaped(here.chances), function.shaped(here.counts)
    return EmFits(models, counts, here.objective, np.array(history), convergence.converged)


class _Point(NamedTuple):
    """Models as flat rows [R,P]. The slope is by the square roots of the chances."""

    chances: Floats
    counts: Floats
    log_likelihood: Floats
    objective: Floats
    improved: Floats  # after one step of EM
    slope: Floats
    reach: Floats  # that step, in square roots, for each unit of slope


def _flat(models: Parameters) -> Floats:
    return np.concatenate([part.reshape(len(part), -1) for part in models], axis=1)


class _Objective:
    def __init__(
        self, sequences: Sequences, starts: Parameters, prior: Parameters, fixed_emissions: bool
    ) -> None:
        self._sequences, self._shapes = sequences, [part.shape[1:] for part in starts]
        self._ends = np.cumsum([part[0].size for part in starts])
        self._widths = np.concatenate(
            [np.full(part[0, ..., 0].size, part.shape[-1]) for part in starts]
        )
        self._firsts = self._widths.cumsum() - self._widths
        self._free = _flat(starts) > 0
        self._free[:, self._ends[1] :] &= not fixed_emissions
        self._prior = _flat(prior) * self._free

    def shaped(self, flat: Floats) -> Parameters:
        parts = zip(np.split(flat, self._ends[:-1], axis=1), self._shapes, strict=True)
        return Parameters(*(part.reshape(-1, *shape) for part, shape in parts))

    def rows(self, flat: Floats) -> Floats:
        return flat / self._totals(flat)

    def at(self, chances: Floats, which: Bools) -> _Point:
        chances, prior = chances[which], self._prior[which]
        with np.errstate(all="ignore"):  # impossible data shows in the objective
            log_likelihood, expected = expect(self._sequences, self.shaped(chances))
            counts = _flat(expected)
            evidence = (counts + prior) * self._free[which]
            totals = self._totals(evidence)
            improved = np.where(totals > 0, evidence / totals, chances)
            root = np.sqrt(chances)
            slope = 2 * totals * (improved - chances) / np.maximum(root, _TINY)
            reach = root / np.maximum(2 * totals * (root + np.sqrt(improved)), _TINY) * (totals > 0)
            objective = log_likelihood + _dot(prior, np.log(np.maximum(chances, _TINY)))
        return _Point(chances, counts, log_likelihood, objective, improved, slope, reach)

    def _totals(self, flat: Floats) -> Floats:
        return np.asarray(np.add.reduceat(flat, self._firsts, axis=1).repeat(self._widths, axis=1))


class _Lbfgs:
    """L-BFGS on the square roots of the chances, with the EM step as its first guess.

    Where the states are well hidden, EM covers a thousandth of the way in a step. The curvature
    seen along the last few steps tells how much further to go.
    """

    def __init__(self, count: int) -> None:
        self._memory: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
        self._length, self._stretch = np.ones(count), np.ones(count)
        self._refusals = np.zeros(count, dtype=np.int64)

    def propose(self, here: _Point) -> Floats:
        direction, shares = here.slope.copy(), []
        for moved, turned, weight in reversed(self._memory):
            shares.append(weight * _dot(moved, direction))
            direction -= shares[-1][:, np.newaxis] * turned
        direction *= here.reach * self._stretch[:, np.newaxis]
        for (moved, turned, weight), share in zip(self._memory, reversed(shares), strict=True):
            direction += (share - weight * _dot(turned, direction))[:, np.newaxis] * moved
        most = _LONGEST_STEP / np.maximum(np.abs(direction).max(axis=1), _TINY)
        length = np.minimum(self._length, most * np.minimum(self._length, 1))
        root = np.sqrt(here.chances)
        leap = np.maximum(root + length[:, np.newaxis] * direction, root / 4)
        return np.where(self._refusals[:, np.newaxis] < 2, leap, np.sqrt(here.improved))

    def judge(self, here: _Point, there: _Point) -> Bools:
        """Learn from a step, and say which models must take it back."""
        taken = there.objective >= here.objective - _ROUNDING * np.abs(here.objective)
        taken |= (self._refusals >= 2) & np.isfinite(there.objective)  # EM's own step
        moved = np.sqrt(there.chances) - np.sqrt(here.chances)
        turned = np.nan_to_num(here.slope - there.slope) * taken[:, np.newaxis]
        curvature, scale = _dot(moved, turned), _dot(turned, turned * here.reach)
        curved = (curvature > _TINY) & (scale > _TINY)
        self._memory.append((moved, turned, curved / np.maximum(curvature, _TINY)))
        stretch = np.clip(curvature / np.maximum(scale, 1e-100), 1, _MOST_STRETCH)
        self._stretch = np.where(curved, stretch, self._stretch)
        # A slope that has hardly flattened, as on the way out of a saddle, calls for more.
        steep = curvature < 0.1 * _dot(moved, here.slope)
        onward = np.where(steep, np.minimum(3 * self._length, 1e6), 1)
        self._length = np.where(taken, onward, np.minimum(self._length, 1) / 4)
        self._refusals = np.where(taken, 0, self._refusals + 1)
        return ~taken


class _Convergence:
    """Judges convergence by where the steps are heading, since on a ridge each gains little.

    If the distances covered in successive windows shrink by a ratio r, the last one and all that
    follow sum to it over 1 - r. That must be within the tolerance twice running, since a fast
    approach can hide a slow one for a while.
    """

    def __init__(self, start: _Point, settings: EmSettings) -> None:
        self._settings, self._before = settings, start
        self._travel, self._gain = (
            np.zeros(len(start.objective)),
            np.full(len(start.objective), np.inf),
        )
        self._was_near = np.zeros(len(start.objective), dtype=bool)
        self.converged = self._was_near.copy()

    def stops(self, here: _Point, moving: Bools) -> Bools:
        change = here.chances - self._before.chances
        # A chance that is tiny, but that EM is multiplying, has far to go.
        growth = (here.improved - here.chances) / np.maximum(here.improved, _TINY)
        travel = np.maximum(np.abs(change), growth).max(axis=1)
        shrinkage = 1 - travel / np.maximum(self._travel, 1e-100)
        near = (travel < self._settings.tol * shrinkage) | (travel < self._settings.tol * 1e-6)
        self.converged |= near & self._was_near & moving
        gain = here.objective - self._before.objective
        stops = self.converged
        if (least := self._settings.least_gain) is not None:
            behind = (np.nanmax(here.objective) - here.objective) * self._settings.race
            stops = stops | (gain + self._gain < np.maximum(least, behind / 50))
        self._before, self._travel, self._gain, self._was_near = here, travel, gain, near
        return stops


def _dot(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("rp,rp->r", left, right))
