"""What the CMB commands share in writing a folder."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from urfield.cmb.parameters import ROWS, Fields
from urfield.runs.cmb.healpix_files import regrade
from urfield.runs.cmb.sky import Sky

_PREVIEW_NSIDE = 256
_STOKES = ("I_STOKES", "Q_STOKES", "U_STOKES")


def stokes_columns(fields: Fields, maps: NDArray) -> dict[str, NDArray]:
    return dict(zip(_STOKES[ROWS[fields]], maps, strict=True))


def sky_cards(sky: Sky) -> dict[str, Any]:
    """For the header of every map."""
    letters = {"Galactic": "G", "ecliptic": "E", "equatorial": "C"}
    return {"POLCCONV": "COSMO"} | ({"COORDSYS": letters[sky.frame]} if sky.frame else {})


def shell_cards(sky: Sky, radii: NDArray[np.float64]) -> dict[str, Any]:
    """For the header of maps of Phi, whose columns are numbered from 1."""
    distances = {f"DIST{n}": (r, "[Mpc] comoving") for n, r in enumerate(radii, start=1)}
    theory = sky.model.theory
    known = {"LMAX": theory.lmax, "RSTAR": (theory.last_scattering, "[Mpc] to last scattering")}
    return sky_cards(sky) | known | distances


def preview(maps: NDArray) -> NDArray[np.float32]:
    """Maps of shape (n, pixels), no finer than a report can show."""
    nside = min(_PREVIEW_NSIDE, round(np.sqrt(maps.shape[-1] / 12)))
    return np.array([regrade(row, nside) for row in maps], np.float32)


def layout(sky: Sky) -> dict[str, Any]:
    """What a report says of the set-up."""
    return {
        "notes": sky.notes,
        "frame": sky.frame,
        "stokes": "TQU"[sky.model.instrument.rows],
        "last_scattering": sky.model.theory.last_scattering,
    }
