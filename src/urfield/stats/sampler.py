"""Self-tuning HMC for a field and its parameters.

Warm-up has three parts. The likelihood is first turned on slowly, so that a chain started from
the prior finds the large scales before the small ones can trap it. The metric is learned during
that part and the next. In the last part only the step size still moves. After warm-up nothing
adapts, and the chain is exact.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.errors import InputError
from urfield.stats.energy import Terms
from urfield.stats.hmc import GRADIENTS_PER_STEP, State, Transition, evaluate, hmc_step
from urfield.stats.metric import AbstractFieldMetric, JointMetric, Position
from urfield.stats.tuning import Tuning, learn_field, learn_parameters, tune_step_size

# The ends of the first two parts of warm-up, as shares of it.
_ANNEALED, _LEARNED = 0.4, 0.8
_FIRST_WEIGHT = 1e-3
# Until the likelihood has this weight, it says too little about the parameters to let them go.
_RELEASE_WEIGHT = 0.02
_SHORTEST_TIME = 1.5
_SHARE_OF_SLOWNESS = 1.2


class Target(Protocol):
    """What the sampler needs of a posterior. It must be a pytree."""

    def log_density(self, position: Position, weight: ArrayLike = 1.0) -> Terms:
        """Partial sums of `log prior + weight * log likelihood`."""
        ...


class Chain(NamedTuple):
    """All that a chain needs to carry on."""

    state: State
    tuning: Tuning


class Step(NamedTuple):
    """What one iteration did."""

    acceptance: float
    energy_error: float
    divergent: bool
    step_size: float
    gradients: int
    log_density: float


@dataclass(frozen=True)
class Sampler:
    """`step` is a pure function of the seed, the iteration's number and the chain."""

    target: Target
    metric: AbstractFieldMetric
    warmup: int = 150
    target_acceptance: float = 0.75
    max_gradients: int = 256
    """The most that a trajectory costs on average, whatever the step size."""
    first_step_size: float = 0.1

    def start(self, position: Position) -> Chain:
        state = _evaluate(self.target, position, jnp.asarray(self._weight(0), float))
        return Chain(state, Tuning.start(self.metric, position, self.first_step_size))

    def step(self, seed: tuple[int, ...], iteration: int, chain: Chain) -> tuple[Chain, Step]:
        """One trajectory, and during warm-up one update of the tuning."""
        state, tuning = chain
        if iteration == 0 and not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise InputError(
                "The log density or its gradient is not finite where the chain starts. Check the "
                "priors and held values, and any model of your own."
            )
        random = np.random.default_rng([*seed, iteration])
        weight = jnp.asarray(self._weight(iteration), float)
        steps = max(1, round(random.uniform(0.5, 1.5) * self._mean_steps(iteration, tuning)))
        gradients = GRADIENTS_PER_STEP * steps
        if iteration > 0 and self._weight(iteration) != self._weight(iteration - 1):
            state = _evaluate(self.target, state.position, weight)
            gradients += 1
        key = random.integers(2**32, size=2, dtype=np.uint32)
        state, transition = _move(
            key, self.target, self.metric, state, tuning, np.int32(steps), weight
        )
        acceptance, error, divergent = jax.device_get(transition)
        log_density = float(np.sum(np.asarray(state.log_density), dtype=float))
        step_size = float(tuning.step_size)
        if iteration < self.warmup:
            tuning, spent = self._tune(iteration, state, tuning, float(error))
            gradients += spent
        step = Step(
            float(acceptance), float(error), bool(divergent), step_size, gradients, log_density
        )
        return Chain(state, tuning), step

    def planned_gradients(self, iterations: range, tuning: Tuning) -> float:
        """What those iterations would cost if the tuning stayed as it is."""
        warm = range(iterations.start, min(iterations.stop, self.warmup))
        steps = sum(self._mean_steps(i, tuning) for i in warm)
        return GRADIENTS_PER_STEP * (
            steps + (len(iterations) - len(warm)) * self._mean_steps(self.warmup, tuning)
        )

    def _weight(self, iteration: int) -> float:
        return _FIRST_WEIGHT ** max(0.0, 1 - iteration / (_ANNEALED * self.warmup))

    def _mean_steps(self, iteration: int, tuning: Tuning) -> float:
        time = max(_SHORTEST_TIME, _SHARE_OF_SLOWNESS * float(tuning.slowness))
        # One step could not be jittered, and a fixed length can resonate.
        steps = min(max(2, time / float(tuning.step_size)), self.max_gradients / GRADIENTS_PER_STEP)
        # Shorter trajectories give the tuning more updates for the same cost.
        return steps / 2 if iteration < _LEARNED * self.warmup else steps

    def _tune(
        self, iteration: int, state: State, tuning: Tuning, error: float
    ) -> tuple[Tuning, int]:
        annealed, learned = _ANNEALED * self.warmup, _LEARNED * self.warmup
        gain = 1 / math.sqrt(max(1.0, (iteration - learned) / 2))
        averaging = 1 / max(1.0, iteration - (learned + 0.2 * (self.warmup - learned)))
        tuning = tune_step_size(
            tuning,
            error,
            self.target_acceptance,
            gain,
            averaging,
            last=iteration == self.warmup - 1,
        )
        if iteration >= learned:
            return tuning, 0
        # A moving posterior needs a short memory, and a settled one a long one.
        rate = 2 / (6 + max(0.0, iteration - annealed))
        tuning = learn_field(tuning, self.metric, state.gradient, jnp.asarray(rate, float))
        if self._weight(iteration) < _RELEASE_WEIGHT:
            return tuning, 0
        gradient = partial(
            _evaluate, self.target, weight=jnp.asarray(self._weight(iteration), float)
        )
        settling = min(1.0, 4 * (learned - iteration) / learned)
        return learn_parameters(tuning, self.metric, state, gradient, rate, settling)


@eqx.filter_jit
def _evaluate(target: Target, position: Position, weight: Array) -> State:
    return evaluate(partial(target.log_density, weight=weight), position)


@eqx.filter_jit
def _move(
    key: Any,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    tuning: Tuning,
    steps: Any,
    weight: Float[Array, ""],
) -> tuple[State, Transition]:
    joint = JointMetric(metric.adapted(tuning.measured), tuning.factor, tuning.response)
    log_density = partial(target.log_density, weight=weight)
    return hmc_step(
        jax.random.wrap_key_data(key), log_density, joint, state, tuning.step_size, steps
    )
