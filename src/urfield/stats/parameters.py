"""Named parameters, each fixed or given a prior, and the vector of the free ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.errors import InputError, suggestion
from urfield.stats.priors import AbstractPrior, Normal

Values = Mapping[str, Array]


@dataclass(frozen=True)
class Parameter:
    """What a model says about one of its parameters."""

    default: AbstractPrior | float
    """Its prior, or the value that it is held at, unless the user gives another."""
    typical: float
    """Chains start near this value."""
    lowest: float = -math.inf
    """Priors are cut off below this, and values refused."""
    reaches_lowest: bool = False
    """Whether it may be held at `lowest` itself."""
    unit: str = ""


class ParameterSpace(eqx.Module):
    """Maps an unbounded vector to the named values of all parameters, free and fixed."""

    names: tuple[str, ...] = eqx.field(static=True)
    """The free parameters, in the vector's order."""
    units: tuple[str, ...] = eqx.field(static=True)
    priors: tuple[AbstractPrior, ...]
    typical: Float[Array, " free"]
    fixed: dict[str, Array]

    def __init__(
        self, declared: Mapping[str, Parameter], chosen: Mapping[str, AbstractPrior | float]
    ) -> None:
        for name in chosen:
            if name not in declared:
                raise InputError(
                    f"The model has no parameter '{name}'. {suggestion(name, declared)}"
                )
        settings = {
            name: _within_support(name, chosen.get(name, parameter.default), parameter)
            for name, parameter in declared.items()
        }
        free = {name: s for name, s in settings.items() if isinstance(s, AbstractPrior)}
        self.names = tuple(free)
        self.units = tuple(declared[name].unit for name in free)
        self.priors = tuple(free.values())
        self.typical = jnp.array([declared[name].typical for name in free], float)
        self.fixed = {
            name: jnp.asarray(float(s))
            for name, s in settings.items()
            if not isinstance(s, AbstractPrior)
        }

    def values(self, vector: Float[Array, " free"]) -> dict[str, Array]:
        """Every parameter by name."""
        free = zip(self.names, self.priors, vector, strict=True)
        return self.fixed | {name: prior.constrain(x) for name, prior, x in free}

    def start(self, random: np.random.Generator) -> Float[np.ndarray, " free"]:
        """A vector whose values are scattered by 3% about the typical ones."""
        values = np.asarray(self.typical) * np.exp(0.03 * random.normal(size=len(self.names)))
        near = np.array([_nearest(*pair) for pair in zip(self.priors, values, strict=True)])
        # This parts chains that a prior moved to one place. A normal prior's unit is its sd.
        units = [max(1, prior.sd) if isinstance(prior, Normal) else 1 for prior in self.priors]
        return near + 1e-3 * random.normal(size=near.size) / units

    def log_prior(self, vector: Float[Array, " free"]) -> Array:
        """The prior's log density in the unbounded coordinates."""
        terms = (prior.log_density(x) for prior, x in zip(self.priors, vector, strict=True))
        return sum(terms, jnp.zeros((), vector.dtype))


def _within_support(
    name: str, setting: AbstractPrior | float, parameter: Parameter
) -> AbstractPrior | float:
    if isinstance(setting, Normal):
        return Normal(setting.mean, setting.sd, max(setting.low, parameter.lowest))
    if (setting.low if isinstance(setting, AbstractPrior) else setting) < parameter.lowest:
        raise InputError(
            f"'{name}' cannot be below {parameter.lowest:g}. Raise its value or its prior's bound."
        )
    if setting == parameter.lowest and not parameter.reaches_lowest:
        raise InputError(f"'{name}' must be above {parameter.lowest:g}.")
    return setting


def _nearest(prior: AbstractPrior, typical: float) -> float:
    """The unbounded coordinate of `typical`, or of the nearest value that the prior favours."""
    if isinstance(prior, Normal):
        highest = max(prior.mean, prior.low) + prior.sd
        return prior.unconstrain(float(np.clip(typical, prior.mean - prior.sd, highest)))
    if prior.low < typical < prior.high:
        return float(np.clip(prior.unconstrain(typical), -15, 15))
    return math.copysign(2.0, typical - prior.high)
