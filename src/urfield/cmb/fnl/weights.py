"""The inverse-covariance weights that turn maps into the estimators' input, x = C^-1 d."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb import harmonics
from urfield.cmb.extra import ducc0
from urfield.cmb.harmonics import Alm
from urfield.cmb.model import SkyModel
from urfield.cmb.sphere import Maps
from urfield.cmb.wiener import WienerFilter

# In posterior standard deviations, over all modes together.
_ACCURACY = 0.1
_SWEEPS = 16


class AbstractWeights(ABC):
    """A linear map from data to x, of shape (fields, modes): T, E or both, up to lmax."""

    def __init__(self, model: SkyModel) -> None:
        self.model, self._kept = model, slice(0, len(model.instrument.fields))
        self._noise = model.noise_power[self._kept, : model.lmax + 1]
        signal = model.spectra[: model.lmax + 1, self._kept, self._kept]
        self.covariance = signal + self._noise.T[..., None] * np.eye(len(self._noise))
        """Signal plus noise, as it would be on a whole and even sky: (lmax + 1, fields, fields)."""

    @abstractmethod
    def __call__(self, maps: ArrayLike) -> Alm: ...

    def _cut(self, alm: Alm) -> Alm:
        cut = harmonics.resize(alm[self._kept], self.model.lmax).copy()
        cut[:, : harmonics.size(1)] = 0
        return cut

    def companion(self, signal: Alm, maps: Maps) -> Alm | None:
        """For a simulation, u such that <x u^T> is the response of x to the signal.

        None if x itself is such a u, as it is with optimal weights.
        """
        model = self.model
        noise = self._cut(model.transpose(model.inverse_noise * (maps - model.observe(signal))))
        whole = self._cut(signal) + harmonics.scale(self._noise, noise)
        return harmonics.mix(harmonics.inverse(self.covariance), whole)


class OptimalWeights(AbstractWeights):
    """The exact (S + N)^-1, by conjugate gradients."""

    @cached_property
    def _wiener(self) -> WienerFilter:
        return WienerFilter(self.model, _ACCURACY)

    def __call__(self, maps: ArrayLike) -> Alm:
        return self._cut(self._wiener.inverse_weighted(maps))

    def companion(self, signal: Alm, maps: Maps) -> None:
        return None


class InpaintedWeights(AbstractWeights):
    """The mask is filled by diffusion, and each l is divided by its signal plus noise."""

    @cached_property
    def _fillers(self) -> list[Inpainting]:
        return [Inpainting(mask) for mask in self.model.instrument.mask]

    def __call__(self, maps: ArrayLike) -> Alm:
        model = self.model
        filled = [fill(row) for fill, row in zip(self._fillers, model.clean(maps), strict=True)]
        alm = self._cut(model.sphere.analysis(np.array(filled), model.lmax))
        alm = harmonics.scale(harmonics.reciprocal(model.response[self._kept]), alm)
        return harmonics.mix(harmonics.inverse(self.covariance), alm)


WEIGHTS = {"optimal": OptimalWeights, "inpainted": InpaintedWeights}


class _Level(NamedTuple):
    observed: NDArray[np.float32]
    """The count of observed pixels in each of this level's."""
    holes: NDArray[np.int32]
    neighbours: NDArray[np.int32]


class Inpainting:
    """Makes each masked pixel the mean of its neighbours, from coarse pixels down to the map's."""

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        nside = round(np.sqrt(mask.size / 12))
        self._order = ducc0.healpix.Healpix_Base(nside, "NEST").nest2ring(np.arange(mask.size))
        self._levels, count = [], mask[self._order].astype(np.float32)
        while True:
            holes = np.flatnonzero(count == 0)
            around = ducc0.healpix.Healpix_Base(nside, "NEST").neighbors(holes).T
            around = np.where(around < 0, holes, around)
            self._levels.append(_Level(count, holes.astype(np.int32), around.astype(np.int32)))
            if nside == 1 or not len(holes):
                break
            nside, count = nside // 2, count.reshape(-1, 4).sum(axis=1)

    def __call__(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """For a RING map with zeros under the mask."""
        sums, filled = [values[self._order]], np.zeros(len(self._levels[-1].observed) // 4)
        for _ in self._levels[1:]:
            sums.append(sums[-1].reshape(-1, 4).sum(axis=1))
        for total, (count, holes, neighbours) in zip(sums[::-1], self._levels[::-1], strict=True):
            coarse, filled = filled, total / np.maximum(count, 1)
            filled[holes] = coarse[holes // 4]
            for _ in range(_SWEEPS):
                filled[holes] = sum(filled[side] for side in neighbours) / len(neighbours)
        result = np.empty_like(filled)
        result[self._order] = filled
        return result
