"""Masks and noise patterns like those of a satellite, for skies that come with no files.

All are HEALPix maps in RING order and Galactic coordinates.
"""

import numpy as np
from astropy_healpix import healpix_to_xyz
from numpy.typing import NDArray

_ECLIPTIC_POLE = np.array([-0.0965, 0.8623, 0.4972])
_RING_RADIUS = np.radians(85)


def _heights(nside: int, pole: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sine of each pixel's latitude about a pole, a twelfth of the sky at a time."""
    parts = (np.arange(nside**2) + part * nside**2 for part in range(12))
    return np.concatenate([pole @ healpix_to_xyz(part, nside, order="ring") for part in parts])


def latitude_cut(nside: int, degrees: float) -> NDArray[np.bool_]:
    """True at least this far from the map's equator."""
    return np.abs(_heights(nside, np.array([0.0, 0, 1]))) >= np.sin(np.radians(degrees))


def scanning_noise(nside: int) -> NDArray[np.float64]:
    """The relative rms in each pixel, for a scan like Planck's. Its mean square is one.

    Circles about an axis in the ecliptic crowd together near the ecliptic poles, where a pixel is
    seen some thirty times as often as on the ecliptic.
    """
    height = _heights(nside, _ECLIPTIC_POLE)
    variance = np.sqrt(np.abs(np.sin(_RING_RADIUS) ** 2 - height**2) + 1e-3)
    return np.sqrt(variance / variance.mean())
