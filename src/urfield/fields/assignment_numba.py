"""The CPU particle kernel: the deposit and its adjoint, on NumPy arrays, without the GIL.

The mesh has `MARGIN` extra cells at the end of each axis, so that a particle's cells never wrap,
and holds a cell's channels side by side. Particles go a lattice row at a time: one vectorised pass
finds their cells, and a second moves the mass, four cells along z and every channel at once.
`kernel[p]` holds each cell's coefficient of the p-th highest power of the fraction, and `ones` a
one for each channel. Numba knows the lengths of those tuples when it compiles, and unrolls on them.
"""

from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from urfield.fields.lanes import (
    CELLS,
    add_rows,
    load_strided,
    multiply_add,
    outer,
    read_block,
    sum_over_cells,
)

MARGIN = CELLS - 1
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
def _total(channels: Any) -> Any:
    total = channels[0]
    for i in range(1, len(channels)):
        total += channels[i]
    return total


@_inlined
def _masses(weights: NDArray | None, i: int, j: int, k: Any, ones: Any) -> Any:
    if weights is None:
        return ones
    _, nx, ny, nz = weights.shape
    return load_strided(weights, (i * ny + j) * nz + k, nx * ny * nz, ones)


@_compiled
def deposit_planes(
    mesh: NDArray, displacement: NDArray, weights: NDArray | None, sites: NDArray, kernel: Any,
    ones: Any, start: int, stop: int,
) -> None:  # fmt: skip
    """Fill `mesh[start:stop]`.

    Each thread owns some planes of the mesh and looks at every particle. So each cell sums its
    particles in the same order, and the result does not depend on the number of threads.
    """
    width, n, real = len(kernel), displacement.shape[3], mesh.dtype.type
    _, ny, nz, _ = mesh.shape
    zeros = outer((real(0), real(0), real(0), real(0)), ones)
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
                    masses = _masses(weights, i, j, np.intp(k), ones)
                    wz = outer(_shares(kernel, fraction[2, k]), masses)
                    x = first[0, k]
                    corner = (x * ny + first[1, k]) * nz + first[2, k]
                    for a in range(width):
                        if start <= x + a < stop:
                            line = multiply_add(_lane(wx, a), wz, zeros)
                            at = (corner + a * ny * nz) * len(ones)
                            add_rows(mesh, at, nz * len(ones), wy, kernel, line)


@_compiled
def adjoint_planes(
    force: NDArray, values: NDArray | None, mesh: NDArray, displacement: NDArray,
    weights: NDArray | None, sites: NDArray, kernel: Any, slopes: Any, ones: Any,
    start: int, stop: int,
) -> None:  # fmt: skip
    """From the cotangent `mesh`, those of the particles in the lattice planes `start:stop`."""
    n, real = displacement.shape[3], mesh.dtype.type
    _, ny, nz, _ = mesh.shape
    strides = (ny * nz * len(ones), nz * len(ones))
    zeros = outer((real(0), real(0), real(0), real(0)), ones)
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
                corner = ((first[0, k] * ny + first[1, k]) * nz + first[2, k]) * len(ones)
                line = read_block(mesh, corner, strides, wx, wy, kernel, zeros)
                line_dx = read_block(mesh, corner, strides, sx, wy, kernel, zeros)
                line_dy = read_block(mesh, corner, strides, wx, sy, kernel, zeros)
                masses = _masses(weights, i, j, k, ones)
                carried = outer(wz, masses)
                force[0, i, j, k] = _total(sum_over_cells(line_dx, carried))
                force[1, i, j, k] = _total(sum_over_cells(line_dy, carried))
                force[2, i, j, k] = _total(sum_over_cells(line, outer(sz, masses)))
                if values is not None:
                    read = sum_over_cells(line, outer(wz, ones))
                    for channel in range(len(ones)):
                        values[channel, i, j, k] = read[channel]


@_compiled
def read_planes(
    values: NDArray, mesh: NDArray, displacement: NDArray, sites: NDArray, kernel: Any, ones: Any,
    start: int, stop: int,
) -> None:  # fmt: skip
    """The `values` of `adjoint_planes` alone, for a third of the work."""
    n, real = displacement.shape[3], mesh.dtype.type
    _, ny, nz, _ = mesh.shape
    strides = (ny * nz * len(ones), nz * len(ones))
    zeros = outer((real(0), real(0), real(0), real(0)), ones)
    first, fraction = np.empty((3, n), np.int32), np.empty((3, n), mesh.dtype)
    for i in range(start, stop):
        for j in range(displacement.shape[2]):
            _locate(displacement, sites, 0, i, j, mesh, first, fraction)
            _locate(displacement, sites, 1, i, j, mesh, first, fraction)
            _locate(displacement, sites, 2, i, j, mesh, first, fraction)
            for k in range(n):
                wx, wy = _shares(kernel, fraction[0, k]), _shares(kernel, fraction[1, k])
                corner = ((first[0, k] * ny + first[1, k]) * nz + first[2, k]) * len(ones)
                line = read_block(mesh, corner, strides, wx, wy, kernel, zeros)
                read = sum_over_cells(line, outer(_shares(kernel, fraction[2, k]), ones))
                for channel in range(len(ones)):
                    values[channel, i, j, k] = read[channel]


@_inlined
def _rows(mesh: NDArray, fields: NDArray, channel: int, x: int, y: int) -> tuple[Any, Any]:
    """Where a row of the mesh starts, and the row of `fields` that it wraps round to.

    They are unsigned, which spares Numba's test for negative indices and lets loops vectorise.
    """
    (_, my, mz, channels), (_, nx, ny, nz) = mesh.shape, fields.shape
    x_in, y_in = x if x < nx else x - nx, y if y < ny else y - ny
    row, out = (x * my + y) * mz * channels + channel, ((channel * nx + x_in) * ny + y_in) * nz
    return np.uint64(row), np.uint64(out)


@_compiled
def fold_planes(fields: NDArray, mesh: NDArray, ones: Any, start: int, stop: int) -> None:
    """Wrap the margins of `mesh` round, and part its channels into `fields[:, start:stop]`."""
    _, nx, _, nz = fields.shape
    source, target, channels = mesh.ravel(), fields.ravel(), np.uint64(len(ones))
    for x in range(start, stop):
        fields[:, x] = 0
        for from_x in range(x, mesh.shape[0], nx):
            for from_y in range(mesh.shape[1]):
                for channel in range(len(ones)):
                    row, out = _rows(mesh, fields, channel, from_x, from_y)
                    for z in range(np.uint64(nz)):
                        target[out + z] += source[row + z * channels]
                    for z in range(np.uint64(MARGIN)):
                        target[out + z] += source[row + (z + np.uint64(nz)) * channels]


@_compiled
def unfold_planes(mesh: NDArray, fields: NDArray, ones: Any, start: int, stop: int) -> None:
    """The transpose of `fold_planes`, which fills `mesh[start:stop]`."""
    nz, plane = np.uint64(fields.shape[3]), fields[0].size
    source, target, channels = fields.ravel(), mesh.ravel(), np.uint64(len(ones))
    for x in range(start, stop):
        for y in range(mesh.shape[1]):
            row, given = _rows(mesh, fields, 0, x, y)
            for z in range(nz):
                for channel in range(channels):
                    target[row + z * channels + channel] = source[
                        given + z + channel * np.uint64(plane)
                    ]
            for z in range(np.uint64(MARGIN) * channels):
                target[row + nz * channels + z] = target[row + z]
