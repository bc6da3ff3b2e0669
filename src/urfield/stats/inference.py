"""Sampling a user's own density of a few parameters, in one call."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.errors import ConcretizationTypeError, TracerArrayConversionError
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike, NDArray

from urfield.errors import InputError, suggestion
from urfield.stats.adaptation import Record, run_chains, widths
from urfield.stats.diagnostics import FEWEST_DRAWS, Estimate, Verdict, estimate, judge
from urfield.stats.gibbs import Conditional, Gibbs
from urfield.stats.kernels import AbstractKernel, Hamiltonian, Langevin, Slice
from urfield.stats.metropolis import Metropolis
from urfield.stats.priors import AbstractPrior
from urfield.stats.tables import aligned
from urfield.stats.target import Target, from_python

SAMPLERS = {"hmc": Hamiltonian, "langevin": Langevin, "metropolis": Metropolis, "slice": Slice}
_TRIES = 100
_ADVICE = (
    "Raise `draws` and `warmup`. Chains that stay apart sit in different modes: use `evidence`. "
    "Divergences mark a wall or a narrow neck: give bounds as `priors`, or try `slice`."
)

Sampler = str | AbstractKernel | Mapping[Any, Any]


@dataclass(frozen=True, repr=False)
class Samples:
    parameters: dict[str, NDArray[np.float64]]
    """Draws of shape (chains, draws). An array's entries are named as in `x[0]`."""
    priors: dict[str, AbstractPrior]
    estimates: dict[str, Estimate]
    verdict: Verdict
    acceptance: float
    evaluations: int
    """Of the density, with its gradient where one is used, after warm-up."""
    divergences: int

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    def __repr__(self) -> str:
        rows = [["parameter", "mean", "sd", "ESS", "tail ESS", "R-hat"]]
        styles = (".5g", ".2g", ".0f", ".0f", ".3f")
        for name, e in self.estimates.items():
            rows.append(
                [name, *map(format, (e.mean, e.sd, e.ess, e.ess_tail, e.rhat), styles, strict=True)]
            )
        cost = f"{self.evaluations:,} evaluations, {self.divergences} divergences."
        return "\n".join([aligned(rows), "", cost, str(self.verdict)])


def sample(
    log_density: Callable[[Any], Any],
    start: Mapping[str, ArrayLike] | ArrayLike | None = None,
    *,
    priors: Mapping[str, AbstractPrior] | None = None,
    sampler: Sampler | None = None,
    chains: int = 4,
    warmup: int = 1000,
    draws: int = 2000,
    seed: int = 0,
    traceable: bool = True,
) -> Samples:
    """Draw from exp(`log_density`) times the `priors`, in float64, and judge the chains.

    `log_density` takes a dictionary of the parameters that `start` and `priors` name or, if `start`
    is an array, such an array. It is written with `jax.numpy`, unless `traceable` is false.

    `sampler` is `hmc`, `langevin`, `metropolis`, `slice` or a kernel; by default `hmc`, or
    `slice` if not `traceable`. A dictionary from a name, or a tuple of names, to a sampler makes a
    Gibbs scheme. There a function of a key and the parameters may stand for an exact draw.
    """
    if chains < 1 or min(warmup, draws) < FEWEST_DRAWS:
        raise InputError(f"Sampling needs a chain, and {FEWEST_DRAWS} each of warmup and draws.")
    function = log_density
    if not (start is None or isinstance(start, Mapping)):
        function, start = (lambda values: log_density(values["x"])), {"x": start}
    target = Target(function if traceable else from_python(function), start or {}, priors or {})
    kernel = _kernel(sampler or ("hmc" if traceable else "slice"), target, traceable)
    with jax.enable_x64(True):
        starts, covariance = _starts(target, chains, np.random.default_rng(seed))
        key = jax.random.key(seed)
        record = run_chains(key, target.log_density, kernel, starts, covariance, warmup, draws)
        return _judged(target, record)


def _kernel(sampler: Sampler, target: Target, traceable: bool) -> AbstractKernel:
    if isinstance(sampler, Mapping):
        return _gibbs(sampler, target, traceable)
    if not isinstance(sampler, AbstractKernel) and str(sampler) not in SAMPLERS:
        raise InputError(f"'{sampler}' is not a sampler. {suggestion(str(sampler), SAMPLERS)}")
    kernel = SAMPLERS[sampler]() if isinstance(sampler, str) else sampler
    if isinstance(kernel, Hamiltonian | Langevin) and not traceable:
        raise InputError("Only a traceable density has a gradient. Use `slice` or `metropolis`.")
    return kernel


def _gibbs(scheme: Mapping[Any, Any], target: Target, traceable: bool) -> Gibbs:
    def exact(names: tuple[str, ...], draw: Callable[..., Any]) -> Conditional:
        if any(name in target.priors for name in names):
            raise InputError(
                f"{' and '.join(names)} is drawn exactly, so its prior belongs in that draw and in "
                "the log density. Remove it from `priors`."
            )

        def flat(key: PRNGKeyArray, position: Array) -> Array:
            drawn = draw(key, target.values(position))
            return jnp.hstack([jnp.ravel(x) for x in (drawn if len(names) > 1 else [drawn])])

        return Conditional(flat)

    named = {(key,) if isinstance(key, str) else tuple(key): way for key, way in scheme.items()}
    blocks = [
        (target.indices(k), exact(k, way) if callable(way) else _kernel(way, target, traceable))
        for k, way in named.items()
    ]
    if left := set(target.shapes).difference(*named):
        raise InputError(f"No block of the Gibbs scheme updates {', '.join(sorted(left))}.")
    return Gibbs(blocks)


def _starts(target: Target, chains: int, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Scattered points of finite density, and a first guess at the covariance."""
    compiled = jax.jit(lambda vector: target.log_density(vector).sum())

    def density(vector: NDArray) -> float:
        try:
            return float(compiled(vector))
        except (ConcretizationTypeError, TracerArrayConversionError) as error:
            raise InputError(
                "JAX cannot trace the log density. Write it with `jax.numpy` and without `if`, or "
                "pass traceable=False."
            ) from error

    def finite(propose: Callable[[int], NDArray]) -> NDArray:
        for attempt in range(_TRIES):
            if math.isfinite(density(vector := propose(attempt))):
                return vector
        raise InputError("The log density is not finite at the start. Give a better `start`.")

    def scattered(origin: NDArray) -> NDArray:
        return finite(
            lambda tried: origin + 2 * 0.8**tried * scales * random.normal(size=scales.size)
        )

    origins = [finite(lambda _: target.origin(random)) for _ in range(chains)]
    scales = widths(density, max(origins, key=density))
    return np.array([scattered(origin) for origin in origins]), np.diag(scales**2)


def _judged(target: Target, record: Record) -> Samples:
    parameters, priors = {}, {}
    values = jax.device_get(jax.jit(target.values)(record.position))
    for name, shape in target.shapes.items():
        for index in np.ndindex(shape):
            label = f"{name}{list(index)}" if index else name
            parameters[label] = values[name][(..., *index)]
            if name in target.priors:
                priors[label] = target.priors[name]
    problems = judge(parameters, {}, record.divergent).problems
    return Samples(
        parameters,
        priors,
        {name: estimate(draws) for name, draws in parameters.items()},
        Verdict(problems, (_ADVICE,) if problems else ()),
        float(record.acceptance.mean()),
        int(record.evaluations.sum()),
        int(record.divergent.sum()),
    )
