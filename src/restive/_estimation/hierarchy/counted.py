"""The mixed model from counts of steps alone, which show no time, selection or features."""

from dataclasses import replace

import numpy as np

from restive._core.arms import Arms
from restive._core.quasi_random import golden_sample
from restive._estimation.hierarchy.likelihood import Fit
from restive._estimation.hierarchy.patterns import alike_units, worth_of_states
from restive._estimation.hierarchy.posterior import (
    ABSENT,
    NEWCOMER,
    error_root,
    mixed_model,
    outcomes_for,
)
from restive._estimation.hierarchy.priors import quadratic, table_gram
from restive._estimation.hierarchy.structure import with_detail, with_differences
from restive._estimation.hierarchy.training import alike_fit
from restive._fitted.mixed.inference import Cohort, joined, without_evidence
from restive._fitted.mixed.model import MixedModel
from restive._fitted.mixed.population import Population
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats, Ints

# A pass takes a turn for each step and cell. These bound the work of one, and the steps of a unit.
_SAMPLE_WORK, _MOST_POOLED_STEPS, _MOST_UNIT_STEPS = 25_000, 200_000, 2000
_FEWEST_SAMPLED = 50
# The log odds of a link by which acting rows do not follow idle ones at all.
_UNLINKED = -40.0


class _IndependentSteps(Fit):
    """The groups stand in for units, and their scores say nothing of the curvature."""

    def rough_information(self) -> Floats:
        return quadratic(self.mean_tables(), table_gram(self.form, self.steps))

    def information(self) -> Floats:
        return self.rough_information()


@one_blas_thread()
def from_counts(arms: Arms, counts: Floats, weights: Floats) -> MixedModel:
    """For fitted `arms`, from the `counts` [K,A,S,S] and `weights` [K,A,S] of their types."""
    groups, hierarchy = len(arms.group_labels), arms.hierarchy
    rows, rewards, steps = arms.transitions[:groups], arms.rewards[:groups], counts[:groups].sum(-1)
    worth = worth_of_states(rows, rewards, None)
    alike = alike_units(rows, steps, worth, np.eye(arms.n_actions)[0])
    homes = np.arange(0) if hierarchy is None else hierarchy.group_of_type[groups:].astype(np.int64)
    has_units = hierarchy is not None and hierarchy.kind == "units" and len(homes) > 0
    if has_units:
        fit = _fit_units(alike, counts[groups:], homes)
    else:
        fit = _fit_groups(alike, counts[:groups])

    base_weights = weights[:groups].swapaxes(1, 2).astype(float, order="C")
    root = error_root(fit, base_weights, np.zeros((0, 0)))
    outcomes, no_doubt = outcomes_for(fit, rows, rewards), np.zeros((len(alike.channels),) * 2)
    mixed = mixed_model(fit, base_weights, outcomes, root, no_doubt)[0].model
    mixed = replace(mixed, effects=replace(mixed.effects, steps=steps.sum(axis=(0, 2))[1:]))
    if has_units:
        return replace(mixed, types=np.append(mixed.types[:groups], groups + np.arange(len(homes))))
    mixed = mixed.without_units()
    return _with_clusters(mixed, counts[groups:], weights[groups:], homes) if len(homes) else mixed


def _with_clusters(mixed: MixedModel, counts: Floats, weights: Floats, groups: Ints) -> MixedModel:
    """Each is a member whose rows are Dirichlet, with its own steps and about what it borrowed."""
    steps, population = counts.sum(axis=-1), mixed.population
    borrowed = max(float(np.median(weights - steps)), 1.0)
    evidence = _cohort(population, _at_most(_MOST_POOLED_STEPS, counts), groups).evidence
    return replace(
        mixed.with_members(groups, np.zeros((0, len(groups)), np.int64)),
        population=replace(population, scatter=np.array([borrowed**-0.5, 0, _UNLINKED, 0])),
        evidence=joined(mixed.evidence, evidence),
        presence=np.vstack([np.full(mixed.presence.shape, NEWCOMER), steps.sum(axis=1) + ABSENT]),
    )


def _at_most(steps: int, counts: Floats) -> Floats:
    """Each of `counts` [N,A,S,S], scaled down to so many steps."""
    return np.asarray(counts * steps / counts.sum(axis=(1, 2, 3), keepdims=True).clip(steps))


def _fit_groups(alike: Population, counts: Floats) -> Fit:
    """With very many steps the groups' rows stand as they are, and a share of them weighs those."""
    share = min(_MOST_POOLED_STEPS / max(counts.sum(), 1), 1)
    cohort = _cohort(alike, share * counts, np.arange(len(counts)))
    fit = _IndependentSteps(**vars(alike_fit(alike, cohort, counts.sum(axis=(0, 3)).T)))
    return fit.maximised() if share == 1 else fit


def _fit_units(alike: Population, counts: Floats, groups: Ints) -> Fit:
    """The form is chosen on a sample, whose estimates then take one Newton step on all units."""
    whole = _cohort(alike, _at_most(_MOST_UNIT_STEPS, counts), groups)
    work = whole.evidence.counts.sum(dtype=float) / len(groups) + alike.base[0].size
    sample = whole.take(golden_sample(len(groups), max(int(_SAMPLE_WORK / work), _FEWEST_SAMPLED)))
    fit = with_detail(with_differences(_alike_fit(alike, sample)), None)
    if len(sample.covariates) == len(groups):
        return fit
    every = _alike_fit(alike, whole)
    whole = whole._replace(additions=np.zeros((len(groups), fit.form.slopes.shape[1])))
    fit = replace(fit, cohort=whole, steps=every.steps, pull=every.pull)
    return fit.maximised(1, is_checked=False)


def _alike_fit(alike: Population, cohort: Cohort) -> Fit:
    return alike_fit(alike, cohort, cohort.evidence.counts.sum(axis=(0, 3), dtype=float))


def _cohort(alike: Population, counts: Floats, groups: Ints) -> Cohort:
    """One spell for each of `counts` [N,A,S,S]."""
    kept = alike.by_cell(counts)
    # Rounding the running totals makes each count whole, and keeps the totals of each move.
    whole = np.diff(kept.cumsum(axis=0).round(), axis=0, prepend=0).astype(np.float32, order="C")
    evidence = without_evidence(alike, groups)._replace(counts=whole)
    additions = np.zeros((len(groups), alike.slopes.shape[1]))
    return Cohort(evidence, np.ones((len(groups), 1)), additions)
