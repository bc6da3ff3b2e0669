"""Mass assignment on a CPU: prepares the Numba kernel's arguments, and shares out its work."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from urfield.fields.assignment_numba import MARGIN, adjoint_planes, deposit_planes
from urfield.fields.assignment_xla import Displacement, Weights
from urfield.fields.fourier import Field
from urfield.fields.grid import Shape
from urfield.fields.host import call_on_host, in_threads
from urfield.fields.kernels import Polynomials, lattice_sites, slopes
from urfield.fields.quads import LANES


def _by_power(kernel: Polynomials, dtype: np.dtype) -> tuple:
    coefficients = np.zeros((len(kernel), LANES), dtype)
    coefficients[:, : len(kernel)] = np.transpose(kernel)
    return tuple(map(tuple, coefficients))


def _sites(lattice: Shape, shape: Shape, width: int, dtype: np.dtype) -> NDArray:
    sites = np.zeros((3, 2, max(lattice)), dtype)
    for axis, particles in enumerate(lattice):
        sites[axis, :, :particles] = lattice_sites(particles, shape[axis], width)
    return sites


def deposit(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> Field:
    """See `urfield.fields.deposit`."""
    dtype, lattice = np.dtype(displacement.dtype), displacement.shape[1:]
    constants = _sites(lattice, shape, len(kernel), dtype), _by_power(kernel, dtype)

    def fill(out: NDArray, *particles: NDArray) -> None:
        mesh = np.empty([n + MARGIN for n in shape], dtype)
        work = partial(deposit_planes, mesh, *particles, *constants)
        in_threads(work, mesh.shape[0], math.prod(lattice))
        with np.errstate(all="ignore"):
            for axis, n in enumerate(shape):
                planes = mesh.swapaxes(0, axis)
                planes[:MARGIN] += planes[n:]
        out[...] = mesh[:-MARGIN, :-MARGIN, :-MARGIN]

    return call_on_host(fill, (jax.ShapeDtypeStruct(shape, dtype),), displacement, weights)[0]


def deposit_adjoint(
    displacement: Displacement, weights: Weights, cotangent: Field, kernel: Polynomials
) -> tuple[Displacement, Weights]:
    """The cotangents of the displacement and the weights."""
    dtype, lattice = np.dtype(displacement.dtype), displacement.shape[1:]
    sites = _sites(lattice, cotangent.shape, len(kernel), dtype)
    constants = sites, _by_power(kernel, dtype), _by_power(slopes(kernel), dtype)

    def fill(*arrays: NDArray) -> None:
        in_threads(partial(adjoint_planes, *arrays, *constants), lattice[0], math.prod(lattice))

    mesh = jnp.pad(cotangent, (0, MARGIN), "wrap")
    return call_on_host(fill, (displacement, weights), mesh, displacement, weights)
