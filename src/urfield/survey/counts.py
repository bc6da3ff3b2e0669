"""Galaxies counted in the cells of a grid."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.fields.grid import Grid
from urfield.survey.catalog import Catalog
from urfield.survey.cell_average import cell_selection
from urfield.survey.selection import Selection
from urfield.survey.weights import completeness

# As a share of the side: how far a periodic box's galaxies may stray outside it, and how much of
# it they may leave empty once they are too many for that to be chance.
_OVERHANG = 0.1
_EMPTY_MARGIN = 0.2
_MANY = 1000


@dataclass(frozen=True, eq=False)
class CellCounts:
    """Whole-number `counts` and the cell-averaged `selection`, both of the grid's shape.

    `kept` galaxies are counted. With those `dropped`, by reason, they make up the table's rows.
    """

    counts: NDArray[np.int64]
    selection: NDArray[np.float64]
    kept: int
    dropped: dict[str, int]


def count_galaxies(
    catalog: Catalog,
    grid: Grid,
    selection: Selection | None,
    average: NDArray[np.float64] | None = None,
) -> CellCounts:
    """Count each galaxy at its nearest grid point. Only a periodic box (no selection) wraps.

    `average` is the selection's mean in each cell, if that is already known. The galaxies' weights
    divide it, and leave the counts whole.
    """
    if catalog.sky and selection is None:
        raise InputError(
            "A catalogue on the sky needs a `selection`, with at least its `distance`."
        )
    if not catalog.sky and selection is not None:
        raise InputError(
            "A catalogue in x, y, z fills a periodic box. Remove its `selection` or, for a survey "
            "seen from position zero, add its `randoms`, `mask` or `footprint`."
        )

    if selection is None:
        check_fills_box(catalog.positions, grid)
        average = np.ones(grid.shape)
    else:
        average = cell_selection(selection, grid) if average is None else average
        catalog = _observed(catalog, grid, selection, average)
    kept = len(catalog.positions)
    if not kept:
        raise InputError(
            f"No galaxy is left ({catalog.losses() or 'the table has no rows'}). "
            "Check `catalog.columns`, and that `selection.distance` is in Mpc/h."
        )
    cells = np.ravel_multi_index(tuple(_indices(catalog.positions, grid)), grid.shape, mode="wrap")
    counts = np.bincount(cells, minlength=grid.size).reshape(grid.shape)
    if catalog.weights is not None:
        average = average * completeness(catalog, cells, grid, average > 0)
    return CellCounts(counts, average, kept, dict(catalog.dropped))


def nearest_cells(positions: NDArray[np.float64], grid: Grid) -> NDArray[np.intp]:
    """The flat index (n,) of the grid point nearest each position, or -1 outside the box."""
    cells, outside = np.zeros(len(positions), np.intp), np.zeros(len(positions), bool)
    for index, size in zip(_indices(positions, grid), grid.shape, strict=True):
        outside |= (index < 0) | (index >= size)
        cells = cells * size + index
    cells[outside] = -1
    return cells


def _indices(positions: NDArray[np.float64], grid: Grid) -> Iterator[NDArray[np.intp]]:
    """The indices (n,) of the nearest grid points along each axis in turn, not wrapped."""
    for values, start, step in zip(positions.T, grid.origin, grid.cell, strict=True):
        yield np.floor((values - start) / step + 0.5).astype(np.intp)


def _observed(
    catalog: Catalog, grid: Grid, selection: Selection, average: NDArray[np.float64]
) -> Catalog:
    """The galaxies that pass the selection's cuts, in cells where its `average` is not zero."""
    catalog = catalog.without(selection.cuts(catalog.positions))
    cells = nearest_cells(catalog.positions, grid)
    # A galaxy where the model expects none would make the likelihood zero.
    unseen = average.ravel()[cells] == 0
    return catalog.without({"outside the box": cells < 0, "cell with zero selection": unseen})


def check_fills_box(positions: NDArray[np.float64], grid: Grid) -> None:
    """Refuse positions (n, 3) that overflow a periodic box, or leave much of it empty."""
    if not len(positions):
        return
    for axis, values, start, side in zip("xyz", positions.T, grid.origin, grid.box, strict=True):
        low, high = values.min(), values.max()
        strays = low < start - _OVERHANG * side or high > start + (1 + _OVERHANG) * side
        underfills = len(values) >= _MANY and high - low < (1 - _EMPTY_MARGIN) * side
        if strays or underfills:
            raise InputError(
                f"The catalogue's {axis} runs from {low:g} to {high:g}, but the periodic box runs "
                f"from {start:g} to {start + side:g} Mpc/h. Check `grid.box`, and that positions "
                "are in Mpc/h (not kpc/h, Mpc or units of the box) from the box's corner."
            )
