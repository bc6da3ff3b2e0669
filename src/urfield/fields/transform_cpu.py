"""Transforms on a CPU: an FFT of as many lines at once as a vector register has lanes.

Modes are first summed along x, once for all the derivatives that agree along it. Each plane of
constant x then goes along z and y, through the polynomial, and back, without leaving the cache.
Last comes the way back along x. A *column* is a line of vectors that follow each other in memory.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from urfield.fields import transform_xla
from urfield.fields.butterflies import Network, prime_factors
from urfield.fields.grid import Shape, frequencies
from urfield.fields.host import Workspace, call_on_host
from urfield.fields.machine_code import VECTOR_BYTES, Code, Pointer, Value, compiled, transposed
from urfield.fields.transform_plan import Plan, Port, evaluated, shared_modes

# Beyond these, the unrolled FFT of a line would be slow to compile.
_LONGEST, _LARGEST_PRIME = 2048, 31
_BYTES_AT_THE_POINTS = 256 * 1024


def transform(plan: Plan, arrays: Sequence[Array]) -> list[Array]:
    """The results of a plan."""
    if any(n > _LONGEST or max(prime_factors(n), default=1) > _LARGEST_PRIME for n in plan.points):
        return transform_xla.transform(plan, arrays)
    work = math.prod(plan.points) * (len(plan.inputs) + len(plan.outputs)) // 4
    return call_on_host(_transform, plan, arrays, plan.shapes, work)


def _transform(space: Workspace, plan: Plan) -> None:
    up = _Way(space, plan, plan.inputs, space.inputs, back=False)
    down = _Way(space, plan, plan.outputs, space.results, back=True)
    code, lanes, (nx, ny, nz) = space.code, space.lanes, plan.points
    # As many columns along y at once as stay in the cache, so that fields are read in long runs.
    each = (len(plan.inputs) + len(plan.outputs)) * ny * VECTOR_BYTES
    width = min(max(1, _BYTES_AT_THE_POINTS // each) * lanes, space.whole(nz))
    sources, sinks = (
        [_Columns.of(space, width, ny) if port.modes else None for port in way.ports]
        for way in (up, down)
    )
    zero = code.constant(0.0, space.dtype, lanes)
    up.along_x()
    with space.stage():
        for x in space.share(nx):
            up.along_z(x)
            for start in code.range(nz, step=width):
                stop = (nz - start).at_most(width)
                up.along_y(sources, start, stop)
                for y in code.range(ny):
                    for z in code.range(stop, step=lanes):
                        at, count = (x * ny + y) * nz + start + z, space.left(nz, start + z)
                        values = [
                            own.at(z, y).load(lanes) if own else (array + at).load(lanes, count)
                            for own, array in zip(sources, up.arrays, strict=True)
                        ]
                        for own, array, terms in zip(
                            sinks, down.arrays, plan.polynomials, strict=True
                        ):
                            value = evaluated(terms, values, zero)
                            own.at(z, y).store(value) if own else (array + at).store(value, count)
                down.along_y(sinks, start, stop)
            down.along_z(x)
    down.along_x()


class _Columns(NamedTuple):
    """A table with a row for each place along the columns, cut into a column for each vector."""

    start: Pointer
    pitch: int
    lanes: int

    @classmethod
    def of(cls, space: Workspace, across: int, along: int) -> _Columns:
        # The odd pitch keeps the columns in different sets of the cache.
        pitch = space.whole(along) + 1
        return cls(space.private(space.whole(across) * pitch), pitch, space.lanes)

    def at(self, across: Value | int, along: Value | int = 0) -> Pointer:
        return self.start + across * self.pitch + along * self.lanes


class _Slab(NamedTuple):
    """An array's modes along y and z at each x, for the ports with one derivative along x."""

    ports: dict[int, Port]
    modes: Shape
    start: Pointer
    strides: tuple[int, int]

    def at(self, x: Value, y: Value, z: Value | int = 0) -> Pointer:
        return self.start + (x * self.strides[0] + y * self.strides[1] + z)


class _Way:
    """The steps from some arrays of modes to the points, or with `back` their transposes."""

    def __init__(
        self, space: Workspace, plan: Plan, ports: Sequence[Port], arrays: list[Pointer], back: bool
    ) -> None:
        self.space, self.code, self.lanes, self.plan = space, space.code, space.lanes, plan
        self.ports, self.arrays, self.back = ports, [arrays[port.array] for port in ports], back
        self.slabs: dict[int, dict[int, _Slab]] = {}
        self.planes: dict[int, _Columns] = {}
        for i, port in enumerate(ports):
            if port.modes:
                slabs, (my, mz) = self.slabs.setdefault(port.array, {}), port.modes[1:]
                if port.derivative[0] not in slabs:
                    strides = space.whole(my) * space.whole(mz) + space.lanes, space.whole(mz)
                    start = space.shared(plan.points[0] * strides[0])
                    slabs[port.derivative[0]] = _Slab({}, port.modes, start, strides)
                slabs[port.derivative[0]].ports[i] = port
                self.planes[i] = _Columns.of(space, plan.points[2], my)

    def along_x(self) -> None:
        if self.slabs:
            with self.space.stage():
                for slabs in self.slabs.values():
                    self._array_along_x(list(slabs.values()))

    def _array_along_x(self, slabs: list[_Slab]) -> None:
        space, (mx, my, mz), nx = self.space, slabs[0].modes, self.plan.points[0]
        array = self.arrays[min(slabs[0].ports)]
        modes, points = _Columns.of(space, mz, mx), _Columns.of(space, mz, nx)

        def vectors(rows: int) -> Iterator[tuple[Value, Value]]:
            for x in self.code.range(rows):
                for z in self.code.range(mz, step=self.lanes):
                    yield x, z

        def with_array(y: Value) -> None:
            for x, z in vectors(mx):
                place, count = array + ((x * my + y) * mz + z), space.left(mz, z)
                if self.back:
                    place.store(modes.at(z, x).load(self.lanes), count)
                else:
                    modes.at(z, x).store(place.load(self.lanes, count))

        def lines(slab: _Slab) -> None:
            port, adding = next(iter(slab.ports.values())), slab is not slabs[0]
            for z in self.code.range(mz, step=self.lanes):
                self._line(port, 0, modes.at(z), points.at(z), adding)

        def with_slab(slab: _Slab, y: Value) -> None:
            for x, z in vectors(nx):
                source, target = self._ordered(points.at(z, x), slab.at(x, y, z))
                target.store(source.load(self.lanes))

        def every_slab(y: Value) -> None:
            for slab in slabs:
                self._run(lambda s=slab: lines(s), lambda s=slab: with_slab(s, y))

        for y in space.share(my):
            self._run(lambda y=y: with_array(y), lambda y=y: every_slab(y))

    def along_z(self, x: Value) -> None:
        """Between a plane of each slab, and columns along y at each z."""
        for slabs in self.slabs.values():
            for slab in slabs.values():
                for y in self.code.range(slab.modes[1], step=self.lanes):
                    self._rows_along_z(slab, x, y)

    def _rows_along_z(self, slab: _Slab, x: Value, y: Value) -> None:
        space, lanes, mz, nz = self.space, self.lanes, slab.modes[2], self.plan.points[2]
        modes, points = (space.private(space.whole(n) * lanes) for n in (mz, nz))

        def turn(size: int, *ends: tuple[Pointer, int, int]) -> None:
            source, target = self._ordered(*ends)
            self.code.call(_turner(space.dtype), *source, *target, size)

        def every_port() -> None:
            for i, port in slab.ports.items():
                plane = self.planes[i].at(0, y), lanes, self.planes[i].pitch
                self._run(
                    lambda p=port, i=i: self._line(p, 2, modes, points, i > min(slab.ports)),
                    lambda plane=plane: turn(nz, (points, lanes, lanes), plane),
                )

        rows = slab.at(x, y), slab.strides[1], 1
        self._run(lambda: turn(mz, rows, (modes, lanes, lanes)), every_port)

    def along_y(self, points: Sequence[_Columns | None], start: Value, width: Value) -> None:
        for i, own in enumerate(points):
            if own:
                for z in self.code.range(width, step=self.lanes):
                    self._line(self.ports[i], 1, self.planes[i].at(start + z), own.at(z), False)

    def _line(self, port: Port, axis: int, modes: Pointer, points: Pointer, adding: bool) -> None:
        assert port.modes
        dtype, size, order = self.space.dtype, port.modes[axis], port.derivative[axis]
        line = _line_transform(size, self.plan.points[axis], dtype, self.back)
        factors = _factors(size, self.plan.box[axis], order, dtype)
        start = modes if adding else _zeros(size)
        self.code.call(line, modes, points, factors, order % 2, start)

    def _ordered(self, *steps: object) -> tuple:
        """From the modes' side to the points', in the order in which this way passes them."""
        return steps[::-1] if self.back else steps

    def _run(self, *steps: Callable[[], None]) -> None:
        for step in self._ordered(*steps):
            step()


@cache
def _zeros(vectors: int) -> NDArray:
    return np.zeros(vectors * VECTOR_BYTES, np.uint8)


@cache
def _factors(modes: int, length: float, order: int, dtype: np.dtype) -> NDArray:
    """For each real and imaginary part of a wave, what multiplies the mode that feeds it."""
    n = frequencies(modes)
    paired = (n > 0) & (2 * n < modes)
    factor = np.where(paired, np.sqrt(2), 1) * (2 * np.pi * n / length) ** order * 1j**order
    return (factor.real + paired * (-1.0) ** np.arange(modes) * factor.imag).astype(dtype)


@cache
def _line_transform(modes: int, points: int, dtype: np.dtype, back: bool) -> int:
    """From one column of modes to one of points; or back, adding to the column at `start`.

    With `swap`, each cosine changes places with its sine, as an odd derivative needs.
    """
    kept, lanes = shared_modes(modes, points), VECTOR_BYTES // dtype.itemsize
    network = Network(points, kept)

    def write(code: Code, of: Value, at: Value, factors: Value, swap: Value, start: Value) -> None:
        def slots(address: Value) -> Callable[[int], Pointer]:
            column = code.pointer(address, dtype)
            sines, cosines = column + swap * -lanes, column + swap * lanes
            paired = range(1, kept - (kept + 1) % 2)
            return lambda i: ((cosines if i % 2 else sines) if i in paired else column) + i * lanes

        slot, before = slots(of), slots(start)
        field, factor = code.pointer(at, dtype), code.pointer(factors, dtype)
        if not back:
            for i, value in network.backward(lambda i: slot(i).load(lanes) * factor[i]):
                (field + i * lanes).store(value)
            return
        for i, value in network.forward(lambda i: (field + i * lanes).load(lanes)):
            slot(i).store(before(i).load(lanes) + value * factor[i])
        for i in range(kept, modes):
            slot(i).store(code.constant(0.0, dtype, lanes))

    return compiled(write)


@cache
def _turner(dtype: np.dtype) -> int:
    """Transposes `size` lines, a square at a time. A `pitch` parts rows, and a `step` lines."""
    lanes = VECTOR_BYTES // dtype.itemsize

    def write(
        code: Code, source: Value, pitch: Value, step: Value,
        target: Value, new_pitch: Value, new_step: Value, size: Value,
    ) -> None:  # fmt: skip
        for line in code.range(size, step=lanes):
            old = code.pointer(source, dtype) + line * step
            new = code.pointer(target, dtype) + line * new_step
            for i, row in enumerate(
                transposed([(old + pitch * i).load(lanes) for i in range(lanes)])
            ):
                (new + new_pitch * i).store(row)

    return compiled(write)
