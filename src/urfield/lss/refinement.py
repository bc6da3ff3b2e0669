"""Completing a draw's white noise with the modes that its model lacks, drawn from the prior.

Modes here are scaled to unit variance.
"""

import math
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, Float
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from urfield.fields.fourier import Field, Modes, resize, to_field, to_modes
from urfield.fields.grid import Grid, Shape
from urfield.lss.gravity import infall

# What an embedding gets wrong is smooth, so a few steps mend it and leave the rest alone.
_STEPS = 100
_CELLS = 2
_TRAVEL = 15.0  # Mpc/h: matter comes into the survey from about this far


def prior_modes(shape: Shape, seed: Sequence[int]) -> Float[np.ndarray, "nx ny nz"]:
    """Unit Gaussians. A mode's depends on the seed alone, so a finer grid only adds new ones."""
    size = max(shape)
    modes = np.empty((size,) * 3, np.float32)
    for n in range(size):
        faces = np.random.default_rng([*seed, n]).standard_normal((3, n + 1, n + 1), np.float32)
        modes[n, : n + 1, : n + 1], modes[: n + 1, n, : n + 1], modes[: n + 1, : n + 1, n] = faces
    return modes[: shape[0], : shape[1], : shape[2]]


def complete(
    modes: Modes, known: Bool[ArrayLike, "nx ny nz"], shape: Shape, seed: Sequence[int]
) -> Modes:
    """The modes of a grid of `shape`: the `known` ones that fit, and new ones. The mean is zero."""
    return _filled(modes, known, prior_modes(shape, seed))


def cube_around(grid: Grid) -> Grid:
    """The smallest cube of the same cubic cells, with `grid` in its middle."""
    origin = grid.origin - grid.cell * [before for before, _ in _margins(grid)]
    side = max(grid.box)
    return Grid((max(grid.shape),) * 3, (side, side, side), tuple(origin))


def embed(
    modes: Modes,
    grid: Grid,
    observed: NDArray[np.bool_],
    power: Callable[[NDArray], NDArray],
    seed: Sequence[int],
) -> Modes:
    """White noise in `cube_around(grid)` that has the same linear field in the `observed` cells.

    The cells of white noise are independent, so new noise can surround the box. That keeps the
    density to about 1%, but pulls differently: velocities change by a third. The least change of
    the noise that restores both then makes a constrained realisation (Hoffman & Ribak 1991).
    """
    cube = cube_around(grid)
    near = maximum_filter(observed, 2 * math.ceil(_TRAVEL / grid.cell[0]) + 1)
    amplitudes = [np.sqrt(power(g.wavenumber()) / math.prod(g.box)) for g in (grid, cube)]
    return _embedded(modes, prior_modes(cube.shape, seed), grid, near, amplitudes)


def _margins(grid: Grid) -> list[tuple[int, int]]:
    spare = (max(grid.shape) - n for n in grid.shape)
    return [(n // 2, n - n // 2) for n in spare]


@jax.jit
def _filled(modes: Modes, known: Bool[ArrayLike, "nx ny nz"], prior: NDArray) -> Modes:
    filled = jnp.where(resize(jnp.asarray(known), prior.shape), resize(modes, prior.shape), prior)
    return filled.at[0, 0, 0].set(0)


@eqx.filter_jit
def _embedded(
    inner: Modes, outer: NDArray, grid: Grid, observed: NDArray, amplitudes: list[NDArray]
) -> Modes:
    cube = cube_around(grid)

    def padded(field: ArrayLike) -> Field:
        return jnp.pad(field, _margins(grid))

    def linear(modes: Modes, box: Grid) -> list[Field]:
        """The displacement, and the density times a length that gives it a fair weight."""
        return [*infall(modes, box), to_field(modes, box) * (_CELLS * float(box.cell[0]))]

    def seen(white: Modes) -> list[Field]:
        return [padded(observed) * x for x in linear(white * amplitudes[1], cube)]

    # The inner box keeps the outer noise's mean over it, having none of its own.
    around, inside = to_field(jnp.asarray(outer, inner.dtype), cube), padded(jnp.ones(grid.shape))
    within = to_field(inner, grid) * math.sqrt(cube.size / grid.size)
    within += jnp.sum(around * inside) / grid.size
    start = to_modes(padded(within) + (1 - inside) * around)
    found, adjoint = jax.vjp(seen, start)
    wanted = (padded(observed * x) for x in linear(inner * amplitudes[0], grid))
    (gradient,) = adjoint([a - b for a, b in zip(wanted, found, strict=True)])
    change, _ = jax.scipy.sparse.linalg.cg(lambda x: adjoint(seen(x))[0], gradient, maxiter=_STEPS)
    return start + change
