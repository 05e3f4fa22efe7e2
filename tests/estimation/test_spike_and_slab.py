"""The posterior of one term of the regression, against the Gaussian formulas written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from restive._estimation.hierarchy import regression

CHANCE = 0.3


@pytest.mark.parametrize("size", [0, 0.3, 2])
def test_a_term_is_the_mean_over_absence_and_each_form_and_size(size):
    """Each bin's score over its information is its value, seen with normal noise."""
    rng = np.random.default_rng(0)
    information, line = rng.uniform(5, 40, 6), np.linspace(-1, 1, 6)[:, None]
    seen = size * line[:, 0] ** 3 + rng.normal(0, information**-0.5)
    noise, smooth = np.diag(1 / information), rng.normal(size=(6, 3))
    turned = smooth @ np.linalg.eigh(smooth.T * information @ smooth)[1]
    forms = [
        regression._Form(None, information),
        *(regression._Form(each, information @ each**2) for each in (line, turned)),
    ]

    weights, means = [], []
    for shapes in (np.eye(6), line, smooth):
        for scale, chance in zip(regression._SIZES, regression._SIZE_CHANCES, strict=True):
            prior = scale**2 * shapes @ shapes.T
            weights.append(CHANCE / 3 * chance * multivariate_normal.pdf(seen, cov=prior + noise))
            means.append(prior @ np.linalg.solve(prior + noise, seen))
    absent = (1 - CHANCE) * multivariate_normal.pdf(seen, cov=noise)
    weights = np.array(weights) / (sum(weights) + absent)

    found = regression._spike_and_slab(seen * information, forms, regression._SIZES, CHANCE)
    assert_allclose(found[0], weights.reshape(3, -1).sum(axis=1), atol=1e-12)
    assert_allclose(found[1], weights @ means, atol=1e-12)
