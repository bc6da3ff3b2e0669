"""Which planes of the grid are shown, and where things lie in them."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from matplotlib.colors import Normalize
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from urfield.fields import Grid
from urfield.report.colours import Tick, ticks
from urfield.runs.dataset import Dataset
from urfield.runs.results import observed_cells

# Cells that one panel may show over all its slices, which keeps the page to a few megabytes.
_CELLS = 400_000
_FEWEST, _MOST = 3, 9


class Side(NamedTuple):
    """A direction in the plane of a slice."""

    name: str
    cells: int
    low: float
    """The outer edge of the first cell, in Mpc/h."""
    length: float

    def percent(self, coordinate: float) -> float:
        return 100 * (coordinate - self.low) / self.length

    def ticks(self, width: float) -> list[Tick]:
        """As many as fit in a panel that is `width` Mpc/h wide."""
        room = int(np.clip(6 * self.length / width, 1, 5))
        return ticks(Normalize(self.low, self.low + self.length), room)


@dataclass(frozen=True)
class Stack:
    """Slices one cell thick, across one axis."""

    grid: Grid
    axis: int
    indices: list[int]
    start: int
    """Which of them is shown first."""
    outlines: list[str]
    """The edge of the observed cells in each, as an SVG path in units of cells."""
    observer: int | None
    """Which of them holds the observer."""
    axis_names: ClassVar[tuple[str, ...]] = ("x", "y", "z")

    @property
    def name(self) -> str:
        return self.axis_names[self.axis]

    @property
    def positions(self) -> list[float]:
        return self.grid.coordinates()[self.axis].ravel()[self.indices].tolist()

    @property
    def sides(self) -> list[Side]:
        """Rightward, then upward."""
        grid, lows = self.grid, (self.grid.origin - self.grid.cell / 2).tolist()
        sides = map(Side, self.axis_names, grid.shape, lows, grid.box, strict=True)
        return [side for side in sides if side.name != self.name]

    def cut(self, field: NDArray, *, whole_cells: bool = False) -> NDArray[np.float64]:
        """The slices of a field, of shape (slices, rightward, upward).

        With `whole_cells`, a plane at a slant to the cells does not interpolate between them.
        """
        return np.moveaxis(field, self.axis, 0)[self.indices].astype(float)


def look_up(
    field: NDArray, grid: Grid, positions: NDArray[np.float64], whole_cells: bool = False
) -> NDArray[np.float64]:
    """A field at positions (..., 3) in Mpc/h, and NaN outside the box."""
    cells = (positions - grid.origin) / grid.cell
    inside = np.all((cells >= -0.5) & (cells <= np.subtract(grid.shape, 0.5)), axis=-1)
    values = np.full(inside.shape, np.nan)
    order = 0 if whole_cells else 1
    values[inside] = map_coordinates(field, cells[inside].T, float, order, "grid-wrap")
    return values


def choose_stacks(dataset: Dataset) -> list[Stack]:
    """For each axis, slices spread over the observed cells.

    The first to be shown passes through the observer or, if nothing is observed in that plane,
    through the middle of what is.
    """
    grid, stacks, observed = dataset.grid, [], observed_cells(dataset)
    count = np.clip(_CELLS // sum(grid.size // n for n in grid.shape), _FEWEST, _MOST)
    home = np.floor(0.5 - np.divide(grid.origin, grid.cell)).astype(int)
    has_observer = dataset.sky and bool(((home >= 0) & (home < grid.shape)).all())
    for axis in range(3):
        planes = np.moveaxis(observed, axis, 0)
        seen = np.flatnonzero(planes.any(axis=(1, 2)))
        at_home = has_observer and home[axis] in seen
        first = int(home[axis] if at_home else seen[seen.size // 2])
        spread = seen[((np.arange(count) + 0.5) * seen.size / count).astype(int)]
        spread[np.abs(spread - first).argmin()] = first
        indices = np.unique(spread).tolist()
        outlines = [outline(planes[index]) for index in indices]
        start = indices.index(first)
        stacks.append(Stack(grid, axis, indices, start, outlines, start if at_home else None))
    return stacks


def outline(observed: NDArray[np.bool_]) -> str:
    """An SVG path along the faces between observed and unobserved cells, from the top left."""
    rows = observed.T[::-1]
    level = (f"M{start} {line}H{end}" for line, start, end in _faces(rows))
    upright = (f"M{line} {start}V{end}" for line, start, end in _faces(rows.T))
    return "".join((*level, *upright))


def _faces(rows: NDArray[np.bool_]) -> list[tuple[int, int, int]]:
    """Each unbroken stretch along which a row differs from the one before: row, start and end."""
    differs = np.pad(rows[1:] != rows[:-1], ((1, 0), (1, 1)))
    line, turn = np.nonzero(np.diff(differs, axis=1))
    return list(zip(line[::2].tolist(), turn[::2].tolist(), turn[1::2].tolist(), strict=True))
