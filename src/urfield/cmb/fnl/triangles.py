"""A sample of triangles, on which bispectra are compared and fitted to one another."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln
from scipy.stats import qmc

_ROWS_AT_ONCE = 1024


class Triangles(NamedTuple):
    """The sum of weight b b' estimates the Fisher matrix of bispectra whose legs are whitened."""

    field: NDArray[np.int64]
    ell: NDArray[np.int64]
    """Like `field`, of shape (3, triangles). It rises down each column."""
    weight: NDArray[np.float64]

    @classmethod
    def sample(cls, lmax: int, fields: int, doublings: int) -> Triangles:
        """2^doublings Sobol points, spread so as to cover both squeezed and equal sides."""
        u = qmc.Sobol(4, rng=np.random.default_rng(0)).random_base2(doublings).T
        ell = np.arange(2, lmax + 1)
        chance = (1 / ell / (1 / ell).sum() + 1 / len(ell)) / 2
        first = ell[np.searchsorted(np.cumsum(chance)[:-1], u[0])]
        second = first + (u[1] * (lmax + 1 - first)).astype(int)
        lowest = second + first % 2
        choices = (np.minimum(first + second, lmax) - lowest) // 2 + 1
        third = lowest + 2 * (u[2] * choices).astype(int)
        field = np.unravel_index((u[3] * fields**3).astype(int), (fields,) * 3)
        stands_for = fields**3 * (lmax + 1 - first) * choices / chance[first - 2] / u.shape[1]
        legs = np.array([first, second, third, *field])[:, choices > 0]
        sizes = (lmax + 1,) * 3 + (fields,) * 3
        unique, which = np.unique(np.ravel_multi_index(tuple(legs), sizes), return_inverse=True)
        ell, field = np.split(np.array(np.unravel_index(unique, sizes)), 2)
        repeats = np.array([1, 2, 6])[(np.diff(ell, axis=0) == 0).sum(axis=0)]
        return cls(field, ell, np.bincount(which, stands_for[choices > 0]) * _modes(ell) / repeats)

    def legs(self, filters: NDArray[np.float64]) -> NDArray[np.float64]:
        """Filters of shape (n, fields, l) on each side: (n, 3, triangles)."""
        places = self.field * filters.shape[-1] + self.ell
        return np.take(filters.reshape(len(filters), -1), places, axis=1)


def _modes(ell: NDArray[np.int64]) -> NDArray[np.float64]:
    """h^2 = (2 l1 + 1)(2 l2 + 1)(2 l3 + 1) (l1 l2 l3; 0 0 0)^2 / 4 pi."""
    half = ell.sum(axis=0) // 2
    logs = (gammaln(2 * (half - ell) + 1) - 2 * gammaln(half - ell + 1)).sum(axis=0)
    logs += 2 * gammaln(half + 1) - gammaln(2 * half + 2)
    return np.prod(2.0 * ell + 1, axis=0) * np.exp(logs) / (4 * math.pi)


def fit_products(
    legs: NDArray[np.float64],
    triples: NDArray[np.int64],
    targets: NDArray[np.float64],
    weight: NDArray[np.float64],
    ridge: float,
) -> NDArray:
    """Least-squares coefficients (targets, triples) of f_a f_b f_c, averaged over the six orders.

    `legs` holds the functions f on each side of the triangles, as (functions, 3, triangles).
    """
    gram, overlaps = np.zeros((len(triples),) * 2), np.zeros((len(triples), len(targets)))
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        span = slice(start, start + _ROWS_AT_ONCE)
        root, (a, b, c) = np.sqrt(weight[span]), legs[..., span][triples.T].swapaxes(1, 2)
        design = (
            sum(a[i] * (b[i - 1] * c[i - 2] + b[i - 2] * c[i - 1]) for i in range(3)) * root / 6
        )
        gram += design @ design.T
        overlaps += design @ (targets[:, span] * root).T
    gram[np.diag_indices(len(gram))] *= 1 + ridge
    gram[np.diag_indices(len(gram))] += 1e-30 * gram.max()
    return np.linalg.solve(gram, overlaps).T
