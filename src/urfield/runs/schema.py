"""The whole configuration, and the rules that bind its sections together."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from urfield.lss.sight import FARTHEST
from urfield.runs.cosmology_schema import CosmologyConfig
from urfield.runs.luminosity_bins import split_tracers
from urfield.runs.model_schema import GridConfig, ModelConfig
from urfield.runs.sampler_schema import SamplerConfig
from urfield.runs.sections import Document, Name, Priors, Section, Source
from urfield.runs.tracer_schema import TracerConfig, with_defaults
from urfield.stats.priors import AbstractPrior

_COSMOLOGICAL = ("alpha", "sigma8", "Omega_m", "h", "n_s")
# In Mpc/h. Over this distance the growth factor changes by 5%.
_DEEP_SURVEY = 300


class TruthConfig(BaseModel):
    """Each parameter's value, under its full name or under its tracer's; and these."""

    model_config = Section.model_config | ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float] = Field(init=False)  # pyright: ignore[reportIncompatibleVariableOverride]
    fields: Source | None = None
    """An HDF5 file of the true `white_noise`, `initial` and `final` fields, for the report. `mock`
    fills it in.
    """
    cutoff: PositiveFloat | None = None
    """At least `grid.cutoff`. An EFT mock is drawn with it, so that its data hold the effect of
    modes that the analysis leaves out.
    """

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


class Config(Document):
    cosmology: CosmologyConfig
    """The fiducial cosmology."""
    grid: GridConfig
    """The box and its resolution."""
    model: ModelConfig = Field(default_factory=lambda: ModelConfig.model_validate({}))
    """The matter's model."""
    parameters: Priors = Field(default_factory=dict)
    """Priors and held values for what the tracers share, such as `alpha`."""
    tracers: Annotated[dict[Name, TracerConfig], BeforeValidator(split_tracers)] = Field(
        min_length=1
    )
    """One or more, each under a name of any text. All have a `selection`, or none does."""
    truth: TruthConfig = Field(default_factory=TruthConfig)
    """What `mock` draws from, and what `summary` prints beside the estimates."""
    sampler: SamplerConfig = Field(default_factory=lambda: SamplerConfig.model_validate({}))
    """The chains, and when they stop."""

    @model_validator(mode="before")
    @classmethod
    def _of_galaxies(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and "map" in given and "tracers" not in given:
            raise ValueError("This describes a map of the CMB. Use one of `urfield cmb --help`.")
        return given

    @field_validator("tracers", mode="before")
    @classmethod
    def _defaults(cls, given: Any, info: ValidationInfo) -> Any:
        cutoff = "grid" in info.data and info.data["grid"].cutoff is not None
        if not isinstance(given, Mapping):
            return given
        free = "model" in info.data and info.data["model"].initial_conditions is None
        priors = info.data.get("parameters", {})
        measuring = any(isinstance(priors.get(name), AbstractPrior) for name in _COSMOLOGICAL)
        measuring |= free and info.data["model"].power_bands is not None
        # Free initial conditions bend to make up for the missing third order, and so bias those.
        expansion = "lagrangian3" if free and measuring else "lagrangian2"
        return {name: with_defaults(tracer, cutoff, expansion) for name, tracer in given.items()}

    @model_validator(mode="after")
    def _gravity_to_match(self) -> Self:
        third = any(tracer.bias in ("lagrangian3", "eulerian3") for tracer in self.tracers.values())
        if third and "gravity" not in self.model.model_fields_set:
            vars(self)["model"] = self.model.model_copy(update={"gravity": "3lpt"})
        return self

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        counts = [name for name, tracer in self.tracers.items() if not tracer.band_limited]
        if counts and (self.grid.cutoff or len(counts) < len(self.tracers)):
            raise ValueError(
                f"tracers.{counts[0]} is counted in cells, which needs `grid.cell`, no `cutoff` "
                "and no tracer with the likelihood eft. Change those, or give it that likelihood."
            )
        masked = [name for name, tracer in self.tracers.items() if tracer.in_cells]
        if masked and (cutoff := self.grid.cutoff):
            raise ValueError(
                f"tracers.{masked[0]} has a mask, and then the EFT keeps every mode of its grid. "
                f"In place of `grid.cutoff`, give `grid.cell`: about {math.pi / cutoff:.3g} Mpc/h."
            )
        if 0 < len(masked) < len(self.tracers):
            raise ValueError(
                f"tracers.{masked[0]} has a `selection` or `counts`, so every tracer needs one."
            )
        if self.model.gravity == "lognormal" and not counts:
            raise ValueError("model.gravity: The EFT takes linear, 1lpt, 2lpt, 3lpt or pm.")
        if self.model.light_cone and not self.depth:
            raise ValueError("model.light_cone: It needs an observer, and so a `selection`.")
        # Any other lattice would print a checkerboard on the density in cells.
        if counts and (self.model.particles or 1) % 1:
            raise ValueError("model.particles: Counts in cells need a whole number.")
        if self.truth.cutoff and not self.truth.cutoff >= (self.grid.cutoff or math.inf):
            raise ValueError("truth.cutoff: It must be at least `grid.cutoff`.")
        if self.sampler.method == "langevin" and self.model.initial_conditions is not None:
            raise ValueError("sampler.method: With `initial_conditions`, choose hmc or slice.")
        return self

    @model_validator(mode="after")
    def _within_reach(self) -> Self:
        errors = any(tracer.redshift_error for tracer in self.tracers.values())
        if self.depth > FARTHEST and (self.light_cone or errors or self.stretches):
            raise ValueError(
                f"A `selection.distance` ends at {self.depth:g} Mpc/h. The light cone, redshift "
                f"errors and the distances of another Omega_m are followed only to {FARTHEST:g}. "
                "End it there or, for a thin shell, give `model.redshift` and do without those."
            )
        return self

    @property
    def stretches(self) -> bool:
        """Whether some tracer's distances follow `parameters.Omega_m`."""
        return "Omega_m" in self.parameters and any(
            t.follows_distances for t in self.tracers.values()
        )

    @property
    def cutoff(self) -> float | None:
        """That of a band-limited model, which is infinite on a grid given by its `cell`."""
        band_limited = any(tracer.band_limited for tracer in self.tracers.values())
        return (self.grid.cutoff or math.inf) if band_limited else None

    @property
    def in_cells(self) -> bool:
        return any(tracer.in_cells for tracer in self.tracers.values())

    @property
    def depth(self) -> float:
        """The farthest distance of any selection, in Mpc/h; zero in a periodic box."""
        selections = (tracer.selection for tracer in self.tracers.values())
        return max(selection.distance[1] if selection else 0.0 for selection in selections)

    @property
    def light_cone(self) -> bool:
        """By default, for a deep survey that was given no one redshift."""
        usual = self.depth > _DEEP_SURVEY and self.model.redshift == 0
        return usual if self.model.light_cone is None else self.model.light_cone

    def priors(self) -> dict[str, AbstractPrior | float]:
        """Every prior and fixed value that the user chose, under the parameter's full name."""
        return self.parameters | {
            f"{name}.{key}": prior
            for name, tracer in self.tracers.items()
            for key, prior in tracer.parameters.items()
        }
