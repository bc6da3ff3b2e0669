"""Choosing the grid that holds a survey or a periodic box."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len

from urfield.errors import InputError
from urfield.fields.grid import Grid

# The model is periodic, so opposite edges of a survey are neighbours across the padding. Densities
# this far apart, in Mpc/h, are all but uncorrelated.
_PADDING = 100.0
_PADDING_CELLS = 4


def survey_grid(
    bounds: tuple[ArrayLike, ArrayLike] | None,
    cell: float,
    box: float | Sequence[float] | None = None,
) -> tuple[Grid, list[str]]:
    """A grid of cubic cells, and notes on the choices made. Lengths are in Mpc/h.

    `bounds` are the low and high corners (3,) of a survey, on which the box is centred. Without
    them the box is periodic, with its origin at zero. `box` is one side or three.
    """
    if not 0 < cell < math.inf:
        raise InputError(f"`grid.cell` must be a positive length in Mpc/h, not {cell}.")
    if bounds is None:
        if box is None:
            raise InputError("A periodic box needs `grid.box`, its side in Mpc/h.")
        sides = _sides(box)
        return Grid(_whole_cells(sides, cell, [2, 2, 2]), sides), []

    low, high = np.asarray(bounds, dtype=float)
    extent = high - low
    padding = max(_PADDING, _PADDING_CELLS * cell)
    notes = []
    if box is None:
        shape = tuple(2 * _fast_size(length / 2, cell) for length in extent + padding)
        sides = _sides([n * cell for n in shape])
        notes.append(
            f"The survey spans {_by(extent.round(1))} Mpc/h. With {padding:g} Mpc/h of padding, "
            f"rounded up to a fast size, the box is {_by(sides)} Mpc/h in {_by(shape)} cells."
        )
    else:
        sides = _sides(box)
        # Cells are centred on the grid points, so they stop half a cell short of the upper face.
        fewest = [_cells_in(length, cell) + 1 for length in extent]
        if any(_cells_in(side, cell) < n for side, n in zip(sides, fewest, strict=True)):
            raise InputError(
                f"`grid.box` of {_by(sides)} Mpc/h cannot hold the selection, which spans "
                f"{_by(extent.round(1))}. The smallest that does is "
                f"{_by(n * cell for n in fewest)}. Leave `box` out to have one chosen with "
                "padding, or narrow `selection.distance`."
            )
        shape = _whole_cells(sides, cell, fewest)
        if (gap := float((sides - extent).min())) < padding - 1e-6:
            notes.append(
                f"Only {gap:.3g} Mpc/h separate the survey from its periodic image, so its "
                f"opposite edges will influence each other. {padding:g} Mpc/h is advised."
            )
    origin = (low + high - sides) / 2
    return Grid((shape[0], shape[1], shape[2]), sides, tuple(origin)), notes


def _sides(box: float | Sequence[float]) -> tuple[float, float, float]:
    sides = np.asarray(box, dtype=float)
    if sides.shape not in ((), (3,)) or not (np.isfinite(sides) & (sides > 0)).all():
        raise InputError(f"`grid.box` must be one positive length in Mpc/h or three, not {box}.")
    return tuple(np.broadcast_to(sides, 3).tolist())


def _cells_in(length: float, cell: float) -> int:
    """The fewest cells that cover a length, forgiving the last digits of a typed decimal."""
    return math.ceil(length / cell * (1 - 1e-6))


def _fast_size(length: float, cell: float) -> int:
    return next_fast_len(_cells_in(length, cell), real=True) or 0


def _whole_cells(
    sides: Sequence[float], cell: float, fewest: Sequence[int]
) -> tuple[int, int, int]:
    for side, least in zip(sides, fewest, strict=True):
        n = _cells_in(side, cell)
        if n < least or not math.isclose(n * cell, side, rel_tol=2e-6):
            nearest = sorted({max(n - 1, least), max(n, least)})
            raise InputError(
                f"`grid.box` of {side:g} Mpc/h is {side / cell:.6g} cells of {cell:g}, and must be "
                f"a whole number of them, two or more. Use `box` "
                f"{' or '.join(f'{m * cell:.8g}' for m in nearest)}, or `cell` "
                f"{' or '.join(f'{side / m:.8g}' for m in nearest)}."
            )
    x, y, z = (_cells_in(side, cell) for side in sides)
    return x, y, z


def _by(values: Iterable[float]) -> str:
    return " x ".join(f"{value:.8g}" for value in values)
