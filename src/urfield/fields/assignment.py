"""Between particles and the mesh: differentiable deposit, and interpolation."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.errors import InputError
from urfield.fields import assignment_cpu, assignment_xla
from urfield.fields.assignment_xla import Channels, Displacement, Weights
from urfield.fields.fourier import Field, Modes, to_field, to_modes
from urfield.fields.grid import Grid, Shape, frequencies
from urfield.fields.kernels import Polynomials, kernel_polynomials, window

Shift = Displacement | Sequence[Array]


def deposit(
    displacement: Shift, grid: Grid, kernel: str = "cic", weights: ArrayLike | None = None
) -> Field:
    """The density of a displaced lattice of particles, in units of its mean.

    The lattice fills the box of `grid`, starts on its point zero, and may be finer or coarser
    than it. `displacement` has three components, in Mpc/h. With `weights`, each particle carries
    that mass instead of one. The kernel's window is not divided out.
    """
    return deposit_channels(displacement, grid, kernel, [weights])[0]


def deposit_channels(
    displacement: Shift, grid: Grid, kernel: str, weights: Sequence[ArrayLike | None]
) -> list[Field]:
    """`deposit` for each of several weights, for little more than the cost of one."""
    polynomials, in_cells = kernel_polynomials(kernel), _in_cells(displacement, grid)
    masses = None
    if len(weights) > 1 or weights[0] is not None:
        ones = jnp.ones_like(in_cells[0])
        masses = jnp.stack([ones if w is None else jnp.asarray(w, ones.dtype) for w in weights])
    meshes = jnp.asarray(_deposit(in_cells, masses, grid.shape, polynomials))
    return [mesh * (3 * grid.size / in_cells.size) for mesh in meshes]


def read_channels(
    fields: Sequence[Field], displacement: Shift, grid: Grid, kernel: str
) -> Float[Array, "channels px py pz"]:
    """The kernel-weighted mean of each field around each particle: the transpose of a deposit."""
    in_cells = _in_cells(displacement, grid)
    stacked = jnp.stack(list(fields)).astype(in_cells.dtype)
    return jnp.asarray(_read(in_cells, stacked, kernel_polynomials(kernel)))


def spline_coefficients(field: Field) -> Field:
    """What the `cubic` kernel must read to give back the field's own values at grid points."""
    sampled = ((2 + np.cos(2 * np.pi * frequencies(n) / n)) / 3 for n in field.shape)
    modes = to_modes(field)
    x, y, z = (jnp.asarray(1 / factor, modes.dtype) for factor in np.ix_(*sampled))
    return to_field(modes * x * y * z, Grid(field.shape, (1.0, 1.0, 1.0)))


def _in_cells(displacement: Shift, grid: Grid) -> Displacement:
    if min(grid.shape) < 4:
        raise InputError(f"Mass assignment needs four or more cells a side, not {grid.shape}.")
    return jnp.stack([x / cell for x, cell in zip(displacement, grid.cell.tolist(), strict=True)])


def deposit_modes(
    displacement: Shift, mesh: Grid, kernel: str, weights: Sequence[ArrayLike | None], kept: Shape
) -> list[Modes]:
    """The modes of each of those densities on a coarser grid, with the window divided out."""
    fields = deposit_channels(displacement, mesh, kernel, weights)
    phases = (2 * np.pi * frequencies(n) / cells for n, cells in zip(kept, mesh.shape, strict=True))
    sharpen = (1 / window(kernel_polynomials(kernel), phase) for phase in phases)
    x, y, z = (jnp.asarray(factor, fields[0].dtype) for factor in np.ix_(*sharpen))
    return [to_modes(field, kept) * x * y * z for field in fields]


def point_modes(
    positions: Float[np.ndarray, "n 3"], grid: Grid, weights: ArrayLike | None = None
) -> Modes:
    """The modes of the density of points in a periodic box, in units of its mean.

    A cubic spline on a mesh three times as fine keeps aliases to about 0.1% of the shot noise.
    """
    # The points pose as a lattice of one row.
    shift = (np.asarray(positions, float) - np.array([grid.origin])).T
    shift[2] -= np.arange(len(positions)) * grid.box[2] / len(positions)
    masses = None if weights is None else np.reshape(weights, (1, 1, -1)) / np.mean(weights)
    row = jnp.asarray(shift.reshape(3, 1, 1, -1))
    return deposit_modes(row, grid.refined(3), "cubic", [masses], grid.shape)[0]


def interpolate(
    field: Field, grid: Grid, positions: Float[ArrayLike, "n 3"], kernel: str = "cic"
) -> Float[Array, " n"]:
    """The kernel-weighted mean of a periodic field around `positions` (Mpc/h)."""
    cells = (jnp.asarray(positions) - np.array([grid.origin])) / grid.cell[None]
    return assignment_xla.interpolate(jnp.asarray(field), cells, kernel_polynomials(kernel))


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _deposit(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> Channels:
    return jax.lax.platform_dependent(
        displacement,
        weights,
        cpu=partial(assignment_cpu.deposit, shape=shape, kernel=kernel),
        default=partial(assignment_xla.deposit, shape=shape, kernel=kernel),
    )


def _forward(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> tuple[Channels, tuple[Displacement, Weights]]:
    return _deposit(displacement, weights, shape, kernel), (displacement, weights)


def _adjoint(
    _: Shape, kernel: Polynomials, particles: tuple[Displacement, Weights], cotangent: Channels
) -> tuple[Displacement, Weights]:
    return jax.lax.platform_dependent(
        *particles,
        cotangent,
        cpu=partial(assignment_cpu.deposit_adjoint, kernel=kernel),
        default=partial(assignment_xla.deposit_adjoint, kernel=kernel),
    )


_deposit.defvjp(_forward, _adjoint)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _read(displacement: Displacement, fields: Channels, kernel: Polynomials) -> Channels:
    return jax.lax.platform_dependent(
        displacement,
        fields,
        cpu=partial(assignment_cpu.read, kernel=kernel),
        default=partial(assignment_xla.read, kernel=kernel),
    )


def _read_adjoint(
    kernel: Polynomials, given: tuple[Displacement, Channels], cotangent: Channels
) -> tuple[Displacement, Channels]:
    """Both are those of a deposit whose weights are the cotangent."""
    displacement, fields = given
    force, _ = _adjoint(fields.shape[1:], kernel, (displacement, cotangent), fields)
    return force, _deposit(displacement, cotangent, fields.shape[1:], kernel)


_read.defvjp(lambda x, fields, kernel: (_read(x, fields, kernel), (x, fields)), _read_adjoint)
