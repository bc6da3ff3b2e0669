"""The `grid` and `model` sections of the configuration."""

from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    Field,
    PlainValidator,
    PositiveFloat,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from urfield import lss
from urfield.fields.kernels import KERNELS
from urfield.runs import models
from urfield.runs.sections import Arrays, Section, Source, one_of


def _file_or_cube(value: Any, info: ValidationInfo) -> Path | Arrays:
    given = {"field": value} if hasattr(value, "ndim") else value
    if hasattr(given, "keys") and list(given.keys()) != ["field"]:
        raise ValueError("This must be the path of a file or, from Python, an array.")
    return TypeAdapter(Source, config=Section.model_config).validate_python(
        given, context=info.context
    )


Cube = Annotated[Path | Arrays, PlainValidator(_file_or_cube)]


def _bands(value: Any) -> int | list[float]:
    edges = np.asarray(value)
    if edges.dtype.kind == "i" and edges.ndim == 0:
        return int(edges)
    if edges.dtype.kind not in "if" or edges.ndim != 1 or not np.isfinite(edges).all():
        raise ValueError("This must be the number of bands, or a list of their edges in h/Mpc.")
    return edges.astype(float).tolist()


class GridConfig(Section):
    """Give one of `cell` and `cutoff`."""

    cell: PositiveFloat | None = None
    """The side of a cubic cell, in Mpc/h. The grid needs four or more a side."""
    cutoff: PositiveFloat | None = None
    """For the EFT in a periodic box, in h/Mpc. The model keeps the modes below it, on the smallest
    even grid that holds them.
    """
    box: float | list[float] | None = None
    """One side or three, in Mpc/h; with `cell`, each a whole number of cells. A periodic box needs
    it.
    Default: a survey's extent, padded.
    """

    @model_validator(mode="after")
    def _one_resolution(self) -> Self:
        if (self.cell is None) == (self.cutoff is None):
            raise ValueError("Give either `grid.cell`, in Mpc/h, or `grid.cutoff`, in h/Mpc.")
        return self


class ModelConfig(Section):
    gravity: Annotated[str | lss.AbstractGravity, one_of(models.GRAVITY, lss.AbstractGravity)] = (
        "2lpt"
    )
    """What turns the linear field into matter.
    Default: `2lpt`; with a bias of third order, `3lpt`.
    """
    redshift: float = Field(0.0, ge=0, le=1000)
    """The time of every tracer. On the light cone, that of the `initial` field alone."""
    # Nearest-grid-point assignment has no gradient, so it cannot be sampled.
    kernel: Annotated[str, one_of([name for name in KERNELS if name != "ngp"])] | None = None
    """The particles' assignment. Default: `tsc`; for the EFT, `mitchell`."""
    particles: float | None = Field(None, ge=1, le=4)
    """Particles along a cell's side. Counts need a whole number.
    Default: 1; for the EFT 1.5, or 2 at third order.
    """
    steps: int | None = Field(None, ge=1, le=1000)
    """The time steps of `pm`. Default: 10."""
    plain_force_mesh: int | None = Field(None, ge=1, le=4)
    """Gives `pm` the plain CIC force of other codes, on a mesh this many times as fine as the
    lattice.
    """
    light_cone: bool | None = None
    """Whether each distance is at the time that it is seen.
    Default: true for a survey beyond 300 Mpc/h, if `redshift` is 0.
    """
    real_space_bias: bool | None = None
    """For counts in redshift space, whether the bias acts before the matter moves there.
    Default: true.
    """
    power_bands: Annotated[int | list[float], PlainValidator(_bands)] | None = None
    """Up to 64 bands whose power is sampled: their edges in h/Mpc, or their number, which covers
    every mode.
    """
    initial_conditions: Cube | None = None
    """White noise of unit variance, laid out as a tracer's `field`. The field is held at it, and
    only parameters are sampled.
    """

    @property
    def particle_mesh(self) -> dict[str, int]:
        """The options given for `gravity: pm`."""
        return {key: value for key, value in self if key in ("steps", "plain_force_mesh") and value}

    @model_validator(mode="after")
    def _steps_need_a_mesh(self) -> Self:
        if self.gravity != "pm" and (stray := list(self.particle_mesh)):
            raise ValueError(f"`{stray[0]}` is for `gravity: pm`. Choose that, or remove it.")
        return self
