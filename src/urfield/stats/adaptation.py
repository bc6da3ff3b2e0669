"""Runs chains of any kernel: a warm-up that learns the target's covariance, then the draws."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from numpy.typing import NDArray

from urfield.stats.hmc import LogDensity, State
from urfield.stats.kernels import AbstractKernel

# Steps in one compiled call. Every window is made of these, so the model compiles once.
_BATCH = 25
# Where the windows of warm-up end. The last tunes the step size alone.
_WINDOWS = np.array([0.025, 0.05, 0.1, 0.15, 0.25, 0.45, 0.8, 1.0])
_OCTAVES = 60


class Record(NamedTuple):
    """Each has shape (chains, draws); positions have a last axis more."""

    position: NDArray[np.float64]
    acceptance: NDArray[np.float64]
    evaluations: NDArray[np.int64]
    divergent: NDArray[np.bool_]


def run_chains(
    key: PRNGKeyArray,
    log_density: LogDensity,
    kernel: AbstractKernel,
    starts: NDArray[np.float64],
    covariance: NDArray[np.float64],
    warmup: int,
    draws: int,
) -> Record:
    """One chain from each row of `starts`. `covariance` is a first guess at the target's."""

    @eqx.filter_jit
    def batch(chain: tuple[AbstractKernel, State, PRNGKeyArray], rates: NDArray) -> Any:
        def step(carry: tuple[AbstractKernel, State], row: Any) -> Any:
            kernel, state = carry
            state, outcome = kernel.step(row[0], log_density, state)
            return (kernel.adapted(outcome, row[1]), state), (state.position, *outcome[:3])

        kernel, state, key = chain
        keys = jax.random.split(key, _BATCH + 1)
        (kernel, state), rows = jax.lax.scan(step, (kernel, state), (keys[1:], rates))
        return (kernel, state, keys[0]), rows

    def advance(steps: int, learning: float) -> Record:
        rates = learning * np.arange(1, _BATCH * math.ceil(steps / _BATCH) + 1) ** -0.7
        records = []
        for number, chain in enumerate(chains):
            rows = []
            for some in rates.reshape(-1, _BATCH):
                chain, row = batch(chain, some)
                rows.append(jax.device_get(row))
            chains[number] = chain
            records.append([np.concatenate(column)[:steps] for column in zip(*rows, strict=True)])
        return Record(*map(np.stack, zip(*records, strict=True)))

    kernel = kernel.shaped(covariance)
    start, keys = (
        jax.jit(lambda x: kernel.start(log_density, x)),
        jax.random.split(key, len(starts)),
    )
    chains = [(kernel, start(x), key) for x, key in zip(starts, keys, strict=True)]
    ends = np.unique(np.ceil(_WINDOWS * warmup / _BATCH)).astype(int) * _BATCH
    for end, steps in zip(ends, np.diff(ends, prepend=0), strict=True):
        window = advance(steps, 1.0)
        if end < ends[-1]:
            covariance = _covariance(window.position, covariance)
            chains = [(kernel.shaped(covariance), state, key) for kernel, state, key in chains]
    return advance(draws, 0.0)


def _covariance(positions: NDArray[np.float64], earlier: NDArray[np.float64]) -> NDArray:
    """The covariance within chains, kept positive by a little of the earlier one.

    Chains that sit in different modes would make the covariance over all of them far too wide.
    """
    centred = (positions - positions.mean(axis=1, keepdims=True)).reshape(-1, len(earlier))
    weight = len(earlier)
    found = (centred.T @ centred + weight * earlier) / (len(centred) + weight)
    return found + 1e-10 * np.diag(found.diagonal()) if np.isfinite(found).all() else earlier


def widths(log_density: Callable[[NDArray], float], position: NDArray) -> NDArray[np.float64]:
    """Along each axis, the distance over which the log density bends by about one."""
    here = log_density(position)

    def width(axis: NDArray) -> float:
        def gentle(octave: int) -> bool:
            shift = 2.0**octave * axis
            sides = np.array([log_density(position + shift), log_density(position - shift)]) - here
            # Beside a wall, the other side must do.
            sides = sides[np.isfinite(sides)]
            return sides.size > 0 and abs(float(sides.sum())) < 2

        octave, upward = 0, gentle(0)
        while abs(octave) < _OCTAVES and gentle(octave + upward) == upward:
            octave += 1 if upward else -1
        return 2.0**octave

    return np.array([width(axis) for axis in np.eye(position.size)])
