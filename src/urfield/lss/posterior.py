"""The joint posterior of the initial white noise and the parameters."""

from collections.abc import Mapping

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike

from urfield.lss.model import MatterModel
from urfield.lss.tracer import Tracer
from urfield.stats.energy import Terms, partial_sums
from urfield.stats.metric import Position
from urfield.stats.parameters import Parameter, ParameterSpace, Values
from urfield.stats.priors import AbstractPrior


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
        declared = {"alpha": Parameter(1.0, typical=1.0, lowest=0.0)}
        for name, tracer in tracers.items():
            declared |= {f"{name}.{key}": value for key, value in tracer.parameters().items()}
        self.matter, self.tracers = matter, dict(tracers)
        self.space = ParameterSpace(declared, priors or {})

    def log_density(self, position: Position, weight: ArrayLike = 1.0) -> Terms:
        """Partial sums of `log prior + weight * log likelihood`, up to a constant."""
        values = self.space.values(position.parameters)
        spaces = {tracer.redshift_space for tracer in self.tracers.values()}
        density = {s: self.matter.density(position.field, values["alpha"], s) for s in spaces}
        likelihood = [
            weight * tracer.log_likelihood(density[tracer.redshift_space], own_values(name, values))
            for name, tracer in self.tracers.items()
        ]
        prior = (1 - position.field**2) / 2, self.space.log_prior(position.parameters)
        return partial_sums((prior, likelihood))

    def start(self, random: np.random.Generator) -> Position:
        """A field drawn from the prior, and parameters scattered about their typical values."""
        field = random.normal(size=self.matter.packing.dimension)
        return Position(jnp.asarray(field), jnp.asarray(self.space.start(random)))


def own_values(tracer: str, values: Values) -> Values:
    """One tracer's parameters, under their short names."""
    names = ((*name.rpartition("."), value) for name, value in values.items())
    return {short: value for owner, _, short, value in names if owner == tracer}
