"""Reverse-mode derivatives in all nine parameters, against finite differences."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from urfield.cosmology import (
    eisenstein_hu_power,
    growth,
    luminosity_distance,
    redshift_at_distance,
)

QUANTITIES = {
    "distance": lambda c: luminosity_distance(c, 2.0) / 1e4 + redshift_at_distance(c, 2e3),
    "growth": lambda c: sum(growth(c, 0.7)[:4]),
    "power": lambda c: eisenstein_hu_power(c, 0.12) / 1e3,
}


@pytest.mark.parametrize("name", QUANTITIES)
def test_gradients_match_finite_differences_at_zero_curvature(make, name, precision):
    quantity, step = QUANTITIES[name], 1e-5
    gradient = ravel_pytree(jax.jit(jax.grad(quantity))(make()))[0]
    values, structure = jax.tree.flatten(make())
    with jax.enable_x64(True):
        above, below = (
            np.array([quantity(structure.unflatten(row.tolist())) for row in values + shifts])
            for shifts in (step * np.eye(9), -step * np.eye(9))
        )
    tolerance = {"float32": 1e-4, "float64": 1e-6}[precision]
    expected = (above - below) / (2 * step)
    np.testing.assert_allclose(gradient, expected, rtol=tolerance, atol=tolerance / 10)
