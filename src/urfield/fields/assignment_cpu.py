"""Mass assignment on a CPU: prepares the Numba kernel's arguments, and shares out its work."""

import math
from functools import partial

import jax
import numpy as np
from numpy.typing import NDArray

from urfield.fields.assignment_numba import (
    MARGIN,
    adjoint_planes,
    deposit_planes,
    fold_planes,
    read_planes,
    unfold_planes,
)
from urfield.fields.assignment_xla import Channels, Displacement, Weights
from urfield.fields.grid import Shape
from urfield.fields.host import call_on_host, in_threads
from urfield.fields.kernels import Polynomials, lattice_sites, slopes
from urfield.fields.lanes import CELLS

# Copying this many cells takes about as long as depositing one particle.
_LIGHT = 8


def _by_power(kernel: Polynomials, dtype: np.dtype) -> tuple:
    coefficients = np.zeros((len(kernel), CELLS), dtype)
    coefficients[:, : len(kernel)] = np.transpose(kernel)
    return tuple(map(tuple, coefficients))


def _sites(lattice: Shape, shape: Shape, width: int, dtype: np.dtype) -> NDArray:
    sites = np.zeros((3, 2, max(lattice)), dtype)
    for axis, particles in enumerate(lattice):
        sites[axis, :, :particles] = lattice_sites(particles, shape[axis], width)
    return sites


def _mesh(shape: Shape, ones: tuple) -> NDArray:
    return np.empty([*(n + MARGIN for n in shape), len(ones)], type(ones[0]))


def _unfolded(fields: NDArray, ones: tuple) -> NDArray:
    mesh = _mesh(fields.shape[1:], ones)
    in_threads(partial(unfold_planes, mesh, fields, ones), len(mesh), fields.size // _LIGHT)
    return mesh


def read(displacement: Displacement, fields: Channels, kernel: Polynomials) -> Channels:
    """See `urfield.fields.read_channels`."""
    dtype, lattice = np.dtype(displacement.dtype), displacement.shape[1:]
    ones, sites = (
        (dtype.type(1),) * len(fields),
        _sites(lattice, fields.shape[1:], len(kernel), dtype),
    )
    constants = sites, _by_power(kernel, dtype), ones

    def fill(values: NDArray, displacement: NDArray, fields: NDArray) -> None:
        work = partial(read_planes, values, _unfolded(fields, ones), displacement, *constants)
        in_threads(work, lattice[0], math.prod(lattice))

    result = jax.ShapeDtypeStruct((len(ones), *lattice), dtype)
    return call_on_host(fill, (result,), displacement, fields)[0]


def deposit(
    displacement: Displacement, weights: Weights, shape: Shape, kernel: Polynomials
) -> Channels:
    """See `urfield.fields.deposit_channels`."""
    dtype, lattice = np.dtype(displacement.dtype), displacement.shape[1:]
    ones = (dtype.type(1),) * (1 if weights is None else len(weights))
    constants = _sites(lattice, shape, len(kernel), dtype), _by_power(kernel, dtype), ones

    def fill(out: NDArray, *particles: NDArray) -> None:
        mesh = _mesh(shape, ones)
        work = partial(deposit_planes, mesh, *particles, *constants)
        in_threads(work, mesh.shape[0], math.prod(lattice))
        in_threads(partial(fold_planes, out, mesh, ones), shape[0], out.size // _LIGHT)

    result = jax.ShapeDtypeStruct((len(ones), *shape), dtype)
    return call_on_host(fill, (result,), displacement, weights)[0]


def deposit_adjoint(
    displacement: Displacement, weights: Weights, cotangent: Channels, kernel: Polynomials
) -> tuple[Displacement, Weights]:
    """The cotangents of the displacement and the weights."""
    dtype, lattice, shape = (
        np.dtype(displacement.dtype),
        displacement.shape[1:],
        cotangent.shape[1:],
    )
    ones = (dtype.type(1),) * len(cotangent)
    sites = _sites(lattice, shape, len(kernel), dtype)
    constants = sites, _by_power(kernel, dtype), _by_power(slopes(kernel), dtype), ones

    def fill(force: NDArray, values: NDArray, fields: NDArray, *particles: NDArray) -> None:
        mesh = _unfolded(fields, ones)
        work = partial(adjoint_planes, force, values, mesh, *particles, *constants)
        in_threads(work, lattice[0], math.prod(lattice))

    return call_on_host(fill, (displacement, weights), cotangent, displacement, weights)
