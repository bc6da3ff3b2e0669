"""A survey's footprint, estimated from its galaxies alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from urfield.errors import InputError
from urfield.survey.catalog import Catalog
from urfield.survey.sky_map import (
    FINEST_LEVEL,
    SkyMap,
    around,
    pixel_centres,
    pixels_at,
    resolved_level,
)

# Chance leaves a disc that should hold 15 galaxies empty, and the voids of a shallow survey hold
# a third of the mean. So only an empty disc that should hold this many is taken as unobserved.
_DISC_GALAXIES = 50
# As a share of the disc's radius: how far the last galaxies stop short of the true edge.
_EDGE_GAP = 0.05
_PIXELS_PER_RADIUS = 6
_FEWEST_NEIGHBOURS = 3
_FEWEST_GALAXIES = 500
# Galaxies within one pixel of 13 arcseconds, as those of a collapsed group, mark one place.
_SAME_PLACE_LEVEL = 14


def estimate_footprint(catalog: Catalog) -> tuple[SkyMap, float]:
    """The observed sky, and the radius in degrees of the smallest hole that could be found.

    A direction is unobserved if it lies in a disc of that radius without galaxies, which makes the
    footprint their morphological closing. Lone galaxies far from the others are left outside.
    """
    places = np.unique(pixels_at(catalog.positions, _SAME_PLACE_LEVEL))
    if len(places) < _FEWEST_GALAXIES:
        raise InputError(
            f"`footprint: estimate` needs {_FEWEST_GALAXIES} galaxies in different directions, "
            f"not {len(places)}. Give a `mask`, `randoms` or `exclude`."
        )
    disc = float(np.sqrt(_DISC_GALAXIES / (np.pi * _surface_density(places))))
    points = pixel_centres(places, _SAME_PLACE_LEVEL)
    accompanied = _within(points, points, disc, _FEWEST_NEIGHBOURS + 1)

    level = _level_of_width(disc / _PIXELS_PER_RADIUS, finer=True)
    coarse = _level_of_width(2 * disc, finer=False)
    occupied = np.unique(places[accompanied] >> 2 * (_SAME_PLACE_LEVEL - coarse))
    children = 4 ** (level - coarse)
    pixels = (np.unique(around(occupied, coarse))[:, None] * children + np.arange(children)).ravel()
    centres = pixel_centres(pixels, level)
    covered = _within(centres, points[accompanied], disc)
    covered[covered] = ~_within(centres[covered], centres[~covered], disc * (1 - _EDGE_GAP))
    values = np.zeros(12 * 4**level, np.float32)
    values[pixels[covered]] = 1
    return SkyMap(values), float(np.degrees(disc))


def _surface_density(places: NDArray[np.int64]) -> float:
    """Per steradian, in the occupied pixels. Those across an edge make it err on the low side."""
    level = resolved_level(places >> 2 * (_SAME_PLACE_LEVEL - FINEST_LEVEL))
    occupied = len(np.unique(places >> 2 * (_SAME_PLACE_LEVEL - level)))
    return len(places) / occupied * 3 * 4**level / np.pi


def _level_of_width(width: float, *, finer: bool) -> int:
    """The nearest level whose pixels are finer, or else coarser, than `width` radians."""
    exact = np.log2(np.sqrt(np.pi / 3) / width)
    return int(np.clip(np.ceil(exact) if finer else np.floor(exact), 0, FINEST_LEVEL))


def _within(
    queries: NDArray[np.float64], points: NDArray[np.float64], chord: float, count: int = 1
) -> NDArray[np.bool_]:
    """Whether `count` of the points (m, 3) lie within `chord` of each query (n, 3)."""
    tree: Any = KDTree(points, balanced_tree=False)
    return np.isfinite(tree.query(queries, [count], distance_upper_bound=chord)[0]).ravel()
