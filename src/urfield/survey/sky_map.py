"""Completeness over the sky, on HEALPix pixels (Gorski et al. 2005)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy_healpix import healpix_to_xyz, neighbours, xyz_to_healpix
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.survey.frames import Frame, frame_axes, radius

# A map at level l has Nside = 2^l. Maps made from points stop at Nside 1024.
FINEST_LEVEL = 10
_OUTLINE_LEVEL = 8
_POINTS_PER_PIXEL = 8
_BATCH = 2**18


def pixels_at(positions: NDArray[np.float64], level: int) -> NDArray[np.int64]:
    """The NESTED pixels (...) toward positions (..., 3). Position zero looks along x."""
    flat = positions.reshape(-1, 3)
    pixels = np.empty(len(flat), np.int64)
    for start in range(0, len(flat), _BATCH):
        batch = flat[start : start + _BATCH]
        r = radius(batch)
        # The library's C code needs finite unit vectors.
        x, y, z = np.divide(batch.T, r, out=np.zeros((3, len(r))), where=r > 0)
        x[~(r > 0)] = 1
        pixels[start : start + _BATCH] = xyz_to_healpix(x, y, z, 2**level, order="nested")
    return pixels.reshape(positions.shape[:-1])


def pixel_centres(pixels: NDArray[np.int64], level: int) -> NDArray[np.float64]:
    """Unit vectors (n, 3) toward NESTED pixels (n,)."""
    components: Any = healpix_to_xyz(pixels, 2**level, order="nested")
    return np.stack(components, axis=-1)


def around(pixels: NDArray[np.int64], level: int) -> NDArray[np.int64]:
    """The pixels (n,) and their neighbours, with shape (9, n)."""
    # A pixel with only seven neighbours has -1 for the eighth.
    with np.errstate(invalid="ignore"):
        others = neighbours(pixels, 2**level, order="nested")
    return np.vstack([pixels, np.where(others < 0, pixels, others)])


def resolved_level(pixels: NDArray[np.int64]) -> int:
    """The finest level at which points, given by their finest pixels, leave few pixels empty."""
    level, occupied = FINEST_LEVEL, np.zeros(12 * 4**FINEST_LEVEL, bool)
    occupied[pixels] = True
    while level > 0 and len(pixels) < _POINTS_PER_PIXEL * np.count_nonzero(occupied):
        level, occupied = (
            level - 1,
            occupied[::4] | occupied[1::4] | occupied[2::4] | occupied[3::4],
        )
    return level


@dataclass(frozen=True, eq=False)
class SkyMap:
    """The completeness `values` of every pixel, in NESTED order and in the axes of `frame`.

    A `sampled` map was counted from random points, so a few empty pixels may be chance.
    """

    values: NDArray[np.floating]
    frame: Frame = "equatorial"
    sampled: bool = False

    def __post_init__(self) -> None:
        if self.values.shape != (12 * 4**self.level,):
            raise InputError(
                f"A HEALPix map has 12 Nside^2 pixels, with Nside a power of two, "
                f"not {self.values.shape}."
            )
        if not (self.values.min() >= 0 and 0 < self.values.max() < np.inf):
            raise InputError("A completeness must be finite, never negative, and not all zero.")

    @property
    def level(self) -> int:
        return max((self.values.size // 12).bit_length() - 1, 0) // 2

    def __call__(self, positions: NDArray[np.float64]) -> NDArray[np.floating]:
        """The completeness (...) toward ICRS positions (..., 3)."""
        return self.values[self._pixels(positions)]

    def outside(self, positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether ICRS positions (n, 3) lie where nothing was observed."""
        pixels = self._pixels(positions)
        outside = self.values[pixels] == 0
        if self.sampled:
            parents = around(pixels[outside] >> 2, self.level - 1)
            outside[outside] = ~self.values.reshape(-1, 4)[parents].any(axis=(0, 2))
        return outside

    def outline(self) -> tuple[NDArray[np.float64], NDArray[np.floating]]:
        """ICRS directions (n, 3) of observed patches 0.23 degrees wide, and their sky shares."""
        size = 12 * 4**_OUTLINE_LEVEL
        if self.values.size < size:
            values = np.repeat(self.values, size // self.values.size)
        else:
            values = self.values.reshape(size, -1).mean(axis=1, dtype=float)
        pixels = np.flatnonzero(values)
        directions = pixel_centres(pixels, _OUTLINE_LEVEL) @ frame_axes(self.frame)
        return directions, values[pixels].astype(float) / size

    def _pixels(self, positions: NDArray[np.float64]) -> NDArray[np.int64]:
        if self.frame != "equatorial":
            positions = positions @ frame_axes(self.frame).T
        return pixels_at(positions, self.level)
