"""What warm-up learns: the step size and the metric. `response.py` learns the rest."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.stats.coordinates import Frame, Target, pairs
from urfield.stats.hmc import State
from urfield.stats.joint import JointMetric
from urfield.stats.long_modes import LongModes, TwoLevelMetric
from urfield.stats.metric import AbstractFieldMetric, AbstractMetric, Position
from urfield.stats.split import compiled
from urfield.stats.transport import FILTERS, Transport, TransportedMetric

# The parameters' frequency, relative to the field's. Friction and not inertia limits their pace,
# though less so where the field is transported.
_PARAMETER_SPEED, _TRANSPORTED_SPEED = 1.1, 1.4
# Between two walls, this gives a flat prior the curvature of a Gaussian of the same variance.
_WALL_CURVATURE = 0.8
_WILD_ERROR = 10.0
# A small problem would accept longer steps, but toward half a period they only flip a mode's sign.
_STEP_RANGE = (1e-8, 1.5)


class Tuning(NamedTuple):
    step_size: Float[Array, ""]
    mean_log_step: Float[Array, ""]
    measured: Any
    """The running mean of the field metric's `measure`."""
    long_modes: LongModes | None
    slowness: Float[Array, ""]
    hessian: Float[Array, "free free"]
    """Of `-log p` in the parameters, as the field follows them. Zero until it is first measured."""
    clearances: Float[Array, " walls"]
    """The running mean of the logarithm of the distance to each wall."""
    confinement: Float[Array, "free free"]
    """The curvature that would keep the parameters as close to the walls as they stay."""
    factor: Float[Array, "free free"]
    frame: Frame
    response_change: Float[Array, "features modes"]
    flows: Float[Array, "free currents filters"] | None
    """The weights of the field's transport, if it has any."""
    draft: tuple[Frame, Any] | None
    """The `frame` and `measured` that are being learned while the chain moves by the ones above."""

    @classmethod
    def start(
        cls, target: Target, metric: AbstractFieldMetric, position: Position, step_size: float
    ) -> Tuning:
        """The prior's own metric, with the parameters held."""
        free, dtype, frame = (
            position.parameters.size,
            position.field.dtype,
            Frame.at(target, position),
        )
        measured = jax.eval_shape(metric.measure, position.field)
        square, long = jnp.zeros((free, free), dtype), metric.long_modes
        flows = None
        if metric.source and free:
            currents = jax.eval_shape(metric.source.__call__, position.field)
            flows = jnp.zeros((free, len(currents), FILTERS), dtype)
        measured = jax.tree.map(lambda s: jnp.ones(s.shape, s.dtype), measured)
        return cls(
            jnp.asarray(step_size, dtype),
            jnp.asarray(math.log(step_size), dtype),
            measured,
            None if long is None else LongModes.of_prior(long.size, dtype),
            jnp.ones((), dtype),
            square,
            jnp.log(target.margins(position.parameters)),
            square,
            square,
            frame,
            frame.response,
            flows,
            (frame, measured) if target.has_linear_response and free else None,
        )

    def swapped(self) -> Tuning:
        """With the draft in use, and what was in use as the draft."""
        assert self.draft
        frame, measured = self.draft
        return self._replace(frame=frame, measured=measured, draft=(self.frame, self.measured))

    def curvature(self) -> Float[np.ndarray, "free free"]:
        """All that holds the parameters at fixed z: the density, and the walls."""
        return np.array(self.hessian, float) + np.array(self.confinement, float)

    def field_metric(self, metric: AbstractFieldMetric) -> AbstractMetric:
        """`metric`, as it has been learned so far."""
        local, long = metric.adapted(self.measured), metric.long_modes
        if long is None or self.long_modes is None:
            return local
        return TwoLevelMetric(local, long, self.long_modes)

    def transport(
        self, target: Target, metric: AbstractFieldMetric, weight: Any, passes: int = 2
    ) -> Transport | None:
        if self.flows is None or metric.source is None:
            return None
        return Transport(target, self.frame, weight, metric.source, self.flows, passes)

    def joint_metric(
        self, target: Target, metric: AbstractFieldMetric, weight: Any, passes: int = 2
    ) -> JointMetric:
        field, transport = self.field_metric(metric), self.transport(target, metric, weight, passes)
        if transport is None:
            return JointMetric(field, self.factor, target.margins)
        return TransportedMetric(field, self.factor, target.margins, transport)


def tune_step_size(
    tuning: Tuning, errors: np.ndarray, target: float, gain: float, averaging: float, last: bool
) -> Tuning:
    """A Robbins-Monro step toward the target acceptance; the `last` one settles on the average."""
    if math.isinf(error := float(np.sort(errors)[(len(errors) - 1) // 2])):
        # The model may be undefined nearby, which no step is short enough to avoid.
        change = -0.7
    elif error > _WILD_ERROR:
        # The mean error goes as the fourth power of the step, which says how far off it is.
        change = -min(math.log(error) / 4, 1.5)
    else:
        change = 0.6 * (float(np.exp(-np.maximum(errors, 0.0)).mean()) - target)
    log_step = float(np.clip(math.log(tuning.step_size) + gain * change, *np.log(_STEP_RANGE)))
    mean = (1 - averaging) * float(tuning.mean_log_step) + averaging * log_step
    dtype = tuning.step_size.dtype
    return tuning._replace(
        step_size=jnp.asarray(math.exp(mean if last else log_step), dtype),
        mean_log_step=jnp.asarray(mean, dtype),
    )


def learn_field(
    tuning: Tuning, metric: AbstractFieldMetric, gradient: Position, rate: Any
) -> Tuning:
    """Blend one gradient into the field's metric."""
    measured, slowness = _blended(tuning.measured, metric, gradient.field, rate)
    return tuning._replace(measured=measured, slowness=slowness)


@compiled
def _blended(measured: Any, metric: AbstractFieldMetric, gradient: Array, rate: Any) -> tuple:
    latest = metric.measure(gradient)
    measured = jax.tree.map(lambda old, new: old + rate * (new - old), measured, latest)
    return measured, metric.adapted(measured).slowness()


def learn_walls(tuning: Tuning, target: Target, rate: Any) -> Tuning:
    """Blend in the distance from the frame's centre to each wall.

    A narrow prior, or data that press against a bound, call for short steps across that wall,
    although the Hessian shows nothing of it.
    """
    clearances, confinement = _confined(tuning.frame.centre, tuning.clearances, target, rate)
    return tuning._replace(clearances=clearances, confinement=confinement)


@compiled
def _confined(centre: Array, clearances: Array, target: Target, rate: Any) -> tuple[Array, Array]:
    latest = jnp.log(jnp.maximum(target.margins(centre), jnp.exp(clearances - 4)))
    clearances += rate * (latest - clearances)
    normals = jax.jacfwd(target.margins)(centre) * jnp.exp(-clearances)[:, None]
    return clearances, _WALL_CURVATURE * jnp.sum(normals[:, :, None] * normals[:, None, :], axis=0)


def recentre(
    tuning: Tuning,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    weights: Any,
    rate: Any,
) -> tuple[Tuning, Position]:
    """Move the frame to this state's parameters, and blend what it says of the field's mean.

    That is a Newton step from the draw. The draw itself would pull the mean toward it, and so push
    on any parameter that rescales the field. `weights` holds the likelihood's old and new weight.
    """
    frame, framed, change = _recentred(tuning, target, metric, state, weights, rate)
    change = tuning.response_change if change is None else change
    return tuning._replace(frame=frame, response_change=change), framed


@compiled
def _recentred(
    tuning: Tuning,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    weights: Any,
    rate: Any,
) -> tuple[Frame, Position, Array | None]:
    (z, parameters), speeds = state.position, tuning.field_metric(metric)
    leave = partial(tuning.frame.leave, target, weights[0])
    peak = leave(Position(z + speeds.velocity(speeds.force(state.gradient.field)), parameters))
    frame = tuning.frame.moved(target, weights[0], parameters)
    frame = frame._replace(mean=frame.mean + rate * (peak.field - frame.mean))
    change = tuning.frame.expanded_about(target, parameters, tuning.response_change)
    framed = frame.enter(target, weights[1], leave(state.position))
    # One that has not changed would only be a copy.
    return frame, framed, change if pairs(target) else None


def release_parameters(tuning: Tuning, speeds: Float[np.ndarray, " free"]) -> Tuning:
    """Give the parameters these shares of the speeds that the Hessian, once measured, calls for."""
    hessian, moving = tuning.curvature(), np.ix_(speeds > 0, speeds > 0)
    if not np.asarray(tuning.hessian)[moving].any():
        return tuning
    # A share of the speed is an addition to the mass.
    heavier = hessian[moving] + np.diag(
        np.abs(np.diag(hessian[moving])) * (speeds[speeds > 0] ** -2 - 1)
    )
    factor = np.zeros_like(hessian)
    speed = _PARAMETER_SPEED if tuning.flows is None else _TRANSPORTED_SPEED
    factor[moving] = speed * inverse_root(heavier)
    return tuning._replace(factor=jnp.asarray(factor, tuning.factor.dtype))


def inverse_root(hessian: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n n"]:
    """A factor of the inverse, made safe where the Hessian is flat or curves the wrong way."""
    # No prior is wider than about one unit in the sampler's coordinates.
    scale = np.maximum(np.abs(np.diag(hessian)), 0.3) ** -0.5
    scaled = hessian * np.outer(scale, scale)
    np.fill_diagonal(scaled, 1)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 0.003))
