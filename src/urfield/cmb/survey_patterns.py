"""Masks and noise patterns like those of a satellite, for skies that come with no files.

All are HEALPix maps in RING order and Galactic coordinates.
"""

import numpy as np
from astropy_healpix import healpix_to_xyz
from numpy.typing import NDArray

_ECLIPTIC_POLE = np.array([-0.0965, 0.8623, 0.4972])
_RING_RADIUS = np.radians(85)


def _directions(nside: int) -> NDArray[np.float64]:
    return np.array(healpix_to_xyz(np.arange(12 * nside**2), nside, order="ring"))


def latitude_cut(nside: int, degrees: float) -> NDArray[np.bool_]:
    """True at least this far from the map's equator."""
    return np.abs(_directions(nside)[2]) >= np.sin(np.radians(degrees))


def scanning_noise(nside: int) -> NDArray[np.float64]:
    """The relative rms in each pixel, for a scan like Planck's. Its mean square is one.

    Circles about an axis in the ecliptic crowd together near the ecliptic poles, where a pixel is
    seen some thirty times as often as on the ecliptic.
    """
    height = _ECLIPTIC_POLE @ _directions(nside)
    variance = np.sqrt(np.abs(np.sin(_RING_RADIUS) ** 2 - height**2) + 1e-3)
    return np.sqrt(variance / variance.mean())
