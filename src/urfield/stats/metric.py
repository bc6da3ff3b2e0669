"""Preconditioners for HMC, given by a factor A of the inverse mass matrix.

The momentum u is a unit Gaussian, and the dynamics is `dx/dt = A u`, `du/dt = A^T grad log p`.
That conserves energy and volume for any matrix A, square or not. So a metric needs neither an
inverse nor a determinant, and may be built from an overcomplete frame.
"""

import abc
from typing import Any, Self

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

    @abc.abstractmethod
    def measure(self, gradient: Any) -> Any:
        """Statistics of one gradient. Their mean measures the Hessian, as `E[g g^T] = E[H]`."""

    @abc.abstractmethod
    def adapted(self, measured: Any) -> Self:
        """The metric that suits the mean of `measure` over recent draws."""


class DenseMetric(AbstractMetric):
    """A full matrix, for a vector of few entries."""

    factor: Float[Array, "n n"]

    def velocity(self, momentum: Array) -> Array:
        return jnp.matmul(self.factor, momentum, precision="highest")

    def force(self, gradient: Array) -> Array:
        return jnp.matmul(gradient, self.factor, precision="highest")

    def measure(self, gradient: Array) -> Array:
        return jnp.outer(gradient, gradient)

    def adapted(self, measured: Array) -> "DenseMetric":
        scale = jnp.abs(jnp.diag(measured)) ** -0.5
        values, vectors = jnp.linalg.eigh(measured * jnp.outer(scale, scale))
        return DenseMetric(
            scale[:, None] * vectors * jnp.maximum(jnp.abs(values), 1e-3)[None] ** -0.5
        )
