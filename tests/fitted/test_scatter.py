"""The model of how units scatter, against dense linear algebra and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support.paths import SAMPLES
from support.unit_worlds import REWARDS, kinds, programme, responders, scattered

import restive as rs
from restive._estimation.hierarchy.variances import Peak
from restive._fitted.random_effects import Scatter
from restive._kernels.deviations import infer_deviations

ONE = np.zeros(1, dtype=np.int64)


@pytest.mark.parametrize(("actions", "states"), [(2, 2), (2, 4), (3, 3)])
def test_the_kernel_is_gaussian_conditioning(actions, states):
    rng, shape, traits = np.random.default_rng(0), (1, actions, states, states), 2 * actions
    loadings, ties = rng.normal(size=(*shape, traits)), rng.random(shape)
    own, precisions = rng.random(actions), rng.integers(3, size=shape[:3]) * 1.7
    seen, cells = rng.normal(size=shape), states**2
    habits = ties.reshape(-1, 1) * np.tile(np.eye(cells), (actions, 1))
    factors = np.hstack([loadings.reshape(-1, traits), habits])
    prior = factors @ factors.T + np.diag(own.repeat(cells))
    posterior = np.linalg.inv(np.linalg.inv(prior) + np.diag(precisions.repeat(states)))

    def infer(normals):
        found, variances = seen.copy(), np.empty(shape)
        rest = normals, np.empty((traits + 3, traits)), (0,) * actions
        infer_deviations(ONE, loadings, ties, own, precisions, found, variances, *rest)
        return found.ravel(), variances.ravel()

    mean, variances = infer(np.empty((0, 0)))
    assert_allclose(mean, posterior @ seen.ravel(), atol=1e-10)
    assert_allclose(variances, posterior.diagonal(), atol=1e-10)
    # A draw is linear in its normals, so the unit vectors give a root of its covariance.
    root = np.array([infer(each[None])[0] for each in np.eye(traits + (actions + 1) * cells)])
    assert_allclose((root - mean).T @ (root - mean), posterior, atol=1e-10)


def test_moves_that_vary_alone_give_the_dirichlet_posterior():
    rng, strength = np.random.default_rng(0), 7
    centre = rng.dirichlet([9] * 3, (1, 2, 3))
    counts = rng.integers(4, size=centre.shape).astype(float)
    scatter = Scatter(centre, np.eye(1, 3), np.eye(9)[1] / (strength + 1))
    weights = counts + strength * centre
    exact = weights / weights.sum(axis=-1, keepdims=True)
    assert_allclose(scatter.rows(ONE, counts)[0], exact, atol=0.003)
    drawn = scatter.draw(rng, ONE.repeat(4000), counts.repeat(4000, axis=0))
    beta = stats.beta(weights[0, 1, 2, 0], weights[0, 1, 2, 1:].sum())
    assert stats.kstest(drawn[:, 1, 2, 0], beta.cdf).statistic < 0.03


def test_slopes_are_those_of_the_chances():
    rng, homes = np.random.default_rng(0), ONE.repeat(200)
    centre, worth = rng.dirichlet([9] * 3, (1, 2, 3)), np.array([[-1, 0.2, 1]])
    cases = homes, rng.poisson(0.5, (200, 2, 3, 3)).astype(float), rng.integers(18, size=200)
    variances = np.full(9, 0.004)
    chances, slopes = Scatter(centre, worth, variances).predict(*cases)
    for way, slope in zip(np.eye(9), slopes.T, strict=True):
        moved = Scatter(centre, worth, variances + 1e-7 * way).predict(*cases)[0]
        # The slopes leave out the floor, and what a variance takes from the steps' own noise.
        assert_allclose((moved - chances) / 1e-7, slope, atol=0.08 * abs(slope).max())


def test_draws_of_the_variances_follow_the_likelihood_and_can_be_zero():
    top, errors = np.eye(9)[4] * 0.2, np.full(9, 0.01)
    draws = Peak(top, 0.0, np.zeros(9), np.diag(errors**-2)).draws()
    assert (draws[:, 4].mean(), draws[:, 4].std()) == pytest.approx((0.199, 0.01), abs=0.002)
    assert 0.7 < (np.delete(draws, 4, axis=1) == 0).mean() < 0.85


@pytest.mark.parametrize(("world", "clusters"), [(scattered, 1), (responders, 1), (kinds, 3)])
def test_clusters_are_used_only_where_units_come_in_kinds(world, clusters):
    population = rs.fit(programme(world, 2000, 0)[1], rewards=REWARDS).population
    assert len(population.shares) == clusters
    if world is scattered:  # a Dirichlet of weight 5 holds a sixth of a step's variance
        assert population.variances[:, 1].mean() == pytest.approx(1 / 6, abs=0.02)


def test_a_stored_population_gives_draws_and_a_wrong_one_is_refused():
    samples = SAMPLES
    model = rs.load(samples / "version_1_population.restive")
    assert next(model.draws(1)).transitions.shape == (13, 2, 3, 3)
    with pytest.raises(rs.InputError, match="no record of how its units differ"):
        replace(model, population=None).draws(1)
    wrong = replace(model.population, variances=-model.population.variances)
    with pytest.raises(rs.InputError, match="population is not that of these arms"):
        replace(model, population=wrong).draws(1)
