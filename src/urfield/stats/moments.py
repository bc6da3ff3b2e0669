"""Running means and variances, so that memory is flat in a chain's length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Moments(NamedTuple):
    """The mean of `size` draws, and the sum of their squared deviations from it."""

    size: int
    mean: NDArray[np.float64]
    squares: NDArray[np.float64]

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Moments":
        return cls(0, np.zeros(shape), np.zeros(shape))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of draws together (Chan, Golub & LeVeque 1979)."""
        size = self.size + other.size
        share, step = other.size / max(size, 1), other.mean - self.mean
        squares = self.squares + other.squares + step**2 * (self.size * share)
        return Moments(size, self.mean + step * share, squares)

    def add(self, draw: ArrayLike) -> "Moments":
        """The moments with one more draw."""
        return self.merge(Moments(1, np.asarray(draw), np.zeros(())))

    @property
    def sd(self) -> NDArray[np.float64]:
        """The standard deviation; NaN until there are two draws."""
        return np.sqrt(self.squares / (self.size - 1 if self.size > 1 else np.nan))
