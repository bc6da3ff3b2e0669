"""A coordinate that is the parameter itself, between hard walls at its prior's bounds.

A logit or a logarithm bends a degeneracy that is straight in the parameter, and makes the curvature
of a broad posterior vary several times over. Either would shorten the sampler's steps. So would a
soft wall, which stops one parameter while the others run on along the degeneracy.
"""

import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from urfield.stats.priors import AbstractPrior

_FEWEST_UNITS = 4
_CLEARANCE = 0.1


class Level(eqx.Module):
    """For a prior with a finite lower bound. The coordinate is zero at `start`, or just inside.

    With an `offset` it is the logarithm of the value plus that, for a parameter such as a noise
    level, which acts through its sum with the signal.
    """

    prior: AbstractPrior
    origin: Float[Array, ""]
    unit: Float[Array, ""]
    radius: Float[Array, ""] | None
    """The origin plus the offset."""

    def __init__(self, prior: AbstractPrior, start: float, unit: float, offset: float = 0) -> None:
        unit = min(unit, (prior.high - prior.low) / _FEWEST_UNITS)
        start = min(max(start, prior.low + _CLEARANCE * unit), prior.high - _CLEARANCE * unit)
        self.prior, self.radius = prior, jnp.asarray(start + offset, float) if offset else None
        self.origin, self.unit = jnp.asarray(start, float), jnp.asarray(unit, float)

    def constrain(self, free: ArrayLike) -> Array:
        step, radius = self.unit * free, self.radius
        return self.origin + (step if radius is None else radius * jnp.expm1(step / radius))

    def unconstrain(self, value: float) -> Array:
        step, radius = value - self.origin, self.radius
        return (step if radius is None else radius * jnp.log1p(step / radius)) / self.unit

    def margins(self, free: ArrayLike) -> list[Array]:
        """The distance to each wall, which is negative beyond it."""
        low, high = self.prior.low, self.prior.high
        below = jnp.subtract(free, self.unconstrain(low))
        return [below] if math.isinf(high) else [below, jnp.subtract(self.unconstrain(high), free)]

    def log_density(self, free: ArrayLike) -> Array:
        """Beyond a wall it is minus infinity, but its gradient carries on smoothly."""
        inside = jnp.array(self.margins(free)).min() >= 0
        jacobian = 0.0 if self.radius is None else self.unit * free / self.radius
        return jnp.where(inside, 0, -jnp.inf) + jacobian + self.prior.log_pdf(self.constrain(free))
