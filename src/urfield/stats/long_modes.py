"""A dense metric for the longest waves, from their block of the Hessian.

A survey's window mixes them, and they pull on the whole survey from afar, so no local basis suits
them: in one, their curvatures differ a thousandfold. They are few enough to be probed one by one.
With a local metric for the other modes, this makes a two-level Schwarz preconditioner.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from urfield.stats.hmc import State
from urfield.stats.metric import AbstractMetric, Position
from urfield.stats.split import compiled

# The stiffest are stiff only while the short waves stand still: carrying those along, they can go
# a hundred times as far. So their frequency is this power of their curvature, up to a limit.
# They are few, so that adds little energy error.
_HURRY, _FASTEST = 0.25, 6.0
# In standard deviations. Much less, and float32 would blur the differences.
_NUDGE = 0.1


class LongModes(NamedTuple):
    """The eigenvectors of the block, and the likelihood's curvature along each."""

    vectors: Float[Array, "long long"]
    curvatures: Float[Array, " long"]

    @classmethod
    def of_prior(cls, count: int, dtype: Any) -> LongModes:
        return cls(jnp.eye(count, dtype=dtype), jnp.zeros(count, dtype))

    def probed(
        self, modes: Int[Array, " long"], state: State, evaluate: Callable[[Position], State]
    ) -> LongModes:
        """Measured anew at `state`, for one gradient a mode, by a nudge along each eigenvector."""
        vectors, sizes = np.asarray(self.vectors), _NUDGE / np.sqrt(1 + np.asarray(self.curvatures))
        moved = (evaluate(_nudged(state.position, modes, nudge)) for nudge in (vectors * sizes).T)
        changes = np.array([_change(state.gradient, m.gradient, modes) for m in moved], float)
        # Each pair is measured twice. The longer nudge, along the softer one, blurs it the less.
        block = changes @ vectors * sizes[:, None]
        block = (block + block.T) / (sizes[:, None] ** 2 + sizes**2)
        if not np.isfinite(block).all():
            return self
        curvatures, turn = np.linalg.eigh(block)
        found = vectors @ turn, np.abs(curvatures - 1)
        return LongModes(*(jnp.asarray(x, vectors.dtype) for x in found))


class TwoLevelMetric(AbstractMetric):
    """The momentum has one part for the local metric, and one for the long `modes`."""

    local: AbstractMetric
    modes: Int[Array, " long"]
    block: LongModes

    def velocity(self, momentum: tuple[Any, Array]) -> Array:
        long = jnp.sum(self._factor * momentum[1][None], axis=1)
        return self.local.velocity(momentum[0]).at[self.modes].add(long, unique_indices=True)

    def force(self, gradient: Array) -> tuple[Any, Array]:
        long = jnp.sum(self._factor * gradient[self.modes][:, None], axis=0)
        return self.local.force(gradient), long

    @property
    def _factor(self) -> Array:
        curvatures = 1 + self.block.curvatures
        frequencies = jnp.minimum(curvatures**_HURRY, _FASTEST)
        return self.block.vectors * (frequencies * jax.lax.rsqrt(curvatures))[None]


@compiled
def _nudged(position: Position, modes: Array, nudge: Array) -> Position:
    return position._replace(field=position.field.at[modes].add(nudge))


@compiled
def _change(old: Position, new: Position, modes: Array) -> Array:
    return old.field[modes] - new.field[modes]
