"""The CPU particle kernel: the deposit and its adjoint, on NumPy arrays, without the GIL.

The mesh has `MARGIN` extra cells at the end of each axis, so that a particle's cells never wrap.
Particles go a lattice row at a time: one vectorised pass finds their cells, and a second moves
the mass, four cells along z at once. `kernel[p]` holds each cell's coefficient of the p-th highest
power of the fraction. Numba knows the length of that tuple when it compiles, and unrolls on it.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from urfield.fields.quads import LANES, load, multiply_add, store

MARGIN = LANES - 1
# A load that overlaps a store still in flight stalls, so the deposit skips along the row.
_SKIP = 7

# Neither "nnan" nor "ninf": a diverging trajectory sends NaN here, and must get NaN back.
_options = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}
_compiled = numba.njit(nogil=True, cache=True, **_options)
_inlined = numba.njit(forceinline=True, **_options)


@_inlined
def _locate(
    displacement: NDArray, sites: NDArray, axis: int, i: int, j: int, mesh: NDArray,
    first: NDArray, fraction: NDArray,
) -> None:  # fmt: skip
    """The first cell that each particle of row (i, j) touches along an axis, and its fraction."""
    real = displacement.dtype.type
    cells = real(mesh.shape[axis] - MARGIN)
    inverse = real(1) / cells
    for k in range(displacement.shape[3]):
        site = i if axis == 0 else j if axis == 1 else k
        t = sites[axis, 1, site] + displacement[axis, i, j, k]
        floor = np.floor(t)
        fraction[axis, k] = t - floor
        cell = sites[axis, 0, site] + floor
        cell -= cells * np.floor((cell + real(0.5)) * inverse)
        first[axis, k] = np.int32(cell if (cell >= real(0)) & (cell < cells) else real(0))


@_inlined
def _shares(kernel: Any, fraction: Any) -> Any:
    shares = kernel[0]
    for power in range(1, len(kernel)):
        shares = multiply_add(fraction, shares, kernel[power])
    return shares


@_inlined
def _lane(quad: Any, i: int) -> Any:
    # Indexing a tuple with a variable compiles to a jump table, which blocks unrolling.
    return quad[0] if i == 0 else quad[1] if i == 1 else quad[2] if i == 2 else quad[3]


@_inlined
def _dot(first: Any, second: Any, width: int) -> Any:
    total = first[0] * second[0]
    for i in range(1, width):
        total += _lane(first, i) * _lane(second, i)
    return total


@_compiled
def deposit_planes(
    mesh: NDArray, displacement: NDArray, weights: NDArray | None, sites: NDArray, kernel: Any,
    start: int, stop: int,
) -> None:  # fmt: skip
    """Fill `mesh[start:stop]`.

    Each thread owns some planes of the mesh and looks at every particle. So each cell sums its
    particles in the same order, and the result does not depend on the number of threads.
    """
    width, n, real = len(kernel), displacement.shape[3], mesh.dtype.type
    _, ny, nz = mesh.shape
    zeros = (real(0), real(0), real(0), real(0))
    first, fraction = np.empty((3, n), np.int32), np.empty((3, n), mesh.dtype)
    mesh[start:stop] = 0
    for i in range(displacement.shape[1]):
        for j in range(displacement.shape[2]):
            _locate(displacement, sites, 0, i, j, mesh, first, fraction)
            touching = 0
            for k in range(n):
                touching += (first[0, k] < stop) & (first[0, k] + width > start)
            if touching == 0:
                continue
            _locate(displacement, sites, 1, i, j, mesh, first, fraction)
            _locate(displacement, sites, 2, i, j, mesh, first, fraction)
            for offset in range(_SKIP):
                for k in range(np.uint64(offset), np.uint64(n), np.uint64(_SKIP)):
                    wx, wy = _shares(kernel, fraction[0, k]), _shares(kernel, fraction[1, k])
                    wz = _shares(kernel, fraction[2, k])
                    if weights is not None:
                        wz = multiply_add(weights[i, j, k], wz, zeros)
                    x = first[0, k]
                    corner = (x * ny + first[1, k]) * nz + first[2, k]
                    for a in range(width):
                        if start <= x + a < stop:
                            line = multiply_add(_lane(wx, a), wz, zeros)
                            for b in range(width):
                                at = corner + (a * ny + b) * nz
                                store(mesh, at, multiply_add(_lane(wy, b), line, load(mesh, at)))


@_compiled
def adjoint_planes(
    force: NDArray, values: NDArray | None, mesh: NDArray, displacement: NDArray,
    weights: NDArray | None, sites: NDArray, kernel: Any, slopes: Any, start: int, stop: int,
) -> None:  # fmt: skip
    """From the cotangent `mesh`, those of the particles in the lattice planes `start:stop`."""
    width, n, real = len(kernel), displacement.shape[3], mesh.dtype.type
    _, ny, nz = mesh.shape
    zeros = (real(0), real(0), real(0), real(0))
    first, fraction = np.empty((3, n), np.int32), np.empty((3, n), mesh.dtype)
    for i in range(start, stop):
        for j in range(displacement.shape[2]):
            _locate(displacement, sites, 0, i, j, mesh, first, fraction)
            _locate(displacement, sites, 1, i, j, mesh, first, fraction)
            _locate(displacement, sites, 2, i, j, mesh, first, fraction)
            for k in range(n):
                fx, fy, fz = fraction[0, k], fraction[1, k], fraction[2, k]
                wx, wy, wz = _shares(kernel, fx), _shares(kernel, fy), _shares(kernel, fz)
                sx, sy, sz = _shares(slopes, fx), _shares(slopes, fy), _shares(slopes, fz)
                corner = (first[0, k] * ny + first[1, k]) * nz + first[2, k]
                line = line_dx = line_dy = zeros
                for a in range(width):
                    plane = plane_dy = zeros
                    for b in range(width):
                        cells = load(mesh, corner + (a * ny + b) * nz)
                        plane = multiply_add(_lane(wy, b), cells, plane)
                        plane_dy = multiply_add(_lane(sy, b), cells, plane_dy)
                    line = multiply_add(_lane(wx, a), plane, line)
                    line_dx = multiply_add(_lane(sx, a), plane, line_dx)
                    line_dy = multiply_add(_lane(wx, a), plane_dy, line_dy)
                mass = real(1) if weights is None else weights[i, j, k]
                force[0, i, j, k] = mass * _dot(line_dx, wz, width)
                force[1, i, j, k] = mass * _dot(line_dy, wz, width)
                force[2, i, j, k] = mass * _dot(line, sz, width)
                if values is not None:
                    values[i, j, k] = _dot(line, wz, width)
