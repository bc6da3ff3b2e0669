"""What the beam and the pixels do to each multipole. Each has a row for T and one for E and B."""

import functools
import math

import numpy as np
from astropy_healpix import healpix_to_xyz
from numpy.typing import NDArray
from scipy.special import j0

_NODES, _PIXELS, _BINS = 10, 768, 400
# Up to this l / Nside the quadrature resolves a pixel. Beyond it the power falls as l^-3.
_RESOLVED = 12


def _laplacian(lmax: int) -> NDArray[np.float64]:
    """l (l + 1) - s^2, for spins 0 and 2."""
    ell = np.arange(lmax + 1.0)
    return np.maximum(ell * (ell + 1) - np.array([[0], [4]]), 0)


def gaussian_beam(fwhm_arcmin: float, lmax: int) -> NDArray[np.float64]:
    """b_l, of shape (2, lmax + 1)."""
    return np.exp(-_laplacian(lmax) * math.radians(fwhm_arcmin / 60) ** 2 / (16 * math.log(2)))


def continued_beam(table: NDArray[np.float64], lmax: int) -> NDArray[np.float64]:
    """A table of shape (2, l), cut at lmax or continued as the Gaussian through its last value."""
    last = table.shape[1] - 1
    if lmax <= last:
        return table[:, : lmax + 1]
    laplacian = _laplacian(lmax)
    beyond = np.clip(table[:, -1:], 0, 1) ** (laplacian[:, last + 1 :] / laplacian[:, [last]])
    return np.hstack([table, beyond])


def pixel_window(nside: int, lmax: int) -> NDArray[np.float64]:
    """HEALPix's w_l, of shape (2, lmax + 1).

    w_l^2 is the mean of P_l(cos gamma) over pairs of points that share a pixel. Across a pixel
    P_l is close to J_0(sqrt(l (l + 1)) chord).
    """
    chords, shares = _separations(nside)
    wavenumber = np.sqrt(_laplacian(lmax))
    resolved = np.minimum(wavenumber, _RESOLVED * nside)
    falloff = (_RESOLVED * nside / np.maximum(wavenumber, _RESOLVED * nside)) ** 3
    return np.sqrt(j0(resolved[..., None] * chords) @ shares * falloff)


@functools.lru_cache
def _separations(nside: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The distribution of the chord between two points of a pixel, in bins."""
    # The first base pixel of the cap and of the belt stand for all, two to one.
    side = min(nside, math.isqrt(_PIXELS // 2))
    pixels = np.arange(nside**2)
    if nside > side:
        # A Fibonacci lattice does not beat with the lines along which pixels change shape.
        steps = np.arange(377)
        x, y = (((steps * factor % 377 + 0.5) * nside / 377).astype(int) for factor in (1, 233))
        bits = np.arange(nside.bit_length())[:, None]
        pixels = (((x >> bits & 1) + 2 * (y >> bits & 1)) << 2 * bits).sum(axis=0)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    dx, dy = (offsets.ravel() for offsets in np.meshgrid(nodes / 2 + 0.5, nodes / 2 + 0.5))
    weights = np.outer(weights, weights).ravel()
    indices = np.concatenate([pixels, pixels + 4 * nside**2])[:, None]
    points = np.stack(healpix_to_xyz(indices, nside, dx, dy, order="nested"), axis=-1)
    squares = np.maximum(2 - 2 * points @ points.mT, 0).ravel()
    shares = (np.repeat([2, 1], len(pixels))[:, None, None] * np.outer(weights, weights)).ravel()
    bins = (np.sqrt(squares / squares.max()) * _BINS).astype(int)
    totals, moments = np.bincount(bins, shares), np.bincount(bins, shares * squares)
    filled = totals > 0
    return np.sqrt(moments[filled] / totals[filled]), totals[filled] / totals.sum()
