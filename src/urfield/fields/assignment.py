"""Between particles and the mesh: differentiable deposit, and interpolation."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.errors import InputError
from urfield.fields import assignment_cpu, assignment_xla
from urfield.fields.assignment_xla import Displacement, Weights
from urfield.fields.fourier import Field
from urfield.fields.grid import Grid, Shape
from urfield.fields.kernels import Polynomials, kernel_polynomials


def deposit(
    displacement: Displacement | Sequence[Array],
    grid: Grid,
    kernel: str = "cic",
    weights: Weights = None,
) -> Field:
    """The density of a displaced lattice of particles, in units of its mean.

    The lattice fills the box of `grid`, starts on its point zero, and may be finer or coarser
    than it. `displacement` has three components, in Mpc/h. With `weights`, each particle carries
    that mass instead of one. The kernel's window is not divided out.
    """
    polynomials = kernel_polynomials(kernel)
    if min(grid.shape) < 4:
        raise InputError(f"Mass assignment needs four or more cells a side, not {grid.shape}.")
    in_cells = jnp.stack(
        [x / cell for x, cell in zip(displacement, grid.cell.tolist(), strict=True)]
    )
    weights = None if weights is None else jnp.asarray(weights, in_cells.dtype)
    mesh = jnp.asarray(_deposit(in_cells, weights, grid.shape, polynomials))
    return mesh * (3 * grid.size / in_cells.size)


def interpolate(
    field: Field, grid: Grid, positions: Float[ArrayLike, "n 3"], kernel: str = "cic"
) -> Float[Array, " n"]:
    """The kernel-weighted mean of a periodic field around `positions` (Mpc/h)."""
    cells = (jnp.asarray(positions) - np.array([grid.origin])) / grid.cell[None]
    return assignment_xla.interpolate(jnp.asarray(field), cells, kernel_polynomials(kernel))


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _deposit(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> Field:
    return jax.lax.platform_dependent(
        displacement,
        weights,
        cpu=partial(assignment_cpu.deposit, shape=shape, kernel=kernel),
        default=partial(assignment_xla.deposit, shape=shape, kernel=kernel),
    )


def _forward(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> tuple[Field, tuple[Displacement, Weights]]:
    return _deposit(displacement, weights, shape, kernel), (displacement, weights)


def _adjoint(
    _: Shape, kernel: Polynomials, particles: tuple[Displacement, Weights], cotangent: Field
) -> tuple[Displacement, Weights]:
    return jax.lax.platform_dependent(
        *particles,
        cotangent,
        cpu=partial(assignment_cpu.deposit_adjoint, kernel=kernel),
        default=partial(assignment_xla.deposit_adjoint, kernel=kernel),
    )


_deposit.defvjp(_forward, _adjoint)
