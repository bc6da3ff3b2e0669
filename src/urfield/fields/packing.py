"""The modes that a model samples, as one real vector."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from urfield.fields.fourier import Field, Modes, resize, to_field, to_modes
from urfield.fields.grid import Grid
from urfield.fields.subsets import WITHIN, Starts, plane_starts, put, take
from urfield.stats.sharding import shards_for

Packed = Float[Array, " dimension"]


class ModePacking(eqx.Module):
    """Packs the modes with `0 < |k| < cutoff` that lie inside the Nyquist planes, in C order.

    They form an orthonormal basis: white noise of unit variance on the grid packs to independent
    unit Gaussians, and `field` is the transpose of `from_field`.
    """

    grid: Grid = eqx.field(static=True)
    # Each direction is the other's adjoint, and neither is a scatter, which is slow on a CPU.
    mode_of_slot: Int[Array, " dimension"]
    slot_of_mode: Int[Array, "nx ny nz"] | None
    """None if the cutoff removes nothing, so that padding the vector is enough."""
    starts: Starts = eqx.field(static=True)

    def __init__(self, grid: Grid, cutoff: float = math.inf) -> None:
        k = grid.wavenumber()
        kept = (k > 0) & (k < cutoff)
        for n, size in zip(grid.frequencies(), grid.shape, strict=True):
            kept &= 2 * n < size
        index = np.flatnonzero(kept)
        self.grid, self.starts = grid, plane_starts(index, grid.shape)
        self.mode_of_slot = jnp.asarray(index, jnp.int32)
        self.slot_of_mode = None
        if index.size + 1 < math.prod(_inside(grid)):
            slots = np.full(grid.shape, index.size, np.int32)
            slots[kept] = np.arange(index.size)
            self.slot_of_mode = jnp.asarray(slots)

    @property
    def dimension(self) -> int:
        """The length of the packed vector."""
        return self.mode_of_slot.size

    def wavenumber(self) -> Float[np.ndarray, " dimension"]:
        """|k| of each entry of the packed vector, in h/Mpc."""
        return self.grid.wavenumber().ravel()[np.asarray(self.mode_of_slot)]

    def unpack(self, packed: Float[ArrayLike, " dimension"]) -> Modes:
        """The modes of the field, zero outside the packed set."""
        return _spread(self, jnp.asarray(packed)) / math.sqrt(self.grid.size)

    def pack(self, modes: Modes) -> Packed:
        """The inverse of `unpack`; modes outside the packed set are dropped."""
        return _select(self, modes) * math.sqrt(self.grid.size)

    def convert(self, packed: Packed, source: ModePacking) -> Packed:
        """The same white noise, from another packing of the same box. Modes it lacks are zero."""
        modes = resize(source.unpack(packed), self.grid.shape)
        return self.pack(modes) * math.sqrt(source.grid.size / self.grid.size)

    def field(self, packed: Float[ArrayLike, " dimension"]) -> Field:
        """The real-space field of a packed vector."""
        return to_field(self.unpack(packed), self.grid)

    def from_field(self, field: Float[ArrayLike, "nx ny nz"]) -> Packed:
        """The packed vector of a real-space field."""
        return self.pack(to_modes(field))


def _inside(grid: Grid) -> list[int]:
    """The modes along each axis, without its Nyquist cosine."""
    return [n - 1 + n % 2 for n in grid.shape]


@jax.custom_vjp
def _spread(packing: ModePacking, packed: Packed) -> Modes:
    if shards_for(packing.grid.shape):
        return put(packed, packing.mode_of_slot, packing.starts, packing.grid.shape)
    if packing.slot_of_mode is None:
        inside = jnp.pad(packed, (1, 0)).reshape(_inside(packing.grid))
        return jnp.pad(inside, [(0, 1 - n % 2) for n in packing.grid.shape])
    return jnp.pad(packed, (0, 1)).at[packing.slot_of_mode].get(**WITHIN)


@jax.custom_vjp
def _select(packing: ModePacking, modes: Modes) -> Packed:
    if packing.slot_of_mode is None and not shards_for(modes.shape):
        return modes[tuple(map(slice, _inside(packing.grid)))].ravel()[1:]
    return take(modes, packing.mode_of_slot, packing.starts)


_spread.defvjp(lambda p, packed: (_spread(p, packed), p), lambda p, g: (None, _select(p, g)))
_select.defvjp(lambda p, modes: (_select(p, modes), p), lambda p, g: (None, _spread(p, g)))
