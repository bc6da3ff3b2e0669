"""HEALPix maps in FITS tables, as RING arrays in which NaN marks a missing pixel."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy_healpix import HEALPix
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.runs.cmb.schema import HIGHEST_NSIDE
from urfield.runs.files import atomically
from urfield.survey.columns import find_column

UNSEEN = -1.6375e30
_MICROKELVINS = {"k": 1e6, "mk": 1e3, "uk": 1.0, "muk": 1.0, "microk": 1.0, "μk": 1.0}
_UNIT = re.compile(r"(k|mk|uk|muk|microk|μk)(elvin)?([ _,]*(cmb|thermodynamic))?")
_FRAMES = {"G": "Galactic", "E": "ecliptic", "C": "equatorial", "Q": "equatorial"}
_ORDERINGS = {"RING": "ring", "NESTED": "nested", "NEST": "nested"}


class MapTable(NamedTuple):
    """The maps in a file. Each is read only when it is asked for."""

    header: Mapping[str, Any]
    rows: Any
    names: list[str]
    nside: int
    pixels: NDArray[np.int64] | None
    """The RING pixel of each value, unless they are all there in that order."""

    @property
    def frame(self) -> str | None:
        stated = str(self.header.get("COORDSYS", "")).strip().upper()
        return _FRAMES.get("C" if stated.startswith("EQ") else stated[:1])

    def unit(self, name: str) -> str:
        return self.rows.columns[name].unit or ""

    def choose(self, columns: Sequence[int | str]) -> list[str]:
        """Names in any letter case, or positions from 0 among the maps."""
        table = Table({name: [] for name in self.names})
        return [find_column(table, column) for column in columns]

    def read(self, name: str) -> NDArray[np.float64]:
        if self.rows[name].dtype.kind not in "fiub":
            raise InputError(f"Column '{name}' must hold numbers.")
        values = np.array(self.rows[name], float).ravel()
        values[~(np.abs(values) < 1e29) | (values == self.header.get("BAD_DATA"))] = np.nan
        if values.size != (12 * self.nside**2 if self.pixels is None else self.pixels.size):
            raise InputError(
                f"Column '{name}' has {values.size:,} values, which is not a whole map of Nside "
                f"{self.nside}. Part of the sky needs a PIXEL column."
            )
        if self.pixels is None:
            return values
        whole = np.full(12 * self.nside**2, np.nan)
        whole[self.pixels] = values
        return whole


def open_maps(path: Path, ordering: str | None = None) -> MapTable:
    """The first table of a FITS file, of the whole sky or of listed pixels."""
    try:
        found: Any = fits.getdata(path, 1, header=True)
        rows, header = found
        names = list(rows.names)
    except (OSError, IndexError, AttributeError, TypeError, ValueError, EOFError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"cannot be opened ({cause}). Check the path.") from None
        raise InputError(
            "this is not a whole FITS table of HEALPix maps, as healpy.write_map writes."
        ) from None
    word = str(header.get("ORDERING", "")).strip().upper()
    stated = _ORDERINGS.get(word)
    if not (stated or ordering) or (word and ordering and stated != ordering):
        raise InputError(
            f"Its header gives {word or 'no'} ORDERING. Set `ordering` to ring or nested only if "
            "it gives none."
        )
    listed = str(header.get("INDXSCHM")).strip() == "EXPLICIT" or names[0].upper() == "PIXEL"
    pixels = np.array(rows[names.pop(0)], np.int64).ravel() if listed else None
    nside = header.get("NSIDE") or (0 if listed else math.isqrt(rows[names[0]].size // 12))
    if nside not in [2**n for n in range(HIGHEST_NSIDE.bit_length())]:
        raise InputError(f"Its NSIDE must be a power of two up to {HIGHEST_NSIDE}, not {nside}.")
    nside = int(nside)
    if pixels is not None and not np.all((pixels >= 0) & (pixels < 12 * nside**2)):
        raise InputError(f"It lists pixels that a map of Nside {nside} lacks. Check NSIDE.")
    if (stated or ordering) == "nested":
        pixels = _ring_pixels(nside) if pixels is None else _ring_pixels(nside)[pixels]
    return MapTable(header, rows, names, nside, pixels)


def microkelvins(unit: str) -> float | None:
    """How many there are in a unit such as K_CMB, mK or microK. None for any other."""
    match = _UNIT.fullmatch(unit.strip().casefold())
    return _MICROKELVINS[match[1]] if match else None


def _ring_pixels(nside: int) -> NDArray[np.int64]:
    return np.asarray(HEALPix(nside).nested_to_ring(np.arange(12 * nside**2)))


def regrade(values: NDArray, nside: int) -> NDArray[np.float64]:
    """A RING map averaged down, or repeated up, to another Nside."""
    if values.size == 12 * nside**2:
        return values
    nested, result = values[_ring_pixels(math.isqrt(values.size // 12))], np.empty(12 * nside**2)
    if values.size > result.size:
        result[_ring_pixels(nside)] = nested.reshape(result.size, -1).mean(axis=1)
    else:
        result[_ring_pixels(nside)] = np.repeat(nested, result.size // values.size)
    return result


def write_maps(
    path: Path, maps: Mapping[str, NDArray], unit: str, cards: Mapping[str, Any]
) -> None:
    """RING maps under their names, with UNSEEN for NaN."""
    columns = [
        fits.Column(name, "E", unit, array=np.nan_to_num(values.astype(np.float32), nan=UNSEEN))
        for name, values in maps.items()
    ]
    table: Any = fits.BinTableHDU.from_columns(columns)
    pixels = len(table.data)
    table.header.update(PIXTYPE="HEALPIX", ORDERING="RING", NSIDE=math.isqrt(pixels // 12))
    table.header.update(FIRSTPIX=0, LASTPIX=pixels - 1, INDXSCHM="IMPLICIT", **cards)
    with atomically(path) as temporary, temporary.open("wb") as stream:
        table.writeto(stream)
