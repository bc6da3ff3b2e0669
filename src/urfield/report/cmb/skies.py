"""HEALPix maps in Mollweide's projection, with longitude rising to the left."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from astropy_healpix import xyz_to_healpix
from numpy.typing import NDArray

from urfield.report.colours import Scale
from urfield.report.projection import mollweide_angles
from urfield.survey.frames import unit_vectors

_WIDTH = 720
_PHI = "Φ \N{MULTIPLICATION SIGN} 10⁵"


class SkyPanel(NamedTuple):
    title: str
    plane: NDArray[np.float64]
    scale: Scale

    @property
    def picture(self) -> str:
        return self.scale.paint(self.plane)


@functools.lru_cache(maxsize=2)
def _projection(nside: int) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which points of the picture lie on the sky, and their RING pixels."""
    longitude, latitude = mollweide_angles(_WIDTH)
    inside = np.isfinite(longitude)
    x, y, z = unit_vectors(longitude[inside], latitude[inside]).T
    return inside, np.asarray(xyz_to_healpix(x, y, z, nside, order="ring"), np.int64)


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
    return [SkyPanel(title, mollweide(each), scale) for title, each in maps.items()]


def potential_panels(maps: Mapping[str, NDArray], sd: NDArray | None) -> list[SkyPanel]:
    """Maps of Phi on one shell, and then any standard deviation."""
    panels = sky_panels({title: 1e5 * each for title, each in maps.items()}, _PHI)
    if sd is not None:
        panels += sky_panels({"Standard deviation": 1e5 * sd}, f"sd of {_PHI}", signed=False)
    return panels
