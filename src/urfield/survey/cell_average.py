"""The selection averaged over each cell of a grid."""

import itertools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from urfield.fields.grid import Grid
from urfield.survey.frames import radius
from urfield.survey.selection import Selection

# Quadrature nodes in a unit cell centred on zero. Gauss's eight are exact for cubics.
_GAUSS = np.array(list(itertools.product((-1, 1), repeat=3))) / np.sqrt(12)
# Across an edge, a rank-1 lattice does far better than a cubic one of the same size, whose nodes
# cross a plane in whole sheets. This generator minimises the sum of |k|^-4 over the dual lattice,
# which is the mean squared error for a plane cut.
_LATTICE = (np.outer(np.arange(512), (1, 41, 57)) % 512 + 0.5) / 512 - 0.5
# Every eighth node is a lattice too, and enough for a completeness that varies without an edge.
_SPARSE_LATTICE = (np.outer(np.arange(64), (1, 41, 57)) % 64 + 0.5) / 64 - 0.5
# Few enough positions at a time to stay in the processor's cache.
_BATCH = 2**15


def cell_selection(selection: Selection, grid: Grid) -> NDArray[np.float64]:
    """The mean selection in the cell around each grid point, with shape `grid.shape`."""
    reach = float(np.linalg.norm(grid.cell)) / 2
    x, y, z = grid.coordinates()
    average = np.zeros(grid.shape)
    for plane, plane_x in zip(average, x.ravel(), strict=True):
        centres = np.stack(np.broadcast_arrays(plane_x, y[0], z[0]), axis=-1)
        clearance = selection.clearance(centres)
        smooth = clearance > reach
        smooth[smooth] = _nearly_linear(selection, radius(centres[smooth]), reach)
        touched, mottled = clearance > -reach, np.zeros_like(smooth)
        if selection.sky:
            low, high = np.zeros((2, *smooth.shape))
            low[touched], high[touched] = selection.sky.extremes(centres[touched], reach)
            touched &= high > 0
            smooth &= low > 0
            mottled = smooth & (low < 0.98 * high)
            plane[mottled] = _mean(selection.uncut, centres[mottled], _SPARSE_LATTICE * grid.cell)
        even, rough = smooth & ~mottled, touched & ~smooth
        plane[even] = _mean(selection.uncut, centres[even], _GAUSS * grid.cell)
        plane[rough] = _mean(selection, centres[rough], _LATTICE * grid.cell)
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
