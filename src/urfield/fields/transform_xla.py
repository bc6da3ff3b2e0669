"""Transforms in plain JAX, as three matrix products each.

This is the path for accelerators and for sizes with a large prime factor, and the oracle for the
CPU kernel. XLA's own CPU FFT has run on one thread in some releases, and deadlocked in others.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.fields.grid import frequencies
from urfield.fields.transform_plan import Plan, Port, evaluated, shared_modes


def transform(plan: Plan, arrays: Sequence[Array]) -> list[Array]:
    """The results of a plan."""
    fields = [_products(arrays[port.array], plan, port, False) for port in plan.inputs]
    zero, results = jnp.zeros(plan.points, arrays[0].dtype), {}
    for port, polynomial in zip(plan.outputs, plan.polynomials, strict=True):
        result = _products(evaluated(polynomial, fields, zero), plan, port, True)
        results[port.array] = results.get(port.array, 0) + result
    return [results[i] for i in range(len(results))]


def basis(modes: int, points: int, length: float, order: int) -> Float[np.ndarray, "points modes"]:
    """A derivative of each basis function at each point."""
    slot, n = np.arange(modes), frequencies(modes)
    paired = (n > 0) & (2 * n < modes)
    amplitude = np.where(paired, np.sqrt(2), 1) * (slot < shared_modes(modes, points))
    quarter_turns = (paired & (slot % 2 == 0)) + order
    turns = np.outer(np.arange(points), n) / points + quarter_turns / 4
    return amplitude * (2 * np.pi * n / length) ** order * np.cos(2 * np.pi * turns)


def _products(array: Array, plan: Plan, port: Port, transpose: bool) -> Array:
    """The sum over the basis, from modes to points, or its transpose."""
    if port.modes is None:
        return array
    # Each product contracts the last axis and puts it first, which XLA does without a copy.
    for axis in (2, 1, 0):
        matrix = basis(port.modes[axis], plan.points[axis], plan.box[axis], port.derivative[axis])
        matrix = jnp.asarray(matrix.T if transpose else matrix, array.dtype)
        rows = array.reshape(-1, array.shape[2])
        product = jax.lax.dot_general(matrix, rows, (((1,), (1,)), ((), ())), precision="highest")
        array = product.reshape(-1, *array.shape[:2])
    return array
