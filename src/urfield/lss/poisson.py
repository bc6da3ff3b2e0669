"""Poisson's equation, from the primordial potential to today's linear overdensity."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from urfield.cosmology import (
    Cosmology,
    PowerTable,
    eisenstein_hu_power,
    eisenstein_hu_transfer,
    matter_era_growth,
)
from urfield.cosmology.background import HUBBLE_DISTANCE

# In h/Mpc. Every transfer function is within 0.1% of one here.
_LONG_WAVE = 1e-4


def poisson_factor(cosmology: Cosmology, k: Array) -> Array:
    """`delta / Phi = 2 k^2 T D / (3 Omega_m H0^2)` at z = 0, with D = a in the matter era."""
    grown = eisenstein_hu_transfer(cosmology, k) * matter_era_growth(cosmology)
    return 2 * (k * HUBBLE_DISTANCE) ** 2 * grown / (3 * cosmology.Omega_m)


def transfer_correction(
    power: Callable[[Array], Array], cosmology: Cosmology, k: np.ndarray
) -> Array:
    """The transfer function of a spectrum `A k^n_s T^2`, over Eisenstein & Hu's.

    The two are taken to agree on the longest waves that the spectrum describes.
    """
    longest = max(_LONG_WAVE, float(power.k[0])) if isinstance(power, PowerTable) else _LONG_WAVE
    waves = jnp.asarray(np.r_[longest, k])
    ratio = jnp.sqrt(power(waves) / eisenstein_hu_power(cosmology, waves))
    return ratio[1:] / ratio[0]
