"""Finding a table's column, and taking its cells as numbers in a known unit."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from astropy.coordinates import Angle
from astropy.table import Table
from astropy.units import Unit
from numpy.typing import NDArray

from urfield.errors import InputError, suggestion
from urfield.survey.tables import LAYOUT_REMEDY

# Compared as text, because astropy reads the h of Mpc/h as an hour.
_SPELLINGS = {
    "deg": {"deg", "degree", "degrees", "d:m:s"},
    "rad": {"rad", "radian", "radians"},
    "hourangle": {"hourangle", "h", "hr", "hour", "hours", "h:m:s"},
    "km/s": {"km/s", "kms-1", "km/sec"},
    "Mpc/h": {"mpc/h", "mpch-1", "h-1mpc", "mpc/littleh", "cmpc/h"},
    "1": {"1", "-", "---", "none", "dimensionless", "redshift"},
}
_BRACKETS = re.compile(r"\s*[\[(]([^\[\]]*)[\])]\s*$")
_BLANKS = {"", "-", "--", "na", "n/a", "#n/a", "null", "none"}
_SEXAGESIMAL = re.compile(r"[+-]?\d+[ :hd°]+\d[\d .:ms'\"]*")


def named(table: Table, name: str) -> list[str]:
    """The columns called `name`, give or take case, spaces around it and a bracketed unit."""
    wanted = name.strip().casefold()
    return [
        found
        for found in table.colnames
        if wanted in (found.strip().casefold(), _BRACKETS.sub("", found).strip().casefold())
    ]


def find_column(table: Table, key: str | int) -> str:
    """The exact name of the column that a name or a 0-based position stands for."""
    if isinstance(key, list | tuple):
        raise InputError(f"Only `weight` takes several columns. Choose one of {list(key)}.")
    names = table.colnames
    matches = [key] if isinstance(key, str) and key in names else named(table, str(key))
    if isinstance(key, str) and matches:
        if len(matches) > 1:
            raise InputError(f"'{key}' could be any of the columns {matches}. Spell it exactly.")
        return matches[0]
    if str(key).isdecimal() and int(key) < len(names):
        return names[int(key)]
    raise InputError(
        f"There is no column {key!r} among the {len(names)} read. {suggestion(str(key), names)} "
        f"{LAYOUT_REMEDY}"
    )


def stated_unit(table: Table, name: str) -> str | None:
    """The unit in the column's metadata, or else in brackets at the end of its name."""
    column: Any = table[name]
    if stated := str(getattr(column, "unit", None) or ""):
        return _known_spelling(stated) or stated
    if brackets := _BRACKETS.search(name):
        # Brackets also hold things that are not units, as in "RA (J2000)" and "x(17)".
        parsed: Any = Unit(brackets[1], parse_strict="silent")  # pyright: ignore[reportCallIssue]
        is_unit = parsed.is_equivalent(("deg", "m", "m/s"))
        return _known_spelling(brackets[1]) or (brackets[1] if is_unit else None)
    return None


def numbers(
    table: Table, name: str, unit: str | None, *, sexagesimal: bool = False
) -> NDArray[np.float64]:
    """A column that must be in `unit`, if given. Empty or infinite cells are NaN."""
    if unit is not None and (stated := stated_unit(table, name)) not in (None, unit):
        remedy = (
            "Set `angle_unit` to match" if unit in ("deg", "rad", "hourangle") else "Convert it"
        )
        raise InputError(
            f"Column '{name}' is labelled {stated}, but its role needs "
            f"{'a pure number' if unit == '1' else unit}. {remedy}, or choose another column. "
            f'If the label is wrong, correct it under `read`: {{units: {{"{name}": "{unit}"}}}}.'
        )
    cells = np.asarray(table[name])
    if cells.ndim != 1:
        raise InputError(f"Column '{name}' holds {cells.shape[1:]} values a row. It must hold one.")
    filled = ~np.broadcast_to(getattr(table[name], "mask", False), cells.shape)
    values = np.full(len(cells), np.nan)
    try:
        rows = slice(None) if filled.all() else filled
        values[rows] = cells[rows].astype(np.float64)
    except TypeError, ValueError:
        parse = (lambda text: Angle(text, unit).value) if sexagesimal else float
        for row in np.flatnonzero(filled).tolist():
            values[row] = _parse_cell(str(cells[row : row + 1].astype(str)[0]), parse, name, row)
    values[np.isinf(values)] = np.nan
    return values


def _known_spelling(unit: str) -> str | None:
    plain = re.sub(r"[\s^*.{}()\"]", "", unit).casefold()
    return next((known for known, spellings in _SPELLINGS.items() if plain in spellings), None)


def _parse_cell(text: str, parse: Callable[[str], Any], name: str, row: int) -> float:
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if text.casefold() in _BLANKS:
        return np.nan
    try:
        return float(parse(text))
    except ValueError as error:
        if re.fullmatch(r"[+-]?[\d.]*,[\d,.]+([eE][+-]?\d+)?", text):
            remedy = "Save the file with decimal points and without thousands separators."
        elif _SEXAGESIMAL.fullmatch(text) and parse is float:
            remedy = (
                "For sexagesimal angles, with the longitude in hours, set `angle_unit: hourangle`; "
                "otherwise convert them to decimal degrees."
            )
        else:
            remedy = (
                "Correct it, or have such rows dropped under `read`: "
                f'{{fill_values: [["{text}", "0"]]}}.'
            )
            if row == 0:
                remedy += f" {LAYOUT_REMEDY}"
        raise InputError(
            f"Column '{name}', data row {row + 1}: '{text}' is not a number. {remedy}"
        ) from error
