"""One interface for every sampler of a vector of few parameters."""

import abc
import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpy.typing import NDArray

from urfield.stats.baoab import baoab_step
from urfield.stats.hmc import GRADIENTS_PER_STEP, LogDensity, State, evaluate, hmc_step
from urfield.stats.metric import AbstractMetric
from urfield.stats.slice import slice_sweep

_MOST_STEPS = 256
_LANGEVIN_STEPS, _WILD_ERROR = 24, 20.0
_SLICE_WIDTH = 3.0  # standard deviations


class Outcome(NamedTuple):
    """What happened in one step."""

    acceptance: ArrayLike
    evaluations: ArrayLike
    divergent: ArrayLike = False
    parts: tuple[Any, ...] = ()
    """The outcome of each block of a composite step."""


class AbstractKernel(eqx.Module):
    """A Markov transition. `step` is pure, and runs under `jax.jit`."""

    def start(self, log_density: LogDensity, position: Array) -> State:
        """The state at a position."""
        return State(position, log_density(position), None)

    @abc.abstractmethod
    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        """One transition, which leaves the density unchanged."""

    def shaped(self, covariance: NDArray[np.float64]) -> Self:
        """The kernel that suits a target of this covariance."""
        return self

    def adapted(self, outcome: Outcome, rate: ArrayLike) -> Self:
        """The kernel after learning from one step. A rate of zero changes nothing."""
        return self


class AbstractScaledKernel(AbstractKernel):
    """A kernel that moves by `step_size` along the columns of a root of the covariance."""

    factor: eqx.AbstractVar[ArrayLike]
    step_size: eqx.AbstractVar[ArrayLike]
    target_acceptance: eqx.AbstractVar[float]

    def shaped(self, covariance: NDArray[np.float64]) -> Self:
        factor, step_size = np.linalg.cholesky(covariance), np.asarray(self.step_size, float)
        return replace(self, factor=factor, step_size=step_size)

    def adapted(self, outcome: Outcome, rate: ArrayLike) -> Self:
        target = self.target_acceptance
        surprise = (outcome.acceptance - target) / math.sqrt(target * (1 - target))
        return replace(self, step_size=self.step_size * jnp.exp(rate * surprise / 2))


class DenseMetric(AbstractMetric):
    factor: ArrayLike

    def velocity(self, momentum: Array) -> Array:
        return jnp.dot(self.factor, momentum)

    def force(self, gradient: Array) -> Array:
        return jnp.dot(gradient, self.factor)


class Hamiltonian(AbstractScaledKernel):
    """HMC with a dense metric. The step and the trajectory's length are both jittered."""

    factor: ArrayLike = 1.0
    step_size: ArrayLike = 1.0
    target_acceptance: float = eqx.field(static=True, default=0.95)
    length: float = eqx.field(static=True, default=2.0)
    """The mean length of a trajectory, in standard deviations."""

    def start(self, log_density: LogDensity, position: Array) -> State:
        return evaluate(log_density, position)

    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        jitter_key, key = jax.random.split(key)
        stride, reach = jax.random.uniform(jitter_key, (2,), minval=0.25, maxval=1.75)
        step_size = stride * self.step_size
        steps = jnp.clip(jnp.ceil(reach * self.length / step_size), 1, _MOST_STEPS).astype(int)
        state, moved = hmc_step(key, log_density, DenseMetric(self.factor), state, step_size, steps)
        return state, Outcome(moved.acceptance, GRADIENTS_PER_STEP * steps, moved.divergent)


class Langevin(AbstractScaledKernel):
    """Unadjusted Langevin dynamics, whose draws have a bias of second order in the step.

    Its acceptance is what a Metropolis test would give each step, and only tunes the step size.
    """

    factor: ArrayLike = 1.0
    step_size: ArrayLike = 0.3
    target_acceptance: float = eqx.field(static=True, default=0.99)

    def start(self, log_density: LogDensity, position: Array) -> State:
        return evaluate(log_density, position)

    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        def advance(carry: tuple[State, Array], noise: Array) -> tuple[tuple[State, Array], Array]:
            metric = DenseMetric(self.factor)
            state, momentum, error = baoab_step(
                noise, log_density, metric, *carry, self.step_size, 0.5
            )
            return (state, momentum), jnp.nan_to_num(jnp.abs(error), nan=jnp.inf)

        noises = jax.random.normal(key, (_LANGEVIN_STEPS + 1, state.position.size))
        (moved, _), errors = jax.lax.scan(advance, (state, noises[0]), noises[1:])
        wild = errors.max() > _WILD_ERROR
        state = jax.tree.map(lambda old, new: jnp.where(wild, old, new), state, moved)
        return state, Outcome((1 + jnp.exp(-errors).mean()) / 2, _LANGEVIN_STEPS, wild)


class Slice(AbstractKernel):
    """A sweep of slice sampling along the columns of a root of the covariance."""

    factor: ArrayLike = 1.0

    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        def moved(shift: Array) -> Array:
            return state.position + jnp.dot(self.factor, shift)

        origin = state._replace(position=jnp.zeros_like(state.position))
        found, spent = slice_sweep(key, lambda x: log_density(moved(x)), _SLICE_WIDTH, origin)
        return found._replace(position=moved(found.position)), Outcome(1.0, spent)

    def shaped(self, covariance: NDArray[np.float64]) -> Self:
        return replace(self, factor=np.linalg.cholesky(covariance))
