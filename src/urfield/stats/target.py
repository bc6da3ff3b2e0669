"""A user's log density of named parameters, as a density of one unbounded vector."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from urfield.errors import InputError, suggestion
from urfield.stats.energy import Terms
from urfield.stats.priors import AbstractPrior

_MOST_ENTRIES = 1000


class Target:
    """A parameter is a number or an array, and a prior holds for each of its entries."""

    def __init__(
        self,
        function: Callable[[dict[str, Any]], Any],
        start: Mapping[str, ArrayLike],
        priors: Mapping[str, AbstractPrior],
    ) -> None:
        for name, prior in priors.items():
            if not isinstance(prior, AbstractPrior):
                raise InputError(f"The prior of '{name}' must be a Uniform, LogUniform or Normal.")
        self.function, self.priors = function, priors
        self.start = {name: np.asarray(value, float) for name, value in start.items()}
        self.shapes = dict.fromkeys(priors, ()) | {name: x.shape for name, x in self.start.items()}
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        if not 0 < sum(sizes) <= _MOST_ENTRIES:
            raise InputError(
                f"`start` and `priors` must hold 1 to {_MOST_ENTRIES} numbers, not {sum(sizes)}."
            )
        pieces = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        self._indices = dict(zip(self.shapes, pieces, strict=True))

    def indices(self, names: Iterable[str]) -> list[int]:
        """Where these parameters sit in the vector."""
        for name in names:
            if name not in self.shapes:
                raise InputError(f"There is no parameter '{name}'. {suggestion(name, self.shapes)}")
        return [int(i) for name in names for i in self._indices[name]]

    def values(self, vector: Array) -> dict[str, Array]:
        """The named values of a vector, or of vectors along the last axis."""
        values = {}
        for name, shape in self.shapes.items():
            free = vector[..., self._indices[name]].reshape(vector.shape[:-1] + shape)
            values[name] = self.priors[name].constrain(free) if name in self.priors else free
        return values

    def log_density(self, vector: Array) -> Terms:
        own = jnp.asarray(self.function(self.values(vector)), float)
        if own.size != 1:
            raise InputError(
                f"The log density must return one number, not shape {own.shape}. Sum its terms."
            )
        priors = (p.log_density(vector[self._indices[name]]) for name, p in self.priors.items())
        return jnp.concatenate([own.ravel(), *priors])

    def origin(self, random: np.random.Generator) -> NDArray[np.float64]:
        """The vector at `start`. What has no start is drawn from the middle of its prior."""
        vector = []
        for name in self.shapes:
            prior = self.priors.get(name)
            if prior is None:
                vector += list(self.start[name].flat)
                continue
            values: Any = self.start.get(name, prior.distribution().ppf(random.uniform(0.1, 0.9)))
            if not np.all((prior.low < values) & (values < prior.high)):
                raise InputError(f"The start of '{name}' must lie inside its prior, {prior}.")
            vector += map(prior.unconstrain, np.ravel(values))
        return np.array(vector)


def from_python(function: Callable[[dict[str, Any]], Any]) -> Callable[[dict[str, Array]], Array]:
    """Lets compiled code call a function that JAX cannot trace, with NumPy's float64."""

    # The callback's thread may not have 64-bit types switched on, so values cross as raw bits.
    def on_host(bits: dict[str, Any]) -> NDArray[np.uint32]:
        values = {name: np.array(x).view(float)[..., 0][()] for name, x in bits.items()}
        return np.array(function(values), float).reshape(1).view(np.uint32)

    def call(values: dict[str, Array]) -> Array:
        bits = {name: jax.lax.bitcast_convert_type(x, np.uint32) for name, x in values.items()}
        result = jax.pure_callback(on_host, jax.ShapeDtypeStruct((2,), np.uint32), bits)
        return jax.lax.bitcast_convert_type(result, np.float64)

    return call
