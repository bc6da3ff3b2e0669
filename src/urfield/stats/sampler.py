"""Self-tuning HMC for a field and its parameters, in the coordinates of `coordinates.py`.

Warm-up has three parts. The likelihood is first turned on slowly, so that a chain started from
the prior finds the large scales before the small ones can trap it. The coordinates and the metric
are learned during that part and the next. In the last part only the step size still moves. After
warm-up nothing adapts, and the chain is exact.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.errors import InputError
from urfield.stats.coordinates import Frame, Target
from urfield.stats.hmc import (
    DIVERGENT_ERROR,
    GRADIENTS_PER_STEP,
    State,
    draw_momentum,
    evaluate,
    propose,
)
from urfield.stats.metric import AbstractFieldMetric, Position
from urfield.stats.response import Lesson, learn_response
from urfield.stats.split import compiled, gathered
from urfield.stats.tuning import (
    Tuning,
    learn_field,
    learn_walls,
    recentre,
    release_parameters,
    tune_step_size,
)

_FIRST_WEIGHT = 1e-3
_LEVEL_DRIFT = 0.1
# An iteration joins short trajectories until it has this many gradients, since recording a draw
# costs one more.
_LEAST_GRADIENTS = 32
_MOST_TRAJECTORIES = 12
_JITTER = 0.25
# The parameters gather speed over this share of warm-up, so that a poor start does not fling them.
_RELEASING = 0.06
# What is learned from a draw pushes on the parameters until the field has forgotten that draw, and
# the more modes the harder. So once they move it is taken up only after each such share of warm-up.
_WINDOW = 0.07
_LONG_PROBES = (0.15, 0.4, 0.65)


class _Schedule(NamedTuple):
    """When each thing happens, as a share of warm-up."""

    annealed: float
    probed: float
    """The parameters' response and metric begin to be learned, and coefficients to move."""
    released: float
    """The other parameters begin to move."""
    centred: float
    """The frame's mean is near enough for the rest of the frame to be learned."""
    learned: float = 0.85
    patience: float = 1.2
    """A trajectory's length, as a share of the metric's slowness."""
    shortest: float = 1.5
    """A quarter of a period renews the fluctuations that the parameters feel the soonest."""
    haste: float = 2.0
    """See `Lesson`. With less, the response remembers more of the posterior."""


# Counts say little about the parameters until the likelihood has a weight of 0.02. Long waves
# that carry the short ones along are slower than any metric shows, and need long trajectories.
_COUNTS = _Schedule(0.4, 0.175, 0.175, 0.55, shortest=4.5)
# A Gaussian noise level would soak up the misfit of a field that has not settled, so it waits.
_GAUSSIAN = _Schedule(0.15, 0.22, 0.42, 0.38, patience=0.7, haste=1.0)
_NO_FIELD = _Schedule(0.4, 0.0, 0.0, 0.0)


class Chain(NamedTuple):
    """All that a chain needs to carry on. The state is in the coordinates of the tuning's frame."""

    state: State
    tuning: Tuning
    memory: Any = None
    """What another method keeps between iterations."""

    def position(self, target: Target) -> Position:
        """The field and the parameters, once warm-up is over."""
        return self.tuning.frame.leave(target, 1.0, self.state.position)


class Step(NamedTuple):
    """What one iteration did."""

    acceptance: float
    energy_error: float
    divergent: bool
    step_size: float
    gradients: int
    log_density: float


class Method(Protocol):
    """What a run needs of a sampler."""

    @property
    def warmup(self) -> int: ...
    def start(self, position: Position) -> Chain: ...
    def step(self, seed: tuple[int, ...], iteration: int, chain: Chain) -> tuple[Chain, Step]: ...
    def planned_gradients(self, iterations: range, tuning: Tuning) -> float: ...


@dataclass(frozen=True)
class Sampler:
    """`step` is a pure function of the seed, the iteration's number and the chain."""

    target: Target
    metric: AbstractFieldMetric
    warmup: int = 150
    target_acceptance: float = 0.8
    max_gradients: int = 256
    """The most that an iteration costs on average, whatever the step size."""
    first_step_size: float = 0.1
    joint: bool = True
    """If false, the parameters are left where they are, and an iteration is one trajectory."""

    def start(self, position: Position) -> Chain:
        tuning = _start(self.target, self.metric, position, self.first_step_size)
        tuning, weight = tuning if self.joint else tuning._replace(flows=None), self.weight(0)
        framed = _enter(tuning.frame, self.target, weight, position)
        return Chain(evaluate_in(self.target, weight, tuning.frame, framed), tuning)

    def step(self, seed: tuple[int, ...], iteration: int, chain: Chain) -> tuple[Chain, Step]:
        """A few trajectories, and during warm-up one update of the tuning."""
        state, tuning, memory = chain
        if iteration == 0 and not _is_finite(state):
            raise InputError(
                "The log density or its gradient is not finite where the chain starts. Check the "
                "priors and held values, and any model of your own."
            )
        random = np.random.default_rng([*seed, iteration])
        count, mean_steps = self._plan(iteration, tuning)
        # A fixed length could resonate, so both the number of steps and their size vary.
        length, stride = random.uniform(1 - _JITTER, 1 + _JITTER, (2, _MOST_TRAJECTORIES))
        steps = np.maximum(1, np.round(mean_steps * length)).astype(np.int32)
        sizes = (stride * float(tuning.step_size)).astype(tuning.step_size.dtype)
        key = random.integers(2**32, size=2, dtype=np.uint32)
        weight = self.weight(iteration)
        state, errors = _move(
            key, self.target, self.metric, state, tuning, (steps, sizes), np.int32(count), weight
        )
        errors, gradients = np.asarray(errors, float)[:count], GRADIENTS_PER_STEP * steps[:count]
        step = Step(
            float(np.exp(-np.maximum(errors, 0)).mean()),
            float(errors.max()),
            bool(errors.max() > DIVERGENT_ERROR),
            float(tuning.step_size),
            int(gradients.sum()),
            total_log_density(state),
        )
        if iteration < self.warmup:
            state, tuning, spent = self._tune(random, iteration, state, tuning, errors, step)
            step = step._replace(gradients=step.gradients + spent)
        return Chain(state, tuning, memory), step

    def planned_gradients(self, iterations: range, tuning: Tuning) -> float:
        """What those iterations would cost if the tuning stayed as it is."""
        warm = range(iterations.start, min(iterations.stop, self.warmup))
        steps = sum(math.prod(self._plan(i, tuning)) for i in warm)
        steps += (len(iterations) - len(warm)) * math.prod(self._plan(self.warmup, tuning))
        return GRADIENTS_PER_STEP * steps + len(warm) * len(tuning.factor)

    @cached_property
    def _schedule(self) -> _Schedule:
        """In iterations."""
        shares = _COUNTS if self.target.ranks.size else _NO_FIELD
        if self.target.has_linear_response:
            shares = _GAUSSIAN
        return _Schedule._make([*(self.warmup * share for share in shares[:-3]), *shares[-3:]])

    @cached_property
    def _long_probes(self) -> set[int]:
        """The iterations at which the long modes' curvature is measured."""
        return {int(self.warmup * share) for share in _LONG_PROBES}

    def weight(self, iteration: int) -> np.ndarray:
        """The likelihood's, which warm-up raises to one."""
        weight = _FIRST_WEIGHT ** max(0.0, 1 - iteration / self._schedule.annealed)
        return np.asarray(weight, jnp.result_type(float))

    def has_settled(self, iteration: int) -> bool:
        """Whether the field is far enough along for every parameter to move."""
        return iteration >= self._schedule.released

    def trajectory_time(self, tuning: Tuning) -> float:
        return max(self._schedule.shortest, self._schedule.patience * float(tuning.slowness))

    def _plan(self, iteration: int, tuning: Tuning) -> tuple[int, float]:
        """The number of trajectories, and their mean number of steps."""
        most, least = (n / GRADIENTS_PER_STEP for n in (self.max_gradients, _LEAST_GRADIENTS))
        steps = min(max(1, self.trajectory_time(tuning) / float(tuning.step_size)), most)
        total = min(max(steps, least * self.joint), most)
        # Shorter iterations give the tuning more updates for the same cost. But the step size must
        # suit whole trajectories, whose error can grow with their length.
        total /= 1 if iteration >= self.warmup else 1.5 if self.weight(iteration) == 1 else 3
        total = max(total, steps) if iteration > self._schedule.learned else total
        return min(max(1, round(total / steps)), _MOST_TRAJECTORIES), min(steps, total)

    def _tune(
        self,
        random: np.random.Generator,
        iteration: int,
        state: State,
        tuning: Tuning,
        errors: np.ndarray,
        step: Step,
    ) -> tuple[State, Tuning, int]:
        released, learned = self._schedule.released, self._schedule.learned
        gain = 1 / math.sqrt(max(1.0, (iteration - learned) / 2))
        averaging = 1 / max(1.0, iteration - (learned + 0.2 * (self.warmup - learned)))
        last = iteration == self.warmup - 1
        tuning = tune_step_size(tuning, errors, self.target_acceptance, gain, averaging, last)
        if iteration > learned:
            return state, tuning, 0
        learn = partial(self._learn, random, iteration, step.gradients)
        if tuning.draft is None:
            return learn(state, tuning)
        redrawn, draft, weight = state, tuning.swapped(), self.weight(iteration)
        if iteration > released:
            framed = _reframed(tuning.frame, draft.frame, self.target, weight, state.position)
            redrawn = evaluate_in(self.target, weight, draft.frame, framed)
        redrawn, draft, spent = learn(redrawn, draft)
        spent += iteration > released
        if iteration > released and int(learned - iteration) % math.ceil(_WINDOW * self.warmup):
            return state, draft.swapped(), spent
        return redrawn, draft._replace(draft=(draft.frame, draft.measured)), spent

    def _learn(
        self, random: np.random.Generator, iteration: int, cost: int, state: State, tuning: Tuning
    ) -> tuple[State, Tuning, int]:
        """One update of all but the step size, after an iteration that cost so many gradients."""
        annealed, probed, released, centred, *_, haste = self._schedule
        # A moving posterior needs a short memory, and a settled one a long one.
        rate, dtype = 2 / (6 + max(0.0, iteration - annealed)), tuning.step_size.dtype
        blend = np.asarray(rate, dtype)
        tuning = learn_field(tuning, self.metric, state.gradient, blend)
        weights = np.array([self.weight(iteration), self.weight(iteration + 1)])
        tuning, framed = recentre(tuning, self.target, self.metric, state, weights, blend)
        evaluate, frame = partial(evaluate_in, self.target, weights[1]), tuning.frame
        state, free = evaluate(frame, framed), frame.centre.size
        spent = 1
        if (long := tuning.long_modes) and (modes := self.metric.long_modes) is not None:
            long = long._replace(curvatures=long.curvatures * (weights[1] / weights[0]))
            if iteration in self._long_probes:
                long, spent = long.probed(modes, state, partial(evaluate, frame)), 1 + modes.size
            tuning = tuning._replace(long_modes=long)
        if free == 0 or iteration < probed or not self.joint:
            return state, tuning, spent
        tuning = learn_walls(
            tuning, self.target, np.asarray(2 / (6 + max(0.0, iteration - released)), dtype)
        )
        rounds = int(np.clip(cost / (3 * free), 1, 3))
        lesson = Lesson(2 / (6 + max(0.0, iteration - centred)), rounds, iteration > centred, haste)
        tuning, nudges = learn_response(
            random, tuning, self.target, self.metric, state, evaluate, weights[1], lesson
        )
        since = iteration + 1 - np.where(self.target.coefficients, probed, released)
        tuning = release_parameters(tuning, np.clip(since / (_RELEASING * self.warmup), 0, 1))
        return evaluate(tuning.frame, framed), tuning, spent + nudges + 1


def total_log_density(state: State) -> float:
    return float(np.sum(gathered(state.log_density), dtype=float))


_start, _enter = compiled(Tuning.start), compiled(Frame.enter)


@compiled
def _reframed(old: Frame, new: Frame, target: Target, weight: Any, framed: Position) -> Position:
    return new.enter(target, weight, old.leave(target, weight, framed))


@compiled
def _is_finite(state: State) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


@compiled
def evaluate_in(target: Target, weight: Any, frame: Frame, framed: Position) -> State:
    """The state at a position in the frame's coordinates, for the cost of one gradient."""
    return evaluate(partial(frame.log_density, target, weight), framed)


@compiled
def _move(
    key: Any,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    tuning: Tuning,
    plan: Any,
    count: Any,
    weight: Any,
) -> tuple[State, Float[Array, " trajectories"]]:
    """The state after `count` trajectories, and their energy errors.

    `plan` holds each one's number of steps and their size. Only the field's momentum is drawn
    afresh between them: the field already brakes the parameters more than is good for them. A
    rejection turns them round, so the uniform number of the Metropolis test drifts instead of
    being drawn again, which bunches the rejections together (Neal 2020).
    """
    joint, (steps, sizes) = tuning.joint_metric(target, metric, weight), plan
    log_density = partial(tuning.frame.log_density, target, weight)

    def trajectory(i: Array, carry: tuple[State, Array, Array, Array]) -> tuple:
        state, kept, level, errors = carry
        field, parameters = draw_momentum(jax.random.fold_in(momentum_key, i), joint, state)
        momentum = field, jnp.where(i == 0, parameters, kept)
        level = (level + 1 + _LEVEL_DRIFT) % 2 - 1
        state, (_, kept), transition = propose(
            abs(level), log_density, joint, state, momentum, sizes[i], steps[i]
        )
        accepted = abs(level) < transition.acceptance
        level = jnp.where(accepted, level * jnp.exp(transition.energy_error), level)
        return state, kept, level, errors.at[i].set(transition.energy_error)

    momentum_key, level_key = jax.random.split(jax.random.wrap_key_data(key))
    level = jax.random.uniform(level_key, (), sizes.dtype, -1, 1)
    state = state._replace(currents=joint.currents(state.position))
    start = state, state.position.parameters, level, jnp.zeros_like(sizes)
    state, *_, errors = jax.lax.fori_loop(0, count, trajectory, start)
    return state._replace(currents=None), errors
