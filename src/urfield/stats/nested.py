"""The evidence of a model with few parameters, by dynesty's nested sampling (Speagle 2020)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import dynesty
import jax
import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.stats.odds import BayesFactor
from urfield.stats.priors import AbstractPrior

_MOST_PARAMETERS = 30
_POINTS_PER_PARAMETER = 10


@dataclass(frozen=True, repr=False)
class Evidence:
    """ln Z with its error, and the weighted posterior draws that come with it."""

    log: float
    error: float
    parameters: dict[str, NDArray[np.float64]]
    weights: NDArray[np.float64]
    evaluations: int

    def __repr__(self) -> str:
        return f"ln Z = {self.log:.2f} +- {self.error:.2f}, from {self.evaluations:,} evaluations."


def evidence(
    log_likelihood: Callable[[dict[str, float]], Any],
    priors: Mapping[str, AbstractPrior | float],
    *,
    live_points: int = 500,
    seed: int = 0,
) -> Evidence:
    """Z, the likelihood averaged over the priors. A number in place of a prior holds a parameter.

    `log_likelihood` takes a dictionary of floats, and may be any Python; JAX works in float64
    there. The error falls as the square root of `live_points`.
    """
    free = {name: p.distribution() for name, p in priors.items() if isinstance(p, AbstractPrior)}
    held = {name: float(p) for name, p in priors.items() if not isinstance(p, AbstractPrior)}
    if len(free) > _MOST_PARAMETERS:
        raise InputError(
            f"Nested sampling takes at most {_MOST_PARAMETERS} parameters, not {len(free)}. For a "
            "nested model, use `savage_dickey`."
        )
    if live_points < _POINTS_PER_PARAMETER * len(free):
        raise InputError(f"Raise live_points to {_POINTS_PER_PARAMETER * len(free)} or more.")

    def at(vector: NDArray[np.float64]) -> float:
        values = dict(zip(free, vector.tolist(), strict=True)) | held
        with jax.enable_x64(True):
            found = float(log_likelihood(values))
        if not found < math.inf:
            raise InputError(
                f"The log likelihood is {found} at {values}. Return -inf to exclude it."
            )
        return found

    if not free:
        return Evidence(at(np.zeros(0)), 0.0, {}, np.ones(1), 1)

    def from_cube(cube: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.array([prior.ppf(u) for prior, u in zip(free.values(), cube, strict=True)])

    random = np.random.default_rng(seed)
    build: Any = dynesty.NestedSampler
    sampler = build(at, from_cube, len(free), nlive=live_points, rstate=random)
    sampler.run_nested(print_progress=False, save_bounds=False)
    found: Any = sampler.results
    # They come in order of likelihood, which would pass for autocorrelation.
    order = random.permutation(len(found.samples))
    return Evidence(
        float(found.logz[-1]),
        float(found.logzerr[-1]),
        dict(zip(free, found.samples[order].T, strict=True)),
        found.importance_weights()[order],
        int(np.sum(found.ncall)),
    )


def bayes_factor(
    model: Evidence, against: Evidence, names: tuple[str, str] = ("first", "second")
) -> BayesFactor:
    """The ratio of two evidences for the same data."""
    return BayesFactor(*names, model.log - against.log, math.hypot(model.error, against.error))
