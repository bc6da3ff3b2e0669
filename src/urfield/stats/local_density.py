"""The density of draws at one point, by local likelihood (Loader 1996; Hjort & Jones 1996).

Near the point, the log density is fitted by a parabola. That is exact for a Gaussian and for an
exponential, so it holds in a tail and at a prior's edge, where a plain kernel estimate is biased.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from urfield.stats.weighted import FEWEST_NEARBY, WeightedDraws

_NODES, _QUADRATURE = np.polynomial.legendre.leggauss(64)
# Half-widths of the window, in standard deviations.
_LADDER = 4 * 2.0 ** -np.arange(0, 14, 0.5)
_AGREEMENT = 2.0  # standard errors
_RIVALS = (2, 4, 6)  # rungs further down
# Bias falls as the fourth power of the window, so two rungs cut it 16-fold.
_UNDERSMOOTHING = 2


class _Fit(NamedTuple):
    log_density: float
    influence: NDArray[np.float64]
    """To first order, the estimate's error is that of this quantity's mean over the draws."""


def log_density_at(
    draws: WeightedDraws, point: float, low: float, high: float
) -> tuple[float, float]:
    """The log density and its error. The draws must reach `point`, and lie from `low` to `high`.

    The window is half of the widest that agrees with narrower ones (Lepski 1990).
    """
    radii = draws.sd * _LADDER
    last = sum(draws.count(point, radius / 2) >= FEWEST_NEARBY for radius in radii[1:])

    @functools.cache
    def fit(rung: int) -> _Fit:
        return _fit(draws, point, radii[rung], low, high)

    def agree(wide: _Fit, narrow: _Fit) -> bool:
        chance = draws.error(wide.influence - narrow.influence)
        return abs(wide.log_density - narrow.log_density) <= _AGREEMENT * chance

    widest = next(
        rung
        for rung in range(last + 1)
        if all(agree(fit(rung), fit(min(rung + below, last))) for below in _RIVALS)
    )
    chosen, narrower = (fit(min(widest + _UNDERSMOOTHING + more, last)) for more in (0, 1))
    # Choosing the window from the same draws adds scatter, which the next rung's error covers.
    return chosen.log_density, max(draws.error(chosen.influence), draws.error(narrower.influence))


def _fit(draws: WeightedDraws, point: float, radius: float, low: float, high: float) -> _Fit:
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
    return _Fit(height, influence)
