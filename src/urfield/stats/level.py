"""An unbounded coordinate that is the parameter itself, but for soft walls at its bounds.

A logit or a logarithm bends a degeneracy that is straight in the parameter, and makes the curvature
of a broad posterior vary several times over. Either would shorten the sampler's steps.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from urfield.stats.priors import AbstractPrior

_WALLS_PER_UNIT = 4.0
_FEWEST_WALLS = 16


class Level(eqx.Module):
    """For a prior with a finite lower bound. The coordinate is zero at `start`."""

    prior: AbstractPrior
    wall: Float[Array, ""]
    """The walls' thickness, in the parameter's units."""
    ends: Float[Array, "2"]
    """The distances from `start` to the walls, in that thickness."""

    def __init__(self, prior: AbstractPrior, start: float, wall: float) -> None:
        wall = min(wall, (prior.high - prior.low) / _FEWEST_WALLS)
        below, above = (start - prior.low) / wall, min((prior.high - start) / wall, 1e30)
        offset = math.log(math.expm1(-below) / math.expm1(-above))
        self.prior, self.wall = prior, jnp.asarray(wall, float)
        self.ends = jnp.array([below + offset, above - offset], float)

    def constrain(self, free: ArrayLike) -> Array:
        inside, beyond = self._depths(free)
        return self.prior.low + self.wall * (jax.nn.softplus(inside) - jax.nn.softplus(beyond))

    def log_density(self, free: ArrayLike) -> Array:
        inside, beyond = self._depths(free)
        jacobian = jax.nn.log_sigmoid(inside) + jax.nn.log_sigmoid(-beyond)
        return jacobian + self.prior.log_pdf(self.constrain(free))

    def extrapolated(self, value: float) -> Array:
        """The coordinate that `value` would have if there were no walls."""
        return ((value - self.prior.low) / self.wall - self.ends[0]) / _WALLS_PER_UNIT

    def _depths(self, free: ArrayLike) -> tuple[Array, Array]:
        walls = jnp.multiply(_WALLS_PER_UNIT, free)
        return walls + self.ends[0], walls - self.ends[1]
