"""The result of every estimator, and how a statistic becomes one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from urfield.cmb.fnl.fisher import correlation, degenerate


@dataclass(frozen=True)
class Estimate:
    """f_NL of one shape, were it the only one; and with the other shapes marginalised."""

    value: float
    sigma: float
    isw_lensing_bias: float
    """What ISW-lensing adds on a real sky, whether or not it has been taken from `value`."""
    joint_value: float | None = None
    joint_sigma: float | None = None
    simulated: NDArray[np.float64] = field(
        default_factory=lambda: np.zeros(0), repr=False, compare=False
    )
    """The estimate on each Gaussian simulation."""
    correlation: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    """Of `value` with that of each shape."""

    def shifted(self, offset: float) -> Self:
        joint = None if self.joint_value is None else self.joint_value + offset
        return replace(self, value=self.value + offset, joint_value=joint)

    def as_json(self) -> dict[str, float]:
        return {key: x for key, x in vars(self).items() if isinstance(x, float)}


class Calibration(NamedTuple):
    """Of a statistic with one entry for each shape, and zero mean on Gaussian skies."""

    shapes: Sequence[str]
    response: NDArray[np.float64]
    """To each shape, and last to ISW-lensing: (shapes, shapes + 1)."""
    covariance: NDArray[np.float64]
    simulated: NDArray[np.float64]

    def estimates(
        self, statistic: NDArray[np.float64], subtract_lensing: bool, joint: bool
    ) -> dict[str, Estimate]:
        response, lensing = self.response[:, :-1], self.response[:, -1]
        statistic, own = statistic - subtract_lensing * lensing, response.diagonal()
        columns = [statistic / own, np.sqrt(self.covariance.diagonal()) / abs(own), lensing / own]
        if joint and len(own) > 1 and not degenerate(self.covariance):
            inverse = np.linalg.inv(response)
            columns += [
                inverse @ statistic,
                np.sqrt((inverse @ self.covariance @ inverse.T).diagonal()),
            ]
        rows = zip(
            np.transpose(columns).tolist(),
            (self.simulated / own).T,
            correlation(self.covariance).tolist(),
            strict=True,
        )
        return {
            shape: Estimate(
                *numbers,
                simulated=simulated,
                correlation=dict(zip(self.shapes, alike, strict=True)),
            )
            for shape, (numbers, simulated, alike) in zip(self.shapes, rows, strict=True)
        }


def fit_weights(simulated: NDArray, template: NDArray) -> tuple[NDArray, NDArray]:
    """The best weights for the amplitude of `template`, among features that have zero mean.

    Also each simulation's amplitude, with weights learned from the others. Their scatter is an
    honest error, where the fit's own would be too small.
    """
    scale = np.sqrt((simulated**2).mean(axis=0))
    scale = np.where(scale > 0, scale, 1)
    features, template = simulated / scale, template / scale
    # The ridge guards against features that repeat one another.
    gram = features.T @ features + 1e-4 * len(features) * np.eye(len(scale))
    grams = np.concatenate([[gram], gram - features[:, :, None] * features[:, None]])
    weights = np.linalg.solve(grams, template)
    weights /= (weights @ template)[:, None]
    return weights[0] / scale, (weights[1:] * features).sum(axis=1)
