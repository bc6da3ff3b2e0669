"""One step of Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011), on any pytree."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from urfield.stats.energy import Terms, difference, partial_sums
from urfield.stats.metric import AbstractMetric

LogDensity = Callable[[Any], Terms]
"""From a position to partial sums of its log density."""

DIVERGENT_ERROR = 1000.0
# The share of a step's kick given at each of its ends. This two-stage scheme (Blanes, Casas &
# Sanz-Serna 2014) has a far smaller energy error than two leapfrog steps of half the length.
_END_KICK = 0.21178
GRADIENTS_PER_STEP = 2


class State(NamedTuple):
    position: Any
    log_density: Terms
    gradient: Any


class Transition(NamedTuple):
    """What happened in one step."""

    acceptance: Array
    """The probability with which the proposal was accepted."""
    energy_error: Array
    """Infinite if the trajectory ended in NaN."""
    divergent: Array


def evaluate(log_density: LogDensity, position: Any) -> State:
    """The state at a position, for the cost of one gradient."""
    terms, pull_back = jax.vjp(log_density, position)
    return State(position, terms, pull_back(jnp.ones_like(terms))[0])


def _advance(tree: Any, time: ArrayLike, rate: Any) -> Any:
    return jax.tree.map(lambda x, v: x + time * v, tree, rate)


def _kinetic(momentum: Any) -> Terms:
    return partial_sums(jax.tree.map(lambda u: u**2 / 2, momentum))


def integrate(
    log_density: LogDensity,
    metric: AbstractMetric,
    state: State,
    momentum: Any,
    step_size: ArrayLike,
    steps: ArrayLike,
) -> tuple[State, Any]:
    """Follow the dynamics for `steps` steps; reversible and volume-preserving."""
    stages = GRADIENTS_PER_STEP * steps

    # A stage is the loop's body, and not a step, so that the model is compiled only once.
    def stage(i: Array, carry: tuple[State, Any]) -> tuple[State, Any]:
        state, momentum = carry
        kick = jnp.where(i % 2 == 1, 1 - 2 * _END_KICK, jnp.where(i == 0, 1, 2) * _END_KICK)
        momentum = _advance(momentum, kick * step_size, metric.force(state.gradient))
        position = _advance(state.position, step_size / 2, metric.velocity(momentum))
        return evaluate(log_density, position), momentum

    state, momentum = jax.lax.fori_loop(0, stages, stage, (state, momentum))
    return state, _advance(momentum, _END_KICK * step_size, metric.force(state.gradient))


def hmc_step(
    key: PRNGKeyArray,
    log_density: LogDensity,
    metric: AbstractMetric,
    state: State,
    step_size: ArrayLike,
    steps: ArrayLike,
) -> tuple[State, Transition]:
    """Draw a momentum, integrate, and accept or reject."""
    shapes, structure = jax.tree.flatten(jax.eval_shape(metric.force, state.gradient))
    accept_key, *keys = jax.random.split(key, len(shapes) + 1)
    momentum = structure.unflatten(
        jax.random.normal(k, s.shape, s.dtype) for k, s in zip(keys, shapes, strict=True)
    )
    proposal, final = integrate(log_density, metric, state, momentum, step_size, steps)
    error = difference(_kinetic(final), _kinetic(momentum))
    error -= difference(proposal.log_density, state.log_density)
    error = jnp.where(jnp.isfinite(error), error, jnp.inf)
    acceptance = jnp.exp(jnp.minimum(-error, 0))
    accepted = jax.random.uniform(accept_key) < acceptance
    state = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), proposal, state)
    return state, Transition(acceptance, error, error > DIVERGENT_ERROR)
