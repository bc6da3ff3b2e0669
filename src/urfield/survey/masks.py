"""Reading a HEALPix map of completeness, and checking that it belongs to the galaxies."""

import dataclasses
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from astropy.table import Table
from astropy_healpix import HEALPix
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.survey.catalog import Catalog
from urfield.survey.columns import find_column, named
from urfield.survey.frames import Frame
from urfield.survey.selection import Selection
from urfield.survey.sky_map import SkyMap
from urfield.survey.tables import NO_OPTIONS, Source, open_table

MOST_OUTSIDE = 0.05

# The words of each header key, and what the configuration calls them.
_FRAMES: dict[str, Frame] = {
    **dict.fromkeys(["C", "Q", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5", "CEL"], "equatorial"),
    **dict.fromkeys(["G", "GALACTIC", "GAL"], "galactic"),
    **dict.fromkeys(["E", "ECLIPTIC"], "ecliptic"),
}
_ORDERINGS = {"RING": "ring", "NESTED": "nested", "NEST": "nested"}
# HEALPix's UNSEEN is -1.6375e30.
_UNSEEN_BELOW = -1e30
# A map of systematic trends scatters about one. Percentages and exposures go far higher.
_HIGHEST = 2.0
_FINEST_NSIDE = 2048


def read_mask(
    source: Source,
    *,
    frame: Frame | None = None,
    ordering: str | None = None,
    column: str | int | None = None,
    read: Mapping[str, Any] = NO_OPTIONS,
) -> SkyMap:
    """The completeness in a HEALPix table, of the whole sky or of listed pixels.

    `frame` and `ordering` (ring or nested) stand in for a missing COORDSYS and ORDERING. Pixels
    that are UNSEEN, NaN or not listed are unobserved. Maps above Nside 2048 are averaged down.
    """
    with open_table(source, read) as table:
        header: Any = table.meta
        frame = _stated(header, "COORDSYS", _FRAMES, "frame", frame)
        ordering = _stated(header, "ORDERING", _ORDERINGS, "ordering", ordering)
        indices = named(table, "PIXEL")
        if str(header.get("INDXSCHM", "")).strip().upper() == "EXPLICIT":
            indices = indices or table.colnames[:1]
        values = _completeness(table, column, indices)
        nside = _nside(header, values.size, listed=bool(indices))
        pixels = np.flatnonzero(values)
        values = values[pixels]
        if indices:
            pixels = _listed(np.asarray(table[indices[0]]).ravel(), nside)[pixels]
        if ordering == "ring":
            pixels = np.asarray(HEALPix(nside).ring_to_nested(pixels))
        merged = max(nside // _FINEST_NSIDE, 1) ** 2
        sums = np.bincount(pixels // merged, values / merged, 12 * nside**2 // merged)
        return SkyMap(sums.astype(np.float32), frame or "equatorial")


def require_inside(catalog: Catalog, selection: Selection, most: float = MOST_OUTSIDE) -> None:
    """Stop if more than the share `most` of the galaxies in range lie outside `selection.sky`."""
    if (sky := selection.sky) is None:
        return
    in_range = catalog.without(dataclasses.replace(selection, sky=None).cuts(catalog.positions))
    outside = sky.outside(in_range.positions)
    if outside.sum() <= most * outside.size:
        return
    remedy = "Check that they describe the same survey."
    for frame in () if sky.sampled else get_args(Frame):
        share = dataclasses.replace(sky, frame=frame).outside(in_range.positions).mean()
        if share < outside.mean() / 2:
            remedy = f"With `frame: {frame}` only {share:.1%} would."
    raise InputError(
        f"{outside.sum():,} of {outside.size:,} galaxies ({outside.mean():.1%}) lie outside the "
        f"{'randoms' if sky.sampled else 'mask'}. {remedy} If they are meant to be cut, raise "
        f"`selection.max_outside` from {most:g}."
    )


def _stated(
    header: Mapping[str, Any], card: str, words: Mapping[str, str], key: str, given: str | None
) -> Any:
    """What the header's `card` says, or else what the user gave for `key`."""
    word = str(header.get(card) or "").strip()
    found, choices = words.get(word.upper()), list(dict.fromkeys(words.values()))
    if card == "ORDERING" and word and found is None:
        raise InputError(f"Its ORDERING is {word}. Convert it to a RING or NESTED map.")
    if found and given and found != given:
        raise InputError(
            f"Its header has {card} = {word}, but `{key}` is {given}. Remove `{key}`, or correct "
            "the header."
        )
    if (found or given) not in choices:
        raise InputError(
            f"Its header has no {'known ' if word else ''}{card}. Give the mask as "
            f"{{path: ..., {key}: ...}}, with one of {', '.join(choices)}."
        )
    return found or given


def _completeness(
    table: Table, column: str | int | None, indices: list[str]
) -> NDArray[np.float32]:
    candidates = [name for name in table.colnames if name not in indices]
    if column is None and len(candidates) != 1:
        raise InputError(f"Say which of {candidates} is the completeness, with `column`.")
    name = candidates[0] if column is None else find_column(table, column)
    cells: Any = np.ma.asarray(table[name])
    if cells.dtype.kind not in "fiub":
        raise InputError(f"Column '{name}' must hold numbers.")
    values = np.nan_to_num(np.ma.filled(cells.astype(np.float32), 0).ravel(), copy=False)
    values[values < _UNSEEN_BELOW] = 0
    if values.size and (values.min() < 0 or values.max() > _HIGHEST):
        raise InputError(
            f"Column '{name}' runs from {values.min():g} to {values.max():g}, but a completeness "
            "runs from 0 to about 1. Rescale it, and mark unobserved pixels with 0 or UNSEEN."
        )
    return values


def _nside(header: Mapping[str, Any], size: int, *, listed: bool) -> int:
    if listed and not isinstance(header.get("NSIDE"), int):
        raise InputError("A list of pixels needs NSIDE in its header.")
    nside = int(header.get("NSIDE") or round(np.sqrt(size / 12)))
    if nside < 1 or nside & (nside - 1) or not (listed or size == 12 * nside**2):
        raise InputError(
            f"It has {size:,} values and Nside {nside}. A HEALPix map needs an Nside that is a "
            "power of two, and either 12 Nside^2 values or a PIXEL column."
        )
    return nside


def _listed(pixels: NDArray[Any], nside: int) -> NDArray[np.int64]:
    whole = pixels.dtype.kind in "iu" and ((pixels >= 0) & (pixels < 12 * nside**2)).all()
    if not whole or len(np.unique(pixels)) < len(pixels):
        raise InputError(
            f"Its pixels must be whole numbers from 0 to {12 * nside**2 - 1}, each listed once. "
            "Check NSIDE."
        )
    return pixels.astype(np.int64)
