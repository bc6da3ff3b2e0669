"""Wiener filtering and constrained realisations, for a covariance too large to store."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.errors import InputError
from urfield.stats.conjugate_gradients import Operator, conjugate_gradients

LinearMap = Callable[[NDArray[np.float64]], ArrayLike]
_ADJOINT_TOLERANCE = 1e-4


def _unchanged(field: NDArray[np.float64]) -> NDArray[np.float64]:
    return field


@dataclass(frozen=True)
class WienerFilter:
    """The posterior of a field s with zero mean and covariance S, given data d = R s + noise.

    Operators are functions between real arrays of any shape. With w^2 the inverse noise, the mean
    is S R^T w (1 + w R S R^T w)^-1 w d, so that neither S nor the noise is ever inverted.
    """

    covariance: Operator
    inverse_noise: ArrayLike
    """One over each datum's noise variance, and zero where it is masked."""
    response: LinearMap = _unchanged
    adjoint: LinearMap = _unchanged
    """The transpose of `response`."""
    preconditioner: Operator | None = None
    """Approximates the inverse of 1 + w R S R^T w."""
    tolerance: float = 1e-8
    max_iterations: int = 10_000

    def mean(self, data: ArrayLike) -> NDArray[np.float64]:
        """The posterior mean. Masked data may hold anything, even NaN."""
        weight, white = self._whitened(data)
        return self._filter(weight, white)

    def realisation(
        self, data: ArrayLike, prior_draw: ArrayLike, random: np.random.Generator
    ) -> NDArray[np.float64]:
        """A posterior draw, made from a fresh draw of the prior (Hoffman & Ribak 1991)."""
        weight, white = self._whitened(data)
        field = np.asarray(prior_draw, float)
        mock = weight * np.asarray(self.response(field)) + random.normal(size=weight.shape)
        return field + self._filter(weight, white - mock)

    def _whitened(self, data: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        data, inverse = np.asarray(data, float), np.asarray(self.inverse_noise, float)
        if inverse.shape not in ((), data.shape) or not np.all((inverse >= 0) & (inverse < np.inf)):
            raise InputError(
                f"inverse_noise must be finite and not negative, and be one number or have the "
                f"data's shape, {data.shape}."
            )
        weight = np.broadcast_to(np.sqrt(inverse), data.shape)
        white = weight * np.where(weight > 0, data, 0)
        if not np.isfinite(white).all():
            raise InputError("Some data are not finite. Set inverse_noise to zero there.")
        return weight, white

    def _filter(self, weight: NDArray, white: NDArray) -> NDArray[np.float64]:
        def field(vector: NDArray) -> NDArray[np.float64]:
            return np.asarray(self.covariance(np.asarray(self.adjoint(weight * vector))), float)

        def signal(vector: NDArray) -> NDArray[np.float64]:
            return weight * np.asarray(self.response(field(vector)))

        # Conjugate gradients can converge on a lopsided system, to a wrong field.
        a, b = np.random.default_rng(0).normal(size=(2, *white.shape))
        image_a, image_b = signal(a), signal(b)
        lopsided = abs(np.vdot(a, image_b) - np.vdot(b, image_a))
        if not lopsided <= _ADJOINT_TOLERANCE * np.linalg.norm([image_a, image_b]):
            raise InputError(
                "R S R^T is not symmetric. `covariance` must be symmetric, and `adjoint` must be "
                "the transpose of `response`."
            )
        solution = conjugate_gradients(
            lambda vector: vector + signal(vector),
            white,
            preconditioner=self.preconditioner,
            tolerance=self.tolerance,
            max_iterations=self.max_iterations,
        )
        if not solution.converged:
            raise InputError(
                f"The Wiener filter's residual is {solution.residual:.1e} after "
                f"{solution.iterations} iterations. Check that `covariance` has no negative "
                "eigenvalue; then give a preconditioner, or raise max_iterations."
            )
        return field(solution.x)
