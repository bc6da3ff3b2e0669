"""Running means and variances, so that memory is flat in a chain's length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Moments(NamedTuple):
    """The mean of `size` draws, and the sum of their squared deviations from it."""

    size: int
    mean: NDArray[np.floating]
    squares: NDArray[np.floating]

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Moments:
        return cls(0, np.zeros(shape), np.zeros(shape))

    @classmethod
    def of(cls, draw: NDArray[np.floating]) -> Moments:
        """Those of one draw. They keep its precision as more are added."""
        return cls(1, draw, np.zeros_like(draw))

    def merge(self, other: Moments) -> Moments:
        """The moments of both sets of draws together (Chan, Golub & LeVeque 1979)."""
        size = self.size + other.size
        share, step = other.size / max(size, 1), other.mean - self.mean
        squares = self.squares + other.squares + step**2 * (self.size * share)
        return Moments(size, self.mean + step * share, squares)

    def add(self, draw: ArrayLike) -> Moments:
        """The moments with one more draw."""
        size, step = self.size + 1, np.subtract(draw, self.mean) / (self.size + 1)
        return Moments(size, self.mean + step, self.squares + step**2 * (self.size * size))

    @property
    def sd(self) -> NDArray[np.floating]:
        """The standard deviation; NaN until there are two draws."""
        return np.sqrt(self.squares / (self.size - 1 if self.size > 1 else np.nan))
