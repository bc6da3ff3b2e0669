"""A published table of n(z), as n(r)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from urfield.cosmology import Cosmology, comoving_distance, expansion_rate, transverse_distance
from urfield.errors import InputError
from urfield.survey.columns import find_column, numbers
from urfield.survey.coordinates import redshifts
from urfield.survey.selection import RadialTable
from urfield.survey.tables import NO_OPTIONS, Source, open_table

_LAYOUTS = (("z", "density"), ("z", "dn_dz"), ("distance", "density"))


def read_radial(
    source: Source,
    columns: Mapping[str, str | int],
    cosmology: Cosmology,
    read: Mapping[str, Any] = NO_OPTIONS,
) -> RadialTable:
    """n(r) from the columns `z` or `distance` (Mpc/h), and `density` or `dn_dz` in any unit.

    `density` is per comoving volume. `dn_dz` is per unit redshift, or in bins of equal width.
    The rows may be the centres of bins, so the first and last reach half a step further.
    """
    layout = next((roles for roles in _LAYOUTS if set(roles) == set(columns)), None)
    if layout is None:
        raise InputError(
            "A table of n(z) needs `z` with `density` (per comoving volume) or `dn_dz` (per unit "
            f"redshift), or `distance` with `density`; not {list(columns)}."
        )
    with open_table(source, read) as table:
        first, second = (find_column(table, columns[role]) for role in layout)
        if first == second:
            raise InputError(f"{' and '.join(layout)} need two different columns.")
        x = redshifts(table, first, "z") if layout[0] == "z" else numbers(table, first, "Mpc/h")
        n = numbers(table, second, None)
        if (bad := np.flatnonzero(~((x >= 0) & (n >= 0)))).size:
            raise InputError(
                f"Data row {bad[0] + 1} has {layout[0]} = {x[bad[0]]:g} and {layout[1]} = "
                f"{n[bad[0]]:g}. Both must be numbers, and not negative."
            )
        order = np.argsort(x)
        x, n = x[order], n[order]
        if len(x) < 3 or not np.diff(x).all():
            raise InputError(f"It needs three or more rows, each at a different {layout[0]}.")
        ends = max(1.5 * x[0] - 0.5 * x[1], 0), 1.5 * x[-1] - 0.5 * x[-2]
        if layout[1] == "dn_dz":
            x, n = x[x > 0], n[x > 0]
            # dV / dz is proportional to D_M^2 / E(z).
            area = np.asarray(transverse_distance(cosmology, x), float) ** 2
            n = n * np.asarray(expansion_rate(cosmology, x)) / area
        rows = np.unique([ends[0], *x, ends[1]])
        r = np.asarray(comoving_distance(cosmology, rows)) if layout[0] == "z" else rows
        return RadialTable(r, np.interp(rows, x, n))
