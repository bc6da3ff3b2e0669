"""The expansion rate and distances (Hogg 1999). Lengths are in Mpc/h.

Every function takes a scalar or an array of any shape and returns that shape. Distances are
negative for a blueshift, and NaN outside -0.1 < z < 1e5.
"""

import math
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from urfield.cosmology.history import NODES, STEP, History
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.precompute import precomputed

SPEED_OF_LIGHT = 299_792.458  # km/s
HUBBLE_CONSTANT = 100.0  # km/s per Mpc/h
HUBBLE_DISTANCE = SPEED_OF_LIGHT / HUBBLE_CONSTANT


def expansion_rate(cosmology: Cosmology, z: ArrayLike) -> Array:
    """E(z) = H(z) / H0, from Friedmann's equation in `Cosmology.densities`."""
    return _expansion_rate(cosmology, jnp.asarray(z, float))


def comoving_distance(cosmology: Cosmology, z: ArrayLike) -> Array:
    """The radial distance r = (c / H0) int_0^z dz' / E(z'), in Mpc/h (Hogg 1999)."""
    return _distance(_distance_history(cosmology), jnp.asarray(z, float))


def redshift_at_distance(cosmology: Cosmology, r: ArrayLike) -> Array:
    """The inverse of `comoving_distance`, for r in Mpc/h. NaN beyond the horizon."""
    return _redshift(_distance_history(cosmology), jnp.asarray(r, float))


def transverse_distance(cosmology: Cosmology, z: ArrayLike) -> Array:
    """Comoving length per radian, in Mpc/h (Hogg 1999).

    D_M = sinh(K r) / K with K = sqrt(Omega_k) H0 / c: r if flat, and a sine if closed.
    """
    return _transverse(cosmology.Omega_k, comoving_distance(cosmology, z))


def angular_diameter_distance(cosmology: Cosmology, z: ArrayLike) -> Array:
    """D_A = D_M / (1 + z), in Mpc/h (Hogg 1999)."""
    return transverse_distance(cosmology, z) / (1 + jnp.asarray(z, float))


def luminosity_distance(cosmology: Cosmology, z: ArrayLike) -> Array:
    """D_L = (1 + z) D_M, in Mpc/h (Hogg 1999)."""
    return transverse_distance(cosmology, z) * (1 + jnp.asarray(z, float))


@jax.jit
def _expansion_rate(cosmology: Cosmology, z: Array) -> Array:
    return _friedmann(cosmology, z, jnp)


def _friedmann(cosmology: Cosmology, z: Any, xp: ModuleType) -> Any:
    return xp.sqrt(cosmology.densities(-xp.log1p(z), xp).total) * (1 + z) ** 1.5


@precomputed
def _distance_history(cosmology: Cosmology, xp: ModuleType) -> History:
    def slope(x: np.ndarray) -> Array:
        z = xp.asarray(np.expm1(x))
        return HUBBLE_DISTANCE * (1 + z) / _friedmann(cosmology, z, xp)

    ends, middles = slope(NODES), slope(NODES[1:] - STEP / 2)
    simpson = STEP / 6 * (ends[:-1] + 4 * middles + ends[1:])
    return History(xp.concatenate([xp.zeros(1), xp.cumsum(simpson)]), ends)


@jax.jit
def _distance(history: History, z: Array) -> Array:
    return history.at(jnp.log1p(z))


@jax.jit
def _redshift(history: History, r: Array) -> Array:
    return jnp.expm1(history.inverse(r))


@jax.jit
def _transverse(Omega_k: Array, r: Array) -> Array:
    y = Omega_k * (r / HUBBLE_DISTANCE) ** 2
    # The series of sinh(sqrt y) / sqrt y is smooth through Omega_k = 0, where the square root
    # has no derivative.
    small = jnp.abs(y) < 1
    series = jnp.zeros_like(y)
    for n in reversed(range(9)):
        series = series * y + 1 / math.factorial(2 * n + 1)
    root = jnp.sqrt(jnp.where(small, 1, jnp.abs(y)))
    return r * jnp.where(small, series, jnp.where(y > 0, jnp.sinh(root), jnp.sin(root)) / root)
