import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from urfield.report.corner import joint_density, shown_parameters


def test_the_regions_hold_their_share_of_new_draws():
    covariance = 0.12**2 * np.array([[1, 0.7], [0.7, 0.6]])
    pairs = np.random.default_rng(0).multivariate_normal([0.55, 0.45], covariance, 21_000)
    density, levels = joint_density(pairs[:1000])
    nodes = np.linspace(0, 1, len(density))
    at = RegularGridInterpolator((nodes, nodes), density.T, bounds_error=False, fill_value=0)
    for level, share in zip(levels, (0.95, 0.68), strict=True):
        error = (share * (1 - share) / 1000) ** 0.5
        assert np.mean(at(pairs[1000:]) > level) == pytest.approx(share, abs=3 * error)


def test_of_many_parameters_the_tied_are_shown_and_the_broken_are_not():
    draws = dict(enumerate(np.random.default_rng(0).normal(size=(30, 2, 100))))
    draws |= {29: draws[17] + draws[29], 0: np.ones((2, 100)), 1: np.full((2, 100), np.nan)}
    shown = shown_parameters(draws)
    assert len(shown) == 12
    assert {17, 29} <= set(shown)
    assert not {0, 1} & set(shown)
