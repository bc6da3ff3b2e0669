"""Weighted, autocorrelated draws of one parameter, and their reweighting to another prior."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.errors import InputError
from urfield.stats.diagnostics import FEWEST_DRAWS, standard_error
from urfield.stats.priors import AbstractPrior

FEWEST_NEARBY = 10
"""The effective draws that it takes to measure a density."""
_NEARBY = 0.5  # standard deviations
# Chains are printed to a few digits, so a draw may be rounded past its prior's edge.
_ROUNDING = 1e-6


class WeightedDraws:
    """Draws in the order of their chain, with chain after chain.

    A weight is a count of repeats or an importance weight; the errors are right for either.
    """

    def __init__(self, values: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.values = np.ravel(np.asarray(values, float))
        weights = np.ones_like(self.values) if weights is None else np.ravel(weights)
        if weights.shape != self.values.shape or weights.size < FEWEST_DRAWS:
            raise InputError(
                f"It takes {FEWEST_DRAWS} draws or more, each with a weight, but there are "
                f"{self.values.size} draws and {weights.size} weights."
            )
        if not (np.isfinite([self.values, weights]).all() and weights.min() >= 0 < weights.max()):
            raise InputError("Draws must be finite, and weights finite, not negative, not all 0.")
        self.weights = weights / weights.sum()
        self.support = self.values[self.weights > 0]
        if np.ptp(self.support) == 0:
            raise InputError(f"Every draw is {self.support[0]:g}: the parameter never moves.")
        self.mean = float(self.weights @ self.values)
        self.sd = math.sqrt(self.weights @ (self.values - self.mean) ** 2)

    def error(self, quantity: NDArray) -> float:
        """The Monte Carlo error of the mean of a quantity that each draw has."""
        return standard_error(self.weights * (quantity - self.weights @ quantity)) * quantity.size

    @cached_property
    def ess(self) -> float:
        """How many independent draws these are worth, for the worst of the mean and the tails."""
        low, high = np.quantile(
            self.values, [0.05, 0.95], weights=self.weights, method="inverted_cdf"
        )
        sizes = [1 / np.sum(self.weights**2)]
        for quantity in (self.values, self.values <= low, self.values >= high):
            variance = self.weights @ (quantity - self.weights @ quantity) ** 2
            sizes.append(variance / self.error(quantity) ** 2)
        return float(min(sizes))

    def count(self, value: float, radius: float) -> float:
        """The effective number of draws nearer to `value` than `radius`."""
        return self.ess * float(self.weights @ (abs(self.values - value) < radius))

    def reach(self, value: float) -> bool:
        """Whether enough draws lie near `value`, and no gap parts them from it."""
        gap = abs(self.support - value).min()
        return self.count(value, 2 * gap) < FEWEST_NEARBY <= self.count(value, _NEARBY * self.sd)

    def require_within(self, prior: AbstractPrior) -> None:
        """Raise `InputError` if the draws cannot have been made under this prior."""
        low, high = self.support.min(), self.support.max()
        if low < prior.low - _ROUNDING * abs(low) or high > prior.high + _ROUNDING * abs(high):
            raise InputError(
                f"The draws span {low:g} to {high:g}, so their prior was not {prior}. Give the "
                "prior that they were sampled with."
            )

    def __repr__(self) -> str:
        return f"{self.mean:.5g} +- {self.sd:.3g} (ESS {self.ess:.0f})"


def reweight(
    parameters: Mapping[str, ArrayLike],
    old: Mapping[str, AbstractPrior],
    new: Mapping[str, AbstractPrior],
    weights: ArrayLike | None = None,
) -> dict[str, WeightedDraws]:
    """Every parameter's draws as if those in `new` had had that prior. `.ess` is what is left."""
    changed = 1.0
    for name, prior in new.items():
        if name not in parameters or name not in old:
            raise InputError(f"Reweighting '{name}' needs its draws and the prior they came from.")
        draws, before = WeightedDraws(parameters[name], weights), old[name]
        inside = np.clip(draws.values, before.low, before.high)
        gain = prior.own_log_pdf(inside) - before.own_log_pdf(inside)
        draws.require_within(before)
        for edge, wider in (
            (before.low, prior.low < before.low),
            (before.high, prior.high > before.high),
        ):
            if wider and draws.reach(edge):
                raise InputError(
                    f"The draws of '{name}' run up to the old prior's edge at {edge:g}, and cannot "
                    "tell what lies past it. Sample again with the new prior."
                )
        if not np.isfinite(gain).any():
            raise InputError(
                f"No draw of '{name}' lies within the new prior. Sample again with it."
            )
        changed = changed * np.exp(gain - gain.max())
    if weights is not None:
        changed = changed * np.ravel(weights)
    return {
        name: WeightedDraws(draws, changed if new else weights)
        for name, draws in parameters.items()
    }
