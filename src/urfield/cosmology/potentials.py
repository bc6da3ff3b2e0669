"""Potentials of a single inflaton, in reduced Planck units and up to a constant factor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from urfield.errors import InputError, suggestion


@dataclass(frozen=True)
class Potential:
    """V(phi) for one field value, written with `jax.numpy` so that it can be differentiated."""

    function: Callable[[Array], Any]
    start: float
    """Any field value on the slope that inflates. It chooses the slope, not the e-folds."""
    end: float | None = None
    """Where something else stops inflation, as in hybrid models."""
    name: str = "own potential"

    def __str__(self) -> str:
        ending = "" if self.end is None else f" to {self.end:g}"
        return f"from Python: {self.name}, rolling through {self.start:g}{ending}"


class _Family(NamedTuple):
    function: Callable[..., Array]
    start: Callable[..., float]
    defaults: dict[str, float]


def _exponential_plateau(phi: Array, alpha: float = 1.0) -> Array:
    return 0.75 * alpha * jnp.expm1(-math.sqrt(2 / (3 * alpha)) * phi) ** 2


def _monomial(phi: Array, p: float) -> Array:
    return jnp.abs(phi) ** p / p


POTENTIALS = {
    "quadratic": _Family(lambda phi: _monomial(phi, 2), lambda: 15.0, {}),
    "quartic": _Family(lambda phi: _monomial(phi, 4), lambda: 20.0, {}),
    "linear": _Family(lambda phi: _monomial(phi, 1), lambda: 10.0, {}),
    "monomial": _Family(_monomial, lambda p: 10 * p, {"p": 2 / 3}),
    "starobinsky": _Family(_exponential_plateau, lambda: 5.0, {}),
    "e_model": _Family(_exponential_plateau, lambda alpha: 5 * alpha**0.5, {"alpha": 1.0}),
    "t_model": _Family(
        lambda phi, alpha: jnp.tanh(phi / math.sqrt(6 * alpha)) ** 2,
        lambda alpha: 5 * alpha**0.5,
        {"alpha": 1.0},
    ),
    "natural": _Family(
        lambda phi, f: 2 * jnp.cos(phi / (2 * f)) ** 2, lambda f: f / 10, {"f": 7.0}
    ),
    "hilltop": _Family(lambda phi, mu: 1 - (phi / mu) ** 4, lambda mu: mu / 100, {"mu": 15.0}),
}


def named_potential(name: str, **parameters: float) -> Potential:
    """One of `POTENTIALS`, in any letter case, with any of its parameters changed."""
    if name.casefold() not in POTENTIALS:
        raise InputError(f"There is no potential named '{name}'. {suggestion(name, POTENTIALS)}")
    name = name.casefold()
    family = POTENTIALS[name]
    for key, value in parameters.items():
        if key not in family.defaults:
            known = suggestion(key, family.defaults) if family.defaults else "It has none."
            raise InputError(f"The {name} potential has no parameter '{key}'. {known}")
        if not 0 < value < math.inf:
            raise InputError(f"The {name} potential needs a positive {key}, not {value:g}.")
    chosen = family.defaults | parameters
    label = "".join([name, *(f", {key} = {value:.4g}" for key, value in chosen.items())])
    return Potential(lambda phi: family.function(phi, **chosen), family.start(**chosen), name=label)
