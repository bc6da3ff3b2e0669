"""The keys that describe a tracer's data and how they were selected."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PlainValidator,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from urfield.runs.sections import Pair, Section, Source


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


class TracerData(Section):
    catalog: CatalogConfig | None = None
    counts: Source | None = None
    selection: SelectionConfig | None = None
    redshift_space: bool | None = Field(default=None, validate_default=True)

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


def split_tracers(given: Any) -> Any:
    """The `tracers` section as written, with one entry for each tracer."""
    return given
