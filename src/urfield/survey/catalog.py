"""A catalogue of galaxies at comoving positions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from urfield.cosmology import Cosmology
from urfield.errors import InputError
from urfield.survey.columns import find_column, numbers
from urfield.survey.coordinates import RestFrame, check_roles, locate
from urfield.survey.tables import NO_OPTIONS, Source, open_table

_PROPERTIES = ("weight", "magnitude")


@dataclass(frozen=True, eq=False)
class Catalog:
    """`positions` (n, 3) in comoving Mpc/h, and the number of rows `dropped` for each reason.

    With `sky` the observer is at zero and the axes are ICRS; without, the box is periodic.
    `weights` (n,) are positive. Apparent `magnitudes` (n,) are NaN where they are missing.
    """

    positions: NDArray[np.float64]
    sky: bool
    dropped: dict[str, int] = field(default_factory=dict)
    weights: NDArray[np.float64] | None = None
    magnitudes: NDArray[np.float64] | None = None

    def without(self, faults: Mapping[str, NDArray[np.bool_]]) -> Catalog:
        """Drop the rows flagged (n,) under each reason, counting each under its first."""
        keep = np.ones(len(self.positions), dtype=bool)
        dropped = dict(self.dropped)
        for reason, flagged in faults.items():
            if count := int(np.count_nonzero(flagged & keep)):
                dropped[reason] = dropped.get(reason, 0) + count
            keep &= ~flagged
        if keep.all():
            return self
        weights, magnitudes = (x if x is None else x[keep] for x in (self.weights, self.magnitudes))
        return Catalog(self.positions[keep], self.sky, dropped, weights, magnitudes)

    @classmethod
    def joined(cls, parts: Sequence["Catalog"]) -> Catalog:
        """The rows of one or more catalogues that were read with the same roles."""
        if len(parts) == 1:
            return parts[0]

        def join(name: str) -> Any:
            columns = [getattr(part, name) for part in parts]
            return None if columns[0] is None else np.concatenate(columns)

        dropped = dict(sum((Counter(part.dropped) for part in parts), Counter()))
        return cls(join("positions"), parts[0].sky, dropped, join("weights"), join("magnitudes"))

    def losses(self) -> str:
        """The rows dropped, in words."""
        return ", ".join(f"{reason}: {count}" for reason, count in self.dropped.items())


def read_catalog(
    source: Source,
    columns: Mapping[str, Any],
    cosmology: Cosmology,
    *,
    rest_frame: RestFrame | None = None,
    angle_unit: str = "deg",
    read: Mapping[str, Any] = NO_OPTIONS,
    default_distance: float | None = None,
) -> Catalog:
    """The galaxies of a file, a table or a mapping of arrays.

    `columns` maps roles to names or 0-based positions: `ra, dec` or `l, b` with `z`, `cz` (km/s)
    or `distance` (comoving Mpc/h); or `x, y, z` (Mpc/h) in a periodic box; and, if wanted,
    `magnitude` and `weight`, which may be a list of columns to multiply. `z` and `cz` need a
    `rest_frame`. `angle_unit` is deg, rad or hourangle, and `read` goes to `read_table`.
    With a `default_distance`, two angles are enough.
    """
    with open_table(source, read) as table:
        check_roles(columns, _PROPERTIES)
        place = {role: key for role, key in columns.items() if role not in _PROPERTIES}
        positions, sky, faults = locate(
            table, place, cosmology, rest_frame, angle_unit, default_distance
        )
        weights = magnitudes = None
        if "weight" in columns:
            weights = _weights(table, columns["weight"])
            faults["missing value"] |= np.isnan(weights)
            faults["weight not positive"] = weights <= 0
        if "magnitude" in columns:
            magnitudes = numbers(table, find_column(table, columns["magnitude"]), None)
    del table
    return Catalog(positions, sky, {}, weights, magnitudes).without(faults)


def _weights(table: Table, keys: str | int | Sequence[str | int]) -> NDArray[np.float64]:
    keys = [keys] if isinstance(keys, str | int) else keys
    if not keys:
        raise InputError("The role `weight` needs one or more columns.")
    product = np.ones(len(table))
    for key in keys:
        # Two negative placeholders must not make a weight.
        product *= np.maximum(numbers(table, find_column(table, key), None), 0)
    return product
