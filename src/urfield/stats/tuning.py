"""What warm-up learns: the step size, the metric, and how the field follows the parameters."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.stats.hmc import State
from urfield.stats.metric import AbstractFieldMetric, JointMetric, Position, combination

# A few parameters add little to the energy error, so they can swing faster than the many modes.
_PARAMETER_SPEED = 1.5
_RESPONSE_UPDATES = 3
_RESPONSE_INERTIA = 0.9
_WILD_ERROR = 10.0
# A small problem would accept longer steps, but at half a period they only flip a mode's sign.
_STEP_RANGE = (1e-8, 1.0)


class Tuning(NamedTuple):
    step_size: Float[Array, ""]
    mean_log_step: Float[Array, ""]
    measured: Any
    """The running mean of the field metric's `measure`."""
    slowness: Float[Array, ""]
    hessian: Float[Array, "free free"]
    """Of `-log p` in the parameters, as the field follows them. Zero until it is first measured."""
    factor: Float[Array, "free free"]
    response: Float[Array, "free modes"]
    response_change: Float[Array, "free modes"]

    @classmethod
    def start(cls, metric: AbstractFieldMetric, position: Position, step_size: float) -> "Tuning":
        """The prior's own metric, with the parameters held."""
        free, dtype = position.parameters.size, position.field.dtype
        shapes = jax.eval_shape(metric.measure, position.field)
        square, wide = jnp.zeros((free, free), dtype), jnp.zeros((free, position.field.size), dtype)
        return cls(
            jnp.asarray(step_size, dtype),
            jnp.asarray(math.log(step_size), dtype),
            jax.tree.map(lambda s: jnp.ones(s.shape, s.dtype), shapes),
            jnp.ones((), dtype),
            square,
            square,
            wide,
            wide,
        )


def tune_step_size(
    tuning: Tuning, error: float, target: float, gain: float, averaging: float, last: bool
) -> Tuning:
    """A Robbins-Monro step toward the target acceptance; the `last` one settles on the average."""
    if error > _WILD_ERROR:
        # The mean error goes as the fourth power of the step, which says how far off it is.
        change = -min(math.log(error) / 4, 1.5)
    else:
        change = 0.6 * (math.exp(-max(error, 0.0)) - target)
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


def learn_parameters(
    tuning: Tuning,
    metric: AbstractFieldMetric,
    state: State,
    evaluate: Callable[[Position], State],
    rate: float,
    settling: float,
) -> tuple[Tuning, int]:
    """Improve the response and the parameters' metric. Also returns the gradients spent.

    The best response R solves `E[H_ff] R = -E[H_fp]`, for the Hessian's field and parameter
    blocks. The change in the gradient along `(R, 1)` is that equation's residual, which drives a
    preconditioned descent with inertia. Regressing draws on the parameters would instead add
    noise in every mode.
    """
    free, dtype = len(tuning.factor), tuning.factor.dtype
    if free == 0:
        return tuning, 0
    hessian = np.array(tuning.hessian, float)
    measured = hessian.any()
    nudges = 0.5 / np.sqrt(np.abs(np.diag(hessian))) if measured else np.full(free, 1e-2)
    # The descent is stable wherever the integrator is, as both are limited by the stiffest mode.
    pace = jnp.asarray(0.1 * settling * float(tuning.step_size) ** 2, dtype)
    rows = np.zeros((_RESPONSE_UPDATES, free, free))
    for update, i in np.ndindex(_RESPONSE_UPDATES, free):
        along = jnp.asarray(np.eye(free)[i], dtype), jnp.asarray(min(nudges[i], 0.3), dtype)
        moved = evaluate(_nudged(tuning, state.position, *along))
        tuning, rows[update, i] = _descend(tuning, metric, state, moved, *along, pace)
    latest = (rows + rows.swapaxes(1, 2)).mean(axis=0) / 2
    if np.isfinite(latest).all() and np.diag(latest).all():
        hessian += (rate if measured else 1) * (latest - hessian)
        factor = _PARAMETER_SPEED * _inverse_root(hessian)
        tuning = tuning._replace(
            hessian=jnp.asarray(hessian, dtype), factor=jnp.asarray(factor, dtype)
        )
    return tuning, rows.size // free


@jax.jit
def _nudged(tuning: Tuning, position: Position, which: Array, nudge: Array) -> Position:
    shift = combination(which, tuning.response)
    return Position(position.field + nudge * shift, position.parameters + nudge * which)


@eqx.filter_jit
def _descend(
    tuning: Tuning,
    metric: AbstractFieldMetric,
    state: State,
    moved: State,
    which: Array,
    nudge: Array,
    pace: Array,
) -> tuple[Tuning, Array]:
    slope = jax.tree.map(lambda new, old: (new - old) / nudge, moved.gradient, state.gradient)
    joint = JointMetric(metric.adapted(tuning.measured), tuning.factor, tuning.response)
    descent = pace * joint.field.velocity(joint.field.force(slope.field))
    chosen = (which[:, None] > 0) & jnp.isfinite(descent).all()
    change = jnp.where(
        chosen, _RESPONSE_INERTIA * tuning.response_change + descent[None], tuning.response_change
    )
    response = tuning.response + jnp.where(chosen, change, 0)
    return tuning._replace(response=response, response_change=change), -joint.pull(slope)


def _inverse_root(hessian: Float[np.ndarray, "n n"]) -> Float[np.ndarray, "n n"]:
    """A factor of the inverse, made safe where the Hessian is flat or curves the wrong way."""
    # No prior is wider than about one unit in the unbounded coordinates.
    scale = np.maximum(np.abs(np.diag(hessian)), 0.3) ** -0.5
    scaled = hessian * np.outer(scale, scale)
    np.fill_diagonal(scaled, 1)
    values, vectors = np.linalg.eigh(scaled)
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 0.02))
