"""A map of the sky averaged over each cell of a grid, at a cost that grows only as its area.

Seen from the observer, a slice through a cell at fixed x is a rectangle in (y / x, z / x). So the
map is projected once on each face of a cube, and a table of summed areas (Crow 1984) gives its mean
over any slice from four corners.
"""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from urfield.fields.grid import Grid
from urfield.survey.sky_map import SkyMap

# In cells. Nearer ones would need a face far wider than the cube's.
_NEAREST = 5
_SLICES = (np.arange(4) - 1.5) / 4
# A face has this many samples across the farthest cell, which is taken to be 24 cells away or more.
_SAMPLES_PER_CELL = 8
_LEAST_DEPTH = 24
_ROUNDING = 1e-6


def sky_average(sky: SkyMap, grid: Grid, far: float) -> NDArray[np.float64]:
    """Each cell's mean completeness, and its share that is observed, with shape (2, *grid.shape).

    Cells near the observer are NaN, and so may be those that lie wholly beyond `far`.
    """
    means = np.full((2, *grid.shape), np.nan)
    centres = [x.ravel() for x in grid.coordinates()]
    for axis, sign in itertools.product(range(3), (-1, 1)):
        order = [axis, *(other for other in range(3) if other != axis)]
        depths, cell = sign * centres[axis], grid.cell[order]
        # For each plane of cells: those that this face sees, and their edges over x in each slice.
        planes = []
        for plane in np.flatnonzero((depths >= _NEAREST * cell.max()) & (depths < far + cell[0])):
            seen = [np.flatnonzero(np.abs(centres[other]) <= depths[plane]) for other in order[1:]]
            if all(map(len, seen)):
                x = (depths[plane] + _SLICES * cell[0])[:, None]
                edges = [
                    (centres[other][indices[0]] + (np.arange(len(indices) + 1) - 0.5) * side) / x
                    for other, indices, side in zip(order[1:], seen, cell[1:], strict=True)
                ]
                planes.append((plane, seen, edges))
        if not planes:
            continue
        farthest = max(min(depths.max(), far) / cell.min(), _LEAST_DEPTH)
        step = 1 / (_SAMPLES_PER_CELL * farthest)
        starts = [min(edges[i].min() for *_, edges in planes) for i in range(2)]
        ends = [max(edges[i].max() for *_, edges in planes) for i in range(2)]
        u, v = (np.arange(a + step / 2, b + step, step) for a, b in zip(starts, ends, strict=True))
        tables = _summed_areas(sky, order, sign, u, v)
        for plane, seen, edges in planes:
            rows, columns = ((e - start) / step for e, start in zip(edges, starts, strict=True))
            for mean, table in zip(means, tables, strict=True):
                mean.transpose(order)[plane][np.ix_(*seen)] = _mean(table, rows, columns)
    means[means < _ROUNDING] = 0
    means[1][means[1] > 1 - _ROUNDING] = 1
    return means


def _summed_areas(
    sky: SkyMap, order: list[int], sign: int, u: NDArray[np.float64], v: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Running sums (2, u + 1, v + 1) of the map, and of where it is observed, on one face."""
    tables = np.zeros((2, len(u) + 1, len(v) + 1))
    for rows in np.array_split(np.arange(len(u)), 1 + len(u) * len(v) // 2**16):
        directions = np.empty((len(rows), len(v), 3))
        for axis, component in zip(order, (sign, u[rows, None], v), strict=True):
            directions[..., axis] = component
        values = sky(directions)
        tables[:, rows + 1, 1:] = values, values > 0
    for axis in (1, 2):
        np.cumsum(tables, axis, out=tables)
    return tables


def _mean(
    table: NDArray[np.float64], rows: NDArray[np.float64], columns: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The mean (m, n) over slices of rectangles with edges `rows` (slices, m + 1) and `columns`."""
    corners = np.broadcast_arrays(rows[:, :, None], columns[:, None, :])
    sums = np.diff(
        np.diff(map_coordinates(table, corners, order=1, mode="nearest"), axis=1), axis=2
    )
    return np.mean(sums / (np.diff(rows)[:, :, None] * np.diff(columns)[:, None, :]), axis=0)
