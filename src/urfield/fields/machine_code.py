"""Writes vector machine code from Python, with llvmlite, the code generator under Numba.

A function is written by running ordinary Python on `Value`s, much as JAX traces one. Python's own
loops and numbers are unrolled and folded in, and `Code.range` makes a loop in the result. Unlike
Numba's, this code is sure to use whole vector registers, and compiles in a fraction of a second.
"""

import inspect
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partialmethod
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
# Reordering for latency spills registers, and the processor reorders anyway.
llvm.set_option("urfield", "-enable-misched=false")
_FEATURES = llvm.get_host_cpu_features()
VECTOR_BYTES = 64 if _FEATURES.get("avx512f") else 32

_WORD, _INT = ir.IntType(64), ir.IntType(32)
_TYPES = {"float32": ir.FloatType(), "float64": ir.DoubleType(), "int32": _INT, "int64": _WORD}
# Neither "nnan" nor "ninf": a diverging trajectory sends NaN here, and must get NaN back.
_FLAGS = ("contract", "nsz")


def _shaped(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes else element


class Value:
    """A number or a vector of them. Scalars and Python's numbers broadcast in arithmetic."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        self.lanes: int = getattr(raw.type, "count", 0)
        self.element = raw.type.element if self.lanes else raw.type
        self.is_real = not isinstance(self.element, ir.IntType)

    def _new(self, raw: Any) -> Value:
        return Value(self.builder, raw)

    def _operands(self, *values: Any, lanes: int = 0) -> list[Any]:
        lanes = max(lanes, *(getattr(value, "lanes", 0) for value in values))
        number, kind = float if self.is_real else int, _shaped(self.element, lanes)
        return [v.spread(lanes).raw if isinstance(v, Value) else kind(number(v)) for v in values]

    def spread(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if self.lanes == lanes:
            return self
        single = self.builder.insert_element(_shaped(self.element, 1)(None), self.raw, _INT(0))
        return self._new(single).pick([0] * lanes)

    def pick(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Some lanes of this vector and, numbered on from them, of `other`."""
        order = _shaped(_INT, len(lanes))(list(lanes))
        return self._new(self.builder.shuffle_vector(self.raw, (other or self).raw, order))

    def _arithmetic(self, name: str, other: Any, swapped: bool = False) -> Value:
        operands = self._operands(*((other, self) if swapped else (self, other)))
        if self.is_real:
            return self._new(getattr(self.builder, "f" + name)(*operands, flags=_FLAGS))
        return self._new(getattr(self.builder, name)(*operands))

    def _compare(self, relation: str, other: Any) -> Value:
        compare = self.builder.fcmp_ordered if self.is_real else self.builder.icmp_signed
        return self._new(compare(relation, *self._operands(self, other)))

    __add__: Any = partialmethod(_arithmetic, "add")
    __sub__: Any = partialmethod(_arithmetic, "sub")
    __mul__: Any = partialmethod(_arithmetic, "mul")
    __radd__: Any = __add__
    __rsub__: Any = partialmethod(_arithmetic, "sub", swapped=True)
    __rmul__: Any = __mul__
    __floordiv__: Any = partialmethod(_arithmetic, "udiv")
    __mod__: Any = partialmethod(_arithmetic, "urem")
    __and__: Any = partialmethod(_arithmetic, "and_")
    __or__: Any = partialmethod(_arithmetic, "or_")
    __lt__: Any = partialmethod(_compare, "<")
    __ge__: Any = partialmethod(_compare, ">=")
    equals: Any = partialmethod(_compare, "==")
    differs: Any = partialmethod(_compare, "!=")

    def where(self, condition: Value, otherwise: Any) -> Value:
        operands = self._operands(self, otherwise, lanes=condition.lanes)
        return self._new(self.builder.select(condition.raw, *operands))

    def at_most(self, limit: Any) -> Value:
        return self.where(self < limit, limit)

    def floor(self) -> Value:
        return self._new(_intrinsic(self.builder, "floor", self.raw.type, self.raw.type, self.raw))

    def any(self) -> Value:
        """One if a comparison holds in any lane, and zero if not."""
        bits = self._new(self.builder.bitcast(self.raw, ir.IntType(self.lanes)))
        return bits.differs(0).to("int32")

    def to(self, dtype: str) -> Value:
        """As an integer of that type. Widening takes it to be unsigned."""
        target = _TYPES[dtype]
        widen = self.is_real or target.width > self.element.width
        name = "fptosi" if self.is_real else "zext" if widen else "trunc"
        return self._new(getattr(self.builder, name)(self.raw, _shaped(target, self.lanes)))


def _intrinsic(builder: Any, name: str, vector: Any, returns: Any, *arguments: Any) -> Any:
    pointer = ".p0" if name.startswith("masked") else ""
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}{pointer}"
    return _call(builder, name, returns, arguments)


def _call(builder: Any, name: str, returns: Any, arguments: Sequence[Any]) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


class Pointer:
    """A place in an array. Nothing is checked.

    A load or store with a `count` touches only so many of its lanes, and loads zero in the rest.
    """

    def __init__(self, code: Code, raw: Any, element: Any) -> None:
        self.code, self.builder, self.raw, self.element = code, code.builder, raw, element

    def __add__(self, offset: Value | int) -> Pointer:
        moved = self.builder.gep(self.raw, [self.code.word(offset).raw])
        return Pointer(self.code, moved, self.element)

    def __getitem__(self, offset: Value | int) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Value | int, value: Any) -> None:
        (self + offset).store(value)

    def _typed(self, kind: Any) -> Any:
        return self.builder.bitcast(self.raw, kind.as_pointer())

    def load(self, lanes: int = 0, count: Value | None = None) -> Value:
        kind = _shaped(self.element, lanes)
        if count is None:
            return Value(self.builder, self.builder.load(self._typed(kind), align=4))
        arguments = self._typed(kind), _INT(4), self.code.first(count, lanes).raw, kind(None)
        return Value(self.builder, _intrinsic(self.builder, "masked.load", kind, kind, *arguments))

    def store(self, value: Any, count: Value | None = None) -> None:
        raw = value.raw if isinstance(value, Value) else self.element(value)
        if count is None:
            self.builder.store(raw, self._typed(raw.type), align=4)
        else:
            arguments = raw, self._typed(raw.type), _INT(4), self.code.first(count, value.lanes).raw
            _intrinsic(self.builder, "masked.store", raw.type, ir.VoidType(), *arguments)

    def prefetch(self) -> None:
        """Ask for this place to be brought into the cache. It need not exist."""
        address = self._typed(ir.IntType(8))
        arguments = address, _INT(0), _INT(3), _INT(1)
        _call(self.builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    def add_atomically(self, amount: int) -> Value:
        """Returns what was there before."""
        before = self.builder.atomic_rmw("add", self.raw, self.element(amount), "seq_cst")
        return Value(self.builder, before)

    def load_atomically(self) -> Value:
        return Value(self.builder, self.builder.load_atomic(self.raw, "acquire", 8))


class Code:
    """The body of a function whose arguments and result are 64-bit words."""

    def __init__(self, function: Any) -> None:
        self.builder: Any = ir.IRBuilder(function.append_basic_block())

    def word(self, value: Any) -> Value:
        """An integer, or the address of a pointer or of a table that will never change."""
        if isinstance(value, Pointer):
            return Value(self.builder, self.builder.ptrtoint(value.raw, _WORD))
        if isinstance(value, np.ndarray):
            _tables.append(value)
            value = value.ctypes.data
        return value.to("int64") if isinstance(value, Value) else self.constant(int(value), "int64")

    def constant(self, value: float, dtype: DTypeLike, lanes: int = 0) -> Value:
        return Value(self.builder, _shaped(_TYPES[np.dtype(dtype).name], lanes)(value))

    def pointer(self, address: Any, dtype: DTypeLike = "int64") -> Pointer:
        element = _TYPES[np.dtype(dtype).name]
        raw = self.builder.inttoptr(self.word(address).raw, element.as_pointer())
        return Pointer(self, raw, element)

    def local(self, words: int) -> Pointer:
        """Room on the stack."""
        with self.builder.goto_entry_block():
            return Pointer(self, self.builder.alloca(_WORD, words), _WORD)

    def first(self, count: Value, lanes: int) -> Value:
        """True in the first `count` lanes."""
        return Value(self.builder, _shaped(_INT, lanes)(list(range(lanes)))) < count.to("int32")

    def call(self, function: Value | int | str, *arguments: Any) -> Value:
        """Call a function by its address, or one of the C library's by its name."""
        kind, module = ir.FunctionType(_WORD, [_WORD] * len(arguments)), self.builder.module
        if isinstance(function, str):
            callee = module.globals.get(function) or ir.Function(module, kind, function)
        else:
            callee = self.builder.inttoptr(self.word(function).raw, kind.as_pointer())
        return Value(self.builder, self.builder.call(callee, [self.word(a).raw for a in arguments]))

    def when(self, condition: Value) -> AbstractContextManager:
        return self.builder.if_then(condition.raw)

    def below(self, draw: Callable[[], Value], stop: Value | int) -> Iterator[Value]:
        """A loop over `draw()`, for as long as that is less than `stop`."""
        head, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        value = draw()
        self.builder.cbranch((value < stop).raw, body, after)
        self.builder.position_at_end(body)
        yield value
        self.builder.branch(head)
        self.builder.position_at_end(after)

    def range(self, stop: Value | int, start: Value | int = 0, step: int = 1) -> Iterator[Value]:
        """A loop from `start` up to `stop`."""
        before, initial = self.builder.block, self.word(start)
        for index in self.below(lambda: Value(self.builder, self.builder.phi(_WORD)), stop):
            index.raw.add_incoming(initial.raw, before)
            yield index
            index.raw.add_incoming((index + step).raw, self.builder.block)


def unzipped(vectors: Sequence[Value], unit: int = 1, block: int = 0) -> list[Value]:
    """Deal runs of `unit` lanes out in turn to as many vectors, within each `block` of lanes."""
    lanes = vectors[0].lanes
    both = np.arange(2 * lanes).reshape(2, -1, (block or lanes) // unit, unit).swapaxes(0, 1)
    halves = [both[:, :, parity::2].ravel().tolist() for parity in (0, 1)]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [a.pick(half, b) for half in halves for a, b in pairs]
    return list(vectors)


def zipped(vectors: Sequence[Value]) -> list[Value]:
    """The first lane of every vector, then the second of every one, and so on."""
    lanes, half = vectors[0].lanes, len(vectors) // 2
    orders = np.arange(2 * lanes).reshape(2, -1).T.reshape(2, -1).tolist()
    for _ in range(len(vectors).bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.pick(order, b) for a, b in pairs for order in orders]
    return list(vectors)


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """Transpose each square block of lanes, for a number of vectors that is a power of two."""
    # Lanes move most cheaply within 128 bits, or as whole pieces of that size.
    size = len(vectors)
    piece = min(size, 4 if vectors[0].element == _TYPES["float32"] else 2)
    inner = [unzipped(vectors[i : i + piece], 1, piece) for i in range(0, size, piece)]
    outer = [unzipped(same, piece, size) for same in zip(*inner, strict=True)]
    return [vector for row in zip(*outer, strict=True) for vector in row]


def joined(vectors: Sequence[Value]) -> Value:
    """One vector after another."""
    if len(vectors) == 1:
        return vectors[0]
    low, high = joined(vectors[: len(vectors) // 2]), joined(vectors[len(vectors) // 2 :])
    return low.pick(range(2 * low.lanes), high)


def compiled(write: Callable[..., Any]) -> int:
    """The address of the function that `write(code, *arguments)` writes. It is never freed."""
    module, count = ir.Module(), len(inspect.signature(write).parameters) - 1
    name = f"urfield_{next(_numbers)}"
    function = ir.Function(module, ir.FunctionType(_WORD, [_WORD] * count), name)
    function.attributes.add("nounwind")
    function.attributes.alignstack = VECTOR_BYTES
    code = Code(function)
    result = write(code, *(Value(code.builder, argument) for argument in function.args))
    code.builder.ret(code.word(result or 0).raw)
    with _lock:
        _engine.add_module(llvm.parse_assembly(str(module)))
        _engine.finalize_object()
        return _engine.get_function_address(name)


_machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
    llvm.get_host_cpu_name(), _FEATURES.flatten(), jit=True
)
_engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine)
_lock, _numbers = threading.Lock(), itertools.count()
_tables: list[NDArray] = []
