"""A periodic Cartesian grid and its wavevectors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError

Shape = tuple[int, ...]
Vector = tuple[float, float, float]


def frequencies(size: int) -> NDArray[np.int64]:
    """The number of waves across the box in each of an axis's modes: 0, 1, 1, 2, 2, ..."""
    return (np.arange(size) + 1) // 2


@dataclass(frozen=True)
class Grid:
    """Point `[i, j, k]` sits at `origin + (i, j, k) * box / shape`, in the middle of its cell.

    Lengths are comoving Mpc/h. Neither the box nor its cells need be cubes.
    """

    shape: Shape
    box: Vector
    origin: Vector = (0.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        # Plain tuples keep the grid hashable, so that compiled code can specialise on it.
        for name, kind in (("shape", int), ("box", float), ("origin", float)):
            values = np.broadcast_to(getattr(self, name), 3)
            object.__setattr__(self, name, tuple(kind(value) for value in values))
        if min(self.shape) < 2 or not all(0 < side < math.inf for side in self.box):
            raise InputError(
                f"A grid needs two or more points and a positive length on each side, "
                f"not {self.shape} points in {self.box} Mpc/h."
            )

    @classmethod
    def for_cutoff(cls, box: float | Sequence[float], cutoff: float) -> Grid:
        """The smallest even grid that holds every mode below `cutoff`, in h/Mpc."""
        x, y, z = np.broadcast_to(box, 3).tolist()
        sizes = (2 * max(1, math.ceil(cutoff * side / (2 * math.pi) - 1e-9)) for side in (x, y, z))
        return cls(tuple(sizes), (x, y, z))

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def cell(self) -> NDArray[np.float64]:
        """The three sides of a cell."""
        return np.divide(self.box, self.shape)

    @property
    def cell_volume(self) -> float:
        return math.prod(self.box) / self.size

    @property
    def nyquist(self) -> float:
        """The highest wavenumber that every axis resolves, in h/Mpc."""
        return math.pi / float(self.cell.max())

    def coordinates(self) -> list[NDArray[np.float64]]:
        """x, y and z of the grid points, as three arrays that broadcast to `shape`."""
        axes = (self.origin[i] + self.cell[i] * np.arange(self.shape[i]) for i in range(3))
        return list(np.meshgrid(*axes, indexing="ij", sparse=True))

    def frequencies(self) -> list[NDArray[np.int64]]:
        """Each mode's number of waves along x, y and z, as arrays that broadcast to `shape`."""
        return list(np.meshgrid(*map(frequencies, self.shape), indexing="ij", sparse=True))

    def wavevectors(self) -> list[NDArray[np.floating]]:
        """Each mode's |k_x|, |k_y| and |k_z| in h/Mpc, as arrays that broadcast to `shape`."""
        return [2 * np.pi / side * n for side, n in zip(self.box, self.frequencies(), strict=True)]

    def wavenumber(self) -> NDArray[np.float64]:
        """Each mode's |k|, in h/Mpc."""
        kx, ky, kz = self.wavevectors()
        return np.sqrt(kx**2 + ky**2 + kz**2)

    def resized(self, shape: Shape) -> Grid:
        """The same box with other points."""
        return replace(self, shape=shape)

    def refined(self, factor: float) -> Grid:
        """The same box with `factor` times as many points a side, rounded up."""
        return self.resized(tuple(math.ceil(factor * n - 1e-9) for n in self.shape))
