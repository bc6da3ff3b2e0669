"""Conformal time and the horizons of the hot big bang, in comoving Mpc/h and float64."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import quad
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

from urfield.cosmology.background import HUBBLE_DISTANCE
from urfield.cosmology.parameters import Cosmology

_HUBBLE_TIME = 9.777922  # Gyr/h
_STEP = 1 / 64
# In ln a: the table's ends, and a time by which the fate of the Universe is plain.
_FIRST, _LAST, _FAR = -90.0, 5.0, 40.0


class Horizons:
    """Each method takes redshifts of any shape; a negative one lies in the future.

    They are NaN past `latest`: a = 148, or sooner if the expansion is about to stop or to rip.
    """

    def __init__(self, cosmology: Cosmology) -> None:
        self.cosmology = cosmology
        log_a = np.arange(_FIRST, _FAR, _STEP)
        radii = self._radius(log_a)
        sound = np.cumprod((radii > 0) & (radii < np.inf)).sum()
        rows = min(sound - 1, int(np.searchsorted(log_a, _LAST)))
        self.latest = math.expm1(-log_a[rows - 1])
        integrands = np.stack([radii, radii * np.exp(log_a)])[:, :rows]
        spline = CubicSpline(log_a[:rows], integrands, axis=1, extrapolate=False)
        self._integrals = spline.antiderivative()
        today, light_travel = self._integrals(0.0)
        self.age = float(light_travel / HUBBLE_DISTANCE * _HUBBLE_TIME / cosmology.h)
        """Today's, in Gyr."""
        self.final_time = self._final_time(float(today), log_a, int(sound))
        """The conformal time at which everything ends. Infinite if there is no event horizon."""

    def conformal_time(self, z: ArrayLike) -> NDArray[np.float64]:
        """c int dt / a since the hot big bang."""
        return self._integrals(-np.log1p(z))[0]

    def particle_horizon(self, z: ArrayLike) -> NDArray[np.float64]:
        """How far light has come since the hot big bang. It equals the conformal time."""
        return self.conformal_time(z)

    def event_horizon(self, z: ArrayLike) -> NDArray[np.float64]:
        """How far light that sets out at z will ever get. It may be infinite."""
        return np.maximum(self.final_time - self.conformal_time(z), 0)

    def hubble_radius(self, z: ArrayLike) -> NDArray[np.float64]:
        """c / aH."""
        return self._radius(-np.log1p(z))

    def _radius(self, log_a: ArrayLike) -> NDArray[np.float64]:
        # Dark energy with wa > 0 overflows in the far future, where the radius is rightly zero.
        with np.errstate(all="ignore"):
            total = self.cosmology.densities(np.asarray(log_a), np).total
            return HUBBLE_DISTANCE * np.sqrt(np.exp(log_a) / total)

    def _final_time(self, today: float, log_a: NDArray[np.float64], sound: int) -> float:
        def future(until: float) -> float:
            return quad(lambda x: self._radius(x), 0, until, limit=200)[0]

        if sound < log_a.size and self._radius(log_a[sound]) == 0:
            return today + future(log_a[sound])
        if sound < log_a.size:
            # The expansion stops, and the collapse that follows is its mirror image.
            turn = brentq(lambda x: self.cosmology.densities(x, np).total, *log_a[sound - 1 :][:2])
            return 2 * (today + future(turn))  # pyright: ignore[reportArgumentType]
        far, farther = self._radius([_FAR, _FAR + 1])
        if farther >= far * (1 - 1e-6):
            return math.inf
        return today + future(_FAR) + float(far / np.log(far / farther) if farther else 0)
