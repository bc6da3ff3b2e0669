"""The density of draws at one point, by local likelihood (Loader 1996; Hjort & Jones 1996).

Near the point, the log density is fitted by a parabola. That is exact for a Gaussian and for an
exponential, so it holds in a tail and at a prior's edge, where a plain kernel estimate is biased.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from urfield.stats.weighted import FEWEST_NEARBY, WeightedDraws

_NODES, _QUADRATURE = np.polynomial.legendre.leggauss(64)
# Half-widths of the window, in standard deviations.
_LADDER = 4 * 2.0 ** -np.arange(0, 14, 0.5)
_AGREEMENT = 2.5  # standard errors
# Bias falls as the fourth power of the window, so two rungs cut it 16-fold.
_UNDERSMOOTHING = 2


class LogDensityAt(NamedTuple):
    value: float
    error: float


def log_density_at(draws: WeightedDraws, point: float, low: float, high: float) -> LogDensityAt:
    """The draws must reach `point`, and have no density below `low` or above `high`.

    The window is half of the widest that agrees with every narrower one (Lepski 1990).
    """
    fits = []
    for radius in draws.sd * _LADDER:
        if fits and draws.count(point, radius / 2) < FEWEST_NEARBY:
            break
        fits.append(_fit(draws, point, radius, low, high))
    widest = next(
        rung
        for rung, fit in enumerate(fits)
        if all(abs(fit.value - f.value) <= _AGREEMENT * f.error for f in fits[rung + 1 :])
    )
    return fits[min(widest + _UNDERSMOOTHING, len(fits) - 1)]


def _fit(
    draws: WeightedDraws, point: float, radius: float, low: float, high: float
) -> LogDensityAt:
    def window(u: np.ndarray) -> np.ndarray:
        return np.clip(1 - u**2, 0, None) ** 2

    left, right = max((low - point) / radius, -1), min((high - point) / radius, 1)
    nodes = left + (right - left) * (_NODES + 1) / 2
    log_measure = np.log(radius * (right - left) / 2 * _QUADRATURE * window(nodes))
    basis = np.vander(nodes, 3, increasing=True)
    u = np.clip((draws.values - point) / radius, -1, 1)
    scores = window(u)[:, None] * np.vander(u, 3, increasing=True)
    moments = draws.weights @ scores

    # The parabola must give the windowed moments of the draws. Its height is solved for exactly.
    def loss(shape: np.ndarray) -> tuple[float, np.ndarray]:
        exponent, wanted = basis[:, 1:] @ shape + log_measure, moments[1:] / moments[0]
        value = float(logsumexp(exponent)) - shape @ wanted  # pyright: ignore[reportArgumentType]
        return value, softmax(exponent) @ basis[:, 1:] - wanted

    shape = minimize(loss, np.zeros(2), jac=True, method="BFGS", tol=1e-9).x
    exponent = basis[:, 1:] @ shape + log_measure
    information = moments[0] * (basis.T * softmax(exponent)) @ basis
    influence = scores @ np.linalg.pinv(information)[0]
    height = math.log(moments[0]) - float(logsumexp(exponent))  # pyright: ignore[reportArgumentType]
    return LogDensityAt(height, draws.error(influence))
