"""The kinds of value that any configuration is made of: sections, files and priors."""

import hashlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from urfield.errors import suggestion
from urfield.stats.priors import AbstractPrior, LogUniform, Normal, RootUniform, Uniform

_PRIORS = {
    "uniform": Uniform,
    "log_uniform": LogUniform,
    "root_uniform": RootUniform,
    "normal": Normal,
}
_SWITCHES = (bool, bool | None)


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder = Path((info.context or {}).get("folder", "."))
    return (folder / path.expanduser()).resolve()


File = Annotated[Path, AfterValidator(_beside_file)]


def _two(value: Any) -> Any:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise ValueError(f"This must be two numbers, [low, high], not {value!r}.")
    return value


Pair = Annotated[tuple[float, float], BeforeValidator(_two)]


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | np.ndarray) else [value]


Listed = BeforeValidator(listed)
"""One value may stand for a list of one."""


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


def one_of(names: Collection[str], own: type | tuple[()] = ()) -> PlainValidator:
    """Accepts a known name or, from Python, the user's own model."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, own) or (isinstance(value, str) and value in names):
            return value
        if (info.context or {}).get("stored"):
            return value  # the description of a model that came from Python
        raise ValueError(f"'{value}' is not known. {suggestion(str(value), names)}")

    return PlainValidator(validate, json_schema_input_type=cast(Any, Literal)[tuple(names)])


def read_prior(value: Any) -> AbstractPrior | float:
    remedy = (
        f"Give a number to hold it at, or {{KIND: [a, b]}} with KIND among {', '.join(_PRIORS)}."
    )
    kind, numbers, scaled = None, value, False
    if isinstance(value, Mapping) and len(shape := value.keys() - {"scaled"}) == 1:
        (kind,), scaled = shape, value.get("scaled", False)
        numbers = value[kind]
        if not isinstance(scaled, bool):
            raise ValueError(f"`scaled` takes true or false, not {scaled!r}.")
        if kind not in _PRIORS:
            raise ValueError(f"'{kind}' is not a prior. {suggestion(str(kind), _PRIORS)}")
    try:
        numbers = np.asarray(numbers, float)
    except TypeError, ValueError:
        raise ValueError(remedy) from None
    if (
        numbers.shape != ((2,) if kind else ())
        or not np.isfinite(numbers).all()
        or isinstance(value, bool)
    ):
        raise ValueError(remedy)
    return _PRIORS[kind](*numbers.tolist(), scaled=scaled) if kind else float(numbers)


def prior_as_data(prior: AbstractPrior) -> dict[str, Any]:
    """A prior as the configuration writes it."""
    kind = next(name for name, kind in _PRIORS.items() if isinstance(prior, kind))
    numbers = [prior.mean, prior.sd] if isinstance(prior, Normal) else [prior.low, prior.high]
    return {kind: numbers} | ({"scaled": True} if prior.scaled else {})


Priors = dict[str, Annotated[AbstractPrior | float, PlainValidator(read_prior)]]
Name = Annotated[str, BeforeValidator(str), Field(min_length=1)]


class Section(BaseModel):
    """Its docstring, and those under its fields, are the manual's reference for its keys."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"Unknown key '{key}'. {suggestion(str(key), cls.model_fields)}")
            if isinstance(given[key], bool) and cls.model_fields[key].annotation not in _SWITCHES:
                raise ValueError(f"'{key}' is not a switch: it takes no true, false, yes or no.")
        # A key with nothing under it, as when its lines are commented out, keeps its default.
        return {key: value for key, value in given.items() if value is not None}


class Document(Section):
    """A whole configuration."""

    _source: str = PrivateAttr("The configuration")

    def model_post_init(self, context: Any) -> None:
        self._source = (context or {}).get("source", self._source)

    @property
    def source(self) -> str:
        """What messages call it: its file, if it has one."""
        return self._source
