"""Fourier transforms of real fields, with derivatives and a change of resolution on the way.

The basis is real and separable. Along each axis its functions are, in order,

    1,  sqrt(2) cos(k x),  -sqrt(2) sin(k x),  sqrt(2) cos(2 k x),  -sqrt(2) sin(2 k x),  ...

with `k = 2 pi / L`; an even axis ends with its Nyquist cosine, unscaled. So the modes are a real
array of the field's own shape, with no Hermitian redundancy, and their squares add up to the
field's mean square. Each has a definite |k| (`Grid.wavenumber`), so an isotropic filter is a
product. Modes keep their values on any grid: cutting or padding the array changes the resolution.

`to_fields` gives several derivatives for less than they cost apart. `products` goes on to multiply
fields and to transform the results back. On a CPU it never stores the fields, and is faster still.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.fields import transform_cpu, transform_slabs, transform_xla
from urfield.fields.grid import Grid, Shape, frequencies
from urfield.fields.host import by_platform
from urfield.fields.transform_plan import Plan, Polynomial, Port, shared_modes
from urfield.stats.sharding import shards_for, window

Field = Float[Array, "nx ny nz"]
Modes = Float[Array, "nx ny nz"]
Derivative = tuple[int, ...]
"""The axes to differentiate along: (0, 2) is d^2 / dx dz."""
GRADIENT = ((0,), (1,), (2,))


def to_field(
    modes: Modes, grid: Grid, onto: Shape | None = None, derivative: Derivative = ()
) -> Field:
    """The field of `modes`, at the points of `grid` or of another shape in the same box."""
    return to_fields(modes, grid, onto, [derivative])[0]


def to_fields(
    modes: Modes, grid: Grid, onto: Shape | None, derivatives: Sequence[Derivative]
) -> list[Field]:
    """`to_field` for each of several derivatives."""
    return products(lambda *fields: fields, [(modes, d) for d in derivatives], grid, onto)


def to_modes(field: ArrayLike, shape: Shape | None = None) -> Modes:
    """The modes of a field, cut or padded to those of a grid of `shape` if that is given."""
    field = jnp.asarray(field)
    return products(lambda x: [x], [field], None, field.shape, shape or field.shape)[0]


def products(
    function: Callable[..., Sequence[Any]],
    factors: Sequence[tuple[Modes, Derivative] | Field],
    grid: Grid | None,
    points: Shape | None = None,
    shape: Shape | None = None,
) -> list[Array]:
    """The fields `function(*factors)` or, with a `shape`, their modes on a grid of that shape.

    A factor is a derivative of the field of some modes, or a field that is already at the points.
    Those are the points of `grid`, or `points` in the same box. `function` returns a list of
    polynomials in its arguments, whose coefficients are Python's numbers. This is the part of
    `v . grad(f)` that the grid can hold:

        products(
            lambda vx, vy, vz, fx, fy, fz: [vx * fx + vy * fy + vz * fz],
            [*((component, ()) for component in v), *((f, d) for d in GRADIENT)],
            grid, grid.refined(1.5).shape, grid.shape,
        )
    """
    points = tuple(points or (grid.shape if grid else ()))
    arrays, inputs = {}, []
    for factor in factors:
        array, axes = factor if isinstance(factor, tuple) else (factor, None)
        number, _ = arrays.setdefault((id(array), axes is None), (len(arrays), array))
        how = () if axes is None else (array.shape, tuple(map(axes.count, range(3))))
        inputs.append(Port(number, *how))
    results = function(*(Polynomial([((i,), 1)]) for i in range(len(inputs))))
    outputs = tuple(Port(i, shape and tuple(shape)) for i in range(len(results)))
    polynomials = tuple((result / (np.prod(points) if shape else 1)).terms for result in results)
    # Without derivatives, boxes of every size share one compiled kernel.
    box = grid.box if grid and any(any(port.derivative) for port in inputs) else (1.0, 1.0, 1.0)
    given = [jnp.asarray(array) for _, array in arrays.values()]
    dtype = jnp.result_type(*given, float)
    plan = Plan(points, box, tuple(inputs), outputs, polynomials)
    return _transform(plan, [array.astype(dtype) for array in given])


def resize(modes: Modes, shape: Shape) -> Modes:
    """Move modes to another grid. An axis that changes loses its Nyquist plane."""
    kept = list(map(shared_modes, modes.shape, shape, strict=True))
    padding = [(0, size - n) for size, n in zip(shape, kept, strict=True)]
    if shape[0] != len(modes) and (shards := shards_for(modes.shape, shape)):
        rows = window(shards, modes[:, : kept[1], : kept[2]], 0, kept[0], shape[0])
        return jnp.pad(rows, [(0, 0), *padding[1:]])
    return jnp.pad(modes[: kept[0], : kept[1], : kept[2]], padding)


def roll(array: Array, shift: int, axis: int) -> Array:
    """`numpy.roll`, also across the devices that share a field."""
    if axis == 0 and (shards := shards_for(array.shape)):
        return window(shards, array, -shift, len(array), len(array))
    return jnp.roll(array, shift, axis)


def differentiate(modes: Modes, grid: Grid, axis: int) -> Modes:
    """The modes of the derivative along an axis. Its Nyquist plane is lost."""
    size, along = modes.shape[axis], [-1 if i == axis else 1 for i in range(3)]
    n, cosine = frequencies(size), np.arange(size) % 2 == 1
    k = 2 * np.pi / grid.box[axis] * n * (2 * n < size)
    down, up = (jnp.asarray((k * side).reshape(along), modes.dtype) for side in (cosine, ~cosine))
    return up * roll(modes, 1, axis) - down * roll(modes, -1, axis)


def squared_wavenumber(grid: Grid, dtype: np.dtype) -> Modes:
    """k^2 of each mode, summed in JAX so that compiled code holds no grid-sized constant."""
    kx, ky, kz = (jnp.asarray(k**2, dtype) for k in grid.wavevectors())
    return kx + ky + kz


def convolve(field: Field, window: Callable[[np.ndarray], np.ndarray]) -> Field:
    """Filter every axis by an even `window`, which is a function of the radians a cell."""
    modes = to_modes(field)
    factors = (window(2 * np.pi * frequencies(n) / n) for n in field.shape)
    x, y, z = (jnp.asarray(factor, modes.dtype) for factor in np.ix_(*factors))
    return to_field(modes * x * y * z, Grid(field.shape, (1.0, 1.0, 1.0)))


def smooth(field: ArrayLike, grid: Grid, radius: ArrayLike) -> Field:
    """Convolve a periodic field with a Gaussian of standard deviation `radius` (Mpc/h)."""
    modes = to_modes(field)
    window = jnp.exp(-0.5 * jnp.square(radius) * squared_wavenumber(grid, modes.dtype))
    return to_field(modes * window.astype(modes.dtype), grid)


@partial(jax.jit, static_argnums=0)
def _on_device(plan: Plan, arrays: list[Array]) -> list[Array]:
    cpu, xla = (partial(module.transform, plan) for module in (transform_cpu, transform_xla))
    return by_platform(cpu, xla, arrays)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _transform(plan: Plan, arrays: list[Array]) -> list[Array]:
    if shards := shards_for(plan.points, *plan.shapes, *(array.shape for array in arrays)):
        return transform_slabs.transform(_on_device, shards, plan, arrays)
    return _on_device(plan, arrays)


_transform.defvjp(
    lambda plan, arrays: (_transform(plan, arrays), [] if plan.is_linear else arrays),
    lambda plan, arrays, cotangents: (_transform(plan.gradient(), [*cotangents, *arrays]),),
)
