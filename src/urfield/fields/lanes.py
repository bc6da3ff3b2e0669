"""Neighbouring floats in one vector register, for Numba kernels.

Numba vectorises loops, but not the four neighbouring cells of a single particle, nor the channels
of each cell. To Numba such a vector is a tuple, and these operations keep it in registers.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types

CELLS = 4
"""The cells along z that one vector holds."""
# Numba passes the first argument itself, which a type checker cannot know.
intrinsic: Any = extending.intrinsic
_INDEX = ir.IntType(32)


def _vector(builder: Any, lanes: Sequence[Any]) -> Any:
    vector = ir.VectorType(lanes[0].type, len(lanes))(ir.Undefined)
    for i, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, _INDEX(i))
    return vector


def _from_tuple(builder: Any, lanes: Any) -> Any:
    return _vector(builder, [builder.extract_value(lanes, i) for i in range(lanes.type.count)])


def _to_tuple(context: Any, builder: Any, kind: Any, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, _INDEX(i)) for i in range(kind.count)]
    return context.make_tuple(builder, kind, lanes)


def _pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _multiply_add(builder: Any, scale: Any, vector: Any, offset: Any) -> Any:
    product = builder.fmul(
        _vector(builder, [scale] * vector.type.count), vector, flags=["contract"]
    )
    return product if offset is None else builder.fadd(product, offset, flags=["contract"])


@intrinsic
def read_block(
    _: Any, array: Any, index: Any, strides: Any, first: Any, second: Any, rows: Any, like: Any
) -> Any:
    """The sum of `first[a] * second[b]` times the vector at `index + strides . (a, b)`.

    a and b run up to `len(rows)`. The array is C-ordered, and nothing is checked. The loops are
    written out here, since LLVM gives up on unrolling them for more than one channel.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind, total = ir.VectorType(context.get_value_type(array.dtype), like.count), None
        data, start, steps, outer_weights, inner_weights = arguments[:5]
        for a in range(rows.count):
            at, plane = start, None
            for b in range(rows.count):
                pointer = builder.bitcast(
                    _address(context, builder, array, data, at), kind.as_pointer()
                )
                cells = builder.load(pointer, align=4, typ=kind)
                plane = _multiply_add(
                    builder, builder.extract_value(inner_weights, b), cells, plane
                )
                at = builder.add(at, builder.extract_value(steps, 1))
            total = _multiply_add(builder, builder.extract_value(outer_weights, a), plane, total)
            start = builder.add(start, builder.extract_value(steps, 0))
        return _to_tuple(context, builder, like, total)

    return like(array, types.intp, strides, first, second, rows, like), generate


@intrinsic
def add_rows(
    _: Any, array: Any, index: Any, stride: Any, scales: Any, rows: Any, lanes: Any
) -> Any:
    """Add `scales[b] * lanes` to the vector at `index + stride * b`, for b up to `len(rows)`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data, at, step, weights = arguments[:4]
        vector = _from_tuple(builder, arguments[5])
        for b in range(rows.count):
            pointer = builder.bitcast(
                _address(context, builder, array, data, at), vector.type.as_pointer()
            )
            cells = builder.load(pointer, align=4, typ=vector.type)
            total = _multiply_add(builder, builder.extract_value(weights, b), vector, cells)
            builder.store(total, pointer, align=4)
            at = builder.add(at, step)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, scales, rows, lanes), generate


@intrinsic
def load_strided(_: Any, array: Any, index: Any, stride: Any, like: Any) -> Any:
    """`array.flat[index::stride][: len(like)]`, unchecked."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data, at, step = arguments[:3]
        lanes = []
        for _ in range(like.count):
            pointer = _address(context, builder, array, data, at)
            lanes.append(builder.load(pointer, typ=context.get_value_type(array.dtype)))
            at = builder.add(at, step)
        return context.make_tuple(builder, like, lanes)

    return like(array, types.intp, types.intp, like), generate


@intrinsic
def multiply_add(_: Any, scale: Any, lanes: Any, offset: Any) -> Any:
    """`scale * lanes + offset`, for a scalar `scale`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vectors = (_from_tuple(builder, argument) for argument in arguments[1:])
        total = _multiply_add(builder, arguments[0], *vectors)
        return _to_tuple(context, builder, lanes, total)

    return lanes(lanes.dtype, lanes, lanes), generate


@intrinsic
def outer(_: Any, cells: Any, channels: Any) -> Any:
    """Each cell's value times each channel's, with the channels of one cell side by side."""
    product = types.UniTuple(cells.dtype, cells.count * channels.count)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        places = zip(*(divmod(i, channels.count) for i in range(product.count)), strict=True)
        factors = (
            _pick(builder, _from_tuple(builder, argument), lanes)
            for argument, lanes in zip(arguments, places, strict=True)
        )
        return _to_tuple(context, builder, product, builder.fmul(*factors))

    return product(cells, channels), generate


@intrinsic
def sum_over_cells(_: Any, first: Any, second: Any) -> Any:
    """For each channel, the sum of `first * second` over the four cells."""
    total = types.UniTuple(first.dtype, first.count // CELLS)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = builder.fmul(*(_from_tuple(builder, argument) for argument in arguments))
        while (half := vector.type.count // 2) >= total.count:
            low, high = (_pick(builder, vector, range(at, at + half)) for at in (0, half))
            vector = builder.fadd(low, high)
        return _to_tuple(context, builder, total, vector)

    return total(first, second), generate
