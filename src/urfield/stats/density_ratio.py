"""The Savage-Dickey density ratio (Dickey 1971; Leclercq, Pisani & Wandelt 2014, eq. 37)."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv

from urfield.errors import InputError
from urfield.stats.local_density import log_density_at
from urfield.stats.odds import CONFIDENCE, BayesFactor
from urfield.stats.priors import AbstractPrior
from urfield.stats.weighted import FEWEST_NEARBY, WeightedDraws

_LEAST_ESS = 3 * FEWEST_NEARBY
# A bound comes from the best of the windows that hold this many effective draws.
_COUNTS = np.array([0, 3, FEWEST_NEARBY])


def savage_dickey(
    draws: WeightedDraws | ArrayLike, prior: AbstractPrior, at: float, name: str = "the parameter"
) -> BayesFactor:
    """The Bayes factor of the model that was sampled over the one with a parameter held `at`.

    It is the prior's density over the posterior's at that value, provided that the priors of the
    other parameters do not depend on this one. If the draws do not reach the value, it is a lower
    bound. `draws` has shape (draws,) or (chains, draws), without burn-in.
    """
    draws = draws if isinstance(draws, WeightedDraws) else WeightedDraws(draws)
    log_prior = float(prior.own_log_pdf(at))
    draws.require_within(prior)
    if not math.isfinite(log_prior):
        raise InputError(f"{name} = {at:g} lies outside its prior, {prior}: no model nests there.")
    if draws.ess < _LEAST_ESS:
        raise InputError(
            f"The draws of {name} have an ESS of {math.floor(draws.ess)}, and a Bayes factor takes "
            f"{_LEAST_ESS}. Sample for longer."
        )
    models = f"{name} free", f"{name} = {at:g}"
    # No draw falls on a prior's edge, so past the last draw it is the edge that must be reached.
    edge = prior.low if at < draws.support.min() else prior.high if at > draws.support.max() else at
    if not (draws.reach(at) and draws.reach(edge)):
        return BayesFactor(*models, lower_bound=log_prior - math.log(_most_density(draws, at)))
    log_posterior, error = log_density_at(draws, at, prior.low, prior.high)
    return BayesFactor(*models, log=log_prior - log_posterior, error=error)


def _most_density(draws: WeightedDraws, at: float) -> float:
    """An upper limit, from Poisson counts, which assumes only that no peak hides near `at`.

    The density then rises away from `at` on at least one side, so it is at most the probability
    within a distance over that distance.
    """
    distances = abs(draws.values - at)
    shares = np.maximum(_COUNTS / draws.ess, np.finfo(float).tiny)
    radii = np.quantile(distances, shares, weights=draws.weights, method="inverted_cdf")
    level = 1 - (1 - CONFIDENCE) / _COUNTS.size
    limits = (gammaincinv(draws.count(at, r) + 1, level) / (draws.ess * r) for r in radii if r > 0)
    return min(limits, default=math.inf)
