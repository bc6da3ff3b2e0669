"""Mass assignment in plain JAX: the path for accelerators, and the oracle for the CPU kernel."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from urfield.fields.fourier import Field
from urfield.fields.grid import Shape
from urfield.fields.kernels import Polynomials, lattice_sites

Displacement = Float[Array, "3 px py pz"]
Weights = Float[Array, "channels px py pz"] | None
Channels = Float[Array, "channels nx ny nz"]
# For each axis, the cells that the particles touch along it, each with its weight.
Stencil = list[list[tuple[Int[Array, "..."], Float[Array, "..."]]]]


def _taps(whole: np.ndarray | int, t: Array, cells: int, kernel: Polynomials) -> list:
    floor = jnp.floor(t)
    first = (whole + floor.astype(jnp.int32)) % cells
    shares = (jnp.polyval(np.array(row, t.dtype), t - floor) for row in kernel)
    return [((first + j) % cells, share) for j, share in enumerate(shares)]


def _lattice_stencil(displacement: Displacement, shape: Shape, kernel: Polynomials) -> Stencil:
    stencil = []
    for axis, shift in enumerate(displacement):
        along = [-1 if i == axis else 1 for i in range(3)]
        whole, fraction = lattice_sites(shift.shape[axis], shape[axis], len(kernel))
        t = fraction.astype(shift.dtype).reshape(along) + shift
        stencil.append(_taps(whole.reshape(along), t, shape[axis], kernel))
    return stencil


def _corners(stencil: Stencil, shape: Shape) -> list[tuple[Array, Array]]:
    return [
        ((i * shape[1] + j) * shape[2] + k, wx * wy * wz)
        for (i, wx), (j, wy), (k, wz) in itertools.product(*stencil)
    ]


def _read(field: Field, stencil: Stencil) -> Array:
    flat = field.ravel()
    corners = _corners(stencil, field.shape)
    return sum((flat.at[i].get(mode="promise_in_bounds") * w for i, w in corners), jnp.zeros(()))


def deposit(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> Channels:
    """See `urfield.fields.deposit_channels`."""
    corners, meshes = _corners(_lattice_stencil(displacement, shape, kernel), shape), []
    for mass in [1.0] if weights is None else weights:
        mesh = jnp.zeros(np.prod(shape), displacement.dtype)
        for index, share in corners:
            mesh = mesh.at[index].add((share * mass).astype(mesh.dtype), mode="promise_in_bounds")
        meshes.append(mesh.reshape(shape))
    return jnp.stack(meshes)


def read(displacement: Displacement, fields: Channels, kernel: Polynomials) -> Channels:
    """See `urfield.fields.read_channels`."""
    stencil = _lattice_stencil(displacement, fields.shape[1:], kernel)
    return jnp.stack([_read(field, stencil) for field in fields]).astype(displacement.dtype)


def deposit_adjoint(
    displacement: Displacement, weights: Weights, cotangent: Channels, kernel: Polynomials
) -> tuple[Displacement, Weights]:
    """The cotangents of the displacement and the weights."""

    def overlap(displacement: Displacement, weights: Weights) -> Array:
        values = read(displacement, cotangent, kernel)
        return jnp.sum(values if weights is None else values * weights)

    return jax.grad(overlap, argnums=(0, 1))(displacement, weights)


def interpolate(field: Field, points: Float[Array, "n 3"], kernel: Polynomials) -> Array:
    """The periodic field at `points`, which are in cells from grid point zero."""
    shift = 1 - len(kernel) / 2
    stencil = [_taps(0, points[:, i] + shift, field.shape[i], kernel) for i in range(3)]
    return _read(field, stencil)
