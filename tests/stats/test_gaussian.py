import itertools

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from urfield.errors import InputError
from urfield.stats import Gaussian, WienerFilter


@pytest.fixture
def field():
    random = np.random.default_rng(0)
    root = random.normal(size=(4, 6))
    return Gaussian(random.normal(size=4), root @ root.T)


def test_draws_have_the_mean_and_the_covariance(field):
    size, variances = 100_000, field.covariance.diagonal()
    draws = field.draw(1, size)
    assert np.all(abs(draws.mean(axis=0) - field.mean) < 4 * np.sqrt(variances / size))
    errors = np.sqrt((np.outer(variances, variances) + field.covariance**2) / size)
    assert np.all(abs(np.cov(draws.T) - field.covariance) < 4 * errors)


def test_the_joint_density_is_the_marginal_times_the_conditional(field):
    x = field.draw(2)
    joint = multivariate_normal(field.mean, field.covariance).logpdf(x)
    assert field.log_density(x) == pytest.approx(joint)
    marginal, conditional = field.marginal([3, 1]), field.conditional([3, 1], x[[3, 1]])
    product = marginal.log_density(x[[3, 1]]) + conditional.log_density(x[[0, 2]])
    assert product == pytest.approx(joint)


def test_units_twenty_decades_apart_and_a_singular_covariance_do_no_harm(field):
    units = np.array([1e-10, 1, 1e10, 1e-9])
    scaled = Gaussian(field.mean * units, field.covariance * np.outer(units, units))
    expected = field.conditional([2, 3], [1, 2])
    found = scaled.conditional([2, 3], [1e10, 2e-9])
    np.testing.assert_allclose(found.mean, expected.mean * units[:2])
    triplets = Gaussian(0, np.ones((3, 3)))
    assert np.ptp(triplets.draw(0)) < 1e-12
    assert triplets.conditional([0, 1], [2, 2]).draw(0) == pytest.approx([2])


def test_wick_moments_match_quadrature(field):
    nodes, weights = np.polynomial.hermite_e.hermegauss(4)
    grid = np.array(list(itertools.product(nodes, repeat=4)))
    weight = np.prod(list(itertools.product(weights / weights.sum(), repeat=4)), axis=1)
    x = np.linalg.cholesky(field.covariance) @ grid.T
    for indices in [0, 1, 2], [0, 1, 2, 3], [2, 0, 0, 1, 3, 3], [1] * 6:
        assert field.moment(indices) == pytest.approx(weight @ x[indices].prod(axis=0), abs=1e-9)
        raw = weight @ (x + field.mean[:, None])[indices].prod(axis=0)
        assert field.moment(indices, central=False) == pytest.approx(raw)


@pytest.mark.parametrize("covariance", [[[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [1, 1], [[np.nan]]])
def test_what_is_no_covariance_is_refused(covariance):
    with pytest.raises(InputError, match="covariance"):
        Gaussian(0, covariance)


@pytest.fixture
def survey():
    """A ring of 16 cells, seen through a lopsided beam, with a third of them masked."""
    lag = np.arange(16)[:, None] - np.arange(16)
    covariance = np.exp(3 * np.cos(2 * np.pi * lag / 16) - 3) + 0.05 * np.eye(16)
    beam = np.eye(16) + 0.5 * np.roll(np.eye(16), 1, axis=1)
    seen = np.arange(16) > 4
    inverse_noise = seen * np.linspace(1, 30, 16)
    data = np.where(seen, np.random.default_rng(0).normal(size=16), np.nan)
    precision = np.linalg.inv(covariance) + beam.T @ np.diag(inverse_noise) @ beam
    mean = np.linalg.solve(precision, beam.T @ (inverse_noise * np.nan_to_num(data)))
    prior = Gaussian(0, covariance)
    dense = prior.observed(beam[seen], np.diag(1 / inverse_noise[seen]), data[seen])
    np.testing.assert_allclose(dense.mean, mean)
    np.testing.assert_allclose(dense.covariance @ precision, np.eye(16), atol=1e-9)
    return prior, dense, data, WienerFilter(covariance.dot, inverse_noise, beam.dot, beam.T.dot)


def test_the_operator_filter_and_its_realisations_are_the_dense_posterior(survey):
    prior, posterior, data, wiener = survey
    np.testing.assert_allclose(wiener.mean(data), posterior.mean, atol=1e-6)
    random, size = np.random.default_rng(1), 1500
    draws = np.array([wiener.realisation(data, s, random) for s in prior.draw(random, size)])
    white = np.linalg.solve(posterior.root, (draws - posterior.mean).T)
    assert abs(white.mean(axis=1)).max() < 4 / np.sqrt(size)
    assert abs(white.var(axis=1) - 1).max() < 4 * np.sqrt(2 / size)


def test_a_missing_adjoint_or_an_unfinished_solve_is_an_error(survey):
    *_, data, wiener = survey
    with pytest.raises(InputError, match="transpose"):
        WienerFilter(wiener.covariance, wiener.inverse_noise, wiener.response).mean(data)
    with pytest.raises(InputError, match="after 2 iterations"):
        WienerFilter(wiener.covariance, wiener.inverse_noise, max_iterations=2).mean(data)
    with pytest.raises(InputError, match="not finite"):
        WienerFilter(wiener.covariance, 1.0).mean(data)
