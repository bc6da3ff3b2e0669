"""Four floats in one vector register, for Numba kernels.

Numba vectorises loops, but not the four neighbouring cells of a single particle. A quad is a
4-tuple to Numba, and these three operations keep it in a register.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types

LANES = 4
# Numba passes the first argument itself, which a type checker cannot know.
intrinsic: Any = extending.intrinsic


def _vector(builder: Any, lanes: list[Any]) -> Any:
    vector = ir.VectorType(lanes[0].type, LANES)(ir.Undefined)
    for i, lane in enumerate(lanes):
        vector = builder.insert_element(vector, lane, ir.IntType(32)(i))
    return vector


def _from_quad(builder: Any, quad: Any) -> Any:
    return _vector(builder, [builder.extract_value(quad, i) for i in range(LANES)])


def _to_quad(context: Any, builder: Any, kind: Any, vector: Any) -> Any:
    lanes = [builder.extract_element(vector, ir.IntType(32)(i)) for i in range(LANES)]
    return context.make_tuple(builder, kind, lanes)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> tuple[Any, Any]:
    vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(first, vector.as_pointer()), vector


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index : index + 4]` of a C-ordered array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, vector = _address(context, builder, array, *arguments)
        value = builder.load(pointer, align=4, typ=vector)
        return _to_quad(context, builder, signature.return_type, value)

    return types.UniTuple(array.dtype, LANES)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, quad: Any) -> Any:
    """`array.flat[index : index + 4] = quad`, unchecked."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, _ = _address(context, builder, array, *arguments[:2])
        builder.store(_from_quad(builder, arguments[2]), pointer, align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, quad), generate


@intrinsic
def multiply_add(_: Any, scale: Any, quad: Any, offset: Any) -> Any:
    """`scale * quad + offset`, for a scalar `scale`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _vector(builder, [arguments[0]] * LANES), _from_quad(builder, arguments[1])
        product = builder.fmul(*factors, flags=["contract"])
        total = builder.fadd(product, _from_quad(builder, arguments[2]), flags=["contract"])
        return _to_quad(context, builder, signature.return_type, total)

    return quad(quad.dtype, quad, quad), generate
