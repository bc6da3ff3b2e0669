"""The joint posterior of the initial white noise and the parameters."""

from collections.abc import Mapping
from typing import NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from urfield.fields.packing import Packed
from urfield.lss.model import MatterModel
from urfield.lss.tracer import Tracer
from urfield.stats.energy import Terms, partial_sums
from urfield.stats.parameters import Parameter, ParameterSpace, Values
from urfield.stats.priors import AbstractPrior


class Position(NamedTuple):
    """A point of the posterior, in unbounded coordinates."""

    field: Packed
    parameters: Float[Array, " free"]


class Posterior(eqx.Module):
    """A unit Gaussian prior on the white noise, times each tracer's likelihood.

    The parameters are `alpha`, the amplitude of the linear field, and `tracer.name` for each
    tracer's own. `priors` gives any of them another prior, or a value to hold.
    """

    matter: MatterModel
    tracers: dict[str, Tracer]
    space: ParameterSpace

    def __init__(
        self,
        matter: MatterModel,
        tracers: Mapping[str, Tracer],
        priors: Mapping[str, AbstractPrior | float] | None = None,
    ) -> None:
        declared = {"alpha": Parameter(1.0, typical=1.0, positive=True)}
        for name, tracer in tracers.items():
            declared |= {f"{name}.{key}": value for key, value in tracer.parameters().items()}
        self.matter, self.tracers = matter, dict(tracers)
        self.space = ParameterSpace(declared, priors or {})

    def log_density(self, position: Position, weight: ArrayLike = 1.0) -> Terms:
        """Partial sums of `log prior + weight * log likelihood`, up to a constant."""
        values = self.space.values(position.parameters)
        density = self.matter.density(position.field, values["alpha"])
        likelihood = [
            weight * tracer.log_likelihood(density, own_values(name, values))
            for name, tracer in self.tracers.items()
        ]
        prior = (1 - position.field**2) / 2, self.space.log_prior(position.parameters)
        return partial_sums((prior, likelihood))

    def start(self, key: PRNGKeyArray) -> Position:
        """A field drawn from the prior, and parameters scattered about their typical values."""
        field_key, parameter_key = jax.random.split(key)
        field = jax.random.normal(field_key, (self.matter.packing.dimension,))
        scatter = 0.05 * jax.random.normal(parameter_key, self.space.typical.shape)
        return Position(field, self.space.typical + scatter)


def own_values(tracer: str, values: Values) -> Values:
    """One tracer's parameters, under their short names."""
    names = ((*name.rpartition("."), value) for name, value in values.items())
    return {short: value for owner, _, short, value in names if owner == tracer}
