"""Small tables and constants that depend on the parameters alone."""

import functools
import itertools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def precomputed[Result](function: Callable[[Any, ModuleType], Result]) -> Callable[[Any], Result]:
    """Run `function(parameters, xp)` with NumPy as `xp`, or with JAX if JAX holds a parameter.

    NumPy finishes in milliseconds what XLA takes half a second to compile. It also hands a
    compiled model with a fixed cosmology finished constants, not an ODE to solve at every call.
    """
    compiled = jax.jit(lambda parameters: function(parameters, jnp))

    @functools.wraps(function)
    def run(parameters: Any) -> Result:
        if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(parameters)):
            return compiled(parameters)
        return function(parameters, np)

    return run


def scan(step: Callable[[Any, Any], Any], first: Any, rows: Any, xp: ModuleType) -> Any:
    """`first`, then the state after each `step(state, row)`, stacked along a new first axis."""
    if xp is np:
        return np.stack(list(itertools.accumulate(rows, step, initial=first)))
    last, earlier = jax.lax.scan(lambda state, row: (step(state, row), state), first, rows)
    return jnp.concatenate([earlier, last[None]])
