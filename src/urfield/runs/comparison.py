"""The Bayes factor against a nested model, from a run, a chain's files or samples in memory."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError

from urfield.errors import InputError, about, suggestion
from urfield.runs.chain_files import ChainFiles
from urfield.runs.results import Run, open_run
from urfield.runs.sections import Priors
from urfield.stats.density_ratio import savage_dickey
from urfield.stats.diagnostics import judge
from urfield.stats.inference import Samples
from urfield.stats.odds import BayesFactor
from urfield.stats.priors import AbstractPrior
from urfield.stats.weighted import WeightedDraws, reweight

PriorSource = AbstractPrior | Mapping[str, Any]


@dataclass(frozen=True, repr=False)
class Comparison:
    name: str
    at: float
    draws: WeightedDraws
    prior: AbstractPrior
    bayes_factor: BayesFactor
    prior_odds: float
    probability: float
    """Of the model with the parameter free. It is a lower bound if the Bayes factor is."""
    notes: tuple[str, ...]
    """Where the draws and the prior came from."""
    problems: tuple[str, ...]
    """Why the chains do not count as converged."""

    def as_json(self) -> dict[str, Any]:
        posterior = {key: getattr(self.draws, key) for key in ("mean", "sd", "ess")}
        bounded = self.bayes_factor.log is None
        return (
            {"parameter": self.name, "at": self.at, "prior": str(self.prior)}
            | posterior
            | self.bayes_factor.as_json()
            | {
                "prior_odds": self.prior_odds,
                "probability": None if bounded else self.probability,
                "probability_lower_bound": self.probability if bounded else None,
                "converged": not self.problems,
                "problems": self.problems,
                "notes": self.notes,
            }
        )

    def __repr__(self) -> str:
        factor, draws = self.bayes_factor, self.draws
        lines = [f"{self.name} = {draws}", *self.notes, ""]
        if factor.log is None:
            lines.append(
                f"The draws do not reach {factor.against}, which is "
                f"{abs(self.at - draws.mean) / draws.sd:.1f} sd from their mean, so they give "
                "only a bound."
            )
        lines += [
            str(factor),
            f"With prior odds of {self.prior_odds:g}, the probability of '{factor.model}' is "
            f"{'at least ' * (factor.log is None)}{self.probability:.3g}.",
        ]
        if self.problems:
            lines += ["", "Not converged, so do not rely on this:"]
        return "\n".join(lines + [f"- {problem}" for problem in self.problems])


class _Posterior(NamedTuple):
    draws: WeightedDraws
    prior: AbstractPrior
    notes: tuple[str, ...]
    problems: tuple[str, ...]


def compare(
    source: Run | Samples | str | os.PathLike[str],
    at: Mapping[str, float],
    *,
    prior: PriorSource | None = None,
    new_prior: PriorSource | None = None,
    burn_in: float | None = None,
    prior_odds: float = 1.0,
) -> Comparison:
    """The model that was sampled against the one with a parameter held, as in `at={"w": -1}`.

    `source` is a run or its folder, the result of `sample`, a chain file, or the root that a
    chain's files share. `prior` is the one that a chain was sampled with, and `new_prior` one to
    reweight to. `burn_in` is the share of each chain file's rows to drop, by default 0.3.
    """
    if len(at) != 1:
        raise InputError("Hold exactly one parameter. For several at once, use `stats.evidence`.")
    if burn_in is not None and not 0 <= burn_in < 1:
        raise InputError(f"The burn-in is a share of the rows, from 0 to below 1, not {burn_in:g}.")
    ((name, value),) = at.items()
    prior, new_prior = _as_prior(prior), _as_prior(new_prior)
    if isinstance(source, Run | Samples) or Path(source).expanduser().is_dir():
        if burn_in is not None:
            raise InputError("A run's warm-up is already left out. Give no burn-in.")
        found = _from_run(source if isinstance(source, Samples) else open_run(source), name, prior)
    else:
        found = _from_files(ChainFiles.find(Path(source).expanduser()), name, prior, burn_in)
    draws, prior, notes = found.draws, found.prior, found.notes
    if new_prior is not None:
        left = reweight({name: draws.values}, {name: prior}, {name: new_prior}, draws.weights)[name]
        notes += (f"Reweighted from an ESS of {draws.ess:.0f} to a prior that is {new_prior}.",)
        draws, prior = left, new_prior
    factor = savage_dickey(draws, prior, value, name)
    odds = (prior_odds, factor.probability(prior_odds))
    return Comparison(name, value, draws, prior, factor, *odds, notes, found.problems)


def _as_prior(given: PriorSource | None) -> AbstractPrior | None:
    if given is None or isinstance(given, AbstractPrior):
        return given
    adapter = TypeAdapter(Priors, config=ConfigDict(arbitrary_types_allowed=True))
    try:
        prior = adapter.validate_python({"": given})[""]
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    if not isinstance(prior, AbstractPrior):
        raise InputError(f"{given} is not a prior. Give one as in {{'uniform': [0.8, 1.2]}}.")
    return prior


def _from_run(run: Run | Samples, name: str, prior: AbstractPrior | None) -> _Posterior:
    if isinstance(run, Run):
        run.require_draws()
    parameters, known = run.parameters, run.priors
    if name not in parameters:
        choices = suggestion(name, parameters) if parameters else "It has none."
        raise InputError(f"The run has no free parameter '{name}'. {choices}")
    if prior is not None and name in known:
        raise InputError(
            f"The prior of '{name}' was {known[name]}. To try another, give it as the new prior."
        )
    if (prior := known.get(name, prior)) is None:
        raise InputError(f"'{name}' was sampled with no entry in `priors`. Give its prior.")
    verdict = run.summary().verdict if isinstance(run, Run) else run.verdict
    with about(name):
        draws = WeightedDraws(parameters[name])
    notes = (f"The prior is {prior}.",)
    if "." not in name and any(other.scaled for other in known.values()):
        notes += ("In both models, the priors on the bias are scaled by the amplitude.",)
    return _Posterior(draws, prior, notes, verdict.problems)


def _from_files(
    files: ChainFiles, name: str, prior: AbstractPrior | None, burn_in: float | None
) -> _Posterior:
    chains, dropped = files.draws(name, burn_in)
    with about(f"{files.root}: {name}"):
        draws = WeightedDraws(*map(np.concatenate, zip(*chains, strict=True)))
    known = files.prior(name) if prior is None else (prior, "as given")
    if known is None:
        raise InputError(
            f"{files.root}: {name} = {draws}, but a Bayes factor also takes the prior that it was "
            "sampled with, and no .ranges or Cobaya .yaml file beside the chain has one that can "
            "be used. Give it, as in --prior uniform:LOW,HIGH."
        )
    notes = (
        f"{draws.values.size:,} rows from {len(chains)} chain{'s' * (len(chains) > 1)}, {dropped}.",
        f"The prior is {known[0]}, {known[1]}.",
    )
    even = _evenly_weighted(chains)
    verdict = judge({name: even}, {}, np.zeros(even.shape, bool))
    return _Posterior(draws, known[0], notes, verdict.problems)


def _evenly_weighted(chains: list[tuple[NDArray, NDArray]]) -> NDArray[np.float64]:
    """Chains of one length without weights, read off at even steps of cumulative weight."""
    chains = [(values, weights) for values, weights in chains if weights.any()]
    length = min(len(values) for values, _ in chains)
    steps = (np.arange(length) + 0.5) / length
    return np.array([x[np.searchsorted(np.cumsum(w) / w.sum(), steps)] for x, w in chains])
