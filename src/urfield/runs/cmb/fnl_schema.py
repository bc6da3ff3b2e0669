"""The `fnl` section of a CMB configuration."""

from pydantic import PositiveInt

from urfield.runs.sections import Section


class FnlConfig(Section):
    shapes: tuple[str, ...] = ("local", "equilateral", "orthogonal")
    estimators: tuple[str, ...] = ("ksw",)
    simulations: PositiveInt = 200
