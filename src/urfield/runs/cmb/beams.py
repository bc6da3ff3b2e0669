"""Reading a table of b_l."""

from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.runs.cmb.schema import BeamConfig
from urfield.survey.tables import LAYOUT_REMEDY, open_table

_MULTIPOLE = {"l", "ell", "multipole"}
_TEMPERATURE = {"t", "temperature", "b_l", "bl", "b_t", "beam"}
_POLARISED = {"e", "p", "pol", "polarisation", "polarization", "gradient", "b_e", "b_p"}
_HIGHEST = 20_000


def read_beam(beam: BeamConfig, lmax: int) -> float | NDArray[np.float64]:
    """A FWHM in arcmin, or b_l from l = 0 with a row for T and one for polarisation."""
    if beam.path is None:
        return beam.fwhm or 0.0
    with open_table(beam.path, beam.read) as table:
        columns = _columns(table)
        ell, values = columns[0], columns[1:]
        if not (np.isfinite(columns).all() and (np.diff(ell) > 0).all()):
            raise InputError("l must rise from row to row, and each row needs a finite b_l.")
        if not len(ell) or ell[0] > 2 or ell[-1] < lmax:
            given = f"l = {ell[0]:g} to {ell[-1]:g}" if len(ell) else "no l"
            raise InputError(f"It covers {given}, and 2 to lmax = {lmax} is needed.")
        wanted = np.arange(min(int(ell[-1]), _HIGHEST) + 1)
        values = np.array([np.interp(wanted, ell, row) for row in values])
        if not (values[:, 2 : lmax + 1] > 0).all() or np.abs(values[:, 2] - 1).max() > 0.3:
            raise InputError(
                f"b_l must start near 1, and stay positive up to lmax = {lmax}. It starts at "
                f"{values[0, 2]:g}, and its least is {values[:, 2 : lmax + 1].min():g}."
            )
        return values


def _columns(table: Table) -> NDArray[np.float64]:
    """l, and b_l for T and for polarisation, by name or else in that order.

    Without l, the rows count from zero. An unnamed third column is ignored: it often holds errors.
    """

    def named(names: set[str]) -> str | None:
        return next((name for name in table.colnames if name.strip().casefold() in names), None)

    names, multipole = table.colnames, named(_MULTIPOLE)
    if len(names) == 1 and names[0][:1].isdigit():
        # Astropy takes the first cell of a lone column for its name.
        values = _numbers([names[0], *table[names[0]]])
        return np.array([np.arange(len(values)), values, values], float)
    if not multipole and len(names) > 1 and (_numbers(table[names[0]]) >= 2).any():
        multipole = names[0]
    others = [name for name in names if name != multipole]
    if not others:
        raise InputError(f"It has no column of b_l. {LAYOUT_REMEDY}")
    temperature = named(_TEMPERATURE) or others[0]
    values = [_numbers(table[name]) for name in (temperature, named(_POLARISED) or temperature)]
    columns = np.array(
        [_numbers(table[multipole] if multipole else range(values[0].size)), *values]
    )
    return columns[:, ~np.isnan(columns).all(axis=0)]


def _numbers(cells: Any) -> NDArray[np.float64]:
    """With NaN for an empty cell."""
    try:
        return np.where(np.ma.getmaskarray(cells), np.nan, np.asarray(cells).astype(float)).ravel()
    except ValueError:
        raise InputError(f"Every l and b_l must be a number. {LAYOUT_REMEDY}") from None
