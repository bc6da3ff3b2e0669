"""A catalogue of galaxies at comoving positions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from urfield.cosmology import Cosmology
from urfield.survey.coordinates import RestFrame, locate
from urfield.survey.tables import NO_OPTIONS, Source, open_table


@dataclass(frozen=True, eq=False)
class Catalog:
    """`positions` (n, 3) in comoving Mpc/h, and the number of rows `dropped` for each reason.

    With `sky` the observer is at zero and the axes are ICRS; without, the box is periodic.
    """

    positions: NDArray[np.float64]
    sky: bool
    dropped: dict[str, int] = field(default_factory=dict)

    def without(self, faults: Mapping[str, NDArray[np.bool_]]) -> "Catalog":
        """Drop the rows flagged (n,) under each reason, counting each under its first."""
        keep = np.ones(len(self.positions), dtype=bool)
        dropped = dict(self.dropped)
        for reason, flagged in faults.items():
            if count := int(np.count_nonzero(flagged & keep)):
                dropped[reason] = dropped.get(reason, 0) + count
            keep &= ~flagged
        return Catalog(self.positions[keep], self.sky, dropped)


def read_catalog(
    source: Source,
    columns: Mapping[str, str | int],
    cosmology: Cosmology,
    *,
    rest_frame: RestFrame | None = None,
    angle_unit: str = "deg",
    read: Mapping[str, Any] = NO_OPTIONS,
) -> Catalog:
    """The galaxies of a file, a table or a mapping of arrays.

    `columns` maps roles to names or 0-based positions: `ra, dec` or `l, b` with `z`, `cz` (km/s)
    or `distance` (comoving Mpc/h); or `x, y, z` (Mpc/h) in a periodic box. `z` and `cz` need a
    `rest_frame`. `angle_unit` is deg, rad or hourangle, and `read` goes to `read_table`.
    """
    with open_table(source, read) as table:
        positions, sky, faults = locate(table, columns, cosmology, rest_frame, angle_unit)
    return Catalog(positions, sky).without(faults)
