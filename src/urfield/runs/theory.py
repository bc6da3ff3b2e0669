"""Inflation and causal structure, from names, files or the user's own objects."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from urfield.cosmology import (
    CausalStructure,
    Cosmology,
    Inflation,
    Potential,
    named_potential,
    solve_inflation,
)
from urfield.cosmology.inflation import EFOLDS
from urfield.cosmology.primordial import PLANCK_AMPLITUDE
from urfield.errors import InputError
from urfield.runs.config import _describe, _read_yaml
from urfield.runs.cosmology_schema import CosmologyConfig, InflationConfig

_USUAL_INFLATION = InflationConfig(potential="starobinsky")


def inflation(
    potential: str | Potential,
    efolds: float = EFOLDS,
    *,
    A_s: float | None = PLANCK_AMPLITUDE,
    parameters: Mapping[str, float] | None = None,
) -> Inflation:
    """Slow roll and the Mukhanov-Sasaki spectra, for a named potential or the user's own.

    k = 0.05 /Mpc crosses the horizon `efolds` before the end. The potential is scaled to give
    `A_s` there, unless that is None.
    """
    if isinstance(potential, str):
        potential = named_potential(potential, **parameters or {})
    elif not isinstance(potential, Potential):
        raise InputError("Wrap your function, as in Potential(function, start=5.0).")
    elif parameters:
        raise InputError("`parameters` is for named potentials. Put the values in your function.")
    return solve_inflation(potential, efolds, A_s)


def causal_structure(
    cosmology: Cosmology | Mapping[str, Any] | str | os.PathLike[str] = "planck2018",
    inflation: Inflation | None = None,
) -> CausalStructure:
    """The horizons of a cosmology, given as such, by name, as its section or in a YAML file.

    `inflation` is by default the cosmology's own, or else Starobinsky's with 55 e-folds.
    """
    section = _section(cosmology)
    model = inflation or (section.inflation or _USUAL_INFLATION).solve()
    return CausalStructure(section.build(), model)


def _section(given: Any) -> CosmologyConfig:
    """Only this section is read, so that a galaxy's and a CMB's configuration both serve."""
    where, folder = "cosmology", Path()
    if isinstance(given, os.PathLike) or (isinstance(given, str) and not given.isalnum()):
        path = Path(given).expanduser()
        given, where, folder = _read_yaml(path).get("cosmology"), f"{path}: cosmology", path.parent
    try:
        return CosmologyConfig.model_validate(given, context={"folder": folder})
    except ValidationError as error:
        key, text = _describe(error.errors()[0])
        raise InputError(f"{where}{'.' * bool(key)}{key}: {text}") from None
