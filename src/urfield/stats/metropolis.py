"""Metropolis-Hastings (Metropolis et al. 1953; Hastings 1970). It needs no gradient."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from urfield.stats.energy import difference
from urfield.stats.hmc import LogDensity, State
from urfield.stats.kernels import AbstractKernel, AbstractScaledKernel, Outcome

Proposal = Callable[[PRNGKeyArray, Array], tuple[Array, ArrayLike]]
"""From a key and a position x to a candidate y, and ln q(x | y) - ln q(y | x)."""


class Hastings(AbstractKernel):
    """One candidate from any proposal, accepted or rejected."""

    propose: Proposal = eqx.field(static=True)

    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        propose_key, accept_key = jax.random.split(key)
        position, asymmetry = self.propose(propose_key, state.position)
        candidate = State(position, log_density(position), None)
        gain = difference(candidate.log_density, state.log_density) + asymmetry
        acceptance = jnp.where(jnp.isfinite(gain), jnp.exp(jnp.minimum(gain, 0)), 0)
        accepted = jax.random.uniform(accept_key) < acceptance
        state = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), candidate, state)
        return state, Outcome(acceptance, 1)


class Metropolis(AbstractScaledKernel):
    """A Gaussian random walk, with one candidate for each dimension in a step.

    The proposal takes the target's covariance (Haario, Saksman & Tamminen 2001), and its scale
    starts at 2.38 / sqrt(dimension) (Gelman, Roberts & Gilks 1996).
    """

    factor: ArrayLike = 1.0
    step_size: ArrayLike = 2.38
    target_acceptance: float = eqx.field(static=True, default=0.3)

    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        size = state.position.size

        def walk(key: PRNGKeyArray, x: Array) -> tuple[Array, float]:
            jump = jnp.dot(self.factor, jax.random.normal(key, x.shape, x.dtype))
            return x + self.step_size / size**0.5 * jump, 0.0

        state, tried = jax.lax.scan(
            lambda state, key: Hastings(walk).step(key, log_density, state),
            state,
            jax.random.split(key, size),
        )
        return state, Outcome(jnp.mean(tried.acceptance), size)
