"""The configuration: every key, its type and its default."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    model_validator,
)

from urfield import lss
from urfield.fields.kernels import KERNELS
from urfield.runs import models
from urfield.runs.cosmology_schema import CosmologyConfig
from urfield.runs.sections import Name, Priors, Section, Source, one_of
from urfield.runs.survey_schema import TracerData, split_tracers
from urfield.stats.priors import AbstractPrior


class GridConfig(Section):
    cell: PositiveFloat
    box: float | list[float] | None = None


class ModelConfig(Section):
    gravity: Annotated[str | lss.AbstractGravity, one_of(models.GRAVITY, lss.AbstractGravity)] = (
        "2lpt"
    )
    redshift: float = Field(0.0, ge=0, le=1000)
    # Nearest-grid-point assignment has no gradient, so it cannot be sampled.
    kernel: Annotated[str, one_of([name for name in KERNELS if name != "ngp"])] = "tsc"
    # Whole numbers only: any other lattice would print a checkerboard on the density.
    particles: int = Field(1, ge=1, le=4)


class TracerConfig(TracerData):
    bias: Annotated[str | lss.AbstractBias, one_of(models.BIAS, lss.AbstractBias)] = "power_law"
    likelihood: Annotated[
        str | lss.AbstractLikelihood, one_of(models.LIKELIHOOD, lss.AbstractLikelihood)
    ] = "negative_binomial"
    parameters: Priors = Field(default_factory=dict)


class SamplerConfig(Section):
    chains: int = Field(2, ge=1, le=256)
    draws: PositiveInt | None = None
    target_ess: PositiveInt | None = None
    warmup: int = Field(150, ge=20)
    thin: PositiveInt = 4
    seed: int = Field(0, ge=0)
    target_acceptance: float = Field(0.75, gt=0.2, lt=1)
    max_gradients: int = Field(256, ge=2)
    precision: Literal["float32", "float64"] = "float32"


class TruthConfig(BaseModel):
    """Parameter values under their full names, and a mock's true fields."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)
    __pydantic_extra__: dict[str, float] = Field(init=False)  # pyright: ignore[reportIncompatibleVariableOverride]
    fields: Source | None = None

    @model_validator(mode="before")
    @classmethod
    def _full_names(cls, given: Any) -> Any:
        """A tracer's values may stand under its name, even if that is `fields`."""
        if not isinstance(given, Mapping):
            return given
        flat = {}
        for name, value in given.items():
            if isinstance(value, Mapping) and not (
                name == "fields" and any(map(np.ndim, value.values()))
            ):
                flat |= {f"{name}.{key}": inner for key, inner in value.items()}
            elif value is not None:
                flat[name] = value
        return flat

    def parameters(self) -> dict[str, float]:
        return dict(self.__pydantic_extra__)


class Config(Section):
    cosmology: CosmologyConfig
    grid: GridConfig
    model: ModelConfig = Field(default_factory=lambda: ModelConfig.model_validate({}))
    parameters: Priors = Field(default_factory=dict)
    tracers: Annotated[dict[Name, TracerConfig], BeforeValidator(split_tracers)] = Field(
        min_length=1
    )
    truth: TruthConfig = Field(default_factory=TruthConfig)
    sampler: SamplerConfig = Field(default_factory=lambda: SamplerConfig.model_validate({}))

    _source: str = PrivateAttr("The configuration")

    def model_post_init(self, context: Any) -> None:
        self._source = (context or {}).get("source", self._source)

    @property
    def source(self) -> str:
        """What messages call it: its file, if it has one."""
        return self._source

    def priors(self) -> dict[str, AbstractPrior | float]:
        """Every prior and fixed value that the user chose, under the parameter's full name."""
        return self.parameters | {
            f"{name}.{key}": prior
            for name, tracer in self.tracers.items()
            for key, prior in tracer.parameters.items()
        }
