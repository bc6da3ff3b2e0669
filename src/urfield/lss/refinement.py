"""Completing a draw's white noise with the modes that its model lacks, drawn from the prior."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from urfield.fields.fourier import Modes, resize, to_field, to_modes
from urfield.fields.grid import Grid, Shape


def prior_modes(shape: Shape, seed: Sequence[int]) -> Float[np.ndarray, "nx ny nz"]:
    """Unit Gaussians. A mode's depends on the seed alone, so a finer grid only adds new ones."""
    size = max(shape)
    modes = np.empty((size,) * 3, np.float32)
    for n in range(size):
        faces = np.random.default_rng([*seed, n]).standard_normal((3, n + 1, n + 1), np.float32)
        modes[n, : n + 1, : n + 1], modes[: n + 1, n, : n + 1], modes[: n + 1, : n + 1, n] = faces
    return modes[: shape[0], : shape[1], : shape[2]]


def complete(
    modes: Modes, known: Bool[Array, "nx ny nz"], size: int, seed: Sequence[int]
) -> Float[Array, "size size size"]:
    """White noise on a cube of `size` points a side, which keeps the `known` modes that fit.

    Both `modes` and the result are scaled to unit variance, and the result has no mean. A box
    of cubic cells that is not a cube is set in the middle of one, with new noise around it.
    """
    if len(set(modes.shape)) > 1:
        side = max(modes.shape)
        inner, outer = (prior_modes(s, [*seed, n]) for n, s in enumerate((modes.shape, [side] * 3)))
        modes, known = _embedded(_filled(modes, known, inner), outer), jnp.ones(outer.shape, bool)
    return _filled(modes, known, prior_modes((size,) * 3, [*seed, 2])).at[0, 0, 0].set(0)


def margins(shape: Shape) -> list[int]:
    """The cells that `complete` adds before a box's first, along each axis."""
    return [(max(shape) - n) // 2 for n in shape]


@jax.jit
def _filled(modes: Modes, known: Bool[Array, "nx ny nz"], prior: Modes) -> Modes:
    return jnp.where(resize(known, prior.shape), resize(modes, prior.shape), prior)


@jax.jit
def _embedded(inner: Modes, outer: Modes) -> Modes:
    """The cells of white noise are independent, so one box of it can replace part of another."""
    small, large = (
        to_field(modes, Grid(modes.shape, (1, 1, 1))) / math.sqrt(modes.size)
        for modes in (inner, outer.astype(inner.dtype))
    )
    joined = jax.lax.dynamic_update_slice(large, small, margins(inner.shape))
    return to_modes(joined) * math.sqrt(joined.size)
