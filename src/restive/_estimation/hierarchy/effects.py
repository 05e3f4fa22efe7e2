"""The posterior of each action's average effect on those acted on."""

from typing import NamedTuple

import numpy as np

from restive._core.quasi_random import golden_sample
from restive._estimation.association import is_clear
from restive._fitted.mixed.effects import Effects, Strata
from restive._fitted.mixed.inference import Cohort, by_unit, infer, runs_of
from restive._fitted.mixed.model import scattered
from restive._fitted.mixed.population import Population
from restive._kernels.mixed.points import LEVEL, RESPONSE
from restive._kernels.mixed.units import Array
from restive._runtime.arrays import Bools, Floats, Ints

# The units on which an average's response to the population's errors is measured.
_PROBED_UNITS, _PROBED_CELLS = 200, 20_000
_UNIT_DRAWS = 2000
# The odds that an action does anything, before the log is seen; and the variances that its
# effects might then have, as multiples of the noise's.
_PRIOR_ODDS, _SIZES = 7.0, np.array([1.0, 4.0, 16.0, 64.0])
# A direction with less than this share of the largest variance repeats the others.
_LEAST_SHARE = 1e-3


class Outcomes(NamedTuple):
    """The `rewards` [G,S,M] of each destination, and where [G,S,A] an action may have an effect."""

    rewards: Floats
    is_open: Bools


class Treated(NamedTuple):
    """A cohort's `steps` [spells,S,A], those inside paths included, and the drifts when acting."""

    cohort: Cohort
    steps: Floats
    targets: Floats

    def take(self, units: Ints) -> "Treated":
        spells = runs_of(self.cohort.evidence.spell_edges, units)[1]
        return Treated(self.cohort.take(units), self.steps[spells], self.targets[spells])

    def changes(self, rows: Floats, outcomes: Outcomes) -> Floats:
        """[spells,S,A-1], the effect of one action, given the spells' `rows`."""
        groups = self.cohort.evidence.groups
        rewards, is_open = (x if len(x) == 1 else x[groups] for x in outcomes)
        earned = np.einsum("...am,...m->...a", rows[..., : rewards.shape[-1]], rewards)
        return np.asarray((earned[..., 1:] - earned[..., :1]) * is_open[..., 1:])


def treated(population: Population, cohort: Cohort) -> Treated:
    evidence = cohort.evidence
    steps = singles = np.einsum("...m->...", evidence.counts)
    if len(evidence.spans):
        steps = singles + infer(population, cohort, ["visits"]).visits
    targets: Array = np.zeros((len(steps), 1, *evidence.drifts.shape[2:]), np.float32)
    if evidence.drifts.any() or evidence.path_drifts.any():
        # Both outcomes are wanted as things stood when the unit was acted on.
        sums, weights = evidence.drifts * singles[..., None], singles[..., None].copy()
        if len(evidence.spans):
            spells = np.arange(len(steps)).repeat(np.diff(evidence.path_edges))
            acted = np.append(0, (evidence.legs[:, 0] > 0).cumsum())[evidence.spans]
            acted = acted[:, 1] - acted[:, 0] + 1e-3
            means = np.zeros(targets[:, 0].shape)
            np.add.at(means, spells, evidence.path_drifts * acted[:, None, None])
            means /= np.maximum(np.bincount(spells, acted, len(steps)), 1e-9)[:, None, None]
            sums, weights = sums + means[:, None] * (steps - singles)[..., None], steps[..., None]
        targets = sums / np.maximum(weights, 1e-9)
        shared = sums[:, :, 1:].sum(axis=2) / np.maximum(weights[:, :, 1:].sum(axis=2), 1e-9)
        targets[..., :RESPONSE] = shared[:, :, None, :RESPONSE]
    return Treated(cohort, steps, targets)


def average_effects(
    population: Population,
    roots: tuple[Floats, Floats],
    units: Treated,
    outcomes: Outcomes,
    rows: Floats,
) -> tuple[Effects, Floats]:
    """From the spells' mean `rows`, whose `changes` come back too. `roots` are a `MixedModel`'s."""
    steps, changes = (
        units.steps[..., 1:].sum(axis=(0, 1), dtype=float),
        units.changes(rows, outcomes),
    )
    # The rest is in spans of the rewards, whose fourth powers could otherwise overflow.
    span = float(np.ptp(outcomes.rewards, axis=(1, 2)).max())
    outcomes = outcomes._replace(rewards=outcomes.rewards / (span or np.inf))
    found, slopes = (
        _summary(population, units, outcomes, rows),
        _slopes(population, units, outcomes),
    )
    errors = np.zeros((0, *found.shape))
    response = np.einsum("kl,la->ka", roots[1], population.channels[:, 1:, RESPONSE])
    further = slopes**2 * (response**2).sum(axis=0)
    if steps.any():
        taken = by_unit(np.einsum("nsa->na", units.steps), units.cohort.evidence.spell_edges)
        most = min(_PROBED_UNITS, _PROBED_CELLS // population.base[0].size + 20)
        errors = _from_population(population, roots[0], units.take(_some(taken, most)), outcomes)
        if population.varies:
            some = units.take(_some(taken, _UNIT_DRAWS))
            further += _from_units(population, some, outcomes) / np.maximum(steps, 1e-9)
    variances = (errors[..., 0] ** 2).sum(axis=0) + further
    tests = [*map(_tests, found, errors.swapaxes(0, 1), variances)]
    moves = np.array([is_clear(*each[1]) for each in tests])
    chances = np.array([_chance_of_none(each) for each in tests]) * (steps > 0)
    means, deviations = span * found[:, 0], span * np.sqrt(variances)
    return Effects(steps, means, deviations, moves, chances, span, span * slopes), changes


def _summary(population: Population, units: Treated, outcomes: Outcomes, rows: Floats) -> Floats:
    """[A-1,2+m]: the mean effect, its variance between units, and the mean change in the moves."""
    weights = units.steps[..., 1:] / np.maximum(units.steps[..., 1:].sum(axis=(0, 1)), 1e-9)
    changes = units.changes(rows, outcomes)
    by_state = np.einsum("nsa,nsa->sa", changes, weights)
    usual = by_state / np.maximum(weights.sum(axis=0), 1e-12)
    spread = np.einsum("nsa,nsa->a", (changes - usual) ** 2, weights)
    groups = units.cohort.evidence.groups if len(outcomes.is_open) > 1 else 0
    weights = weights * outcomes.is_open[groups, :, 1:]
    moved = np.einsum("nsam,nsa->sam", rows[:, :, 1:], weights)
    moved -= np.einsum("nsm,nsa->sam", rows[:, :, 0], weights)
    along = np.einsum("sam,samp->asp", moved, population.patterns[:, 1:, :, :RESPONSE])
    by_band = np.eye(population.coefficients.shape[1])[population.bands].T @ along
    return np.column_stack([by_state.sum(axis=0), spread, by_band.reshape(len(spread), -1)])


def _tests(found: Floats, errors: Floats, variance: float) -> list[tuple[float, int]]:
    """Wald's statistics and their freedom, for the mean effect, the moves and the spread."""
    # Errors that are not the population's are taken to widen all that is found alike.
    errors = errors * np.sqrt(variance / ((errors[:, 0] ** 2).sum() or np.inf) or 1)
    tests = []
    for part in (slice(1), slice(2, None), slice(1, 2)):
        values, axes = np.linalg.eigh(errors[:, part].T @ errors[:, part])
        kept = values > _LEAST_SHARE * values.max()
        tests.append(
            (float(((found[part] @ axes)[kept] ** 2 / values[kept]).sum()), int(kept.sum()))
        )
    return tests


def _chance_of_none(tests: list[tuple[float, int]]) -> float:
    """A real effect would show in any one of the tests, with any of the `_SIZES`."""
    statistics, freedom = np.array(tests).T[..., None]
    log_odds = (statistics * _SIZES / (1 + _SIZES) - freedom * np.log1p(_SIZES)) / 2
    odds = _PRIOR_ODDS * np.exp(log_odds.clip(max=100)).mean()
    return float(1 / (1 + odds))


def _some(steps: Floats, most: int) -> Ints:
    """Up to `most` of the units that had each action, from their `steps` [N,A]."""
    takers = (np.flatnonzero(each > 0) for each in steps.T[1:])
    most = max(most // (steps.shape[1] - 1), 20)
    return np.unique(np.concatenate([t[golden_sample(len(t), most)] for t in takers]))


def _slopes(population: Population, units: Treated, outcomes: Outcomes) -> Floats:
    rows, response = population.base.mean(axis=0), population.patterns[..., RESPONSE]
    centred = response - (rows * response).sum(axis=-1, keepdims=True)
    each = np.einsum("sam,sam,sm->sa", rows, centred, outcomes.rewards.mean(axis=0))
    weights = units.steps.sum(axis=0, dtype=float) + 1e-9
    return np.asarray(np.average(each, axis=0, weights=weights)[1:])


def _from_population(
    population: Population, root: Floats, units: Treated, outcomes: Outcomes
) -> Floats:
    """[P,A-1,2+m], how far each of the population's independent errors moves the `_summary`."""

    def summary(error: Floats | float) -> Floats:
        varied = population.with_vector(population.vector + error)
        rows = infer(varied, units.cohort, targets=units.targets).rows[..., :-1]
        return _summary(population, units, outcomes, rows)

    centre = summary(0.0)
    return np.reshape([2 * (summary(error / 2) - centre) for error in root], (-1, *centre.shape))


def _from_units(population: Population, units: Treated, outcomes: Outcomes) -> Floats:
    """The variance of the total effect for each action taken, were the population known."""
    rng, cohort = np.random.default_rng(0), units.cohort
    means = units.changes(infer(population, cohort, targets=units.targets).rows, outcomes)
    singles, squares = np.einsum("...m->...", cohort.evidence.counts), []
    most = min(
        _UNIT_DRAWS // len(cohort.covariates), 2 * _PROBED_CELLS // cohort.evidence.counts.size, 20
    )
    for _ in range(max(most, 1)):
        picks = rng.random(len(cohort.covariates))
        rows = infer(population, cohort, targets=units.targets, picks=picks).rows[..., :-1]
        errors = units.changes(scattered(rows, singles, population, rng), outcomes) - means
        by_spell = (errors * units.steps[..., 1:]).sum(axis=1)
        squares.append((by_unit(by_spell, cohort.evidence.spell_edges) ** 2).sum(0))
    return np.asarray(np.mean(squares, axis=0) / np.maximum(units.steps[..., 1:].sum((0, 1)), 1e-9))


def strata_of(
    population: Population,
    bins: tuple[Ints, int],
    sums: tuple[Floats, ...],
    scores: Floats,
    information: Floats,
) -> Strata:
    """From each case's bin of so many, its actions and their effects [n,A-1], as in `Cases`.

    A bin's response is judged against its own idle steps, so its level is left free.
    """

    def total(values: Floats) -> Floats:
        return np.bincount(bins[0], values, bins[1]).astype(float)

    channels = population.channels[:, 1:, RESPONSE].argmax(axis=0)
    level, spread = total(scores[LEVEL]), total(information[LEVEL, LEVEL]) + 1
    shared = np.array([total(information[LEVEL, at]) for at in channels])
    own = np.array([total(scores[at]) for at in channels]) - shared * level / spread
    known = np.array([total(information[at, at]) for at in channels]) - shared**2 / spread
    steps, effects = (np.column_stack([total(column) for column in each.T]) for each in sums)
    return Strata(steps, effects, own.T, known.T.clip(0))
