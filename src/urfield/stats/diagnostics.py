"""Whether chains have converged, by rank-normalised split R-hat and ESS (Vehtari et al. 2021)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from arviz_stats.base.array import array_stats
from numpy.typing import NDArray
from scipy.stats import rankdata

from urfield.stats.priors import AbstractPrior

FEWEST_DRAWS = 20
LEAST_ESS = 100
LEAST_TAIL_ESS = 50
PROBE_RHAT = 1.1
PROBE_SHARE = 0.99
WORST_PROBE_RHAT = 1.3
DIVERGENT_SHARE = 0.01
MOST_BIAS = 0.1
# A chain with one time scale seldom seems this much slower than its first lag says.
_CHANCE_DRIFT, _MOST_DISTRUST = 1.2, 2.0
# Draws that the data leave spread over the prior have a mean quantile of a half.
_PRESSED_QUANTILE = 0.35

Chains = NDArray[np.floating]
"""Draws with shape (chains, draws), or (quantities, chains, draws)."""


@dataclass(frozen=True)
class Estimate:
    """One quantity's posterior, over all chains. What cannot be measured is NaN."""

    mean: float
    sd: float
    ess: float
    """The bulk effective sample size."""
    ess_tail: float
    rhat: float

    @property
    def rhat_limit(self) -> float:
        """A flat 1.01 would fail a third of the quantities of a perfect run at an ESS of 200."""
        return 1.01 if self.ess > 1000 else 1.05


@dataclass(frozen=True)
class Verdict:
    """`problems` says what is wrong, and `advice` what to try."""

    problems: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.problems

    def __add__(self, other: Verdict) -> Verdict:
        return Verdict(self.problems + other.problems, self.advice + other.advice)

    def __str__(self) -> str:
        headline = "Converged." if self.converged else "Not converged."
        return "\n".join([headline, *(f"- {problem}" for problem in self.problems), *self.advice])


def _measurable(chains: Chains) -> NDArray[np.bool_]:
    """Enough finite draws, and no chain that stands still."""
    if chains.shape[-1] < FEWEST_DRAWS:
        return np.zeros(chains.shape[:-2], bool)
    moving = (chains != chains[..., :1]).any(axis=-1).all(axis=-1)
    return np.asarray(np.isfinite(chains).all(axis=(-2, -1)) & moving)


def rhat(chains: Chains) -> NDArray[np.float64]:
    """R-hat of each quantity, or NaN if it has none. A lone chain is judged by its halves."""
    measurable = _measurable(chains)
    result = np.full(measurable.shape, np.nan)
    if measurable.any():
        usable = chains[measurable]
        if usable.shape[1] == 1:
            usable = usable[..., usable.shape[-1] % 2 :].reshape(len(usable), 2, -1)
        result[measurable] = array_stats.rhat(usable)
    return result


def estimate(chains: Chains) -> Estimate:
    """The estimate from draws of shape (chains, draws)."""
    chains = np.asarray(chains, float)
    finite = chains.size > 1 and np.isfinite(chains).all()
    mean, sd = (chains.mean(), chains.std(ddof=1)) if finite else (math.nan, math.nan)
    bulk = tail = math.nan
    if _measurable(chains):
        bulk = array_stats.ess(chains, method="bulk")
        tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
    return Estimate(*np.array([mean, sd, bulk, tail, rhat(chains)], float).tolist())


def wary_ess(chains: Chains, ess: float) -> float:
    """The bulk `ess` of draws (chains, draws), lowered by up to half if they drift.

    With one time scale, the ESS follows from the autocorrelation rho at lag one, as
    N (1 - rho) / (1 + rho). One that falls short of that betrays a second, slower scale. A chain
    has seen few turns of that, so its ESS is noisy, and too high more often than not.
    """
    if math.isnan(ess):
        return ess
    ranks = rankdata(chains).reshape(chains.shape) - (chains.size + 1) / 2
    rho = float(np.mean(ranks[:, 1:] * ranks[:, :-1]) / np.mean(ranks**2))
    drift = chains.size / ess * min((1 - rho) / max(1 + rho, 1e-9), 1)
    return ess / min(max(drift / _CHANCE_DRIFT, 1), _MOST_DISTRUST)


def least_ess(draws: Mapping[str, Chains], found: Mapping[str, Estimate]) -> tuple[float, float]:
    """The lowest bulk ESS among these quantities, and the lowest `wary_ess`. Both may be NaN."""
    sizes = [(found[name].ess, wary_ess(chains, found[name].ess)) for name, chains in draws.items()]
    return tuple(np.min(sizes, axis=0).tolist())


def standard_error(series: NDArray[np.floating]) -> float:
    """The error of the mean of one autocorrelated series."""
    spread = float(np.std(series))
    # ArviZ takes a series of tiny numbers for a constant one.
    ess = np.asarray(array_stats.ess(series[None] / (spread or 1), method="mean"))
    return spread / math.sqrt(ess)


def autocorrelation(chains: Chains) -> NDArray[np.float64]:
    """Each chain's autocorrelation against the lag, with the shape of `chains`."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(array_stats.autocorr(np.asarray(chains, float)))


def judge(
    parameters: Mapping[str, Chains], probes: Mapping[str, Chains], divergent: NDArray[np.bool_]
) -> Verdict:
    """The verdict on a run.

    Every parameter must pass on its own. `probes` holds groups of summaries of a field, each of
    shape (quantities, chains, draws), of which a share must pass. `divergent` is (chains, draws).
    """
    draws = divergent.shape[1]
    if draws < FEWEST_DRAWS:
        return Verdict(
            (f"Judging takes {FEWEST_DRAWS} draws a chain, and there are {draws} so far.",),
            ("Let the run go on, or raise `sampler.draws` and run the same command again.",),
        )
    quantities = [np.asarray(c)[None] for c in parameters.values()] + list(probes.values())
    if broken := _broken_chains(np.concatenate(quantities)):
        return Verdict(broken, ("Start again with a longer `sampler.warmup`, or another seed.",))
    problems = [p for name, c in parameters.items() for p in _shortfalls(name, estimate(c))]
    problems += _probe_shortfalls(probes)
    advice = []
    if problems:
        advice.append(
            "Raise `sampler.draws` and run the same command again; it carries on. If the chains "
            "stay apart, start again with a longer `sampler.warmup` or a coarser grid."
        )
    if divergent.mean() > DIVERGENT_SHARE:
        problems.append(
            f"{divergent.sum()} of {divergent.size} draws had a trajectory that diverged."
        )
        advice.append("Start again with a higher `sampler.target_acceptance`.")
    return Verdict(tuple(problems), tuple(advice))


def against_bound(power: NDArray[np.float64], prior: AbstractPrior) -> bool:
    """Whether the data press the draws against the prior's lower bound.

    A twentieth of their roots must lie within a quarter of their sd of the bound's. For a Gaussian
    that the bound cuts, that is when its peak is less than one sd above it. So it is too for draws
    that merely fill a narrow prior, and those do not count.
    """
    roots = np.sqrt(power)
    near = np.quantile(roots, 0.05) - math.sqrt(max(prior.low, 0)) < roots.std() / 4
    return bool(near and prior.distribution().cdf(power).mean() < _PRESSED_QUANTILE)


def shadow_bias(chains: Sequence[NDArray[np.floating]]) -> list[tuple[float, float]]:
    """Each parameter's bias and its error, from each chain's (draws, parameters) estimates."""
    if sum(map(len, chains)) < FEWEST_DRAWS:
        return []
    series = np.concatenate(chains).astype(float).T
    return [(float(x.mean()), standard_error(x)) for x in series]


def judge_bias(bias: Mapping[str, tuple[float, float]], found: Mapping[str, Estimate]) -> Verdict:
    """An unadjusted sampler fails if a bias is three errors beyond `MOST_BIAS` of the sd."""
    problems = tuple(
        f"{name} is biased by about {abs(mean) / found[name].sd:.2f} sd by the sampler's step."
        for name, (mean, error) in bias.items()
        if abs(mean) - 3 * error > MOST_BIAS * found[name].sd > 0
    )
    return Verdict(problems, ("Start again with `sampler.method: hmc`.",) if problems else ())


def _broken_chains(quantities: Chains) -> tuple[str, ...]:
    problems = []
    for number, chain in enumerate(quantities.swapaxes(0, 1), start=1):
        if not np.isfinite(chain).all():
            problems.append(f"Chain {number} holds values that are not finite.")
        elif (chain == chain[:, :1]).all():
            problems.append(f"Chain {number} is stuck: it has never moved.")
    return tuple(problems)


def _shortfalls(name: str, found: Estimate) -> list[str]:
    if math.isnan(found.rhat):
        return [f"{name} is constant in some chain."]
    faults = []
    if found.rhat >= found.rhat_limit:
        faults.append(f"R-hat {found.rhat:.3f} (must be below {found.rhat_limit})")
    if found.ess < LEAST_ESS:
        faults.append(f"ESS {math.floor(found.ess)} (needs {LEAST_ESS})")
    if found.ess_tail < LEAST_TAIL_ESS:
        faults.append(f"tail ESS {math.floor(found.ess_tail)} (needs {LEAST_TAIL_ESS})")
    return [f"{name} has {' and '.join(faults)}."] if faults else []


def _probe_shortfalls(probes: Mapping[str, Chains]) -> list[str]:
    rhats = {group: rhat(chains) for group, chains in probes.items()}
    failed = {group: ~(values < PROBE_RHAT) for group, values in rhats.items()}
    total = sum(flags.size for flags in failed.values())
    count = sum(int(flags.sum()) for flags in failed.values())
    if count <= (1 - PROBE_SHARE) * total:
        # The allowance is for chance, which never sets chains this far apart.
        return [
            f"A probe of the field ({group}) has an R-hat of {np.nanmax(values):.2f}; "
            f"none may reach {WORST_PROBE_RHAT}."
            for group, values in rhats.items()
            if np.any(values >= WORST_PROBE_RHAT)
        ]
    where = ", ".join(f"{f.sum()} of {f.size} in {group}" for group, f in failed.items() if f.any())
    return [
        f"{count} of the field's {total} probes have an R-hat of {PROBE_RHAT} or more ({where}); "
        f"at most {1 - PROBE_SHARE:.0%} may."
    ]
