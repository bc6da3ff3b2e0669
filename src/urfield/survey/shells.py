"""A survey's counts against its selection, in shells of distance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.fields.grid import Grid
from urfield.survey.counts import CellCounts
from urfield.survey.radial_fit import CLUSTERING_POWER

# Structure is not Gaussian, so a shell must be off by much as well as by many standard deviations.
_WORST_FACTOR = 1.5
_WORST_DEVIATION = 5


class Shells(NamedTuple):
    """Sums over the cells whose centres lie in each shell that has any selection."""

    distance: NDArray[np.float64]
    """The mean, in Mpc/h."""
    volume: NDArray[np.float64]
    counts: NDArray[np.float64]
    expected: NDArray[np.float64]
    """Without clustering, and scaled to the same total."""
    scatter: NDArray[np.float64]
    """Roughly the rms of counts / expected from shot noise and clustering, sqrt((1 + n P) / N)."""


def shells(cells: CellCounts, grid: Grid, number: int, observed: NDArray[np.float64]) -> Shells:
    """At most `number` shells, a cell or more thick. `observed` is each cell's share in view."""
    used = cells.selection > 0
    r = np.sqrt(sum(x**2 for x in grid.coordinates()))[used]
    number = int(np.clip(np.ptp(r) / grid.cell.max(), 1, number))
    volume = observed[used] * grid.cell_volume
    sums = np.array([
        np.histogram(r, number, weights=terms.astype(float))[0]
        for terms in (volume * r, volume, cells.counts[used], cells.selection[used])
    ])  # fmt: skip
    moment, volume, counts, selection = sums[:, sums[1] > 0]
    expected = selection * max(counts.sum(), 1) / selection.sum()
    scatter = np.sqrt(1 / expected + CLUSTERING_POWER / volume)
    return Shells(moment / volume, volume, counts, expected, scatter)


def misfit(cells: CellCounts, grid: Grid) -> list[str]:
    """A sentence on the worst shell, if the selection plainly does not describe the galaxies."""
    found = shells(cells, grid, 6, np.ones(grid.shape))
    ratio = (found.counts + 0.5) / (found.expected + 0.5)
    deviation = np.abs(np.log(ratio)) / found.scatter
    deviation[np.abs(np.log(ratio)) < np.log(_WORST_FACTOR)] = 0
    if deviation[worst := deviation.argmax()] < _WORST_DEVIATION:
        return []
    return [
        f"around {found.distance[worst]:.0f} Mpc/h there are {ratio[worst]:.2g} times the galaxies "
        "that the selection expects, which is too far off to be structure. Check "
        "`selection.radial`, and look at `urfield check --plot`."
    ]
