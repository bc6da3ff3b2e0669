"""Galaxies counted in the cells of a grid."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.fields.grid import Grid
from urfield.survey.catalog import Catalog
from urfield.survey.cell_average import cell_selection
from urfield.survey.selection import Selection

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


def count_galaxies(catalog: Catalog, grid: Grid, selection: Selection | None) -> CellCounts:
    """Count each galaxy at its nearest grid point. Only a periodic box (no selection) wraps."""
    if catalog.sky and selection is None:
        raise InputError(
            "A catalogue on the sky needs a `selection`, with at least its `distance`."
        )
    if not catalog.sky and selection is not None:
        raise InputError("A catalogue in x, y, z fills a periodic box. Remove its `selection`.")

    if selection is None:
        _check_fills_box(catalog.positions, grid)
        average = np.ones(grid.shape)
    else:
        average = cell_selection(selection, grid)
        catalog = _observed(catalog, grid, selection, average)
    kept = len(catalog.positions)
    if not kept:
        reasons = ", ".join(f"{reason}: {count}" for reason, count in catalog.dropped.items())
        raise InputError(
            f"No galaxy is left ({reasons or 'the table has no rows'}). "
            "Check `catalog.columns`, and that `selection.distance` is in Mpc/h."
        )
    cells = np.ravel_multi_index(tuple(_cells(catalog, grid).T), grid.shape, mode="wrap")
    counts = np.bincount(cells, minlength=grid.size).reshape(grid.shape)
    return CellCounts(counts, average, kept, dict(catalog.dropped))


def _cells(catalog: Catalog, grid: Grid) -> NDArray[np.int64]:
    """The indices (n, 3) of the nearest grid points, not wrapped."""
    return np.floor((catalog.positions - grid.origin) / grid.cell + 0.5).astype(np.int64)


def _observed(
    catalog: Catalog, grid: Grid, selection: Selection, average: NDArray[np.float64]
) -> Catalog:
    catalog = catalog.without(selection.cuts(catalog.positions))
    cells = _cells(catalog, grid)
    outside = np.any((cells < 0) | (cells >= grid.shape), axis=1)
    # A galaxy where the model expects none would make the likelihood zero.
    unseen = average[tuple(np.where(outside[:, None], 0, cells).T)] == 0
    return catalog.without({"outside the box": outside, "cell with zero selection": unseen})


def _check_fills_box(positions: NDArray[np.float64], grid: Grid) -> None:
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
