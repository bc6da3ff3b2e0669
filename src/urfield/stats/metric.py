"""Preconditioners for HMC, given by a factor A of the inverse mass matrix.

The momentum u is a unit Gaussian, and the dynamics is `dx/dt = A u`, `du/dt = A^T grad log p`.
That conserves energy and volume for any matrix A, square or not. So a metric needs neither an
inverse nor a determinant, and may be built from an overcomplete frame.
"""

import abc
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float


class AbstractMetric(eqx.Module):
    """`A A^T` should approximate the inverse of the mean Hessian of `-log p`."""

    @abc.abstractmethod
    def velocity(self, momentum: Any) -> Any:
        """`A u`."""

    @abc.abstractmethod
    def force(self, gradient: Any) -> Any:
        """`A^T g`."""


class AbstractFieldMetric(AbstractMetric):
    """A metric for a field with a unit Gaussian prior, which it learns from gradients."""

    @abc.abstractmethod
    def measure(self, gradient: Array) -> Any:
        """Statistics of one gradient. Their mean measures the Hessian, as `E[g g^T] = E[H]`."""

    @abc.abstractmethod
    def adapted(self, measured: Any) -> Self:
        """The metric that suits the mean of `measure` over recent draws."""

    @abc.abstractmethod
    def slowness(self) -> Array:
        """The time that the most heavily weighted modes would need to cross their prior."""


class Position(NamedTuple):
    """A field of many modes, and the few parameters that they all depend on."""

    field: Float[Array, " modes"]
    parameters: Float[Array, " free"]


class JointMetric(AbstractMetric):
    """Parameters with a dense metric, which carry the field along as they move.

    A parameter is tied to every mode, so with the field held still it can hardly move at all.
    Here a change in the parameters also shifts the field by `response` times that change.
    """

    field: AbstractFieldMetric
    factor: Float[Array, "free free"]
    response: Float[Array, "free modes"]

    def velocity(self, momentum: tuple[Any, Array]) -> Position:
        parameters = combination(momentum[1], self.factor.T)
        carried = combination(parameters, self.response)
        return Position(self.field.velocity(momentum[0]) + carried, parameters)

    def force(self, gradient: Position) -> tuple[Any, Array]:
        return self.field.force(gradient.field), combination(self.pull(gradient), self.factor)

    def pull(self, gradient: Position) -> Float[Array, " free"]:
        """The gradient with respect to the parameters, as the field follows them."""
        return gradient.parameters + jnp.sum(self.response * gradient.field[None], axis=1)


def combination(weights: Float[Array, " few"], rows: Float[Array, "few n"]) -> Float[Array, " n"]:
    """`weights @ rows`. A matrix product is slow for so few rows, and a GPU would round it."""
    terms = (weight * row for weight, row in zip(weights, rows, strict=True))
    return sum(terms, jnp.zeros(rows.shape[1], rows.dtype))
