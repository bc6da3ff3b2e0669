"""A selection from random points that follow it.

Counted in cells, ten randoms a galaxy leave most cells of a sparse survey with none. So the
randoms first give a map of the sky and a profile in distance, each of which pools many cells.
The product of the two is then corrected wherever the randoms show that it is wrong.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import PchipInterpolator

from urfield.cosmology import Cosmology
from urfield.errors import InputError
from urfield.fields.grid import Grid
from urfield.survey.catalog import Catalog, read_catalog
from urfield.survey.cell_average import cell_selection
from urfield.survey.coordinates import RestFrame
from urfield.survey.counts import nearest_cells
from urfield.survey.frames import radius
from urfield.survey.local_ratio import local_ratio
from urfield.survey.selection import RadialTable, Selection
from urfield.survey.sky_map import FINEST_LEVEL, SkyMap, around, pixels_at, resolved_level
from urfield.survey.tables import NO_OPTIONS, Source

_FEWEST_RANDOMS = 1000
_EDGE_CONTRAST = 0.25
_THIN_SHELLS = 8192
_TABLE_ROWS = 1025
# An end of the range with no randoms is unobserved if it should have held this many.
_TELLING_GAP = 12


def read_randoms(
    sources: Sequence[Source],
    columns: Mapping[str, Any],
    cosmology: Cosmology,
    distance: tuple[float, float],
    *,
    rest_frame: RestFrame | None = None,
    angle_unit: str = "deg",
    read: Mapping[str, Any] = NO_OPTIONS,
) -> Catalog:
    """The randoms of several tables that lie within `distance`, as if from one.

    The other arguments are those of `read_catalog`, with x, y, z measured from the observer.
    Randoms that have only directions are put at the middle of the range.
    """
    parts = []
    for source in sources:
        part = read_catalog(
            source,
            columns,
            cosmology,
            rest_frame=rest_frame,
            angle_unit=angle_unit,
            read=read,
            default_distance=sum(distance) / 2,
        )
        parts.append(part.without(Selection(distance).cuts(part.positions)))
        del part
    randoms = dataclasses.replace(Catalog.joined(parts), sky=True)
    if len(randoms.positions) < _FEWEST_RANDOMS:
        raise InputError(
            f"{len(randoms.positions)} randoms are left ({randoms.losses() or 'none dropped'}), "
            f"and a selection needs {_FEWEST_RANDOMS}. Check their `columns`, and that "
            "`selection.distance` is in Mpc/h."
        )
    return randoms


def sky_from_randoms(randoms: Catalog) -> SkyMap:
    """The randoms' weights in the finest pixels that they fill, scaled to be typically one.

    Pixels along an edge are split in sixteen, or the survey would spill over it as a false void.
    """
    pixels = pixels_at(randoms.positions, FINEST_LEVEL)
    level = resolved_level(pixels)
    fine = min(level + 2, FINEST_LEVEL)
    sums = np.bincount(pixels >> 2 * (FINEST_LEVEL - fine), randoms.weights, 12 * 4**fine)
    children = sums.astype(np.float32).reshape(12 * 4**level, -1)
    means = children.mean(axis=1)
    occupied = np.flatnonzero(means)
    if fine > level:
        near = means[around(occupied, level)]
        inner = occupied[near.min(axis=0) > _EDGE_CONTRAST * near.max(axis=0)]
        children[inner] = means[inner, None]
    return SkyMap(children.ravel() / np.median(means[occupied]), sampled=True)


def radial_from_randoms(randoms: Catalog, selection: Selection) -> Selection:
    """`selection` with the randoms' n(r), and narrowed to where they stop.

    n is the slope of a monotone cubic through their summed weights against volume. It has about
    N^(1/3) knots, at quantiles that crowd toward both ends, where n changes fastest.
    """
    r = radius(randoms.positions)
    if np.ptp(r) < 1e-3 * np.ptp(selection.distance):
        raise InputError(
            f"Every random is at {r[0]:.5g} Mpc/h, so they give no n(r). Set `selection.radial`."
        )
    near, far = _reached(r, selection.distance)
    sums, edges = np.histogram(r, _THIN_SHELLS, (near, far), weights=randoms.weights)
    enclosed = np.concatenate([[0], np.cumsum(sums)]) / sums.sum()
    quantiles = (1 - np.cos(np.linspace(0, np.pi, round(len(r) ** (1 / 3)) + 1)[1:-1])) / 2
    knots = np.unique([0, *np.searchsorted(enclosed, quantiles), _THIN_SHELLS])
    slope = PchipInterpolator(edges[knots] ** 3, enclosed[knots]).derivative()
    rows = np.linspace(near, far, _TABLE_ROWS)
    table = RadialTable(rows, np.maximum(slope(rows**3), 0))
    return dataclasses.replace(selection, distance=(near, far), radial=table)


def _reached(r: NDArray[np.float64], distance: tuple[float, float]) -> tuple[float, float]:
    """The range, less any end that is too empty for the density of the randoms beside it."""
    beside = 10 * _TELLING_GAP
    first, inner, outer, last = np.quantile(r, [0, beside / len(r), 1 - beside / len(r), 1]) ** 3
    near, far = distance
    if beside * (first - near**3) > _TELLING_GAP * (inner - first):
        near = float(r.min())
    if beside * (far**3 - last) > _TELLING_GAP * (last - outer):
        far = float(r.max())
    return near, far


def cell_selection_from_randoms(
    randoms: Catalog, selection: Selection, grid: Grid
) -> NDArray[np.float64]:
    """The mean selection in each cell, following the randoms where it is not sky times n(r)."""
    average = cell_selection(selection, grid)
    cells = nearest_cells(randoms.positions, grid)
    # Their own map and range hold all the randoms.
    cells[selection.excluded(randoms.positions)] = -1
    weights = np.ones(len(cells)) if randoms.weights is None else randoms.weights
    sums, squares = (
        np.bincount(cells + 1, terms, grid.size + 1)[1:].reshape(grid.shape).astype(float)
        for terms in (weights, weights**2)
    )
    if not sums[average > 0].any():
        raise InputError("No random is left outside `selection.exclude`. Narrow its regions.")
    scale, unit = sums.sum() / average.sum(), squares.sum() / sums.sum()
    model = scale * average * local_ratio(sums, scale * average, unit)

    # Each cell then moves toward its own count, as far as the scatter beyond shot noise warrants:
    # the posterior mean of a Poisson rate with a gamma prior of that variance.
    used = model > 0
    expected, weight = model[used], 1 / (model[used] + unit)
    surplus = weight * ((sums[used] - expected) ** 2 - squares[used])
    variance = max(surplus.sum() / np.sum(weight * expected**2), 0)
    model[used] *= (unit + variance * sums[used]) / (unit + variance * expected)
    return model / scale
