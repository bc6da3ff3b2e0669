"""The configuration: every key, its type and its default."""

import dataclasses
import hashlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from urfield import lss
from urfield.cosmology import Cosmology, named_cosmology
from urfield.errors import suggestion
from urfield.fields.kernels import KERNELS
from urfield.runs import models
from urfield.stats.priors import AbstractPrior, LogUniform, Normal, Uniform

_PRIORS = {"uniform": Uniform, "log_uniform": LogUniform, "normal": Normal}


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder = Path((info.context or {}).get("folder", "."))
    return (folder / path.expanduser()).resolve()


File = Annotated[Path, AfterValidator(_beside_file)]


def _two(value: Any) -> Any:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise ValueError(f"This must be two numbers, [low, high], not {value!r}.")
    return value


Pair = Annotated[tuple[float, float], BeforeValidator(_two)]


class Arrays:
    """A table, or a mapping of arrays, given from Python in place of a file."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __str__(self) -> str:
        digest = hashlib.sha256()
        for name in list(self.table.keys()):
            column = np.asarray(self.table[name])
            column = column.astype(str) if column.dtype == object else column
            unit = getattr(self.table[name], "unit", None)
            digest.update(f"{name} {column.shape} {unit}".encode() + column.tobytes())
        return f"arrays from Python, sha256 {digest.hexdigest()}"


def _file_or_arrays(value: Any, info: ValidationInfo) -> Path | Arrays:
    if isinstance(value, str | os.PathLike):
        return _beside_file(Path(value), info)
    if not hasattr(value, "keys"):
        raise ValueError("This must be the path of a file or, from Python, a table of arrays.")
    return Arrays(value)


Source = Annotated[Path | Arrays, PlainValidator(_file_or_arrays)]


def _one_of(names: Collection[str], own: type | tuple[()] = ()) -> PlainValidator:
    """Accepts a known name or, from Python, the user's own model."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, own) or (isinstance(value, str) and value in names):
            return value
        if (info.context or {}).get("stored"):
            return value  # the description of a model that came from Python
        raise ValueError(f"'{value}' is not known. {suggestion(str(value), names)}")

    return PlainValidator(validate)


def _prior(value: Any) -> AbstractPrior | float:
    remedy = (
        f"Give a number to hold it at, or {{KIND: [a, b]}} with KIND among {', '.join(_PRIORS)}."
    )
    kind, numbers = (None, value)
    if isinstance(value, Mapping) and len(value) == 1:
        ((kind, numbers),) = value.items()
        if kind not in _PRIORS:
            raise ValueError(f"'{kind}' is not a prior. {suggestion(str(kind), _PRIORS)}")
    try:
        numbers = np.asarray(numbers, float)
    except (TypeError, ValueError):
        raise ValueError(remedy) from None
    if (
        numbers.shape != ((2,) if kind else ())
        or not np.isfinite(numbers).all()
        or isinstance(value, bool)
    ):
        raise ValueError(remedy)
    return _PRIORS[kind](*numbers.tolist()) if kind else float(numbers)


def prior_as_data(prior: AbstractPrior) -> dict[str, list[float]]:
    """A prior as the configuration writes it."""
    kind = next(name for name, kind in _PRIORS.items() if isinstance(prior, kind))
    return {kind: [prior.mean, prior.sd] if isinstance(prior, Normal) else [prior.low, prior.high]}


Priors = dict[str, Annotated[AbstractPrior | float, PlainValidator(_prior)]]
Name = Annotated[str, BeforeValidator(str), Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"Unknown key '{key}'. {suggestion(str(key), cls.model_fields)}")
            if isinstance(given[key], bool) and cls.model_fields[key].annotation != bool | None:
                raise ValueError(f"'{key}' is not a switch: it takes no true, false, yes or no.")
        # A key with nothing under it, as when its lines are commented out, keeps its default.
        return {key: value for key, value in given.items() if value is not None}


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

    def build(self) -> Cosmology:
        return Cosmology(**self.model_dump(exclude={"power_spectrum"}))

    @model_validator(mode="after")
    def _physical(self) -> Self:
        self.build()
        return self


class GridConfig(Section):
    cell: PositiveFloat
    box: float | list[float] | None = None


class ModelConfig(Section):
    gravity: Annotated[str | lss.AbstractGravity, _one_of(models.GRAVITY, lss.AbstractGravity)] = (
        "2lpt"
    )
    redshift: float = Field(0.0, ge=0, le=1000)
    # Nearest-grid-point assignment has no gradient, so it cannot be sampled.
    kernel: Annotated[str, _one_of([name for name in KERNELS if name != "ngp"])] = "tsc"
    # Whole numbers only: any other lattice would print a checkerboard on the density.
    particles: int = Field(1, ge=1, le=4)


class CatalogConfig(Section):
    path: Source
    columns: dict[str, StrictInt | str]
    rest_frame: Literal["heliocentric", "cmb"] | None = None
    angle_unit: Literal["deg", "rad", "hourangle"] = "deg"
    read: dict[str, Any] = Field(default_factory=dict)


class RadialConfig(Section):
    distance: list[float]
    density: list[float]


def _radial(value: Any) -> str | RadialConfig:
    if not isinstance(value, str):
        return RadialConfig.model_validate(value)
    if value not in ("fit", "uniform"):
        raise ValueError(
            f"'{value}' is none of fit, uniform or {{distance: [...], density: [...]}}."
        )
    return value


class SelectionConfig(Section):
    distance: Pair
    radial: Annotated[str | RadialConfig, PlainValidator(_radial)] = "fit"
    exclude: list[dict[str, Pair]] = Field(default_factory=list)


class TracerConfig(Section):
    catalog: CatalogConfig | None = None
    counts: Source | None = None
    selection: SelectionConfig | None = None
    bias: Annotated[str | lss.AbstractBias, _one_of(models.BIAS, lss.AbstractBias)] = "power_law"
    likelihood: Annotated[
        str | lss.AbstractLikelihood, _one_of(models.LIKELIHOOD, lss.AbstractLikelihood)
    ] = "negative_binomial"
    redshift_space: bool | None = Field(default=None, validate_default=True)
    parameters: Priors = Field(default_factory=dict)

    @field_validator("redshift_space")
    @classmethod
    def _if_placed_by_redshift(cls, given: bool | None, info: ValidationInfo) -> bool:
        roles = set(catalog.columns) if (catalog := info.data.get("catalog")) else set()
        return bool(roles & {"z", "cz"} and "x" not in roles) if given is None else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.redshift_space and self.selection is None:
            raise ValueError(
                "Redshift space needs an observer. Give the survey's `selection`, with at least "
                "its `distance`; a periodic box is in real space."
            )
        if self.catalog is not None and self.counts is not None:
            raise ValueError("Give the data as `catalog` or as `counts`, not both.")
        return self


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
    tracers: dict[Name, TracerConfig] = Field(min_length=1)
    truth: TruthConfig = Field(default_factory=TruthConfig)
    sampler: SamplerConfig = Field(default_factory=lambda: SamplerConfig.model_validate({}))

    _source: str = PrivateAttr("The configuration")

    def model_post_init(self, context: Any) -> None:
        self._source = (context or {}).get("source", self._source)

    @property
    def source(self) -> str:
        """What messages call it: its file, if it has one."""
        return self._source

    @field_validator("cosmology", mode="before")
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

    def priors(self) -> dict[str, AbstractPrior | float]:
        """Every prior and fixed value that the user chose, under the parameter's full name."""
        return self.parameters | {
            f"{name}.{key}": prior
            for name, tracer in self.tracers.items()
            for key, prior in tracer.parameters.items()
        }
