"""Inflation and causal structure, from names, files or the user's own objects."""

import os
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationInfo, field_validator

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
from urfield.runs.cmb.cosmology_schema import CmbCosmologyConfig
from urfield.runs.config import load_document
from urfield.runs.cosmology_schema import CosmologyConfig, InflationConfig

_USUAL_INFLATION = InflationConfig(potential="starobinsky")


class _AnyConfig(BaseModel):
    """The cosmology of a survey's configuration or, if there is a map, of a CMB one."""

    map: Any = None
    cosmology: CosmologyConfig

    @field_validator("cosmology", mode="before")
    @classmethod
    def _background(cls, given: Any, info: ValidationInfo) -> Any:
        if info.data["map"] is None:
            return given
        section = CmbCosmologyConfig.model_validate(given)
        shared = {key: value for key, value in section if key in CosmologyConfig.model_fields}
        # Without inflation the spectrum plays no part, and a CMB configuration may lack sigma8.
        return shared if section.inflation else shared | {"sigma8": 1.0}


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
    in_file = isinstance(cosmology, os.PathLike | str) and not str(cosmology).isalnum()
    source: Any = cosmology if in_file else {"cosmology": cosmology}
    section = load_document(_AnyConfig, source).cosmology
    model = inflation or (section.inflation or _USUAL_INFLATION).solve()
    return CausalStructure(section.build(), model)
