"""Coordinates in which a field follows the parameters that it depends on.

With the field s held, a parameter can hardly move: it is tied to every mode. So the sampler moves
z and the parameters theta, where, mode by mode,

    s = ratio(theta) [mean + response . features] + sd(theta) z

The features are the shifts h(theta) - h(centre), and their products with the shifts of the broad
parameters. The first term tracks the field's conditional mean, and sd its conditional error. For a
linear model `ratio` is the change of the Wiener filter and `sd` its error, which makes z a unit
Gaussian at any theta. `response` and a smooth correction to log sd are learned, and cover what
linear theory misses. This is only a change of variables, so it is exact however poor they are.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from urfield.stats.energy import Terms, partial_sums
from urfield.stats.metric import Position, combination

SHAPES = 4
# Where the Wiener filter is below this, the data say little, and the mean is not rescaled.
_FAINT = 0.02


class Target(Protocol):
    """What the sampler needs of a posterior. It must be a pytree."""

    @property
    def ranks(self) -> Float[Array, " modes"]:
        """Each mode's place in order of scale, spread evenly from -1 to 1."""
        ...

    @property
    def has_linear_response(self) -> bool:
        """Whether `linear_response` gives anything."""
        ...

    @property
    def coefficients(self) -> Sequence[bool]:
        """Which parameters the model is linear in. Warm-up lets those go first."""
        ...

    @property
    def broad(self) -> Sequence[bool]:
        """Which may range so far that the field's mean is not linear in them."""
        ...

    def log_density(self, position: Position, weight: ArrayLike = 1.0) -> Terms:
        """Partial sums of `log prior + weight * log likelihood`. The field's prior is N(0, 1)."""
        ...

    def margins(self, parameters: Array) -> Float[Array, " walls"]:
        """The distance to each wall that confines the parameters; negative beyond it."""
        ...

    def natural(self, parameters: Array) -> Array:
        """h: a function of each parameter alone, in which the field's mean is nearly linear."""
        ...

    def linear_response(self, parameters: Array) -> list[tuple[Array, Array]]:
        """Each mode's gain and inverse noise variance, for the data that have such a model."""
        ...


def pairs(target: Target) -> list[tuple[int, int]]:
    """The parameters whose shifts multiply to make the second-order features."""
    broad = target.broad if target.ranks.size else ()
    every = itertools.combinations_with_replacement(range(len(broad)), 2)
    return [(i, j) for i, j in every if broad[i] or broad[j]]


def features(target: Target, shift: Any) -> list[Any]:
    """The parameters' shifts, along the first axis, and the products of those `pairs`."""
    return [*shift, *(shift[i] * shift[j] for i, j in pairs(target))]


class Frame(NamedTuple):
    centre: Float[Array, " free"]
    mean: Float[Array, " modes"]
    response: Float[Array, "features modes"]
    stretch: Float[Array, "free shapes"]
    """The derivative of the correction to log sd, as coefficients of `shapes`."""

    @classmethod
    def at(cls, target: Target, position: Position) -> Frame:
        """The frame that has learned nothing."""
        field, parameters = position
        response = jnp.zeros((parameters.size + len(pairs(target)), field.size), field.dtype)
        stretch = jnp.zeros((parameters.size, SHAPES), field.dtype)
        return cls(parameters, jnp.zeros_like(field), response, stretch)

    def shift(self, target: Target, parameters: Array) -> Array:
        return target.natural(parameters) - target.natural(self.centre)

    def maps(self, target: Target, parameters: Array, weight: ArrayLike) -> tuple[Array, ...]:
        """`ratio`, the conditional mean and log sd."""
        shift = self.shift(target, parameters)
        terms = jnp.array(features(target, shift), shift.dtype)
        now, then = target.linear_response(parameters), target.linear_response(self.centre)
        (pull, precision), (old_pull, _) = (wiener(r, then, weight) for r in (now, then))
        ratio = jnp.asarray((pull + _FAINT) / (old_pull + _FAINT))
        log_sd = _shaped(combination(shift, self.stretch), target.ranks) - jnp.log(precision) / 2
        return ratio, ratio * (self.mean + combination(terms, self.response)), log_sd

    def log_density(self, target: Target, weight: ArrayLike, framed: Position) -> Terms:
        """The target's, in these coordinates."""
        _, mean, log_sd = self.maps(target, framed.parameters, weight)
        position = Position(mean + jnp.exp(log_sd) * framed.field, framed.parameters)
        return jnp.concatenate([target.log_density(position, weight), partial_sums(log_sd)])

    def leave(self, target: Target, weight: ArrayLike, framed: Position) -> Position:
        """The position that these coordinates stand for."""
        _, mean, log_sd = self.maps(target, framed.parameters, weight)
        return Position(mean + jnp.exp(log_sd) * framed.field, framed.parameters)

    def enter(self, target: Target, weight: ArrayLike, position: Position) -> Position:
        """The inverse of `leave`."""
        _, mean, log_sd = self.maps(target, position.parameters, weight)
        return Position((position.field - mean) * jnp.exp(-log_sd), position.parameters)

    def moved(self, target: Target, weight: ArrayLike, centre: Array) -> Frame:
        """The same conditional mean, expanded about other parameters."""
        ratio, mean, _ = self.maps(target, centre, weight)
        response = self.expanded_about(target, centre, self.response)
        response *= jnp.broadcast_to(ratio, mean.shape)[None]
        return Frame(centre, mean, response, self.stretch)

    def expanded_about(self, target: Target, centre: Array, rows: Array) -> Array:
        """The coefficients of the features about another centre, for those about this one."""
        shift = self.shift(target, centre)
        for bend, (i, j) in zip(rows[centre.size :], pairs(target), strict=True):
            rows = rows.at[i].add(shift[j] * bend).at[j].add(shift[i] * bend)
        return rows


def shapes(ranks: Array) -> list[Array]:
    """The first Legendre polynomials, scaled to be orthonormal over the modes."""
    quadratic, cubic = (3 * ranks**2 - 1) / 2, (5 * ranks**2 - 3) * ranks / 2
    return [jnp.ones_like(ranks), 3**0.5 * ranks, 5**0.5 * quadratic, 7**0.5 * cubic]


def _shaped(weights: Float[Array, " shapes"], ranks: Array) -> Array:
    """The weighted sum of `shapes`, by Horner's rule, so that its gradient stores none of them."""
    a, b, c, d = (weight * (2 * n + 1) ** 0.5 for n, weight in enumerate(weights))
    return ((2.5 * d * ranks + 1.5 * c) * ranks + (b - 1.5 * d)) * ranks + (a - c / 2)


def wiener(
    responses: list[tuple[Array, Array]], usual: list[tuple[Array, Array]], weight: ArrayLike
) -> tuple[ArrayLike, ArrayLike]:
    """The share of a mode recovered from data made with the `usual` gains; its precision."""
    precision, pull = 1.0, 0.0
    for (gain, inverse_noise), (usual_gain, _) in zip(responses, usual, strict=True):
        precision += weight * gain**2 * inverse_noise
        pull += weight * gain * usual_gain * inverse_noise
    return pull / precision, precision
