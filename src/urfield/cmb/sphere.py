"""Grids of rings on the sphere, and ducc0's transforms between them and harmonics."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import next_fast_len

from urfield.cmb import harmonics
from urfield.cmb.extra import ducc0
from urfield.cmb.harmonics import Alm

Maps = NDArray[np.float64]
"""Of shape (rows, pixels). One row is a scalar, two are Q and U, and three are T, Q and U."""

_SPINS = {1: [(slice(0, 1), 0)], 2: [(slice(0, 2), 2)], 3: [(slice(0, 1), 0), (slice(1, 3), 2)]}
# Below this many pixels, waking other threads costs more than it saves.
_PIXELS_FOR_THREADS = 30_000


@dataclass(frozen=True, eq=False)
class Sphere:
    """Q and U go with E and B. A map of shape (pixels,) is a scalar, as is its alm."""

    rings: dict[str, NDArray]
    ring_areas: NDArray[np.float64]
    """The quadrature weight of a pixel in each ring, in steradians."""

    @classmethod
    def healpix(cls, nside: int) -> Sphere:
        """HEALPix in RING order."""
        rings = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()
        return cls(rings, np.full(4 * nside - 1, math.pi / (3 * nside**2)))

    @classmethod
    def gauss_legendre(cls, degree: int) -> Sphere:
        """The grid that exactly integrates a product of fields whose lmax add up to `degree`."""
        count, around = degree // 2 + 1, int(next_fast_len(degree + 1, real=True) or 0)
        rings = {
            "theta": ducc0.misc.GL_thetas(count),
            "nphi": np.full(count, around, np.uint64),
            "phi0": np.zeros(count),
            "ringstart": around * np.arange(count, dtype=np.uint64),
        }
        return cls(rings, ducc0.misc.GL_weights(count, around))

    @property
    def pixels(self) -> int:
        return int(self.rings["nphi"].sum())

    @property
    def areas(self) -> NDArray[np.float64]:
        """The quadrature weight of each pixel."""
        return np.repeat(self.ring_areas, self.rings["nphi"].astype(int))

    def _options(self, lmax: int) -> dict[str, Any]:
        return {"lmax": lmax, "nthreads": int(self.pixels < _PIXELS_FOR_THREADS), **self.rings}

    def belts(self, count: int) -> list[Sphere]:
        """The grid in parts. Each keeps its rings' mirror images, which share their work."""
        rings, parts = np.arange(len(self.ring_areas)), []
        for north in np.array_split(rings[: (len(rings) + 1) // 2], count):
            kept = np.union1d(north, rings[-1] - north)
            own = {name: values[kept] for name, values in self.rings.items()}
            own["ringstart"] = np.cumsum(own["nphi"]) - own["nphi"]
            parts.append(Sphere(own, self.ring_areas[kept]))
        return parts

    def gradient(self, alm: Alm) -> Maps:
        """A scalar's slopes to the south and to the east, of shape (2, pixels)."""
        options, modes = self._options(harmonics.lmax_of(alm)), harmonics.to_complex(alm[None])
        return ducc0.sht.synthesis(alm=modes, spin=1, mode="DERIV1", **options)

    def synthesis(self, alm: Alm, out: Maps | None = None) -> Maps:
        """Y a: the sum of a_lm Y_lm at each pixel's centre."""
        if alm.ndim == 1:
            return self.synthesis(alm[None])[0]
        options, modes = self._options(harmonics.lmax_of(alm)), harmonics.to_complex(alm)
        maps = np.empty((len(alm), self.pixels)) if out is None else out
        for rows, spin in _SPINS[len(alm)]:
            ducc0.sht.synthesis(alm=modes[rows], map=maps[rows], spin=spin, **options)
        return maps

    def adjoint(self, maps: Maps, lmax: int) -> Alm:
        """Y^T m, the exact transpose of `synthesis`."""
        if maps.ndim == 1:
            return self.adjoint(maps[None], lmax)[0]
        options, maps = self._options(lmax), np.asarray(maps, float)
        modes = np.empty((len(maps), (lmax + 1) * (lmax + 2) // 2), complex)
        for rows, spin in _SPINS[len(maps)]:
            ducc0.sht.adjoint_synthesis(map=maps[rows], alm=modes[rows], spin=spin, **options)
        return harmonics.from_complex(modes)

    def analysis(self, maps: Maps, lmax: int) -> Alm:
        """The integral of m Y_lm*: exact on a Gauss-Legendre grid, approximate on HEALPix."""
        return self.adjoint(maps * self.areas, lmax)


def legendre(theta: NDArray[np.float64], lmax: int) -> NDArray[np.float64]:
    """P_l(cos theta), of shape (lmax + 1, angles)."""
    return np.asarray(np.polynomial.legendre.legvander(np.cos(theta), lmax).T, float)


def squared_kernel(kernel: NDArray[np.float64], spin: int) -> NDArray[np.float64]:
    """The window, up to twice the lmax, that convolves a map with |f|^2.

    f is the scalar (spin 0) or Q + i U (spin 2) of a spot whose window is `kernel`.
    """
    lmax = len(kernel) - 1
    count = 2 * lmax + 1
    meridian = {
        "theta": ducc0.misc.GL_thetas(count),
        "nphi": np.ones(count, np.uint64),
        "phi0": np.zeros(count),
        "ringstart": np.arange(count, dtype=np.uint64),
        "mmax": 0,
    }
    norm = np.sqrt(harmonics.multiplicity(2 * lmax) / (4 * math.pi))
    modes = np.zeros((1 + (spin > 0), lmax + 1), complex)
    modes[0] = kernel * norm[: lmax + 1]
    profile = ducc0.sht.synthesis(alm=modes, lmax=lmax, spin=spin, **meridian)[:1]
    weighted = profile**2 * ducc0.misc.GL_weights(count, 1)
    square = ducc0.sht.adjoint_synthesis(map=weighted, lmax=2 * lmax, spin=0, **meridian)
    return square[0].real / norm
