"""Runs generated kernels inside compiled JAX code on a CPU, in place and on XLA's own threads.

Each kernel is a handler of XLA's foreign function interface. No Python runs when it is called, and
JAX can keep the programs that use it in its compilation cache.
"""

import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from urfield.fields.machine_code import VECTOR_BYTES, Code, Pointer, Value, compiled

CORES = os.process_cpu_count() or 1
# Below this many array elements, handing work to another thread costs more than it saves.
_WORK_PER_THREAD = 50_000
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

# Version 0.3 of jaxlib's xla/ffi/api/c_api.h, a stable binary interface, in 64-bit words.
_VERSION = 0, 3
_FRAME_EXTENSION, _FRAME_API, _FRAME_CONTEXT, _FRAME_INPUTS, _FRAME_RESULTS = 1, 2, 3, 7, 12
_LIST_ITEMS, _BUFFER_DATA, _EXTENSION_METADATA = 2, 3, 3
_API_DESTROY_ERROR, _API_SCHEDULE = 8, 17
# A job, which the threads of one call share.
_NEXT, _DONE, _HOLDERS, _KERNEL, _STAGES, _THREADS, _BUFFERS = range(7)

_threads = np.array([CORES], np.int64)
_lock = threading.Lock()


@contextmanager
def threads_per_call(threads: int) -> Iterator[None]:
    """Limit every kernel in the process, while other chains have work for the other cores."""
    before, _threads[0] = _threads[0], max(threads, 1)
    try:
        yield
    finally:
        _threads[0] = before


class Workspace:
    """What one thread sees of a call, as its kernel is written.

    The kernel is a series of `stage`s. Each is split between the threads, and ends before the next.
    """

    def __init__(
        self, code: Code, dtype: np.dtype, buffers: Pointer, counts: Sequence[int], *share: Value
    ) -> None:
        self.code, self.dtype, self.lanes = code, dtype, VECTOR_BYTES // dtype.itemsize
        self._stage, self.thread, self._threads = share
        *arrays, self._shared = (code.pointer(buffers[i], dtype) for i in range(sum(counts) + 1))
        self.inputs, self.results = arrays[: counts[0]], arrays[counts[0] :]
        self.stages, self.size, self.most_threads = 0, 0, 1

    def shared(self, size: int) -> Pointer:
        """Scratch memory for all the threads."""
        start, self.size = self.size, self.size + self.whole(size)
        return self._shared + start

    def private(self, size: int) -> Pointer:
        """Scratch memory for this thread."""
        return self.shared(self.most_threads * self.whole(size)) + self.thread * self.whole(size)

    def whole(self, size: int) -> int:
        """Rounded up to fill whole vectors."""
        return -(-size // self.lanes) * self.lanes

    def left(self, size: int, start: Value, step: int = 0) -> Value | None:
        """The `count` for a vector at `start` in a row of `size` that is cut into such steps."""
        return size - start if size % (step or self.lanes) else None

    @contextmanager
    def stage(self) -> Iterator[None]:
        with self.code.when(self._stage.equals(self.stages)):
            yield
        self.stages += 1

    def span(self, tasks: int) -> tuple[Value, Value]:
        """The start and the end of this thread's share of `range(tasks)`."""
        return self.thread * tasks // self._threads, (self.thread + 1) * tasks // self._threads

    def share(self, tasks: int) -> Iterator[Value]:
        """A loop over that share."""
        start, stop = self.span(tasks)
        return self.code.range(stop, start)


def by_platform(cpu: Callable[..., Any], accelerator: Callable[..., Any], *arrays: Any) -> Any:
    """Apply the function that suits the device that the program is compiled for."""
    # Tracing a branch that cannot be taken would only delay the start of a run.
    if jax.default_backend() == "cpu":
        return cpu(*arrays)
    return jax.lax.platform_dependent(*arrays, cpu=cpu, default=accelerator)


def call_on_host(
    write: Callable[[Workspace, Any], None],
    design: Any,
    inputs: Sequence[Array],
    results: Sequence[tuple[int, ...]],
    elements: int,
) -> list[Array]:
    """Fill results of those shapes with the kernel that `write(workspace, design)` writes.

    `design` is hashable, has a `repr` that is the same in any process, and settles every shape.
    The arrays share one dtype. `elements` says how much work there is to share out.
    """
    dtype, threads = np.dtype(inputs[0].dtype), max(1, min(CORES, elements // _WORK_PER_THREAD))
    with _lock:
        target = _target(write, design, dtype, (len(inputs), len(results)), threads)
    # Scratch memory is one more result, so XLA reuses it like any other temporary.
    shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape in (*results, (target.scratch,))]
    return list(jax.ffi.ffi_call(target.name, shapes, vmap_method="sequential")(*inputs))[:-1]


class _Target(NamedTuple):
    name: str
    scratch: int


@cache
def _target(
    write: Callable, design: Any, dtype: np.dtype, counts: tuple[int, int], threads: int
) -> _Target:
    written: list[Workspace] = []

    def kernel(code: Code, buffers: Value, stage: Value, thread: Value, among: Value) -> None:
        written.append(Workspace(code, dtype, code.pointer(buffers), counts, stage, thread, among))
        written[0].most_threads = threads
        write(written[0], design)

    settings = compiled(kernel), written[0].stages, threads
    handler = compiled(lambda code, frame: code.call(_server(), frame, *settings))
    digest = hashlib.sha256(repr((design, dtype, counts, threads)).encode()).hexdigest()
    name = f"urfield{write.__name__}_{digest[:16]}"
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(handler)), "cpu")
    return _Target(name, written[0].size)


@cache
def _server() -> int:
    """What every handler calls. XLA sends an extension only to ask for the handler's version."""

    def serve(code: Code, address: Value, kernel: Value, stages: Value, threads: Value) -> None:
        frame = code.pointer(address)
        extension = frame[_FRAME_EXTENSION]
        with code.when(extension.differs(0)):
            metadata = code.pointer(code.pointer(extension)[_EXTENSION_METADATA])
            metadata[1], metadata[2], metadata[4], metadata[5] = 24, 0, 0, 0
            version = code.pointer(metadata + 3, "int32")
            version[0], version[1] = _VERSION
        with code.when(extension.equals(0)):
            _run(code, frame, kernel, stages, threads.at_most(code.pointer(_threads)[0]))

    return compiled(serve)


def _run(code: Code, frame: Pointer, kernel: Value, stages: Value, threads: Value) -> None:
    # A helper may start after the work is over, so the job's last holder frees it.
    inputs, results = frame[_FRAME_INPUTS], frame[_FRAME_RESULTS]
    job = code.pointer(code.call("malloc", 8 * (_BUFFERS + inputs + results)))
    for field, value in enumerate((0, 0, threads, kernel, stages, threads)):
        job[field] = value
    for listed, first in ((_FRAME_INPUTS, 0), (_FRAME_RESULTS, inputs)):
        buffers = code.pointer(frame[listed + _LIST_ITEMS])
        for i in code.range(frame[listed]):
            job[i + first + _BUFFERS] = code.pointer(buffers[i])[_BUFFER_DATA]
    helper = compiled(lambda code, job: _work(code, code.pointer(job), wait=False))
    api, request = code.pointer(frame[_FRAME_API]), code.local(5)
    for _ in code.range(threads - 1):
        for field, value in enumerate((40, 0, frame[_FRAME_CONTEXT], helper, code.word(job))):
            request[field] = value
        error = code.call(api[_API_SCHEDULE], request)
        # Without a thread pool, the caller does it all.
        with code.when(error.differs(0)):
            request[0], request[2] = 24, error
            code.call(api[_API_DESTROY_ERROR], request)
            (job + _HOLDERS).add_atomically(-1)
    _work(code, job, wait=True)


def _work(code: Code, job: Pointer, wait: bool) -> None:
    """Take shares in order. A thread only ever waits for shares that others are busy with."""

    def wait_for(shares: Value) -> None:
        for _ in code.below((job + _DONE).load_atomically, shares):
            code.call(_YIELD)

    threads = job[_THREADS]
    shares = job[_STAGES] * threads
    for share in code.below(lambda: (job + _NEXT).add_atomically(1), shares):
        wait_for(share - share % threads)
        code.call(job[_KERNEL], job + _BUFFERS, share // threads, share % threads, threads)
        (job + _DONE).add_atomically(1)
    if wait:
        wait_for(shares)
    with code.when((job + _HOLDERS).add_atomically(-1).equals(1)):
        code.call("free", job)
