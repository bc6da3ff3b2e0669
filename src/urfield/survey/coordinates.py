"""What a table's numbers mean: from angles and redshifts to comoving positions."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from urfield.cosmology import SPEED_OF_LIGHT, Cosmology, comoving_distance
from urfield.errors import InputError, suggestion
from urfield.survey.columns import find_column, numbers, stated_unit
from urfield.survey.frames import cmb_redshift, unit_vectors

RestFrame = Literal["heliocentric", "cmb"]

BOX_LAYOUT = ("x", "y", "z")
_ANGLES = (("ra", "dec"), ("l", "b"))
LAYOUTS = (
    *((*angles, radial) for angles in _ANGLES for radial in ("z", "cz", "distance")),
    BOX_LAYOUT,
)
LAYOUTS_IN_WORDS = "ra, dec or l, b, with one of z, cz and distance; or x, y, z"

# No galaxy is known beyond this, so larger values are placeholders or velocities.
_HIGHEST_REDSHIFT = 20.0
# The units of longitude and latitude under each `angle_unit`, and each unit in degrees.
_ANGLE_UNITS = {"deg": ("deg", "deg"), "rad": ("rad", "rad"), "hourangle": ("hourangle", "deg")}
_DEGREES = {"deg": 1.0, "rad": 180 / np.pi, "hourangle": 15.0}
_BATCH = 2**16


class Located(NamedTuple):
    """`positions` (rows, 3) in comoving Mpc/h, and the rows that cannot be a galaxy, by reason.

    A row with a fault has a NaN position, unless its only fault is to sit at the observer.
    """

    positions: NDArray[np.float64]
    sky: bool
    faults: dict[str, NDArray[np.bool_]]


def locate(
    table: Table,
    columns: Mapping[str, str | int],
    cosmology: Cosmology,
    rest_frame: RestFrame | None,
    angle_unit: str,
    default_distance: float | None = None,
) -> Located:
    """Place every row of the table, given the column that plays each role."""
    layout = _layout(columns, default_distance is not None)
    names = [find_column(table, columns[role]) for role in layout]
    if len(set(names)) < len(names):
        raise InputError(f"{', '.join(layout)} need different columns, not {names}.")
    if layout == BOX_LAYOUT:
        positions = np.stack([numbers(table, name, "Mpc/h") for name in names], axis=-1)
        missing = np.isnan(positions.sum(axis=-1))
        positions[missing] = np.nan
        return Located(positions, False, {"missing value": missing})

    longitude, latitude = _degrees(table, names[0], names[1], angle_unit)
    missing, off_sky = np.isnan(longitude + latitude), _off_sky(longitude, latitude)
    # In batches, and then scaled in place, so that ten million rows need little spare memory.
    directions = np.empty((len(table), 3))
    for start in range(0, len(table), _BATCH):
        rows = slice(start, start + _BATCH)
        directions[rows] = unit_vectors(longitude[rows], latitude[rows], galactic=layout[0] == "l")
    del longitude, latitude
    if len(layout) == 2:
        radial = distance = np.full(len(table), default_distance, float)
        radial_faults = {}
    elif layout[2] == "distance":
        radial = distance = numbers(table, names[2], "Mpc/h")
        if _typical(distance) < 1 and stated_unit(table, names[2]) is None:
            raise InputError(
                f"Column '{names[2]}' has a median of {_typical(distance):g}, too small for a "
                "distance in Mpc/h. If it is a redshift, give it the role `z`."
            )
        radial_faults = {"distance not positive": distance <= 0}
    else:
        radial = redshifts(table, names[2], layout[2])
        redshift = _in_cmb_frame(radial, directions, rest_frame)
        radial_faults = {
            "redshift not positive": redshift <= 0,
            f"redshift above {_HIGHEST_REDSHIFT:g}": redshift > _HIGHEST_REDSHIFT,
        }
        usable = (redshift >= 0) & (redshift <= _HIGHEST_REDSHIFT)
        distance = np.full(len(table), np.nan)
        distance[usable] = comoving_distance(cosmology, redshift[usable])
    missing |= np.isnan(radial)
    directions *= np.where((distance >= 0) & ~off_sky & ~missing, distance, np.nan)[:, None]
    faults = {"missing value": missing, "angle out of range": off_sky, **radial_faults}
    return Located(directions, True, faults)


def check_roles(columns: Iterable[str], others: Iterable[str] = ()) -> None:
    """Refuse roles that are neither those of a position nor among `others`."""
    known = dict.fromkeys([*(role for layout in LAYOUTS for role in layout), *others])
    for role in columns:
        if role not in known:
            raise InputError(f"'{role}' is not a role of a column. {suggestion(str(role), known)}")


def _layout(columns: Mapping[str, str | int], angles_suffice: bool) -> tuple[str, ...]:
    check_roles(columns)
    for layout in (*LAYOUTS, *(_ANGLES if angles_suffice else ())):
        if set(layout) == set(columns):
            return layout
    raise InputError(f"`columns` gives {list(columns)}, but needs {LAYOUTS_IN_WORDS}.")


def _off_sky(longitude: NDArray[np.float64], latitude: NDArray[np.float64]) -> NDArray[np.bool_]:
    # The slack lets pi / 2 and 2 pi through when they were rounded to float32.
    return (np.abs(longitude) > 360.0001) | (np.abs(latitude) > 90.0001)


def _degrees(
    table: Table, longitude_name: str, latitude_name: str, angle_unit: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    if angle_unit not in _ANGLE_UNITS:
        raise InputError(
            f"`angle_unit` cannot be '{angle_unit}'. {suggestion(angle_unit, _ANGLE_UNITS)}"
        )
    names = (longitude_name, latitude_name)
    longitude, latitude = (
        numbers(table, name, unit, sexagesimal=angle_unit == "hourangle") * _DEGREES[unit]
        for name, unit in zip(names, _ANGLE_UNITS[angle_unit], strict=True)
    )
    both = ~np.isnan(longitude + latitude)
    _check_range(longitude[both], latitude[both], names, angle_unit)
    if angle_unit == "deg" and stated_unit(table, longitude_name) is None:
        on_sky = both & ~_off_sky(longitude, latitude)
        _check_degrees(longitude[on_sky], latitude[on_sky], names)
    return longitude, latitude


def _check_range(
    longitude: NDArray[np.float64], latitude: NDArray[np.float64], names: tuple[str, str], unit: str
) -> None:
    """A few impossible angles are bad rows; more mean that the columns are misdescribed."""
    impossible = _off_sky(longitude, latitude).sum()
    if impossible > _off_sky(latitude, longitude).sum():
        remedy = "Longitude and latitude look swapped: exchange them in `columns`."
    elif impossible > max(1, 0.01 * len(latitude)):
        remedy = "Check `angle_unit` and `columns`, and remove rows that hold placeholders."
    else:
        return
    raise InputError(
        f"With `angle_unit: {unit}`, {impossible} of {len(latitude)} rows are off the sky: "
        f"longitude '{names[0]}' spans {longitude.min():g} to {longitude.max():g} degrees, and "
        f"latitude '{names[1]}' {latitude.min():g} to {latitude.max():g}. {remedy}"
    )


def _check_degrees(
    longitude: NDArray[np.float64], latitude: NDArray[np.float64], names: tuple[str, str]
) -> None:
    """Radians and hours are valid as degrees too, but crowd into one corner of the sky."""
    # Whole numbers, or none at all, are not measurements in another unit.
    if not np.any(longitude % 1):
        return
    if np.abs(longitude).max() < 6.284 and np.abs(latitude).max() < 1.571:
        looks, unit = "radians", "rad"
    elif longitude.min() >= 0 and longitude.max() <= 24 and np.ptp(latitude) > 60:
        looks, unit = "hours of longitude", "hourangle"
    else:
        return
    raise InputError(
        f"'{names[0]}' stays within {np.abs(longitude).max():.3g} and '{names[1]}' within "
        f"{np.abs(latitude).max():.3g}, which looks like {looks}. If so, set `angle_unit: {unit}` "
        f"or convert to degrees. If these are degrees, name the column '{names[0]}[deg]', or say "
        f'so under `read`: {{units: {{"{names[0]}": deg}}}}.'
    )


def _typical(values: NDArray[np.float64]) -> float:
    """The median of the positive values, which ignores placeholders like -9, 0 and a rare 9999."""
    positive = values[values > 0]
    return float(np.median(positive)) if positive.size else np.nan


def redshifts(table: Table, name: str, role: str) -> NDArray[np.float64]:
    """The column that plays the role `z` or `cz`, as z."""
    values = numbers(table, name, "1" if role == "z" else "km/s")
    typical = _typical(values)
    if role == "z" and typical > _HIGHEST_REDSHIFT:
        raise InputError(
            f"Column '{name}' has a median of {typical:g}, too large for the redshift z. "
            "Give it the role `cz` if it is in km/s, or `distance` if it is in Mpc/h."
        )
    if role == "cz" and typical < _HIGHEST_REDSHIFT:
        raise InputError(
            f"Column '{name}' has a median of {typical:g}, too small for cz in km/s. "
            "If it is a redshift, give it the role `z`."
        )
    return values if role == "z" else values / SPEED_OF_LIGHT


def _in_cmb_frame(
    redshift: NDArray[np.float64], directions: NDArray[np.float64], rest_frame: RestFrame | None
) -> NDArray[np.float64]:
    if rest_frame not in ("heliocentric", "cmb"):
        raise InputError(
            "Redshifts need `rest_frame: heliocentric` or `rest_frame: cmb`. There is no default, "
            "because the wrong one moves galaxies by up to 3.7 Mpc/h."
        )
    return cmb_redshift(redshift, directions) if rest_frame == "heliocentric" else redshift
