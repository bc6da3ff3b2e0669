"""Gaussian random fields with a dense covariance (Leclercq, Pisani & Wandelt 2014, section 2.2)."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import block_diag

from urfield.errors import InputError

_HIGHEST_ORDER = 24
# In a correlation matrix: what rounding to float32 can leave, and what counts as no variance.
_ROUNDING, _NULL = 1e-6, 1e-13


class Gaussian:
    """A Gaussian vector, in float64. The covariance may be singular, and in mixed units."""

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        mean, covariance = np.asarray(mean, float), np.asarray(covariance, float)
        size = len(covariance) if covariance.ndim else 0
        if covariance.shape != (size, size) or mean.shape not in ((), (size,)) or size == 0:
            raise InputError(
                f"A Gaussian needs a square covariance and one mean for each row, or one for all, "
                f"but their shapes are {covariance.shape} and {mean.shape}."
            )
        if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
            raise InputError("A Gaussian's mean and covariance must be finite.")
        self.mean, self.covariance = mean + np.zeros(size), (covariance + covariance.T) / 2
        self._units = np.sqrt(np.where(covariance.diagonal() != 0, abs(covariance.diagonal()), 1))
        correlation = covariance / np.outer(self._units, self._units)
        variances, self._axes = np.linalg.eigh(correlation)
        if (
            abs(correlation - correlation.T).max() > _ROUNDING
            or variances[0] < -_ROUNDING * variances[-1]
        ):
            raise InputError("A covariance must be symmetric, with no negative eigenvalue.")
        self._variances = np.where(variances > _NULL * variances[-1], variances, 0)

    @property
    def root(self) -> NDArray[np.float64]:
        """A matrix A with A A^T equal to the covariance."""
        return self._units[:, None] * self._axes * np.sqrt(self._variances)

    def draw(self, random: np.random.Generator | int, size: int | None = None) -> NDArray:
        """mean + A xi for unit normal xi: one vector, or `size` of them in rows."""
        shape = self.mean.shape if size is None else (size, self.mean.size)
        return self.mean + np.random.default_rng(random).normal(size=shape) @ self.root.T

    def log_density(self, x: ArrayLike) -> NDArray[np.float64]:
        """The normalised log density of vectors along the last axis."""
        if not self._variances.all():
            raise InputError("A singular covariance has no density. Take a marginal, or add noise.")
        white = np.subtract(x, self.mean) @ self._whitening()
        volume = np.sum(np.log(2 * math.pi * self._variances) + 2 * np.log(self._units))
        return -(np.sum(white**2, axis=-1) + volume) / 2

    def marginal(self, indices: Sequence[int]) -> Gaussian:
        """The entries at `indices`, in that order, whatever the others are."""
        kept = self._positions(indices)
        return Gaussian(self.mean[kept], self.covariance[np.ix_(kept, kept)])

    def conditional(self, indices: Sequence[int], values: ArrayLike) -> Gaussian:
        """The other entries x, in their order, given that the entries y at `indices` are `values`.

        The mean is mu_x + C_xy C_yy^-1 (y - mu_y), and the covariance C_xx - C_xy C_yy^-1 C_yx.
        """
        given, known = self._positions(indices), self.marginal(indices)
        rest, values = np.delete(np.arange(self.mean.size), given), np.atleast_1d(values)
        if values.shape != given.shape or rest.size == 0:
            raise InputError(
                f"Give one value for each of the {given.size} indices, and leave an entry free."
            )
        whitening = known._whitening()
        gain = self.covariance[np.ix_(rest, given)] @ whitening
        root = self.root
        # The square of what is left of the root cannot be rounded to a negative variance.
        left = root[rest] - gain @ (whitening.T @ root[given])
        return Gaussian(self.mean[rest] + gain @ ((values - known.mean) @ whitening), left @ left.T)

    def observed(self, response: ArrayLike, noise: ArrayLike, data: ArrayLike) -> Gaussian:
        """The posterior given data = response @ x + noise; `noise` is a covariance matrix."""
        response, size = np.atleast_2d(response), self.mean.size
        if response.shape[1] != size or np.shape(noise) != (len(response),) * 2:
            raise InputError(
                f"The response must have shape (data, {size}) and the noise (data, data), not "
                f"{response.shape} and {np.shape(noise)}."
            )
        mixing = np.block([[np.eye(size, size + len(response))], [response, np.eye(len(response))]])
        covariance = mixing @ np.asarray(block_diag(self.covariance, noise)) @ mixing.T
        joint = Gaussian(mixing[:, :size] @ self.mean, covariance)
        return joint.conditional(range(size, len(mixing)), data)

    def moment(self, indices: Sequence[int], *, central: bool = True) -> float:
        """<x_i x_j ...> by Wick's theorem, about the mean or, if not `central`, about zero."""
        if len(indices) > _HIGHEST_ORDER:
            raise InputError(f"Moments go up to order {_HIGHEST_ORDER}, not {len(indices)}.")

        @functools.cache
        def contract(factors: tuple[int, ...]) -> float:
            if not factors:
                return 1.0
            first, rest = factors[0], factors[1:]
            pairs = sum(
                self.covariance[first, other] * contract(rest[:i] + rest[i + 1 :])
                for i, other in enumerate(rest)
            )
            return pairs if central else pairs + self.mean[first] * contract(rest)

        return float(contract(tuple(sorted(self._positions(indices).tolist()))))

    def _whitening(self) -> NDArray[np.float64]:
        """W, such that W W^T inverts the covariance in the directions that vary."""
        varying = self._variances > 0
        return self._axes[:, varying] / np.sqrt(self._variances[varying]) / self._units[:, None]

    def _positions(self, indices: Sequence[int]) -> NDArray[np.intp]:
        try:
            return np.arange(self.mean.size)[list(indices)]
        except IndexError:
            raise InputError(f"Indices must be whole numbers below {self.mean.size}.") from None
