"""The marginal likelihood of a population, its posterior mode, and the curvature there."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from restive._estimation.hierarchy.priors import Design, Parts, design_for, quadratic, table_gram
from restive._fitted.mixed.inference import Cohort, infer
from restive._fitted.mixed.population import Population, dirichlet_of
from restive._kernels.mixed.points import LEVEL, OFFSETS, PATTERNS
from restive._runtime.arrays import Floats
from restive._runtime.pieces import in_pieces

# The prior of a standard deviation s has a factor sqrt(s), which puts the mode of its square
# about where a half-normal prior would put the mean.
_OFF_ZERO = 0.5
# In log-likelihood, where 0.5 is one standard error.
_LEAST_GAIN = 0.01
_PIECE_NUMBERS, _NANOSECONDS_A_UNIT = 400_000, 2000
# With fewer units than this for each parameter, their scores are a poor guide to the curvature.
_UNITS_EACH = 8
_NUDGE, _FIRST_SCALE = 1e-4, 0.4


class Scores(NamedTuple):
    """Each unit's log-likelihood, its derivatives in z [N,P] and its offsets [N,K+C]; and means."""

    log_likelihood: Floats
    parameters: Floats
    offsets: Floats
    moments: Floats


@dataclass(frozen=True, eq=False)
class Fit:
    """A population at the coordinates `z` of its prior's `design`, and the units that it is for.

    Attributes:
        form: Any population with these shapes.
        steps: [S,A], those of the cohort.
        pull: [bands,A,4]. Shrinkage left the groups' rows short of their own counts by this
            score, which is taken off so that the table does not undo it.
    """

    form: Population
    design: Design
    z: Floats
    cohort: Cohort
    steps: Floats
    pull: Floats

    @cached_property
    def population(self) -> Population:
        return self.form.with_vector(self.z @ self.design.factor)

    @cached_property
    def scores(self) -> Scores:
        units, length = len(self.cohort.covariates), _PIECE_NUMBERS // self.form.vector.size + 1
        if units <= length:
            return self._scores(self.cohort)

        def scores(piece: slice) -> Scores:
            return self._scores(self.cohort.take(np.arange(piece.start, piece.stop)))

        _ = self.population.points  # made once, before the threads share it
        parts = in_pieces(scores, units, length=length, work_each=_NANOSECONDS_A_UNIT)
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def log_likelihood(self) -> float:
        return float(self.scores.log_likelihood.sum())

    def _scores(self, cohort: Cohort) -> Scores:
        population, kinds = self.population, self.population.n_kinds
        found, factor = infer(population, cohort, ["scores"]), population.split(self.design.factor)
        units = len(found.moments)
        flat = {
            name: part.reshape(len(part), math.prod(part.shape[1:])).T
            for name, part in factor.items()
        }
        by_table = found.scores.reshape(units, -1)
        offsets = np.empty((units, population.slopes.shape[1]))
        offsets[:, :-kinds] = by_table @ self._channel_sums
        offsets[:, -kinds:] = found.moments[:, :kinds]
        offsets[:, -kinds:] -= population.shares(cohort.offsets(population))
        scores = by_table @ flat["coefficients"]
        scores += found.scatter_scores @ (factor["scatter"] @ _log_slopes(population.scatter)).T
        by_slope = (cohort.covariates[:, :, None] * offsets[:, None]).reshape(units, -1)
        scores += by_slope @ flat["slopes"]
        if population.emissions.size:
            seen, points = found.seen, population.points
            seen[:, :-1] -= seen[:, :-1].sum(axis=1, keepdims=True) * points.emissions
            seen[:, -1] -= seen[:, -1].sum(axis=1, keepdims=True) * points.initial
            scores += seen.reshape(units, -1) @ flat["emissions"]
        return Scores(found.log_likelihood, scores, offsets, found.moments)

    @property
    def _channel_sums(self) -> Floats:
        """The matrix that takes the scores of the coefficients to those of the channels."""
        sums = np.zeros((*self.form.coefficients.shape, len(self.form.channels)))
        sums[: self.form.n_kinds, ..., :OFFSETS, :] = self.form.channels.transpose(1, 2, 0)
        return sums.reshape(-1, sums.shape[-1])

    def mean_tables(self) -> Floats:
        """[P,bands,A,4], how each parameter moves the average kind's table."""
        kinds = self.form.n_kinds
        tables = self.form.split(self.design.factor)["coefficients"][:, :kinds]
        return np.asarray(np.einsum("c,pc...->p...", self._shares, tables))

    @cached_property
    def _shares(self) -> Floats:
        kinds = self.form.n_kinds
        return np.ones(1) if kinds == 1 else self.scores.moments[:, :kinds].mean(axis=0)

    def prior_curvature(self) -> Floats:
        curvature, scales = np.ones(len(self.z)), self.design.scales
        curvature[scales] += _OFF_ZERO / self.z[scales] ** 2
        return np.diag(curvature)

    def rough_information(self) -> Floats:
        """The outer product of the units' scores, kept positive where the units are few."""
        scores = self.scores.parameters
        information = scores.T @ scores
        if len(scores) < _UNITS_EACH * len(self.z):
            share = len(self.z) / (len(scores) + len(self.z))
            independent = quadratic(self.mean_tables(), table_gram(self.form, self.steps))
            information = (1 - share) * information + share * independent
        return np.asarray(information)

    def information(self) -> Floats:
        """[P,P], minus the log-likelihood's second derivatives, or an estimate of them."""
        if len(self.scores.parameters) >= _UNITS_EACH * len(self.z):
            return self.rough_information()
        nudged = (replace(self, z=self.z + nudge) for nudge in _NUDGE * np.eye(len(self.z)))
        gradients = np.array([each.scores.parameters.sum(axis=0) for each in nudged])
        differences = (self.scores.parameters.sum(axis=0) - gradients) / _NUDGE
        differences = differences.reshape(len(self.z), len(self.z))
        values, axes = np.linalg.eigh((differences + differences.T) / 2)
        return np.asarray(axes * values.clip(0) @ axes.T)

    def merit(self, price: float = 1.0) -> float:
        """The log-likelihood to be expected of as many new units, by Akaike's criterion."""
        information = self.rough_information()
        freedom = np.linalg.solve(information + self.prior_curvature(), information).trace()
        return self.log_likelihood - price * float(freedom)

    def grown(self, parts: Parts, start: Population | None = None) -> "Fit":
        """With more parts, from `start` or else from here with middling spreads."""
        population = self.population if start is None else start
        design = design_for(population, self.steps, parts)
        z = design.coordinates(population)
        z[design.scales] = np.where(np.abs(z[design.scales]) < 1e-6, _FIRST_SCALE, z[design.scales])
        return replace(self, form=population, design=design, z=z)

    def maximised(self, iterations: int = 60, *, is_checked: bool = True) -> "Fit":
        """Toward the mode, by BFGS from the scores' outer product. Selection slopes stay put."""
        free = np.delete(np.arange(len(self.z)), self.design.selection)
        tables, scales = self.mean_tables(), self.design.scales
        pull = np.tensordot(tables, self.pull, 3)
        # Where the likelihood is flat, a pull that did not fade would drive a chance to zero.
        fading = quadratic(tables, np.abs(self.pull)[..., None] * np.eye(PATTERNS))

        def objective(fit: Fit) -> tuple[float, Floats]:
            z, scores = fit.z, fit.scores
            held = z + fading @ z
            height = fit.log_likelihood - z @ (held / 2 + pull)
            height += _OFF_ZERO * np.log(z[scales]).sum()
            slope = scores.parameters.sum(axis=0) - held - pull
            slope[scales] += _OFF_ZERO / z[scales]
            return float(height), slope[free]

        fit, (height, slope) = self, objective(self)
        inverse: Any = None
        for iteration in range(iterations):
            if iteration in (0, 3, 8):  # the first steps change the curvature most
                curvature = fit.rough_information() + fit.prior_curvature() + fading
                inverse = np.linalg.inv(curvature[np.ix_(free, free)])
            step = np.zeros(len(fit.z))
            step[free] = inverse @ slope
            if (promise := step[free] @ slope) < 2 * _LEAST_GAIN:
                break
            # No standard deviation may lose more than two thirds at once.
            length = 1 / max(1, *(-1.5 * step[scales] / fit.z[scales]), np.abs(step).max() / 2)
            if not is_checked:
                return replace(fit, z=fit.z + length * step)
            for _ in range(8):
                trial = replace(fit, z=fit.z + length * step)
                new_height, new_slope = objective(trial)
                if new_height > height + 0.05 * length * promise:
                    break
                length /= 3
            else:
                break
            moved, change = length * step[free], slope - new_slope
            if (bend := moved @ change) > 1e-10:
                across = np.eye(len(free)) - np.outer(moved, change) / bend
                inverse = across @ inverse @ across.T + np.outer(moved, moved) / bend
            fit, height, slope = trial, new_height, new_slope
        return fit


def _log_slopes(scatter: Floats) -> Floats:
    """[4,3], the derivatives of the logs of `dirichlet_of`, by a complex step."""
    nudged = np.array([dirichlet_of(scatter + 1e-20j * axis) for axis in np.eye(len(scatter))])
    return np.asarray(1e20 * nudged.imag / np.maximum(nudged.real, 1e-300))


def shrinkage_pull(alike: Population, cohort: Cohort, steps: Floats) -> Floats:
    """The score that `Fit.pull` takes off. An action's average effect is left unshrunk."""
    evidence, pull = cohort.evidence, np.zeros(alike.coefficients.shape[1:])
    if len(evidence.spans):
        pull += infer(alike, cohort, ["scores"]).scores[:, 0].sum(axis=0)
    else:  # the same, without a pass over the units
        totals, flat = np.einsum("...m->...", evidence.counts), evidence.groups
        by_group = [
            np.bincount(flat, each, len(alike.base)) for each in totals.reshape(len(flat), -1).T
        ]
        expected = np.einsum("sag,gsam->sam", np.reshape(by_group, (*steps.shape, -1)), alike.base)
        excess = evidence.counts.sum(axis=0, dtype=float) - expected
        np.add.at(pull, alike.bands, np.einsum("sam,samp->sap", excess, alike.patterns))
    gram = table_gram(alike, steps)
    along = gram[..., LEVEL]
    # Idle rows stay short in the states where actions were taken, so those must be as short.
    short = pull[:, 0, LEVEL] / (along[:, 0, LEVEL] + 1)
    scores = pull[..., LEVEL].sum(axis=0) - short @ along[..., LEVEL]
    scores[0] = 0
    # A little shrinkage is kept, or an action that never failed would be certain not to.
    return np.asarray(pull - along * (scores / (along[..., LEVEL].sum(axis=0) + 1))[:, None])
