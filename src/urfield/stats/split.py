"""Large arrays that are cut over devices, as they rest between calls of compiled code.

JAX keeps no array in unequal blocks, so each rests padded, in a `Split`. A function that is
`compiled` takes and returns those, and inside it sees the arrays themselves.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any, cast

import equinox as eqx
import jax
import numpy as np
from jax.core import Tracer
from jaxtyping import Array
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.stats.sharding import Shape, Shards, tracing

_GATHER = re.compile(r"(%\S+) = (.*?) all-(?:gather|reduce)(?:-start)?\(.*")

sharded: Any = jax.make_user_context(None)
"""`with sharded(shards)`, this thread runs `compiled` functions on those; with None, as usual."""


class Split(eqx.Module):
    padded: Array
    shape: Shape = eqx.field(static=True)
    axis: int = eqx.field(static=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.padded.dtype


def is_split(leaf: Any) -> bool:
    return isinstance(leaf, Split)


def scattered(shards: Shards, tree: Any) -> Any:
    """The tree, on those devices. Every process must hold the same arrays."""

    def put(leaf: Any) -> Any:
        if not eqx.is_array(leaf) or getattr(leaf, "sharding", None) == shards.along(None):
            return leaf
        return read_blocks(shards, np.asarray(leaf))

    return jax.tree.map(put, tree, is_leaf=is_split)


def read_blocks(shards: Shards, source: Any) -> Split | Array:
    """An array or an HDF5 dataset, on those devices. Each process reads only its own blocks."""
    if (axis := shards.axis(source.shape)) is None:
        whole = np.asarray(source)
        return jax.make_array_from_callback(whole.shape, shards.along(None), lambda _: whole)
    size = shards.block(source.shape[axis])

    def block(index: Any) -> NDArray:
        rows = source[index]
        return np.pad(rows, [(0, size - n if i == axis else 0) for i, n in enumerate(rows.shape)])

    shape = tuple(size * shards.number if i == axis else n for i, n in enumerate(source.shape))
    return Split(jax.make_array_from_callback(shape, shards.along(axis), block), source.shape, axis)


def own_index(shards: Shards, shape: Shape) -> tuple[slice, ...]:
    """The part of an array of that shape which this process holds."""
    if (axis := shards.axis(shape)) is None:
        return ()
    here = [i for i, d in enumerate(shards.devices) if d.process_index == jax.process_index()]
    ends = (min(i * shards.block(shape[axis]), shape[axis]) for i in (here[0], here[-1] + 1))
    return (*[slice(None)] * axis, slice(*ends))


def own_parts(tree: Any) -> Any:
    """That part of each array, in NumPy. With one process, it is all of them."""

    def part(leaf: Any) -> Any:
        if not is_split(leaf):
            return leaf
        blocks = sorted(leaf.padded.addressable_shards, key=lambda s: s.index[leaf.axis].start)
        left = max(0, leaf.shape[leaf.axis] - blocks[0].index[leaf.axis].start)
        rows = np.concatenate([block.data for block in blocks], leaf.axis)
        return rows[(*[slice(None)] * leaf.axis, slice(left))]

    return jax.device_get(jax.tree.map(part, tree, is_leaf=is_split))


def gathered(array: Any) -> NDArray:
    """All of an array, in NumPy. Every process that shares it must ask."""
    if not is_split(array):
        return np.asarray(array)
    return replicated(sharded.value, array.padded)[tuple(map(slice, array.shape))]


def replicated(shards: Shards, blocks: Array) -> NDArray:
    return np.asarray(jax.jit(_same, out_shardings=shards.along(None))(blocks))


def _same(array: Array) -> Array:
    return array


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """`equinox.filter_jit`, which within `sharded` runs on those devices."""
    plain = eqx.filter_jit(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if (shards := sharded.value) is None:
            return plain(*arguments)
        if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(arguments)):
            # Only the shapes are wanted.
            with sharded(None):
                return plain(*_joined(shards, arguments))
        arguments = scattered(shards, arguments)
        return program(function, shards, arguments)(arguments)

    return cast(Function, call)


def program(function: Callable[..., Any], shards: Shards, arguments: tuple) -> Any:
    """The function, compiled for `scattered` arguments like these, which it takes as one tuple."""
    leaves, structure = jax.tree.flatten(arguments)
    kinds = (
        jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding) if eqx.is_array(x) else x
        for x in leaves
    )
    return _program(function, shards, structure, tuple(kinds))


class _Program:
    def __init__(self, executable: Any, constants: list[Any]) -> None:
        self.executable, self._constants = executable, constants

    def __call__(self, arguments: tuple) -> Any:
        arrays = [leaf for leaf in jax.tree.leaves(arguments) if eqx.is_array(leaf)]
        return eqx.combine(self.executable(arrays), self._constants[0])


@cache
def _program(function: Callable[..., Any], shards: Shards, structure: Any, kinds: tuple) -> Any:
    constants = []

    def on_shards(arrays: list[Array]) -> Any:
        given = iter(arrays)
        leaves = (next(given) if isinstance(x, jax.ShapeDtypeStruct) else x for x in kinds)
        with sharded(None), tracing(shards):
            results = function(*_joined(shards, structure.unflatten(leaves)))
        results, others = eqx.partition(_parted(shards, results), eqx.is_array)
        constants.append(others)
        return results

    shapes = [kind for kind in kinds if isinstance(kind, jax.ShapeDtypeStruct)]
    on_shards.__name__ = function.__name__
    executable = jax.jit(on_shards).lower(shapes).compile()
    _refuse_gathering(executable.as_text() or "", shards)
    return _Program(executable, constants)


def _joined(shards: Shards, tree: Any) -> Any:
    def join(leaf: Any) -> Any:
        if not is_split(leaf):
            return leaf
        return shards.trimmed(leaf.padded, leaf.shape[leaf.axis], leaf.axis)

    return jax.tree.map(join, tree, is_leaf=is_split)


def _parted(shards: Shards, tree: Any) -> Any:
    def part(leaf: Any) -> Any:
        if not eqx.is_array(leaf):
            return leaf
        if (axis := shards.axis(leaf.shape)) is None:
            return shards.placed(leaf, None)
        return Split(shards.padded(leaf, axis), leaf.shape, axis)

    return jax.tree.map(part, tree)


def gathers(text: str) -> Iterator[tuple[Shape, str]]:
    """Each array that a compiled program gathers or sums on every device, and the cause."""
    for found in _GATHER.finditer(text):
        # The cause is the operation that first uses the result.
        use = rf'{re.escape(found[1])}[,)].*op_name="[^"]*?([^"/]*)"'
        cause = re.compile(use).search(text, found.end())
        for sides in re.findall(r"\[([\d,]+)\]", found[2]):
            yield tuple(map(int, sides.split(","))), f"`{cause[1]}`" if cause else "it"


def _refuse_gathering(text: str, shards: Shards) -> None:
    """XLA gathers an array, and says nothing, for any operation that it cannot share out."""
    for shape, cause in gathers(text):
        if math.prod(shape) >= max(shards.modes // 2, shards.smallest_cut):
            raise InputError(
                f"This model cannot be sharded: {cause} would gather an array of "
                f"{' x '.join(map(str, shape))} numbers on every device. In a model of your own, "
                "use the transforms and deposits of urfield.fields; or run with `shards: 1`."
            )
