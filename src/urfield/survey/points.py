"""The positions at which a user asks for the posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from urfield.cosmology import Cosmology
from urfield.errors import InputError
from urfield.survey.columns import named
from urfield.survey.coordinates import LAYOUTS, LAYOUTS_IN_WORDS, check_roles, locate
from urfield.survey.tables import NO_OPTIONS, Source, open_table


def read_points(
    source: Source,
    cosmology: Cosmology,
    columns: Mapping[str, str | int] | None = None,
    read: Mapping[str, Any] = NO_OPTIONS,
) -> tuple[Table, NDArray[np.float64], bool]:
    """The table as written, its positions (rows, 3) in Mpc/h, and whether they are on the sky.

    Angles are degrees and redshifts are in the CMB frame. An unusable row has a NaN position.
    Roles that `columns` leaves out are looked for under their own names.
    """
    with open_table(source, read, verbatim=True) as table:
        located = locate(table, _complete(table, columns or {}), cosmology, "cmb", "deg")
    return table, located.positions, located.sky


def _complete(table: Table, given: Mapping[str, str | int]) -> dict[str, str | int]:
    check_roles(given)
    readings = [
        {role: given[role] if role in given else found[0] for role, found in matches.items()}
        for matches in ({role: named(table, role) for role in layout} for layout in LAYOUTS)
        if set(given) <= set(matches)
        and all(role in given or len(found) == 1 for role, found in matches.items())
    ]
    if len(readings) == 1:
        return readings[0]
    if readings:
        choices = (",".join(f"{role}={name}" for role, name in way.items()) for way in readings)
        raise InputError(
            "The positions could be read in more than one way. Choose with "
            + " or ".join(f"--columns {choice}" for choice in choices)
        )
    raise InputError(
        f"The columns {table.colnames} do not say where the points are. That needs "
        f"{LAYOUTS_IN_WORDS}. Name them, as in --columns ra=RAJ2000,dec=DEJ2000,z=zcmb"
    )
