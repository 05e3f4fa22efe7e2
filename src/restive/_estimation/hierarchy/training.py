"""Fitting all parts of the mixed model to one panel, by turns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from restive._estimation.hierarchy.cases import Moves, moves_of, step_cases, unit_cases
from restive._estimation.hierarchy.covariates import Covariates
from restive._estimation.hierarchy.likelihood import Fit, shrinkage_pull
from restive._estimation.hierarchy.panel import Panel
from restive._estimation.hierarchy.priors import Parts, design_for
from restive._estimation.hierarchy.regression import Cases, Regression
from restive._estimation.hierarchy.selection import Choosing, solve_selection
from restive._fitted.mixed.additive import SHOCK, STATE, summed
from restive._fitted.mixed.inference import Cohort, by_unit, infer
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.units import Array
from restive._runtime.arrays import Floats, Ints

# A step inside a path is worth about this much of one that is seen.
_UNSEEN_STEP = 0.5
# Shrinking a term loses some log-likelihood too, so only a larger loss shows an overshoot.
_HALVINGS, _SLACK = 3, 10.0


@dataclass
class Training:
    """The present `fit` on a `panel`, and the regressions that it is given.

    Attributes:
        alike: The population in which no unit differs from its group.
        lasting, drifting: The terms that hold for a unit throughout, and those that do not.
        precision: That of the selection slopes.
    """

    panel: Panel
    covariates: Covariates
    alike: Population
    choosings: list[Choosing]
    lasting: Regression
    drifting: Regression
    fit: Fit = field(init=False)
    drifts: Floats | None = None
    precision: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    def __post_init__(self) -> None:
        units, form = self.panel.n_units, self.alike
        evidence = self.panel.evidence(form)
        cohort = Cohort(evidence, np.ones((units, 1)), np.zeros((units, len(form.channels) + 1)))
        steps = np.einsum("...m->...", evidence.counts)
        if len(evidence.spans):
            steps = steps + _UNSEEN_STEP * infer(form, cohort, ["visits"]).visits
        self._steps = by_unit(steps, evidence.spell_edges)
        self._moves: Moves | None = None
        self.fit = alike_fit(form, cohort, steps.sum(axis=0, dtype=float))

    def with_covariates(self) -> Fit:
        """The fit of units that are alike, with room for each one's first state and tendencies."""
        panel, worth = self.panel, self.covariates.worth
        first = np.append(worth, 0)[panel.first_states()]
        own = [np.ones(panel.n_units), first, *(each.tendencies(panel) for each in self.choosings)]
        return with_covariates(self.fit, np.column_stack(own))

    def moved_to(self, panel: Panel) -> "Training":
        """The same estimates, for other units."""
        moved = replace(self, panel=panel, drifts=None)
        if self.fit.population.varies:
            moved.fit = moved.with_covariates()
        given = moved.fit
        additions = np.zeros((panel.n_units, self.fit.form.slopes.shape[1]))
        cohort = given.cohort._replace(additions=additions)
        moved.fit = replace(self.fit, cohort=cohort, steps=given.steps, pull=given.pull)
        moved._apply_lasting()
        moved._apply_drifting()
        return moved

    @cached_property
    def unit_bins(self) -> Ints:
        bins: Array = np.zeros((len(self.covariates.features), self.panel.n_units), np.int32)
        for at in self.lasting.own:
            bins[at] = self.covariates.lasting_bins(self.panel, at)
        return bins

    @cached_property
    def row_bins(self) -> Ints:
        return self.covariates.row_bins(
            self.panel, {SHOCK, STATE, *self.drifting.own, *self.drifting.partners}
        )

    def moves(self) -> Moves:
        """The last ones serve while no term of time is in, since their scores hardly change."""
        if self.drifts is not None or self._moves is None:
            return moves_of(self.fit, self.panel, self.drifts)
        return self._moves

    def unit_cases(self) -> Cases:
        return unit_cases(self.fit, self.unit_bins, self._steps)

    def learn_lasting(self) -> float:
        """Each `learn` method returns about how much log-likelihood it gained."""
        if not self.lasting.own:
            return 0.0
        return self._stepped(self.lasting, self.unit_cases(), self._apply_lasting)

    def learn_drifting(self) -> float:
        moves = moves_of(self.fit, self.panel, self.drifts)
        self._moves = moves if self.drifts is None else None
        if not len(moves.rows):
            return 0.0
        cases = step_cases(moves, self.panel, self.row_bins)
        return self._stepped(self.drifting, cases, self._apply_drifting)

    def _stepped(self, regression: Regression, cases: Cases, apply: Callable[[], None]) -> float:
        """Newton's step can overshoot where outcomes are nearly certain, and is then shortened."""
        before, height = regression.terms(), self.fit.log_likelihood
        gain = regression.update(cases)
        for _ in range(_HALVINGS if before or regression.terms() else 0):
            apply()
            if self.fit.log_likelihood > height - gain / 2 - _SLACK:
                break
            regression.halfway_to(before)
        else:
            apply()
        return gain

    def learn_selection(self) -> float:
        before = self.fit.z[self.fit.design.selection]
        self.fit, self.precision = solve_selection(
            self.fit, self.panel, self.choosings, self.drifts
        )
        step = self.fit.z[self.fit.design.selection] - before
        return float(step @ self.precision @ step / 2)

    def _apply_lasting(self) -> None:
        channels = self.fit.form.slopes.shape[1]
        additions = summed(self.covariates.features, self.lasting.terms(), self.unit_bins, channels)
        if additions.any() or self.fit.cohort.additions.any():
            self.fit = replace(self.fit, cohort=self.fit.cohort._replace(additions=additions))

    def _apply_drifting(self) -> None:
        had_drifts, self.drifts = self.drifts is not None, None
        if terms := self.drifting.terms():
            used = {at for term in terms for at in term.features}
            bins = vars(self).get("row_bins")
            bins = self.covariates.row_bins(self.panel, used) if bins is None else bins
            self.drifts = summed(self.covariates.features, terms, bins, len(self.alike.channels))
        if terms or had_drifts:
            evidence = self.panel.evidence(self.alike, self.drifts)
            self.fit = replace(self.fit, cohort=self.fit.cohort._replace(evidence=evidence))


def alike_fit(form: Population, cohort: Cohort, steps: Floats) -> Fit:
    design = design_for(form, steps, Parts.ALIKE)
    # The rows of hidden states are only a start, and are fitted afresh with their emissions.
    pull = shrinkage_pull(form, cohort, steps) * (not form.emissions.size)
    return Fit(form, design, design.coordinates(form), cohort, steps, pull)


def with_covariates(alike: Fit, covariates: Floats) -> Fit:
    slopes = np.zeros((covariates.shape[1], alike.form.slopes.shape[1]))
    fit = alike.grown(Parts.ALIKE, replace(alike.population, slopes=slopes))
    return replace(fit, cohort=alike.cohort._replace(covariates=covariates))
