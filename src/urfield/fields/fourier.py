"""Fourier transforms of real fields, with derivatives and a change of resolution on the way.

The basis is real and separable. Along each axis its functions are, in order,

    1,  sqrt(2) cos(k x),  -sqrt(2) sin(k x),  sqrt(2) cos(2 k x),  -sqrt(2) sin(2 k x),  ...

with `k = 2 pi / L`; an even axis ends with its Nyquist cosine, unscaled. So the modes are a real
array of the field's own shape, with no Hermitian redundancy, and their squares add up to the
field's mean square. Each has a definite |k| (`Grid.wavenumber`), so an isotropic filter is a
product. Modes keep their values on any grid: cutting or padding the array changes the resolution.

A transform is three matrix products. That takes N^4 operations, but on a CPU it beats the FFT up
to about 200 points a side: it fills the vector units, and padding and derivatives come free. XLA's
CPU FFT also runs on one thread in JAX 0.10, and can deadlock in 0.11.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.fields.grid import Grid, Shape, frequencies

Field = Float[Array, "nx ny nz"]
Modes = Float[Array, "nx ny nz"]


def to_field(
    modes: Modes, grid: Grid, onto: Shape | None = None, derivative: tuple[int, ...] = ()
) -> Field:
    """The field of `modes`, at the points of `grid` or of another shape in the same box.

    `derivative` lists the axes to differentiate along: (0, 2) is d^2 / dx dz.
    """
    sizes = zip(modes.shape, onto or grid.shape, grid.box, strict=True)
    axes = tuple(_Axis(*size, derivative.count(i)) for i, size in enumerate(sizes))
    return _transform(modes, axes, False)


def to_modes(field: ArrayLike, shape: Shape | None = None) -> Modes:
    """The modes of a field, cut or padded to those of a grid of `shape` if that is given."""
    field = jnp.asarray(field)
    field = field.astype(jnp.result_type(field, float))
    axes = tuple(map(_Axis, shape or field.shape, field.shape))
    return jnp.divide(_transform(field, axes, True), field.size)


def resize(modes: Modes, shape: Shape) -> Modes:
    """Move modes to another grid. An axis that changes loses its Nyquist plane."""
    kept = list(map(_shared_modes, modes.shape, shape))
    padding = [(0, size - n) for size, n in zip(shape, kept, strict=True)]
    return jnp.pad(modes[: kept[0], : kept[1], : kept[2]], padding)


def differentiate(modes: Modes, grid: Grid, axis: int) -> Modes:
    """The modes of the derivative along an axis. Its Nyquist plane is lost."""
    size, along = modes.shape[axis], [-1 if i == axis else 1 for i in range(3)]
    n, cosine = frequencies(size), np.arange(size) % 2 == 1
    k = 2 * np.pi / grid.box[axis] * n * (2 * n < size)
    down, up = (jnp.asarray((k * side).reshape(along), modes.dtype) for side in (cosine, ~cosine))
    return up * jnp.roll(modes, 1, axis) - down * jnp.roll(modes, -1, axis)


def squared_wavenumber(grid: Grid, dtype: np.dtype) -> Modes:
    """k^2 of each mode, summed in JAX so that compiled code holds no grid-sized constant."""
    kx, ky, kz = (jnp.asarray(k**2, dtype) for k in grid.wavevectors())
    return kx + ky + kz


def smooth(field: ArrayLike, grid: Grid, radius: ArrayLike) -> Field:
    """Convolve a periodic field with a Gaussian of standard deviation `radius` (Mpc/h)."""
    modes = to_modes(field)
    window = jnp.exp(-0.5 * jnp.square(radius) * squared_wavenumber(grid, modes.dtype))
    return to_field(modes * window.astype(modes.dtype), grid)


def _shared_modes(old: int, new: int) -> int:
    """How many modes survive a change of size: all, or those below both Nyquist frequencies."""
    return old if old == new else (min(old, new) - 1) // 2 * 2 + 1


class _Axis(NamedTuple):
    modes: int
    points: int
    length: float = 1.0
    derivative: int = 0

    def basis(self) -> Float[np.ndarray, "points modes"]:
        """The derivative of each basis function at each point."""
        slot, n = np.arange(self.modes), frequencies(self.modes)
        paired = (n > 0) & (2 * n < self.modes)
        amplitude = np.where(paired, np.sqrt(2), 1) * (
            slot < _shared_modes(self.modes, self.points)
        )
        quarter_turns = (paired & (slot % 2 == 0)) + self.derivative
        turns = np.outer(np.arange(self.points), n) / self.points + quarter_turns / 4
        return (
            amplitude * (2 * np.pi * n / self.length) ** self.derivative * np.cos(2 * np.pi * turns)
        )


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _transform(array: Array, axes: tuple[_Axis, ...], transpose: bool) -> Array:
    """The sum over the basis, from modes to points, or its transpose."""
    # Each product contracts the last axis and puts it first, which XLA does without a copy. The
    # transposed products that autodiff would make run three times slower, hence the custom rule.
    for axis in reversed(axes):
        matrix = jnp.asarray(axis.basis().T if transpose else axis.basis(), array.dtype)
        rows = array.reshape(-1, array.shape[2])
        product = jax.lax.dot_general(matrix, rows, (((1,), (1,)), ((), ())), precision="highest")
        array = product.reshape(-1, *array.shape[:2])
    return array


_transform.defvjp(
    lambda array, axes, transpose: (_transform(array, axes, transpose), None),
    lambda axes, transpose, _, cotangent: (_transform(cotangent, axes, not transpose),),
)
