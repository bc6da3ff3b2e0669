"""The fast option: unadjusted Langevin dynamics, in the coordinates that HMC has learned.

It rejects nothing, so its draws have a bias of second order in the step. Now and then a shadow of
the chain runs beside it, with half the step and the same noise. The two stay close, and 4/3 of
their difference estimates that bias.
"""

import dataclasses
import math
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from urfield.stats.baoab import baoab_step
from urfield.stats.coordinates import Target
from urfield.stats.hmc import GRADIENTS_PER_STEP, State, draw_momentum
from urfield.stats.joint import JointMetric
from urfield.stats.metric import AbstractFieldMetric, Position
from urfield.stats.sampler import (
    Chain,
    Sampler,
    Step,
    total_log_density,
)
from urfield.stats.split import compiled
from urfield.stats.tuning import Tuning

# The step's factor after a divergence.
_RETREAT = 0.8
# HMC takes far longer steps on a small or nearly Gaussian problem, but the bias would show.
_LONGEST = 0.5
# With no rejection to turn them round, transported parameters do as well at this share of HMC's
# speed, and the shadow stays closer.
_CALM = 0.8
# This share of warm-up, at its end, is Langevin's own.
_OWN_WARMUP = 0.05
# The friction on the field, times the length of an HMC trajectory; and the parameters' share of it.
_FRICTION, _PARAMETER_FRICTION = 1.5, 0.1
# With less, the force on the parameters oscillates, and so brakes them less.
_MOST_FRICTION = 0.4
_LEAST_STEPS = 24
# A shadow runs for so many draws in every so many, and its first few are not yet a fair measure.
_SHADOWED, _SHADOW_PERIOD, _SHADOW_LAG = 24, 500, 4


class Memory(NamedTuple):
    momentum: Any
    shadow: State
    shadow_momentum: Any
    measuring: Array
    """Whether the shadow's distance is now a measure of the bias."""


@dataclasses.dataclass(frozen=True)
class Langevin:
    settings: Sampler

    @cached_property
    def _hmc(self) -> Sampler:
        own = math.ceil(_OWN_WARMUP * self.warmup)
        return dataclasses.replace(self.settings, warmup=self.warmup - own)

    @property
    def warmup(self) -> int:
        return self.settings.warmup

    def start(self, position: Position) -> Chain:
        return self._restarted(self._hmc.start(position), np.zeros(2, np.uint32))

    def step(self, seed: tuple[int, ...], iteration: int, chain: Chain) -> tuple[Chain, Step]:
        """Some steps. If their energy error is wild they are undone, and the step shrinks."""
        keys = np.random.SeedSequence([*seed, iteration, 2]).generate_state(4).reshape(2, 2)
        if iteration < self._hmc.warmup:
            chain, step = self._hmc.step(seed, iteration, chain)
            if iteration == self._hmc.warmup - 1:
                # HMC's step shrinks with the number of modes just as a given bias demands.
                factor = min(1 / GRADIENTS_PER_STEP, _LONGEST / float(chain.tuning.step_size))
                if (tuning := chain.tuning).flows is not None:
                    chain = chain._replace(tuning=tuning._replace(factor=_CALM * tuning.factor))
                chain = self._restarted(chain, keys[0], factor)
            return chain, step
        (state, tuning, memory), size = chain, float(chain.tuning.step_size)
        phase = (iteration - self.warmup) % _SHADOW_PERIOD if iteration >= self.warmup else math.inf
        steps, friction = self._plan(tuning)
        run = partial(_run, keys[1], self.settings.target, self.settings.metric, tuning, friction)
        state, momentum, error = run(state, memory.momentum, np.int32(steps), np.int32(1))
        if phase == 0:
            memory = memory._replace(shadow=chain.state, shadow_momentum=memory.momentum)
        if phase < _SHADOWED:
            shadow, its_momentum, _ = run(
                memory.shadow, memory.shadow_momentum, np.int32(steps), np.int32(2)
            )
            memory, steps = memory._replace(shadow=shadow, shadow_momentum=its_momentum), 3 * steps
        # For a unit Gaussian, one step's error scatters by about 0.3 sqrt(dimension) step^3.
        limit = 10 + 4 * math.sqrt(state.position.field.size) * size**3
        if divergent := not float(error) < limit:
            chain = self._restarted(chain, keys[0], min(_RETREAT, _LONGEST / size))
        else:
            measuring = jnp.asarray(_SHADOW_LAG <= phase < _SHADOWED)
            chain = Chain(state, tuning, memory._replace(momentum=momentum, measuring=measuring))
        density = total_log_density(chain.state)
        return chain, Step(float(not divergent), float(error), divergent, size, steps, density)

    def planned_gradients(self, iterations: range, tuning: Tuning) -> float:
        if iterations.start < self._hmc.warmup:
            return self._hmc.planned_gradients(iterations, tuning)
        return len(iterations) * self._plan(tuning)[0] * (1 + 2 * _SHADOWED / _SHADOW_PERIOD)

    def _plan(self, tuning: Tuning) -> tuple[int, np.ndarray]:
        """An iteration's steps, and the friction on the field."""
        time = self._hmc.trajectory_time(tuning)
        steps = min(max(_LEAST_STEPS, time / float(tuning.step_size)), self.settings.max_gradients)
        return round(steps), np.asarray(
            min(_FRICTION / time, _MOST_FRICTION), tuning.step_size.dtype
        )

    def _restarted(self, chain: Chain, key: np.ndarray, factor: float = 1.0) -> Chain:
        """With a fresh momentum, and its step size times `factor`."""
        state, tuning, _ = chain
        momentum = _momentum(key, self.settings.target, self.settings.metric, tuning, state)
        tuning = tuning._replace(step_size=factor * tuning.step_size)
        return Chain(state, tuning, Memory(momentum, state, momentum, jnp.asarray(False)))


def shadow_parameters(chain: Chain) -> Array | None:
    """Where the shadow's parameters are, if there is one that measures the bias now."""
    measuring = isinstance(chain.memory, Memory) and bool(chain.memory.measuring)
    return chain.memory.shadow.position.parameters if measuring else None


@compiled
def _momentum(
    key: Any, target: Target, metric: AbstractFieldMetric, tuning: Tuning, state: State
) -> Any:
    joint = JointMetric(tuning.field_metric(metric), tuning.factor, target.margins)
    return draw_momentum(jax.random.wrap_key_data(key), joint, state)


@compiled
def _run(
    key: Any,
    target: Target,
    metric: AbstractFieldMetric,
    tuning: Tuning,
    friction: Any,
    state: State,
    momentum: Any,
    steps: Any,
    parts: Any,
) -> tuple[State, Any, Array]:
    """Take `steps` steps, each in one or two `parts`. Also returns the largest energy error."""
    joint = tuning.joint_metric(target, metric, 1.0, passes=1)
    log_density = partial(tuning.frame.log_density, target, 1.0)
    rates = friction, _PARAMETER_FRICTION * friction

    def part(i: Array, carry: tuple[State, Any, Array]) -> tuple[State, Any, Array]:
        own = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(key), i // parts))
        whole = draw_momentum(own[0], joint, state)

        def halved() -> Any:
            # The two halves' noises add up to the whole step's.
            other, sign = draw_momentum(own[1], joint, state), 1 - 2 * (i % 2)
            return jax.tree.map(lambda x, y: (x + sign * y) * 0.5**0.5, whole, other)

        noise = jax.lax.cond(parts == 1, lambda: whole, halved)
        size = tuning.step_size / parts
        *moved, error = baoab_step(noise, log_density, joint, *carry[:2], size, rates)
        return moved[0], moved[1], jnp.maximum(carry[2], jnp.abs(error))

    state = state._replace(currents=joint.currents(state.position))
    start = state, momentum, jnp.zeros_like(friction)
    state, momentum, error = jax.lax.fori_loop(0, steps * parts, part, start)
    return state._replace(currents=None), momentum, error
