"""Large arrays that are cut into one block for each device, as compiled code sees them.

An array keeps its own shape and order, whatever the number of devices. Its blocks are equal, so the
last may be padded. XLA's partitioner shares out the sums and the work on single elements. Anything
that moves elements is written with `on_blocks` and `fetch`, since XLA would gather them all first.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

AXIS = "shards"
Shape = tuple[int, ...]
# Between these sizes, an array is too small to cut if it has under an eighth of the modes.
_ALWAYS_WHOLE, _ALWAYS_CUT = 256, 32**3


class Shards(NamedTuple):
    """The devices that share a field of so many `modes`. Those of one process are neighbours."""

    devices: tuple[Any, ...]
    modes: int

    @property
    def number(self) -> int:
        return len(self.devices)

    @property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def smallest_cut(self) -> int:
        """Every device holds all of a smaller array."""
        return min(max(self.modes // 8, _ALWAYS_WHOLE + 1), _ALWAYS_CUT)

    def axis(self, shape: Shape) -> int | None:
        """Where an array is cut, if it is: a grid along x, and vectors along their length."""
        if len(shape) == 3:
            return 0 if math.prod(shape) >= self.smallest_cut else None
        return len(shape) - 1 if shape and shape[-1] >= self.smallest_cut else None

    def block(self, length: int) -> int:
        """Each device's share of an axis."""
        return -(-length // self.number)

    def along(self, axis: int | None) -> NamedSharding:
        spec = () if axis is None else (*[None] * axis, AXIS)
        return NamedSharding(self.mesh, PartitionSpec(*spec))

    def placed(self, array: Array, axis: int | None) -> Array:
        return jax.lax.with_sharding_constraint(array, self.along(axis))

    def padded(self, array: Array, axis: int = 0) -> Array:
        """With zeros, to whole blocks. That moves nothing between devices."""
        padding = [(0, -n % self.number if i == axis else 0) for i, n in enumerate(array.shape)]
        return self.placed(jnp.pad(self.placed(array, axis), padding), axis)

    def trimmed(self, array: Array, length: int, axis: int = 0) -> Array:
        """The inverse of `padded`."""
        cut = jax.lax.slice_in_dim(self.placed(array, axis), 0, length, axis=axis)
        return self.placed(cut, axis)


tracing: Any = jax.make_user_context(None)
"""Its `value` is the `Shards` of the program that is being traced; None for one device."""


def shards_for(*shapes: Shape) -> Shards | None:
    """The devices that share the work, if an array of any of these shapes is cut."""
    shards = tracing.value
    return shards if shards and any(shards.axis(shape) is not None for shape in shapes) else None


def on_blocks(shards: Shards, function: Callable[..., Any], lengths: Any, *arrays: Any) -> Any:
    """Apply a function on each device, to its blocks along the first axis of pytrees of arrays.

    It returns blocks too. `lengths` are those of the whole results: one for each branch, or all.
    """
    spec = PartitionSpec(AXIS)
    each = jax.shard_map(function, mesh=shards.mesh, in_specs=spec, out_specs=spec, check_vma=False)
    results = each(*jax.tree.map(shards.padded, arrays))
    return jax.tree.map(shards.trimmed, results, jax.tree.broadcast(lengths, results))


def own(table: Any) -> Array:
    """Within `on_blocks`, this device's row of a table."""
    return jnp.asarray(table)[jax.lax.axis_index(AXIS)]


def fetch(block: Array, length: int, starts: Sequence[int], counts: Sequence[int]) -> Array:
    """Within `on_blocks`, `counts[d]` rows for each device d, from row `starts[d]` of the whole.

    The whole has `length` rows, and is periodic. Zeros fill the result up to the largest count.
    """
    devices, rest = len(starts), [(0, 0)] * (block.ndim - 1)
    # In one round, every device that takes part sends one run of rows to the same distance.
    rounds = defaultdict(lambda: np.zeros((3, devices), np.int32))
    for target, wanted in enumerate(zip(starts, counts, strict=True)):
        sources = []
        for source, first, place, count in _runs(len(block), length, *wanted):
            table = rounds[(target - source) % devices, sources.count(source)]
            table[0, source], table[1:, target] = first, (place, count)
            sources.append(source)
    result = jnp.zeros((max(counts), *block.shape[1:]), block.dtype)
    for (distance, _), (firsts, places, sizes) in sorted(rounds.items()):
        size = int(sizes.max())
        spare = jnp.pad(block, [(0, max(0, int(firsts.max()) + size - len(block))), *rest])
        run = jax.lax.dynamic_slice_in_dim(spare, own(firsts), size)
        if distance:
            pairs = [((d - distance) % devices, d) for d in np.flatnonzero(sizes).tolist()]
            run = jax.lax.ppermute(run, AXIS, pairs)
        run = jnp.where(jax.lax.broadcasted_iota(np.int32, run.shape, 0) < own(sizes), run, 0)
        spaced = jnp.pad(run, [(int(places.max()), len(result)), *rest])
        result += jax.lax.dynamic_slice_in_dim(spaced, own(places.max() - places), len(result))
    return result


def send_back(
    rows: Array, block: int, length: int, starts: Sequence[int], counts: Sequence[int]
) -> Array:
    """The transpose of `fetch`: a block of so many rows, with the sum of all their copies."""
    like = jax.ShapeDtypeStruct((block, *rows.shape[1:]), rows.dtype)
    return jax.linear_transpose(lambda x: fetch(x, length, starts, counts), like)(rows)[0]


def _runs(block: int, length: int, start: int, count: int) -> Iterator[tuple[int, int, int, int]]:
    """Each run's device, its first row there, its place among the wanted rows, and its size."""
    place = 0
    while place < count:
        row = (start + place) % length
        source, first = divmod(row, block)
        size = min(block - first, length - row, count - place)
        yield source, first, place, size
        place += size


def window(shards: Shards, array: Array, start: int, count: int, length: int) -> Array:
    """`count` rows of a periodic array from row `start`, and then zeros up to `length` rows."""
    block = shards.block(length)
    firsts = block * np.arange(shards.number)
    starts, counts = (start + firsts).tolist(), np.clip(count - firsts, 0, block).tolist()

    def fetched(rows: Array) -> Array:
        rows = fetch(rows, len(array), starts, counts)
        return jnp.pad(rows, [(0, block - len(rows))] + [(0, 0)] * (rows.ndim - 1))

    return on_blocks(shards, fetched, length, array)


def piece(shards: Shards, vector: Array, start: int, shape: Shape) -> Array:
    """The entries from `start` on, as a vector or a grid of that shape."""
    size = math.prod(shape)
    if shards.axis(shape) is None:
        return shards.placed(vector[start + np.arange(size)], None).reshape(shape)
    padded = shards.number * shards.block(shape[0]) * (size // shape[0])
    rows = window(shards, vector, start, size, padded).reshape(-1, *shape[1:])
    return shards.trimmed(rows, shape[0])
