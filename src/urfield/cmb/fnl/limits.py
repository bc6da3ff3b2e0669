"""What f_NL says of two models of inflation, with the relations of Planck 2013 XXIV."""

import numpy as np
from scipy.stats import truncnorm

from urfield.errors import InputError

# The equilateral and orthogonal amplitudes, from u = 1 / c_s^2 - 1 and from A u.
_SINGLE_FIELD = np.array([[-0.275, 0.0780], [0.0159, -0.0167]])


def curvaton_limit(local: float, sigma: float, confidence: float = 0.95) -> float:
    """The lower limit on the decay fraction r_D, whose prior is flat from 0 to 1.

    f_NL = 5 / (4 r) - 5 r / 6 - 5 / 3.
    """
    _require(confidence, sigma)
    r = np.geomspace(1e-7, 1, 200_001)
    misfit = ((5 / (4 * r) - 5 * r / 6 - 5 / 3 - local) / sigma) ** 2
    below = np.cumsum(r * np.exp((misfit.min() - misfit) / 2))
    return float(r[np.searchsorted(below, (1 - confidence) * below[-1])])


def sound_speed_limit(
    equilateral: tuple[float, float],
    orthogonal: tuple[float, float],
    correlation: float = 0.0,
    confidence: float = 0.95,
) -> float:
    """The lower limit on c_s in single-field inflation, from each shape's own value and sigma.

    The prior is flat in 1 / c_s^2 >= 1, and the second operator's coefficient A is free.
    """
    values, sigmas = np.transpose([equilateral, orthogonal])
    _require(confidence, *sigmas)
    row = np.linalg.inv(_SINGLE_FIELD)[0]
    mean, (a, b) = row @ values, row * sigmas
    sd = np.sqrt(a**2 + 2 * correlation * a * b + b**2)
    return float(1 + truncnorm.ppf(confidence, -mean / sd, np.inf, mean, sd)) ** -0.5


def _require(confidence: float, *sigmas: float) -> None:
    if not (0 < confidence < 1 and all(sigma > 0 for sigma in sigmas)):
        raise InputError("Each sigma must be positive, and the confidence between 0 and 1.")
