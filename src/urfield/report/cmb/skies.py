"""HEALPix maps in Mollweide's projection, with longitude rising to the left."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from astropy_healpix import xyz_to_healpix
from numpy.typing import NDArray

from urfield.report.colours import Scale

_WIDTH = 720


class SkyPanel(NamedTuple):
    title: str
    picture: str
    scale: Scale


@functools.lru_cache(maxsize=2)
def _projection(nside: int) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which points of the picture lie on the sky, and their RING pixels."""
    x, y = np.meshgrid(*(np.arange(1 - n, n, 2) / n for n in (_WIDTH, _WIDTH // 2)), indexing="ij")
    inside = x**2 + y**2 < 1
    angle = np.arcsin(y[inside])
    z, longitude = (2 * angle + np.sin(2 * angle)) / np.pi, -np.pi * x[inside] / np.cos(angle)
    ring = np.sqrt(1 - z**2)
    pixels = xyz_to_healpix(
        ring * np.cos(longitude), ring * np.sin(longitude), z, nside, order="ring"
    )
    return inside, np.asarray(pixels)


def mollweide(values: NDArray) -> NDArray[np.float64]:
    """A plane with the first index rightward and the second up. Off the sky it is NaN."""
    inside, pixels = _projection(math.isqrt(values.size // 12))
    plane = np.full(inside.shape, np.nan)
    plane[inside] = values[pixels]
    return plane


def sky_panels(maps: Mapping[str, NDArray], label: str, *, signed: bool = True) -> list[SkyPanel]:
    """Maps under their titles, on one colour scale."""
    values = np.abs(np.concatenate([each[np.isfinite(each)] for each in maps.values()]))
    reach = float(np.quantile(values, 0.997)) if values.any() else 1.0
    scale = Scale(label, "RdBu_r", -reach, reach) if signed else Scale(label, "viridis", 0, reach)
    return [SkyPanel(title, scale.paint(mollweide(each)), scale) for title, each in maps.items()]
