"""Integrals over k against spherical Bessel functions, for many l and radii at once."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

# Four-point interpolation at this step is good to 1e-5 of the amplitude.
_STEP = 0.15
_compiled = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})


def bessel_sums(
    ell: NDArray[np.int64], k: NDArray[np.float64], weights: NDArray, radii: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The sum over k of weights[f, l, k] j_l(k r), of shape (f, ell, radii). `ell` rises."""
    table = _table(ell, math.ceil(k.max() * radii.max() / _STEP) + 4)
    by_k = np.ascontiguousarray(np.moveaxis(weights, -1, 0), float)
    return np.moveaxis(_sums(table, k / _STEP, by_k, np.ascontiguousarray(radii, float)), 0, -1)


@_compiled
def _table(ell: NDArray[np.int64], rows: int) -> NDArray[np.float32]:
    """j_l at x = step (row - 1), of shape (rows, ell)."""
    table, top = np.zeros((rows, len(ell)), np.float32), ell[-1]
    values = np.empty(top + 2)
    for row in range(2, rows):
        x = _STEP * (row - 1)
        # The recurrence is stable upward below l = x. Above, the ratios are stable downward.
        turn, inverse = min(int(x), top), 1 / x
        values[0] = math.sin(x) * inverse
        values[1] = (values[0] - math.cos(x)) * inverse
        for n in range(1, turn):
            values[n + 1] = (2 * n + 1) * inverse * values[n] - values[n - 1]
        last = turn
        if turn < top:
            start, ratio = turn + 20 + int(10 * x ** (1 / 3)), 0.0
            last = min(start, top)
            for n in range(start, turn, -1):
                ratio = x / (2 * n + 1 - x * ratio)
                values[min(n, top + 1)] = ratio
            for n in range(turn + 1, last + 1):
                values[n] *= values[n - 1]
        for i in range(len(ell)):
            if ell[i] <= last:
                table[row, i] = values[ell[i]]
    for i in range(len(ell)):
        table[0, i] = table[2, i] * (1 - 2 * (ell[i] % 2))
        table[1, i] = ell[i] == 0
    return table


@_compiled
def _sums(table: NDArray, k: NDArray, weights: NDArray, radii: NDArray) -> NDArray[np.float64]:
    _, functions, multipoles = weights.shape
    sums, bessel = np.zeros((len(radii), functions, multipoles)), np.empty(multipoles)
    for i in range(len(k)):
        for r in range(len(radii)):
            row = int(k[i] * radii[r])
            t = k[i] * radii[r] - row
            a, b = -t * (t - 1) * (t - 2) / 6, (t + 1) * (t - 1) * (t - 2) / 2
            c, d = -(t + 1) * t * (t - 2) / 2, (t + 1) * t * (t - 1) / 6
            first, second, third, fourth = (
                table[row],
                table[row + 1],
                table[row + 2],
                table[row + 3],
            )
            for n in range(multipoles):
                bessel[n] = a * first[n] + b * second[n] + c * third[n] + d * fourth[n]
            for f in range(functions):
                total, weight = sums[r, f], weights[i, f]
                for n in range(multipoles):
                    total[n] += weight[n] * bessel[n]
    return sums
