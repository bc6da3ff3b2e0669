"""The primordial spectrum of the curvature perturbation, and the matter spectrum that it seeds."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline

from urfield.cosmology.background import HUBBLE_DISTANCE
from urfield.cosmology.eisenstein_hu import eisenstein_hu_transfer
from urfield.cosmology.growth_factors import matter_era_growth
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.power_table import PowerTable
from urfield.cosmology.variance import WAVENUMBERS

PIVOT = 0.05  # 1/Mpc
PLANCK_AMPLITUDE = 2.1e-9

PrimordialSpectrum = Callable[[ArrayLike], NDArray[np.float64]]
"""From k in 1/Mpc to the dimensionless k^3 P_zeta / (2 pi^2), which is A_s at the pivot."""


@dataclass(frozen=True)
class PowerLawSpectrum:
    """A_s (k / pivot)^(n_s - 1), for k in 1/Mpc."""

    A_s: float
    n_s: float
    pivot: float = PIVOT

    def __call__(self, k: ArrayLike) -> NDArray[np.float64]:
        return self.A_s * (np.asarray(k, float) / self.pivot) ** (self.n_s - 1)


class TabulatedSpectrum:
    """A dimensionless spectrum at rising k in 1/Mpc, as a cubic spline in ln k and ln power.

    Beyond either end it goes on as a power law.
    """

    def __init__(self, k: ArrayLike, power: ArrayLike) -> None:
        self.k, self.power = np.array(k, float), np.array(power, float)
        self._spline = CubicSpline(np.log(self.k), np.log(self.power))

    def __call__(self, k: ArrayLike) -> NDArray[np.float64]:
        inside = np.clip(k, self.k[0], self.k[-1])
        return np.exp(self._spline(np.log(inside))) * np.divide(k, inside) ** self.slope(inside)

    def slope(self, k: ArrayLike, order: int = 1) -> NDArray[np.float64]:
        """A derivative of ln power with respect to ln k, within the table."""
        return self._spline(np.log(k), order)


def linear_power(cosmology: Cosmology, primordial: PrimordialSpectrum) -> PowerTable:
    """The linear matter spectrum at z = 0, with Eisenstein & Hu's transfer function T.

    delta = (2/5) k^2 T D zeta / (Omega_m H0^2), where D = a in the matter era. `primordial` sets
    the tilt and the amplitude, so the cosmology's `n_s` and `sigma8` play no part.
    """
    k = WAVENUMBERS
    poisson = 0.4 * (k * HUBBLE_DISTANCE) ** 2 / float(cosmology.Omega_m)
    transfer = np.asarray(eisenstein_hu_transfer(cosmology, k), float)
    response = poisson * transfer * float(matter_era_growth(cosmology))
    return PowerTable(k, response**2 * 2 * math.pi**2 / k**3 * primordial(k * float(cosmology.h)))
