"""Minkowski functionals of the reconstructed potential (Schmalzing & Gorski 1998)."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from urfield.cmb import harmonics
from urfield.cmb.harmonics import Alm
from urfield.cmb.model import SkyModel
from urfield.cmb.parameters import measured_rows
from urfield.cmb.sphere import Sphere

THRESHOLDS = np.array([-2.4, -1.2, 0, 1.2, 2.4])
"""In units of the map's own rms."""
# Smoothing scales as shares of lmax, and the softness of a threshold.
_SCALES, _SOFTNESS = (1.0, 0.35, 0.12), 0.5
_TABLE = np.linspace(-6, 6, 241)


def functionals(
    alm: Alm, sphere: Sphere, mask: NDArray[np.bool_], thresholds: NDArray, softness: float
) -> NDArray[np.float64]:
    """V0, V1 and V2 of the regions above each threshold, for each steradian: (3, thresholds).

    They are the area, a quarter of the boundary's length, and its curvature over 2 pi. Each is
    averaged over a Gaussian spread of thresholds, of width `softness`.
    """
    ell = np.arange(harmonics.lmax_of(alm) + 1.0)
    laplacian = ell * (ell + 1)
    height = sphere.synthesis(alm)[mask]
    rms = height.std()
    height, alm = (height - height.mean()) / rms, alm / rms
    south, east = sphere.gradient(alm)[:, mask]
    twice = harmonics.scale(-np.sqrt(np.maximum(laplacian * (laplacian - 2), 0)), alm)
    plus, cross = sphere.synthesis(np.array([twice, 0 * twice]))[:, mask]
    slope = south**2 + east**2
    curvature = (plus * (south**2 - east**2) + 2 * cross * south * east) / np.maximum(slope, 1e-300)
    curvature = (curvature + sphere.synthesis(harmonics.scale(laplacian, alm))[mask]) / 2
    # Each pixel is shared between two rows of a table, so the result is continuous in the map.
    place = np.interp(height, _TABLE, np.linspace(0, len(_TABLE) - 1 - 1e-9, len(_TABLE)))
    row, share = place.astype(int), place % 1
    area, length, bending = (
        np.bincount(row, each * (1 - share), len(_TABLE))
        + np.bincount(row + 1, each * share, len(_TABLE))
        for each in (1.0, np.sqrt(slope) / 4, curvature / (2 * math.pi))
    )
    distance = (_TABLE - thresholds[:, None]) / softness
    near = np.exp(-(distance**2) / 2) / (softness * math.sqrt(2 * math.pi))
    return np.array([ndtr(distance) @ area, near @ length, near @ bending]) / len(height)


class Minkowski:
    """The functionals of Phi's Wiener filter at last scattering, on three scales."""

    def __init__(self, model: SkyModel) -> None:
        theory, fields, ell = model.theory, model.instrument.fields, np.arange(model.lmax + 1)
        beta = theory.beta([theory.last_scattering])[measured_rows(fields), :, 0]
        self._windows = [
            (beta * np.exp(-2 * (ell / (share * model.lmax + 2)) ** 2))[
                :, : int(2 * share * model.lmax) + 5
            ]
            for share in _SCALES
        ]
        self._sphere, self._mask = model.sphere, np.asarray(model.instrument.mask.all(axis=0))

    def __call__(self, x: Alm) -> NDArray[np.float64]:
        """The parts that change sign with the map. Only those respond to f_NL at first order."""
        features = []
        for window in self._windows:
            alm = harmonics.scale(window, harmonics.resize(x, window.shape[1] - 1)).sum(axis=0)
            area, length, bending = functionals(
                alm, self._sphere, self._mask, THRESHOLDS, _SOFTNESS
            )
            features += [
                (area + area[::-1] - 1)[:3],
                (length - length[::-1])[:2],
                (bending + bending[::-1])[:3],
            ]
        return np.concatenate(features)
