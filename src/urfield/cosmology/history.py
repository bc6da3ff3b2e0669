"""Smooth functions of time, tabulated once at fixed redshifts and interpolated from there.

A look-up costs the same few operations for each row, however the function was integrated.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# The nodes are even in x = ln(1 + z) and start at exactly zero, which keeps the relative
# accuracy of a distance as z -> 0. They end at z = 1e6, early enough to start the growth.
STEP = 1 / 32
NODES = STEP * np.arange(448)
# Blueshifted galaxies need a little of z < 0, which the first cubic reaches.
_EARLIEST, _LATEST = math.log1p(1e5), math.log1p(-0.1)


class History(NamedTuple):
    """A function y of x = ln(1 + z), and dy/dx, at `NODES`."""

    values: Float[Array, " nodes"]
    slopes: Float[Array, " nodes"]

    def at(self, x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """y(x), or NaN outside -0.1 < z < 1e5."""
        left = jnp.clip(jnp.floor(x / STEP).astype(int), 0, NODES.size - 2)
        y = _hermite(x / STEP - left, STEP, left, self.values, self.slopes)
        return jnp.where((x >= _LATEST) & (x <= _EARLIEST), y, jnp.nan)

    def inverse(self, y: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The x at which a rising function equals y, or NaN outside -0.1 < z < 1e5."""
        left = jnp.clip(jnp.searchsorted(self.values, y, side="right") - 1, 0, NODES.size - 2)
        width = self.values[left + 1] - self.values[left]
        t = (y - self.values[left]) / width
        x = _hermite(t, width, left, jnp.asarray(NODES, float), 1 / self.slopes)
        # Far beyond either end the cubic may turn round and come back into the range.
        near = (y > 2 * _LATEST * self.slopes[0]) & (y <= self.values[-1])
        # One Newton step, so that this inverts `at` itself and not only the function behind it.
        return jnp.where(near, x - (self.at(x) - y) / self.slopes[left], jnp.nan)


def _hermite(t: Array, width: Array | float, left: Array, values: Array, slopes: Array) -> Array:
    """The cubic with the given values and slopes at nodes `left` (t = 0) and `left + 1` (t = 1)."""
    rise = values[left + 1] - values[left]
    start, end = width * slopes[left], width * slopes[left + 1]
    cubic = start + end - 2 * rise
    return values[left] + t * (start + t * (rise - start - cubic + t * cubic))
