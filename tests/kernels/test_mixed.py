"""A unit's likelihood, scores and posterior rows, against brute force over the same points."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import dirichlet_multinomial

from restive._fitted.mixed.inference import Cohort, infer, without_evidence
from restive._fitted.mixed.population import Population

GROUPS, STATES, ACTIONS, KINDS, UNITS = 2, 3, 2, 2, 4
# Idle rows have a weight of 4. Acting rows have 2, or else are the same rows.
UNLINKED, SHARED, LINKED = (0.5, 0.5, -80, 0), (0.5, 0, 80, 0), (0.5, 0.2, 0.3, -0.2)
NO_SCATTER = (0, 0, 0, 0)
# The action and then the symbol of each leg, where -1 is a blank.
PATHS = (
    [(0, 2), (1, -1), (0, 0)],
    [(0, 1), (-1, 2)],
    [(0, 0), (0, -1), (-1, -1), (1, 1), (0, 2)],
    [(0, 1), (1, 1), (1, -1), (0, 0)],
)


def population_with(scatter, *, symbols=0):
    rng, channels = np.random.default_rng(0), np.zeros((3, ACTIONS, 3))
    channels[0, :, 0] = channels[1, :, 1] = channels[2, 1, 2] = 1
    return Population(
        base=rng.dirichlet([3] * STATES, (GROUPS, STATES, ACTIONS)),
        cells=np.tile(np.arange(STATES), (STATES, 1)),
        destinations=np.tile(np.arange(STATES), (STATES, 1)),
        patterns=rng.normal(0, 0.6, (STATES, ACTIONS, STATES, 4)),
        bands=np.array([0, 1, 1]),
        channels=channels,
        rates=np.array([0.7, 0.3]),
        coefficients=rng.normal(0, 0.3, (KINDS + 3, 2, ACTIONS, 4)),
        slopes=np.zeros((1, 3 + KINDS)),
        scatter=np.array(scatter, float),
        emissions=rng.normal(size=(symbols + 1, STATES) if symbols else (0, 0)),
    )


def cohort_with(population, most_steps, *, has_paths=False):
    rng = np.random.default_rng(1)
    counts = rng.integers(most_steps + 1, size=(UNITS, STATES, ACTIONS, STATES))
    counts[0, 1] = counts[1, :, 0] = counts[2, :, 1] = 0
    evidence = without_evidence(population, np.arange(UNITS) % GROUPS)
    evidence = evidence._replace(counts=counts.astype(np.float32))
    if has_paths:
        edges = np.cumsum([0, *map(len, PATHS)])
        evidence = evidence._replace(
            path_edges=np.arange(UNITS + 1),
            spans=np.column_stack([edges[:-1], edges[1:]]),
            legs=np.vstack(PATHS),
        )
    return Cohort(evidence, np.ones((UNITS, 1)), rng.normal(0, 0.5, (UNITS, 3 + KINDS)))


def centres_of(population, cohort):
    """Each unit's rows [N,Q,S,A,S] at every point, and the points' log prior chances [N,Q]."""
    traits = population.points.traits["floats"].reshape(3, -1).T
    each = len(traits) // KINDS
    kind = np.arange(KINDS).repeat(each)
    tables = population.coefficients[kind] + np.tensordot(
        traits, population.coefficients[KINDS:], 1
    )
    offsets = np.tensordot(cohort.additions[:, :3], population.channels, 1)
    log_odds = (
        np.log(population.base[cohort.evidence.groups, None])
        + np.einsum("samp,qsap->qsam", population.patterns, tables[:, population.bands])
        + np.einsum("samp,nap->nsam", population.patterns[..., :3], offsets)[:, None]
    )
    shares = softmax(cohort.additions[:, 3:], axis=1)
    return softmax(log_odds, axis=-1), np.log(shares[:, kind] / each)


def log_urn(counts, shapes):
    """Of the steps in the order that they were made."""
    steps = counts.sum(axis=-1)
    orders = gammaln(steps + 1) - gammaln(counts + 1).sum(axis=-1)
    # Older SciPy refuses rows with no steps.
    some = counts + (steps == 0)[..., None]
    return (dirichlet_multinomial.logpmf(some, shapes, some.sum(axis=-1)) - orders) * (steps > 0)


def assert_posterior(population, cohort, log_joint, rows):
    found = infer(population, cohort, targets=np.zeros((UNITS, 1, ACTIONS, 3)))
    weights = softmax(log_joint, axis=1)
    assert_allclose(found.log_likelihood, logsumexp(log_joint, axis=1), rtol=1e-9)
    kinds = weights.reshape(UNITS, KINDS, -1).sum(axis=-1)
    assert_allclose(found.moments[:, :KINDS], kinds, atol=1e-9)
    assert_allclose(found.rows[..., :-1], np.einsum("nq,nqsam->nsam", weights, rows), atol=1e-9)


def test_the_points_have_the_moments_of_a_standard_normal():
    traits = population_with(LINKED).points.traits["floats"].reshape(3, -1)
    assert_allclose(traits.mean(axis=1), 0, atol=1e-12)
    assert_allclose(np.cov(traits, bias=True), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("most_steps", [3, 2000])
def test_unlinked_rows_are_a_mixture_of_dirichlet_multinomials(most_steps):
    population = population_with(UNLINKED)
    cohort = cohort_with(population, most_steps)
    centres, log_prior = centres_of(population, cohort)
    counts, shapes = cohort.evidence.counts[:, None].astype(int), centres * [[4], [2]]
    rows = (shapes + counts) / (shapes + counts).sum(axis=-1, keepdims=True)
    assert_posterior(population, cohort, log_prior + log_urn(counts, shapes).sum((2, 3)), rows)


def test_rows_with_a_link_of_one_are_a_single_dirichlet():
    apart = population_with(SHARED)
    population = replace(
        apart,
        base=apart.base[:, :, :1].repeat(2, axis=2),
        patterns=apart.patterns[:, :1].repeat(2, axis=1),
        coefficients=apart.coefficients[:, :, :1].repeat(2, axis=2),
    )
    cohort = cohort_with(population, 4)
    cohort.additions[:, 2] = 0
    centres, log_prior = centres_of(population, cohort)
    counts = cohort.evidence.counts.sum(axis=2, keepdims=True)[:, None].astype(int)
    shapes = 4 * centres[..., :1, :]
    rows = ((shapes + counts) / (shapes + counts).sum(axis=-1, keepdims=True)).repeat(2, axis=3)
    assert_posterior(population, cohort, log_prior + log_urn(counts, shapes).sum((2, 3)), rows)


def every_path(population, centres, legs):
    """The chance [Q] of the symbols, and that times the steps [Q,S,A] made on the way."""
    initial, emissions = np.ones(STATES), np.eye(STATES)
    if population.emissions.size:
        initial = softmax(population.emissions[-1])
        emissions = softmax(population.emissions[:-1], axis=0)
    total, visits = np.zeros(len(centres)), np.zeros(centres.shape[:-1])
    choices = [
        list(enumerate(population.rates)) if action < 0 else [(action, 1)] for action, _ in legs[1:]
    ]
    for states in itertools.product(range(STATES), repeat=len(legs)):
        seen = np.prod([emissions[y, s] for (_, y), s in zip(legs, states, strict=True) if y >= 0])
        for chosen in itertools.product(*choices):
            actions, odds = zip(*chosen, strict=True)
            moves = centres[:, states[:-1], actions, states[1:]]
            chance = initial[states[0]] * seen * np.prod(odds) * moves.prod(axis=1)
            total += chance
            np.add.at(visits, (slice(None), states[:-1], actions), chance[:, None])
    return total, visits


@pytest.mark.parametrize("symbols", [0, 4], ids=["gaps", "hidden states"])
def test_paths_are_a_sum_over_all_unseen_states_and_blank_actions(symbols):
    population = population_with(NO_SCATTER, symbols=symbols)
    cohort = cohort_with(population, 2, has_paths=True)
    centres, log_prior = centres_of(population, cohort)
    sums = [every_path(population, *each) for each in zip(centres, PATHS, strict=True)]
    chances, visits = map(np.array, zip(*sums, strict=True))
    singles = np.einsum("nsam,nqsam->nq", cohort.evidence.counts, np.log(centres))
    log_joint = log_prior + singles + np.log(chances)
    assert_posterior(population, cohort, log_joint, centres)
    expected = np.einsum("nq,nqsa->nsa", softmax(log_joint, axis=1) / chances, visits)
    assert_allclose(infer(population, cohort, ["visits"]).visits, expected, atol=1e-9)


def test_a_long_path_does_not_underflow():
    population = population_with(NO_SCATTER)
    cohort = cohort_with(population, 0).take(np.arange(1))
    legs = np.random.default_rng(0).integers((ACTIONS, STATES), size=(10_000, 2))
    path = {"path_edges": np.arange(2), "spans": np.array([[0, len(legs)]]), "legs": legs}
    cohort = cohort._replace(evidence=cohort.evidence._replace(**path))
    centres, log_prior = centres_of(population, cohort)
    steps = np.log(centres[0][:, legs[:-1, 1], legs[1:, 0], legs[1:, 1]]).sum(axis=1)
    assert infer(population, cohort).log_likelihood == pytest.approx(logsumexp(log_prior + steps))


def slopes_of(height, point):
    """[N,...], by central differences."""
    nudges = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(height(point + nudge) - height(point - nudge)) / 2e-6 for nudge in nudges]
    return np.transpose(slopes).reshape(-1, *point.shape)


@pytest.mark.parametrize("symbols", [0, 4], ids=["gaps", "hidden states"])
def test_scores_are_the_slopes_of_the_log_likelihood(symbols):
    population = population_with(LINKED, symbols=symbols)
    cohort = cohort_with(population, 20, has_paths=True)
    found = infer(population, cohort, ["scores"])

    def with_coefficients(coefficients):
        return infer(replace(population, coefficients=coefficients), cohort).log_likelihood

    def with_scatter(logs):
        points = population.points._replace(scatter=np.exp(logs))
        return infer(population, cohort, points=points).log_likelihood

    assert_allclose(found.scores, slopes_of(with_coefficients, population.coefficients), atol=1e-6)
    by_scatter = slopes_of(with_scatter, np.log(population.dirichlet))
    assert_allclose(found.scatter_scores, by_scatter, atol=1e-6)
