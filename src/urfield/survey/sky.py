"""Regions of the sky bounded by lines of longitude and latitude."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.survey.frames import unit_vectors


@dataclass(frozen=True, init=False)
class SkyRegion:
    """Built from ranges in degrees of `l` and `b`, or of `ra` and `dec`; either may be left out.

    A longitude range runs eastward from its first value, so [-30, 30] and [330, 30] are the same.
    """

    galactic: bool
    longitude: tuple[float, float] | None
    latitude: tuple[float, float] | None

    def __init__(self, ranges: Mapping[str, Sequence[float]]) -> None:
        galactic = set(ranges) <= {"l", "b"}
        if not ranges or not (galactic or set(ranges) <= {"ra", "dec"}):
            raise InputError(
                f"A sky region takes ranges of l and b, or of ra and dec, not {dict(ranges)}."
            )
        longitude, latitude = ("l", "b") if galactic else ("ra", "dec")
        object.__setattr__(self, "galactic", galactic)
        object.__setattr__(self, "longitude", _range(ranges, longitude, wraps=True))
        object.__setattr__(self, "latitude", _range(ranges, latitude, wraps=False))

    def depth(self, positions: NDArray[np.float64]) -> NDArray[np.float64]:
        """Positive inside the region and negative outside, for ICRS positions (..., 3).

        Its size, in the positions' unit, is at most the distance to the region's boundary.
        """
        west, east = self.longitude or (0.0, 360.0)
        middle = (west + east) / 2
        axes = unit_vectors([middle, middle + 90, 0], [0, 0, 90], galactic=self.galactic)
        x, y, z = np.tensordot(axes, positions, (1, -1))
        # Each term is a radius times the sine of the angle to one edge.
        depth = np.full(np.shape(x), np.inf)
        if self.longitude:
            half_width = np.radians(east - west) / 2
            depth = x * np.sin(half_width) - np.abs(y) * np.cos(half_width)
        if self.latitude:
            south, north = np.radians(self.latitude)
            from_axis = np.sqrt(x * x + y * y)
            depth = np.minimum(depth, z * np.cos(south) - from_axis * np.sin(south))
            depth = np.minimum(depth, from_axis * np.sin(north) - z * np.cos(north))
        return depth

    def contains(self, positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether ICRS positions (..., 3) lie in the region or, up to rounding, on its edge."""
        return self.depth(positions) > -1e-9


def _range(
    ranges: Mapping[str, Sequence[float]], key: str, *, wraps: bool
) -> tuple[float, float] | None:
    if key not in ranges:
        return None
    try:
        low, high = map(float, np.asarray(ranges[key]))
    except TypeError, ValueError:
        low = high = np.nan
    limit = 360 if wraps else 90
    in_limits = abs(low) <= limit and abs(high) <= limit
    if wraps and high < low:
        high += 360
    if not (in_limits and 0 < high - low <= 360):
        order = "at most one turn apart" if wraps else "the lower first"
        raise InputError(
            f"The range of {key} must be two different angles between -{limit} and {limit} "
            f"degrees, {order}, not {ranges[key]}."
        )
    return low, high
