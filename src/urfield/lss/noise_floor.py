"""What a tracer's power spectrum alone says about its bias and its noise."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LINEAR_SCALES = 0.1  # h/Mpc
_FEWEST_MODES = 200
# The noise of real tracers settles on the floor, so that must be near the truth. Exclusion can
# bring that of haloes somewhat below the shot noise. An estimate is trusted less.
_SHARE_OF_SHOT_NOISE, _SHARE_OF_ESTIMATE = 0.8, 0.5
_LEAST_SHARE_OF_POWER = 0.02
_QUIETEST = 1.0  # (Mpc/h)^3


class LinearFit(NamedTuple):
    """`bias^2 P_lin + noise`, fitted to the power below 0.1 h/Mpc. Powers are in (Mpc/h)^3."""

    bias: Any
    noise: Any
    noise_error: Any
    total: Any
    """The data's mean power."""
    linear: Any
    """The mean of `P_lin`."""

    def quieter(self, noise: Any) -> LinearFit:
        """With no more than that noise, nor than half of the power; the bias makes up the rest."""
        noise = min(self.noise, noise, self.total / 2)
        return self._replace(bias=((self.total - noise) / self.linear) ** 0.5, noise=noise)


def linear_fit(k: NDArray, power: NDArray, linear: NDArray) -> LinearFit:
    """The Gaussian maximum-likelihood fit to single modes' `power`, by reweighted least squares."""
    if not power.any():
        return LinearFit(1.0, 1e3, np.inf, 1e3, 1e3)
    kept = k <= max(_LINEAR_SCALES, np.sort(k)[:_FEWEST_MODES][-1])
    power, terms = power[kept], np.stack([linear[kept], np.ones(kept.sum())], axis=1)
    total = float(power.mean())
    # Neither term may fall below this share of the power, so that the weights stay finite.
    fitted = least = 0.05 * total / terms.mean(axis=0)
    inverse = np.empty((2, 0))
    for _ in range(8):
        model = terms @ np.maximum(fitted, least)
        inverse = np.linalg.pinv(terms / model[:, None])
        fitted = inverse @ (power / model)
    squared_bias, noise = np.maximum(fitted, least)
    error = np.sqrt(2 * inverse[1] @ inverse[1]) + noise - fitted[1]
    mean = float(terms[:, 0].mean())
    return LinearFit(float(np.sqrt(squared_bias)), float(noise), float(error), total, mean)


def noise_floor(fit: LinearFit, number_density: float | None) -> float:
    """The lower bound of the default prior on the noise power.

    With free initial conditions, a Gaussian noise level fitted to discrete tracers drifts toward
    zero. The bound is 0.8 of the shot noise or, if the number density is not known, half of the
    least white noise that the fit allows at three standard errors. Where the signal is too strong
    for the fit to say, the shot noise is taken to be at least 2% of the power on these scales.
    """
    least = max(fit.noise - 3 * fit.noise_error, _LEAST_SHARE_OF_POWER * fit.total)
    return _SHARE_OF_SHOT_NOISE / number_density if number_density else shot_noise_floor(least)


def shot_noise_floor(shot: float) -> float:
    """The bound, for an estimate of the shot noise."""
    return max(_SHARE_OF_ESTIMATE * shot, _QUIETEST)
