"""Commented configurations to start from."""

from importlib.resources import files

from urfield.errors import InputError, suggestion

_KINDS = ("box", "counts", "survey", "cmb", "demo")


def template(kind: str) -> str:
    """The YAML text for a `box`, `counts` in one, a `survey`, the `cmb`, or the `demo`'s mock."""
    if kind not in _KINDS:
        raise InputError(f"There is no template '{kind}'. {suggestion(kind, _KINDS)}")
    return files("urfield.runs").joinpath("templates", f"{kind}.yaml").read_text(encoding="utf-8")
