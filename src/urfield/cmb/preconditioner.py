"""An approximate inverse of S^-1 + B Y^T N^-1 Y B, for a mask and uneven noise.

It is a sum of two kinds of term. Where the sky is observed, the pseudo-inverse of Seljebotn et al.
(2019) divides by the local noise weight. Under the mask only the prior holds the signal, which is
up to 1e7 times looser. There the inverse is built from compact spots on a ladder of scales, as in
the multilevel method of Bramble, Pasciak & Xu (1990): each spot is divided by its own energy, so
one that touches the data drops out. No matrix is formed, and the ladder is a geometric series.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.special import i0

from urfield.cmb import harmonics
from urfield.cmb.harmonics import Alm
from urfield.cmb.model import SkyModel
from urfield.cmb.sphere import Sphere, squared_kernel

# The number of iterations depends only weakly on these, and the solution not at all.
_SMALLEST_LMAX = 4
_GAIN = 2.0
_LEAST_SHAPE = 3.0
_FADING = 1.5
# Where the signal never exceeds the noise by this much, a mask makes no contrast to speak of.
_LEAST_CONTRAST = 3.0


class _Level(NamedTuple):
    """K Y^T diag(weights) Y K, on a Gauss-Legendre grid."""

    sphere: Sphere
    kernel: NDArray[np.float64]
    weights: NDArray[np.float64]

    def apply(self, alm: Alm) -> Alm:
        lmax = self.kernel.shape[-1] - 1
        maps = self.sphere.synthesis(harmonics.scale(self.kernel, harmonics.resize(alm, lmax)))
        maps *= self.weights
        return harmonics.scale(self.kernel, self.sphere.adjoint(maps, lmax))


class Preconditioner:
    """Built once for a model. It also serves for spectra that scatter about the model's."""

    def __init__(self, model: SkyModel) -> None:
        noise, rows = model.noise_power, len(model.response)
        self._root_weight = 1 / np.sqrt(noise)
        self._grid = Sphere.gauss_legendre(2 * model.band)
        self._local = np.empty((rows, self._grid.pixels))
        self._ladders: list[list[_Level]] = []
        pixel = squared_kernel(_spot(model.band, _LEAST_SHAPE, 0), 0)
        spins = [0, 2, 2][model.instrument.rows]
        for row, ratio in enumerate(_variances(model.spectra) / noise):
            # The harmonics of the noise weight, which averages one over the observed sky.
            weight = model.sphere.adjoint(model.inverse_noise[row], 2 * model.band)
            weight *= math.sqrt(4 * math.pi) * model.instrument.sky_fraction[row] / weight[0]
            smooth = np.maximum(self._grid.synthesis(harmonics.scale(pixel / pixel[0], weight)), 0)
            # Under the mask this term stops at the prior of the smallest scales.
            least = max(ratio[2:].min(), 1.0)
            self._local[row] = (least + 1) / (least * smooth + 1) * self._grid.areas
            lacking = np.maximum(1 - ((1 + least) * ratio + 1) / (1 + ratio) ** 2, 0)
            self._ladders.append(_ladder(ratio, lacking, spins[row], weight, noise[row]))

    def apply(self, residual: Alm, spectra: NDArray[np.float64]) -> Alm:
        variances = _variances(spectra)
        filtered = variances / (1 + variances * self._root_weight**2)
        result = _Level(self._grid, filtered * self._root_weight, self._local).apply(residual)
        result += harmonics.scale(filtered / (1 + variances * self._root_weight**2), residual)
        for row, ladder in enumerate(self._ladders):
            for level in ladder:
                part = level.apply(residual[row])
                result[row, : len(part)] += part
        return result


def _variances(spectra: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each field's variance given the others, of shape (rows, l)."""
    return harmonics.reciprocal(np.einsum("lii->il", harmonics.inverse(spectra)))


def _spot(lmax: int, shape: float, spin: int) -> NDArray[np.float64]:
    """A Kaiser window: a spot of radius shape / lmax, whose tails are exp(-shape) of its peak.

    Two derivatives make it a pure E or B mode that is as compact.
    """
    ell = np.arange(lmax + 1.0)
    kernel = i0(shape * np.sqrt(1 - ((ell + 0.5) / (lmax + 1)) ** 2)) / i0(shape)
    if spin:
        kernel *= np.sqrt(np.abs((ell - 1) * ell * (ell + 1) * (ell + 2))) / lmax**2
    return kernel


def _ladder(
    ratio: NDArray[np.float64],
    lacking: NDArray[np.float64],
    spin: int,
    weight: Alm,
    noise: NDArray[np.float64],
) -> list[_Level]:
    """Levels that, deep under the mask, add up to the share `lacking` of the prior's variance.

    `ratio` is signal over noise at each l. The spots are compact after the beam, not before it.
    """
    if ratio.max() < _LEAST_CONTRAST:
        return []
    top = min(len(ratio) - 1, 2 * int(np.flatnonzero(ratio > 1)[-1]))
    lmaxes = [top >> n for n in range(max(1, (top // _SMALLEST_LMAX).bit_length()))]
    # The greater the contrast, the fainter a spot's tails must be.
    shapes = [_LEAST_SHAPE + spin + math.log1p(ratio[max(2, lmax // 3)]) / 2 for lmax in lmaxes]
    spots = [_spot(lmax, shape, spin) for lmax, shape in zip(lmaxes, shapes, strict=True)]
    shares = np.zeros((len(spots), len(ratio)))
    for share, spot in zip(shares, spots, strict=True):
        share[2 : len(spot)] = spot[2:] ** 2 / np.maximum(ratio[2 : len(spot)], 1e-30)
    peaks, per_octave = shares.max(axis=1), np.arange(2, len(ratio)) ** -0.5
    amounts = nnls((shares[:, 2:] * per_octave).T / peaks, lacking[2:] * per_octave)[0] / peaks
    levels = []
    for spot, prior, amount in zip(spots, harmonics.variance(shares), amounts, strict=True):
        if amount > 0:
            lmax = len(spot) - 1
            grid = Sphere.gauss_legendre(2 * lmax)
            touch = harmonics.scale(squared_kernel(spot, spin), harmonics.resize(weight, 2 * lmax))
            # Faster than one over the energy, since the data's term already serves there.
            fading = (1 + np.maximum(grid.synthesis(touch), 0) / prior) ** -_FADING
            kernel = spot * np.sqrt(noise[: lmax + 1]) * (np.arange(lmax + 1) > 1)
            levels.append(_Level(grid, kernel, _GAIN * amount * fading * grid.areas))
    return levels
