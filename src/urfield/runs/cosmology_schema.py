"""The `cosmology` section of a configuration."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    model_validator,
)

from urfield.cosmology import Cosmology, named_cosmology
from urfield.runs.sections import File, Section


class CosmologyConfig(Section):
    Omega_m: float
    Omega_b: float
    h: float
    n_s: float
    sigma8: float
    Omega_k: float = 0.0
    w0: float = -1.0
    wa: float = 0.0
    T_cmb: float = 2.7255
    power_spectrum: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        """A name, alone or as `name` beside the values to change."""
        if isinstance(given, Cosmology):
            return dataclasses.asdict(given)
        given = {"name": given} if isinstance(given, str) else given
        if not isinstance(given, Mapping) or "name" not in given:
            return given
        changes = {key: value for key, value in given.items() if key != "name"}
        return dataclasses.asdict(named_cosmology(str(given["name"]))) | changes

    def build(self) -> Cosmology:
        return Cosmology(**self.model_dump(exclude={"power_spectrum"}))

    @model_validator(mode="after")
    def _physical(self) -> Self:
        self.build()
        return self
