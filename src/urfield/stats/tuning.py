"""What warm-up learns: the step size, the metric, and how the field follows the parameters."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.stats.coordinates import Frame, Target, shapes
from urfield.stats.hmc import GRADIENTS_PER_STEP, State
from urfield.stats.metric import AbstractFieldMetric, Position

# The parameters' frequency, relative to the field's. Friction and not inertia limits their pace.
PARAMETER_SPEED = 0.8
_WILD_ERROR = 10.0
# A small problem would accept longer steps, but at half a period they only flip a mode's sign.
_STEP_RANGE = (1e-8, 2.0)


class Tuning(NamedTuple):
    step_size: Float[Array, ""]
    mean_log_step: Float[Array, ""]
    measured: Any
    """The running mean of the field metric's `measure`."""
    slowness: Float[Array, ""]
    hessian: Float[Array, "free free"]
    """Of `-log p` in the parameters, as the field follows them. Zero until it is first measured."""
    factor: Float[Array, "free free"]
    frame: Frame
    response_change: Float[Array, "free modes"]

    @classmethod
    def start(cls, metric: AbstractFieldMetric, position: Position, step_size: float) -> "Tuning":
        """The prior's own metric, with the parameters held."""
        free, dtype, frame = position.parameters.size, position.field.dtype, Frame.at(position)
        measured = jax.eval_shape(metric.measure, position.field)
        square = jnp.zeros((free, free), dtype)
        return cls(
            jnp.asarray(step_size, dtype),
            jnp.asarray(math.log(step_size), dtype),
            jax.tree.map(lambda s: jnp.ones(s.shape, s.dtype), measured),
            jnp.ones((), dtype),
            square,
            square,
            frame,
            frame.response,
        )


def tune_step_size(
    tuning: Tuning, errors: np.ndarray, target: float, gain: float, averaging: float, last: bool
) -> Tuning:
    """A Robbins-Monro step toward the target acceptance; the `last` one settles on the average."""
    if (error := float(np.sort(errors)[(len(errors) - 1) // 2])) > _WILD_ERROR:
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


@eqx.filter_jit
def learn_field(
    tuning: Tuning, metric: AbstractFieldMetric, gradient: Position, rate: Array
) -> Tuning:
    """Blend one gradient into the field's metric."""
    latest = metric.measure(gradient.field)
    measured = jax.tree.map(lambda old, new: old + rate * (new - old), tuning.measured, latest)
    return tuning._replace(measured=measured, slowness=metric.adapted(measured).slowness())


@eqx.filter_jit
def recentre(
    frame: Frame, target: Target, framed: Position, weights: Array, rate: Array
) -> tuple[Frame, Position]:
    """Move the frame to this position's parameters, and blend its field into the mean.

    `weights` holds the likelihood's old weight and its new one.
    """
    position = frame.leave(target, weights[0], framed)
    frame = frame.moved(target, weights[0], position.parameters)
    frame = frame._replace(mean=frame.mean + rate * (position.field - frame.mean))
    return frame, frame.enter(target, weights[1], position)


def learn_parameters(
    tuning: Tuning,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    evaluate: Callable[[Frame, Position], State],
    weight: Array,
    rates: tuple[float, float],
    rounds: int,
) -> Tuning:
    """Improve the frame and the parameters' metric, for `rounds` gradients a parameter.

    The frame must be centred on `state`. The best response R solves `E[H_ff] R = -E[H_fp]`, for the
    Hessian's field and parameter blocks. The change in the field's gradient when a parameter is
    nudged is that equation's residual, which drives a preconditioned descent with inertia.
    Regressing draws on the parameters would instead add noise in every mode. The change's overlap
    with z, scale by scale, is twice the error of the stretch. `rates` are those at which the
    Hessian and at most the response are averaged, and that of the stretch.
    """
    free, dtype, step = len(tuning.factor), tuning.factor.dtype, float(tuning.step_size)
    step /= GRADIENTS_PER_STEP
    hessian = np.array(tuning.hessian, float)
    measured = hessian.any()
    nudges = 0.3 / np.sqrt(np.abs(np.diag(hessian))) if measured else np.full(free, 1e-2)
    # The descent is stable wherever the integrator is, as both are limited by the stiffest mode.
    inertia = float(np.clip(1 - 1.1 * step, 0.5, 0.9))
    pace = min(0.5 * step**2, rates[0] * (1 - inertia) / rounds)
    descent = np.array([pace, inertia, rates[1] / rounds], dtype)
    latest, first = np.zeros((free, free)), tuning.frame
    for turn, i in np.ndindex(rounds, free):
        which = np.eye(free, dtype=dtype)[i]
        parameters = np.asarray(state.position.parameters) + min(nudges[i], 0.3) * which
        nudged = state.position._replace(parameters=jnp.asarray(parameters, dtype))
        # A new response changes the parameters' own gradient, so only the first round gives that.
        moved = evaluate(tuning.frame if turn else first, nudged)
        tuning, row = _descend(tuning, target, metric, state, moved, which, descent, weight)
        latest[i] = latest[i] if turn else row
    if np.isfinite(latest).all() and np.diag(latest).all():
        hessian += (rates[0] if measured else 1) * ((latest + latest.T) / 2 - hessian)
    return tuning._replace(hessian=jnp.asarray(hessian, dtype))


def release_parameters(tuning: Tuning, speeds: Float[np.ndarray, " free"]) -> Tuning:
    """Give the parameters these shares of the speeds that the Hessian, once measured, calls for."""
    hessian, moving = np.array(tuning.hessian, float), np.ix_(speeds > 0, speeds > 0)
    if not hessian[moving].any():
        return tuning
    # A share of the speed is an addition to the mass.
    heavier = hessian[moving] + np.diag(
        np.abs(np.diag(hessian[moving])) * (speeds[speeds > 0] ** -2 - 1)
    )
    factor = np.zeros_like(hessian)
    factor[moving] = PARAMETER_SPEED * _inverse_root(heavier)
    return tuning._replace(factor=jnp.asarray(factor, tuning.factor.dtype))


@eqx.filter_jit
def _descend(
    tuning: Tuning,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    moved: State,
    which: Array,
    descent: Array,
    weight: Array,
) -> tuple[Tuning, Array]:
    (z, centre), frame, (pace, inertia, rate) = state.position, tuning.frame, descent
    nudge = jnp.sum(moved.position.parameters - centre)
    shift = jnp.sum(target.natural(moved.position.parameters) - target.natural(centre))
    slope = (moved.gradient.field - state.gradient.field) / shift
    metric = metric.adapted(tuning.measured)
    sd = jnp.exp(frame.maps(target, centre, weight)[2])
    push = pace * sd * metric.velocity(metric.force(slope))
    chosen = (which[:, None] > 0) & jnp.isfinite(push).all()
    change = jnp.where(
        chosen, inertia * tuning.response_change + push[None], tuning.response_change
    )
    overlap = jnp.stack([jnp.sum(z * slope * shape) for shape in shapes(target.ranks)])
    frame = frame._replace(
        response=frame.response + jnp.where(chosen, change, 0),
        stretch=frame.stretch + jnp.where(chosen, rate * overlap[None] / max(2 * z.size, 1), 0),
    )
    row = (state.gradient.parameters - moved.gradient.parameters) / nudge
    return tuning._replace(frame=frame, response_change=change), row


def _inverse_root(hessian: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n n"]:
    """A factor of the inverse, made safe where the Hessian is flat or curves the wrong way."""
    # No prior is wider than about one unit in the unbounded coordinates.
    scale = np.maximum(np.abs(np.diag(hessian)), 0.3) ** -0.5
    scaled = hessian * np.outer(scale, scale)
    np.fill_diagonal(scaled, 1)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 0.003))
