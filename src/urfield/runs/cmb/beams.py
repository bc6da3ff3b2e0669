"""Reading a table of b_l."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.runs.cmb.schema import BeamConfig
from urfield.survey.tables import LAYOUT_REMEDY, open_table

_POLARISED = {"e", "p", "pol", "polarisation", "polarization", "gradient", "b_e", "b_p"}


def read_beam(beam: BeamConfig, lmax: int) -> float | NDArray[np.float64]:
    """A FWHM in arcmin, or b_l from l = 0 with a row for T and one for polarisation.

    The columns are l, unless the rows simply count from zero, and then b_l. Any others are ignored,
    as they often hold errors, but for one with a name such as E.
    """
    if beam.path is None:
        return beam.fwhm or 0.0
    with open_table(beam.path, beam.read) as table:
        try:
            cells: Any = [
                np.ma.filled(np.ma.array(column, float), np.nan) for column in table.itercols()
            ]
            columns = np.array(cells).reshape(len(cells), -1)
            if len(columns) == 1 and table.colnames[0][:1].isdigit():
                # Astropy takes the first cell of a lone column for its name.
                columns = np.insert(columns, 0, float(table.colnames[0]), axis=1)
        except ValueError:
            raise InputError(f"Every cell must be a number. {LAYOUT_REMEDY}") from None
        names, ell = list(table.colnames), np.arange(columns.shape[1])
        if len(columns) > 1 and len(ell) and np.nanmax(columns[0]) >= 2:
            ell, columns, names = columns[0], columns[1:], names[1:]
        polarised = [i for i, name in enumerate(names) if name.strip().casefold() in _POLARISED]
        values = columns[[0, polarised[0] if polarised else 0]]
        if not (np.isfinite(values).all() and (np.diff(ell) > 0).all()):
            raise InputError("l must rise from row to row, and each row needs a finite b_l.")
        if not len(ell) or ell[0] > 2 or ell[-1] < lmax:
            given = f"{ell[0]:g} to {ell[-1]:g}" if len(ell) else "nothing"
            raise InputError(f"It covers l = {given}, and 2 to lmax = {lmax} is needed.")
        wanted = np.arange(min(int(ell[-1]), 20_000) + 1)
        values = np.array([np.interp(wanted, ell, row) for row in values])
        if not (values[:, 2 : lmax + 1] > 0).all() or np.abs(values[:, 2] - 1).max() > 0.3:
            raise InputError(
                f"b_l must start near 1, and stay positive up to lmax = {lmax}. It starts at "
                f"{values[0, 2]:g}, and its least is {values[:, 2 : lmax + 1].min():g}."
            )
        return values
