"""Reading a configuration, and writing it out again as plain data."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np
import yaml
from pydantic import BaseModel, ValidationError

from urfield.errors import InputError
from urfield.runs.files import checksum
from urfield.runs.own_models import describe_model
from urfield.runs.schema import Config
from urfield.runs.sections import Document, prior_as_data
from urfield.stats.priors import AbstractPrior

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | Config


class _Loader(yaml.SafeLoader):
    """Keeps keys as typed (`no`, `007`), and refuses a repeated one, which PyYAML would drop."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
                continue
            if key.value in seen:
                problem = f"the key '{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
            key.tag = self.DEFAULT_SCALAR_TAG
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes the text that `_Loader` would take for a number, or for a broken line."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"')


# To YAML 1.1, 1e-3 and 1.5e3 are text.
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT, "-+.0123456789")


def load_config(source: ConfigSource, *, stored: bool = False) -> Config:
    """The configuration in a YAML file or a mapping. Paths are relative to the file.

    `stored` admits the descriptions that a run folder keeps of models that came from Python.
    """
    return load_document(Config, source, stored=stored)


def load_document[Schema: BaseModel](
    schema: type[Schema],
    source: str | os.PathLike[str] | Mapping[str, Any] | Schema,
    *,
    stored: bool = False,
) -> Schema:
    """As `load_config`, for a configuration of any kind."""
    if isinstance(source, schema):
        return source
    assert not isinstance(source, BaseModel)
    if isinstance(source, Mapping):
        given, folder, where = source, Path(), "The configuration"
    else:
        path = Path(source).expanduser()
        given, folder, where = _read_yaml(path), path.parent, str(source)
    try:
        context = {"folder": folder, "stored": stored, "source": where}
        return schema.model_validate(given, context=context)
    except ValidationError as error:
        faults = dict(reversed([_describe(fault) for fault in error.errors()]))
        lines = [f"{key}: {text}" if key else text for key, text in reversed(faults.items())]
        raise InputError(f"{where}: " + "\n  ".join(lines)) from None


def _read_yaml(path: Path) -> Mapping[str, Any]:
    try:
        with path.open("rb") as stream:
            given = yaml.load(stream, _Loader)
    except IsADirectoryError:
        inside = next(iter(sorted(path.glob("*.yaml"))), "config.yaml")
        raise InputError(f"{path} is a folder. Give a configuration, such as {inside}.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}). Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        begun = error.context_mark and f" ({error.context} from line {error.context_mark.line + 1})"
        raise InputError(
            f"{path}{line}: this is not valid YAML: {error.problem}{begun or ''}. "
            "Give each key once, as `key: value`, and indent with spaces."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not plain text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{path}: a value cannot be read ({error}). Put it in quotes.") from None
    if not isinstance(given, Mapping):
        raise InputError(f"{path}: this is not a configuration. `urfield init` prints one.")
    return given


def _describe(fault: Any) -> tuple[str, str]:
    # Pydantic adds the names of a union's members to the location.
    parts = (str(part) for part in fault["loc"])
    key = ".".join(p for p in parts if p not in ("int", "str", "float", "list[float]", "[key]"))
    if fault["type"] == "value_error":
        return key, str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return key, "This is required."
    if fault["type"] == "too_short":
        return key, "This must not be empty."
    if fault["type"] == "path_type":
        return key, f"This must be the path of a file, not {fault['input']!r}."
    if fault["type"] in ("model_type", "dict_type"):
        return key, f"This must hold keys and values, not {fault['input']!r}."
    return key, f"{fault['msg']}, not {fault['input']!r}."


def as_data(value: Any, file: Callable[[Path], str] = str) -> Any:
    """A configuration as plain data with every default filled in, and `file` applied to paths."""
    if isinstance(value, BaseModel):
        value = {key: item for key, item in value if item is not None}
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Path):
        return file(value)
    if isinstance(value, AbstractPrior):
        return prior_as_data(value)
    if isinstance(value, eqx.Module):
        return describe_model(value)
    if isinstance(value, list | tuple):
        return [as_data(item, file) for item in value]
    if isinstance(value, Mapping):
        return {key: as_data(item, file) for key, item in value.items()}
    return value if isinstance(value, str | int | float | None) else str(value)


def as_yaml(data: Any) -> str:
    return yaml.dump(
        data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None
    )


def fingerprint(config: Config | Document) -> dict[str, Any]:
    """By dotted key, all that decides a run's draws, with checksums in place of paths."""
    data = as_data(config, lambda path: f"sha256 {checksum(path)}")
    for free in ("draws", "target_ess", "shards"):
        data.get("sampler", {}).pop(free, None)
    return _flat(data, "")


def _flat(data: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    flat = {}
    for key, value in data.items():
        name = f"{prefix}{key}"
        flat |= _flat(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
