"""How widely units scatter, learned by predicting each step from the unit's earlier ones."""

from typing import NamedTuple

import numpy as np

from restive._fitted.population import Population
from restive._fitted.random_effects import VARIANCES
from restive._runtime.arrays import Floats, Ints

# Before the log is seen, each variance is zero, or exponential with a small or a large mean.
_MEANS, _CHANCES = np.array([0, 0.015, 0.1]), np.array([0.6, 0.28, 0.12])
_MOST_VARIANCE = 0.9
_FIRST_VARIANCE = 0.005
_FIRST_CASES, _MOST_ITERATIONS, _LEAST_GAIN = 6_000, 12, 1.0
_DRAWS, _SWEEPS, _GRID, _PRIOR_DRAWS = 200, 12, 32, 4_000
_TINY = 1e-300


def odds_of_responses(draws: Floats) -> float:
    """The log of the Bayes factor for units that differ by action, or 0 if that is less."""
    alike = ~draws.reshape(-1, 3, 3)[..., 1:].any(axis=(1, 2))
    return max(float(np.log(_CHANCES[0] ** 6 / (alike.mean() + 0.2 / len(draws)))), 0.0)


class Cases(NamedTuple):
    """B steps to predict: each one's group, its unit's earlier steps [B,A,S,S], and its cell."""

    homes: Ints
    counts: Floats
    cells: Ints

    def log_chance(self, groups: Floats) -> float:
        chances = groups.reshape(len(groups), -1)[self.homes, self.cells]
        return float(np.log(chances + _TINY).sum())


class Peak(NamedTuple):
    """The log-likelihood near `variances`: its height, its slope and its curvature there."""

    variances: Floats
    height: float
    slope: Floats
    curvature: Floats

    def at(self, variances: Floats) -> Floats:
        way = variances - self.variances
        return np.asarray(
            self.height + way @ self.slope - ((way @ self.curvature) * way).sum(-1) / 2
        )

    def top(self) -> Floats:
        """The best variances that are possible, with the prior's pull, by coordinate ascent."""
        best, curvature = self.variances.copy(), self.curvature + np.eye(VARIANCES)
        slope = self.slope - 1 / _MEANS[-1]
        for place in np.tile(np.arange(VARIANCES), 40).tolist():
            moved = best[place] + slope[place] / curvature[place, place]
            moved = min(max(moved, 0), _MOST_VARIANCE)
            slope = slope - curvature[place] * (moved - best[place])
            best[place] = moved
        return best

    def log_evidence(self) -> float:
        """The log of the likelihood's mean over the prior, given that some variance is not zero."""
        rng, shape = np.random.default_rng(0), (_PRIOR_DRAWS, VARIANCES)
        draws = rng.exponential(rng.choice(_MEANS, shape, p=_CHANCES))
        heights = self.at(draws[draws.any(axis=1)])
        return float(np.logaddexp.reduce(heights) - np.log(len(heights)))

    def draws(self) -> Floats:
        """[D,9] from the posterior, by Gibbs sampling over zero and a grid around the top."""
        rng, top = np.random.default_rng(0), self.top()
        errors = np.sqrt(np.linalg.inv(self.curvature + np.eye(VARIANCES) * 200).diagonal())
        lows, highs = (np.clip(top + side * errors, 0, _MOST_VARIANCE) for side in (-4, 4))
        widths = (highs - lows) / _GRID
        grids = lows[:, None] + widths[:, None] * (np.arange(_GRID) + 0.5)
        densities = np.exp(-grids[..., None] / _MEANS[1:]) @ (_CHANCES[1:] / _MEANS[1:])
        priors = np.log(np.insert(densities * widths[:, None], 0, _CHANCES[0], axis=1))
        grids, chains = np.insert(grids, 0, 0, axis=1), np.tile(top, (_DRAWS, 1))
        for place in np.tile(np.arange(VARIANCES), _SWEEPS).tolist():
            grid, chains[:, place] = grids[place], 0
            slopes = self.slope[place] - (chains - self.variances) @ self.curvature[place]
            odds = (
                slopes[:, None] * grid + priors[place] - self.curvature[place, place] * grid**2 / 2
            )
            below = np.exp(odds - odds.max(axis=1, keepdims=True)).cumsum(axis=1)
            chains[:, place] = grid[(below < rng.random((_DRAWS, 1)) * below[:, -1:]).sum(axis=1)]
        return chains


class Predictor:
    """Scores a population's variances on some cases."""

    def __init__(self, cases: Cases, groups: Floats, worth: Floats) -> None:
        self._cases, self._groups, self._worth = cases, groups, worth

    def climb(self, population: Population, iterations: int = _MOST_ITERATIONS) -> Peak:
        """Newton's steps, with the slopes' products as the curvature. One that fails is halved."""
        cases = self._cases
        shares = population.memberships(self._groups, cases.homes, cases.counts)
        peak = self._peak(population, shares)
        variances = peak.top()
        for _ in range(iterations):
            if peak.at(variances) < peak.height + _LEAST_GAIN:
                break
            tried = self._peak(population.with_variances(variances), shares)
            if tried.height < peak.height:
                variances = (variances + peak.variances) / 2
            else:
                peak, variances = tried, tried.top()
        return peak

    def rough(self, population: Population) -> Floats:
        """Variances to start from, found on a few of the cases."""
        start = population.with_variances(np.full(VARIANCES, _FIRST_VARIANCE))
        return self._thinned(_FIRST_CASES)[0].climb(start).top()

    def lead(self, first: Population, second: Population) -> float:
        """How far the `first` is ahead in log-likelihood, judged from some of the cases."""
        few, stride = self._thinned(2 * _FIRST_CASES)
        return stride * (few.climb(first, 0).height - few.climb(second, 0).height)

    def _thinned(self, most: int) -> tuple["Predictor", int]:
        homes, counts, cells = self._cases
        stride = len(cells) // most + 1
        few = Cases(homes[::stride].copy(), counts[::stride].copy(), cells[::stride])
        return Predictor(few, self._groups, self._worth), stride

    def _peak(self, population: Population, shares: Floats) -> Peak:
        (homes, counts, cells), groups = self._cases, len(self._groups)
        scatter = population.scatter(self._groups, self._worth)
        chances, slopes = np.full(len(cells), _TINY), np.zeros((len(cells), VARIANCES))
        for cluster, share in enumerate(shares.T):
            chance, slope = scatter.predict(homes + cluster * groups, counts, cells)
            chances += share * chance
            slopes += share[:, None] * slope
        slopes /= chances[:, None]
        # Not a matrix product, whose rounding depends on the number of threads.
        curvature = np.einsum("bj,bk->jk", slopes, slopes)
        height = float(np.log(chances).sum())
        return Peak(population.variances.mean(axis=0), height, slopes.sum(axis=0), curvature)
