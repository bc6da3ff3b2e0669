"""The parameters of a w0waCDM universe, and the energy densities that follow from them."""

import math
from dataclasses import fields
from types import ModuleType
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, ArrayLike

from urfield.errors import InputError

Parameter = float | Array

# Omega_gamma h^2 / T^4 = 32 pi G sigma_SB / (3 c^3 (100 km/s/Mpc)^2), in 1/K^4.
_PHOTON_DENSITY = 4.48162e-7
_EFFECTIVE_NEUTRINOS = 3.044
_RADIATION_PER_PHOTON = 1 + _EFFECTIVE_NEUTRINOS * (7 / 8) * (4 / 11) ** (4 / 3)

# Open intervals, wide enough for any proposed model and narrow enough to catch a wrong unit.
_LIMITS = {
    "Omega_m": (0.0, 5.0, "It is the matter density over the critical density, about 0.3."),
    "Omega_b": (0.0, 5.0, "It is the baryon density over the critical density, about 0.05."),
    "h": (0.1, 2.0, "It is H0 over 100 km/s/Mpc, about 0.7."),
    "n_s": (0.0, 2.0, "It is the primordial spectral index, about 0.96."),
    "sigma8": (0.0, 5.0, "It is the linear rms in spheres of 8 Mpc/h today, about 0.8."),
    "Omega_k": (-2.0, 1.0, "It is 0 in a flat universe."),
    "w0": (-5.0, 1.0, "It is -1 for a cosmological constant."),
    "wa": (-10.0, 5.0, "It is 0 for a cosmological constant."),
    "T_cmb": (0.0, 10.0, "It is in kelvin, about 2.7255."),
}
_LAST_SCATTERING = 1100
_MAX_EARLY_DARK_ENERGY = 0.1


class Densities(NamedTuple):
    """Each component's part of a^3 (H / H0)^2. The a^3 keeps early times within float32."""

    matter: Any
    radiation: Any
    curvature: Any
    dark_energy: Any

    @property
    def total(self) -> Any:
        """a^3 (H / H0)^2."""
        return self.matter + self.radiation + self.curvature + self.dark_energy


class Cosmology(eqx.Module):
    """Cold matter, photons, 3.044 massless neutrinos, curvature and dark energy.

    Dark energy makes up the rest of the critical density, with w(a) = w0 + wa (1 - a)
    (Chevallier & Polarski 2001; Linder 2003). `Omega_m` includes `Omega_b`; `h` is H0 over
    100 km/s/Mpc; `T_cmb` is in kelvin. Concrete values become Python floats and are checked.
    Tracers pass unchecked.
    """

    Omega_m: Parameter
    Omega_b: Parameter
    h: Parameter
    n_s: Parameter
    sigma8: Parameter
    Omega_k: Parameter = 0.0
    w0: Parameter = -1.0
    wa: Parameter = 0.0
    T_cmb: Parameter = 2.7255

    def __post_init__(self) -> None:
        concrete = set()
        for key in (field.name for field in fields(self)):
            if not isinstance(getattr(self, key), Tracer):
                # Python floats take the precision of whichever calculation they enter.
                object.__setattr__(self, key, _checked_number(key, getattr(self, key)))
                concrete.add(key)
        if concrete >= {"Omega_m", "Omega_b"} and self.Omega_b > self.Omega_m:
            raise InputError(
                f"Omega_b = {self.Omega_b:g} exceeds Omega_m = {self.Omega_m:g}. "
                f"Omega_m counts baryons and dark matter together."
            )
        if concrete >= {"Omega_m", "h", "Omega_k", "w0", "wa", "T_cmb"}:
            _check_history(self)

    @property
    def Omega_r(self) -> Parameter:
        """Today's density of photons and massless neutrinos, over the critical density."""
        return _RADIATION_PER_PHOTON * _PHOTON_DENSITY * self.T_cmb**4 / self.h**2

    @property
    def Omega_de(self) -> Parameter:
        """Today's density of dark energy, over the critical density."""
        return 1 - self.Omega_m - self.Omega_r - self.Omega_k

    def densities(self, log_a: ArrayLike, xp: ModuleType = jnp) -> Densities:
        """The terms of Friedmann's equation at ln a, computed with `jax.numpy` or `numpy`.

        a^3 (H / H0)^2 = Omega_m + Omega_r / a + Omega_k a
                         + Omega_de a^(-3 (w0 + wa)) exp(3 wa (a - 1))       (Linder 2003)
        """
        a = xp.exp(log_a)
        dilution = xp.exp(3 * self.wa * (a - 1) - 3 * (self.w0 + self.wa) * log_a)
        return Densities(self.Omega_m, self.Omega_r / a, self.Omega_k * a, self.Omega_de * dilution)


def _checked_number(key: str, value: Any) -> float:
    low, high, meaning = _LIMITS[key]
    try:
        number = float(value)
    except TypeError, ValueError:
        raise InputError(f"{key} must be one number, not {value!r}. {meaning}") from None
    if not low < number < high:
        raise InputError(f"{key} = {number:g} is not between {low:g} and {high:g}. {meaning}")
    return number


def _check_history(cosmology: Cosmology) -> None:
    """Refuse a universe that did not expand from a hot era of matter and radiation."""
    # NumPy, because this must give an answer inside a traced function too, and compile nothing.
    log_a = np.linspace(0, -math.log1p(_LAST_SCATTERING), 2000)
    densities = cosmology.densities(log_a, np)
    early = abs(densities.dark_energy[-1]) / densities.matter
    if cosmology.w0 + cosmology.wa >= 0 or early > _MAX_EARLY_DARK_ENERGY:
        raise InputError(
            f"w0 = {cosmology.w0:g} and wa = {cosmology.wa:g} leave dark energy important in the "
            f"early Universe. Lower w0 + wa: it must be negative, with dark energy below "
            f"{_MAX_EARLY_DARK_ENERGY:.0%} of the matter density at z = {_LAST_SCATTERING}."
        )
    stalled = densities.total <= 0
    if stalled.any():
        raise InputError(
            f"Omega_m = {cosmology.Omega_m:g} and Omega_k = {cosmology.Omega_k:g} give a universe "
            f"with no big bang: H reaches zero at z = {np.expm1(-log_a[stalled][0]):.2f}. "
            f"Bring Omega_k closer to zero."
        )
