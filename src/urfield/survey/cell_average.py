"""The selection averaged over each cell of a grid."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from urfield.fields.grid import Grid
from urfield.survey.frames import radius
from urfield.survey.selection import Selection
from urfield.survey.sky_average import sky_average

# Quadrature nodes in a unit cell centred on zero. Gauss's eight are exact for cubics.
_GAUSS = np.array(list(itertools.product((-1, 1), repeat=3))) / np.sqrt(12)
# Across an edge, a rank-1 lattice does far better than a cubic one of the same size, whose nodes
# cross a plane in whole sheets. This generator minimises the sum of |k|^-4 over the dual lattice,
# which is the mean squared error for a plane cut.
_LATTICE = (np.outer(np.arange(512), (1, 41, 57)) % 512 + 0.5) / 512 - 0.5
# Few enough positions at a time to stay in the processor's cache.
_BATCH = 2**15


def cell_selection(selection: Selection, grid: Grid) -> NDArray[np.float64]:
    """The mean selection in the cell around each grid point, with shape `grid.shape`."""
    reach = float(np.linalg.norm(grid.cell)) / 2
    x, y, z = grid.coordinates()
    average = np.zeros(grid.shape)
    bare = dataclasses.replace(selection, sky=None)
    sky = np.broadcast_to(1.0, (2, *grid.shape))
    if selection.sky:
        sky = sky_average(selection.sky, grid, selection.distance[1])
    for plane, plane_x, complete, covered in zip(average, x.ravel(), *sky, strict=True):
        centres = np.stack(np.broadcast_arrays(plane_x, y[0], z[0]), axis=-1)
        clearance = selection.clearance(centres)
        wanted = (clearance > -reach) & (complete != 0)
        smooth = wanted & (clearance > reach) & ~np.isnan(complete)
        smooth[smooth] = _nearly_linear(selection, radius(centres[smooth]), reach)
        # The map's mean is a factor of the cell's, unless the map's edge meets another there.
        rough, tangled = (wanted & ~smooth & mask for mask in (covered == 1, covered != 1))
        plane[smooth] = _mean(
            lambda nodes: selection.profile(radius(nodes)), centres[smooth], _GAUSS * grid.cell
        )
        plane[rough] = _mean(bare, centres[rough], _LATTICE * grid.cell)
        plane[smooth | rough] *= complete[smooth | rough]
        plane[tangled] = _mean(selection, centres[tangled], _LATTICE * grid.cell)
    return average


def _nearly_linear(selection: Selection, r: NDArray[np.float64], reach: float) -> NDArray[np.bool_]:
    """False where the radial profile bends or jumps within `reach` of the distances r."""
    near, middle, far = (selection.profile(r + step) for step in (-reach, 0, reach))
    return np.abs(near + far - 2 * middle) <= 0.05 * middle


def _mean(
    function: Callable[[NDArray[np.float64]], NDArray[np.float64]],
    centres: NDArray[np.float64],
    offsets: NDArray[np.float64],
) -> NDArray[np.float64]:
    """The mean (n,) of a function of position over `offsets` (m, 3) from `centres` (n, 3)."""
    batches = np.array_split(centres, 1 + len(centres) * len(offsets) // _BATCH)
    return np.concatenate([function(batch[:, None] + offsets).mean(axis=1) for batch in batches])
