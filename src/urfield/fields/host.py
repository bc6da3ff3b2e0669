"""Runs NumPy and Numba kernels inside compiled JAX code on a CPU, in place and on every core.

This is the only file that uses the experimental `buffer_callback`.
"""

import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Below this many array elements, handing work to another thread costs more than it saves.
_WORK_PER_THREAD = 100_000
# Our own pool: Numba's fallback threading layer aborts when two chains call it at once.
_pool = ThreadPoolExecutor(max(1, CORES - 1), thread_name_prefix="urfield")


def call_on_host(kernel: Callable[..., None], results: Any, *inputs: Any) -> Any:
    """Have `kernel(*results, *inputs)` fill a tuple of results, given by their shapes and dtypes.

    The kernel sees NumPy views of XLA's buffers. An entry of None stays None.
    """

    def callback(_: Any, outputs: Any, *buffers: Any) -> None:
        kernel(*(None if b is None else np.asarray(b) for b in (*outputs, *buffers)))

    shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), results)
    return buffer_callback(callback, shapes, vmap_method="sequential")(*inputs)


def in_threads(work: Callable[[int, int], None], tasks: int, elements: int) -> None:
    """Call `work(start, stop)` on spans that cover `range(tasks)`, side by side if it pays."""
    threads = max(1, min(CORES, tasks, elements // _WORK_PER_THREAD))
    own, *others = itertools.pairwise(tasks * i // threads for i in range(threads + 1))
    pending = [_pool.submit(work, *span) for span in others]
    work(*own)
    for span, future in zip(others, pending, strict=True):
        # When other chains keep the pool busy, doing the work here beats waiting for it.
        if future.cancel():
            work(*span)
        else:
            future.result()
