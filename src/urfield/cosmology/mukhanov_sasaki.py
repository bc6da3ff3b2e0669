"""The vacuum fluctuations of inflation, followed mode by mode until they freeze."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from urfield.cosmology.inflaton import Trajectory
from urfield.errors import InputError

_DEPTH = 100.0  # k / aH at the start
_FOLLOWED = 14.0  # e-folds, after which (k / aH)^2 is 1e-8
_SETTLING = 2.0  # e-folds, in which the field forgets its first velocity


def frozen_spectra(
    path: Trajectory, efolds: float, k_over_pivot: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The dimensionless scalar and tensor spectra, if the pivot crosses `efolds` before the end.

    v'' + (k^2 - z''/z) v = 0 in conformal time (Leclercq, Pisani & Wandelt 2014, eq. 3) is solved
    for u = v / z as d^2u/dN^2 + (1 - epsilon + 2 dln z/dN) du/dN + (k / aH)^2 u = 0. Scalars have
    z = a dphi/dN, and each of the two tensor polarisations has z = a / 2.
    """
    log_aH = path.efolds + np.log(path.hubble)
    columns = [log_aH, path.epsilon, path.acceleration / path.velocity]
    background = CubicSpline(path.efolds, np.stack(columns), axis=1)
    log_k = background(-efolds)[0] + np.log(k_over_pivot)
    # Each mode has its own clock, so that all oscillate together and share the solver's steps.
    first = np.interp(log_k - math.log(_DEPTH), log_aH, path.efolds)
    if first[0] < path.efolds[0] + _SETTLING or first[-1] + _FOLLOWED > 0:
        raise InputError(
            f"Inflation lasts {-path.efolds[0]:.1f} e-folds on this potential, too few to make "
            f"every scale with the pivot {efolds:g} before the end. Change the e-folds, or smooth "
            "the feature that stops it."
        )

    def coefficients(time: float) -> tuple[NDArray[np.float64], ...]:
        log_aH, epsilon, speeding = background(first + time)
        return np.exp(log_k - log_aH), epsilon, np.stack([1 + speeding, np.ones_like(speeding)])

    def rates(time: float, state: NDArray[np.complex128]) -> NDArray[np.complex128]:
        depth, epsilon, z_rate = coefficients(time)
        u, du = state.reshape(2, 2, -1)
        return np.concatenate([du, (epsilon - 1 - 2 * z_rate) * du - depth**2 * u], axis=None)

    # The Bunch-Davies vacuum, v sqrt(2k) = 1 + i aH / k, with u in units of 1 / (z sqrt(2k)).
    depth, epsilon, z_rate = coefficients(0)
    v = np.broadcast_to(1 + 1j / depth, z_rate.shape)
    start = np.concatenate([v, 1j / depth - (1j * depth + z_rate) * v], axis=None)
    solution = solve_ivp(
        rates, (0, _FOLLOWED), start, "DOP853", t_eval=[_FOLLOWED], rtol=1e-7, atol=1e-12
    )
    frozen = np.abs(solution.y.reshape(2, 2, -1)[0]) ** 2
    vacuum = (np.exp(log_k - first) / (2 * math.pi)) ** 2
    return frozen * vacuum * np.stack([1 / (2 * epsilon), np.full_like(epsilon, 8)])
