"""How the field should follow the parameters, learned by nudging them.

The frame's best response R solves `E[H_ff] R = -E[H_fp]`, for the Hessian's field and parameter
blocks. The change in the field's gradient when a parameter is nudged is that equation's residual,
which drives a preconditioned descent with inertia. Regressing draws on the parameters would instead
add noise in every mode. Probes at far sites (`sites.py`) do the same for the second order.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from urfield.stats.coordinates import Frame, Target, pairs, shapes
from urfield.stats.hmc import GRADIENTS_PER_STEP, State
from urfield.stats.metric import AbstractFieldMetric, Position
from urfield.stats.sites import far_probes
from urfield.stats.split import compiled
from urfield.stats.transport import Transport
from urfield.stats.tuning import Tuning, inverse_root

# In standard deviations at fixed z. Much less, and float32 would blur the differences.
_NUDGE = 0.7
_ROUNDINGS = 200


class Lesson(NamedTuple):
    """One iteration's learning."""

    rate: float
    """The weight of what is learned now, against what was learned before."""
    rounds: int
    """Of the descent."""
    fully: bool
    """Whether to learn the second order, the stretch and the transport too."""
    haste: float
    """How far the descent may outpace a plain running mean, for the sake of soft directions."""


def learn_response(
    random: np.random.Generator,
    tuning: Tuning,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    evaluate: Callable[[Frame, Position], State],
    weight: Any,
    lesson: Lesson,
) -> tuple[Tuning, int]:
    """Improve the frame, which must be centred on `state`, and the parameters' Hessian.

    Also returns the gradients spent. The frame's old response may be deleted, to save memory.
    """
    (z, centre), dtype, (rate, rounds, fully, haste) = state.position, tuning.factor.dtype, lesson
    hessian, step = np.array(tuning.hessian, float), float(tuning.step_size) / GRADIENTS_PER_STEP
    measured, free = hessian.any(), centre.size
    sizes = np.abs(np.diag(hessian)) ** -0.5 if measured else np.full(free, 1e-2)
    sizes = np.clip(_NUDGE * sizes, 4 * np.abs(np.spacing(np.asarray(centre))), 0.3)
    nudged = np.asarray(np.asarray(centre) + np.diag(sizes), dtype)
    probes, shares = nudged, None
    if fully and measured and pairs(target):
        root = inverse_root(tuning.curvature())
        far, shares = far_probes(random, target, tuning.frame, root, sizes)
        probes = np.concatenate([nudged, far])
    # The descent is stable wherever the integrator is, as both are limited by the stiffest mode.
    inertia = float(np.clip(1 - 0.8 * step, 0.5, 0.9))
    pace = min(0.5 * step**2, haste * rate * (1 - inertia) / rounds)
    descent = np.array([pace, inertia, fully * min(rate, 0.1) / rounds], dtype)
    transport = _transport(tuning, target, metric, weight) if fully else None
    currents: Any = transport and _currents(transport, state.position)

    def gradient_at(parameters: np.ndarray) -> Position:
        if transport is None:
            return evaluate(tuning.frame, Position(z, jnp.asarray(parameters))).gradient
        position, there = _carried(transport, state.position, currents, parameters)
        gradient = evaluate(tuning.frame, position).gradient
        return _pulled(transport, position.parameters, gradient, there)

    force = _pulled(transport, centre, state.gradient, currents) if transport else state.gradient
    for turn in range(rounds):
        moved = [gradient_at(x) for x in probes]
        fields = [gradient.field for gradient in moved]
        # A new response changes the parameters' own gradient, so only the first round gives that.
        if turn == 0:
            change = np.asarray(force.parameters) - [m.parameters for m in moved[:free]]
            latest = change / np.diag(nudged - np.asarray(centre))[:, None]
            if np.isfinite(latest).all() and np.diag(latest).all():
                hessian += (rate if measured else 1) * (_positive(latest) - hessian)
        if turn == 0 and transport:
            blend = np.asarray(min(1, 3 * rate), dtype)
            tuning = tuning._replace(flows=_flows(transport, state, nudged, fields[:free], blend))
        response, stretch, inertial = _descend(
            tuning, target, metric, state, nudged, fields, shares, descent, weight
        )
        if transport is None:
            jax.tree.map(lambda old: old.delete(), tuning.frame.response)
        frame = tuning.frame._replace(response=response, stretch=stretch)
        tuning = tuning._replace(frame=frame, response_change=inertial)
        del moved, fields
    return tuning._replace(hessian=jnp.asarray(hessian, dtype)), rounds * len(probes)


def _positive(hessian: np.ndarray) -> np.ndarray:
    """One draw's Hessian may curve the wrong way. In a mean, that would make the mass too small."""
    scales = np.outer(*[np.sqrt(np.abs(np.diag(hessian)))] * 2)
    values, vectors = np.linalg.eigh((hessian + hessian.T) / (2 * scales))
    return vectors * np.abs(values) @ vectors.T * scales


_transport = compiled(Tuning.transport)
_currents, _pulled = compiled(Transport.currents), compiled(Transport.pulled)


@compiled
def _shifts(frame: Frame, target: Target, parameters: Any) -> Array:
    return jax.vmap(partial(frame.shift, target))(parameters)


@compiled
def _carried(transport: Transport, start: Position, currents: Any, parameters: Any) -> tuple:
    step = Position(jnp.zeros_like(start.field), parameters - start.parameters)
    return transport.moved(start, currents, step)


def _slopes(target: Target, shifts: Array, state: State, gradients: list[Array]) -> Array:
    """Of the field's gradient. They fade where a shift is so small that rounding would rule."""
    sizes = jnp.diag(shifts)
    blur = _ROUNDINGS * jnp.finfo(sizes.dtype).eps * target.natural(state.position.parameters)
    inverse = sizes / (sizes**2 + blur**2)
    return (jnp.stack(gradients) - state.gradient.field[None]) * inverse[:, None]


@compiled
def _flows(
    transport: Transport, state: State, nudged: Any, gradients: list[Array], rate: Any
) -> Array:
    shifts = _shifts(transport.frame, transport.target, nudged)
    slopes = _slopes(transport.target, shifts, state, gradients)
    change = transport.improvement(state.position, state.gradient.field, slopes)
    return transport.flows + rate * change


@compiled
def _descend(
    tuning: Tuning,
    target: Target,
    metric: AbstractFieldMetric,
    state: State,
    nudged: Any,
    gradients: list[Array],
    shares: Any,
    descent: Any,
    weight: Array,
) -> tuple[Array, Array, Array]:
    """The new response, stretch and change of the response. A whole tuning would be a copy."""
    (z, centre), frame, (pace, inertia, rate) = state.position, tuning.frame, descent
    slopes = _slopes(target, _shifts(frame, target, nudged), state, gradients[: centre.size])
    # The overlap of a slope with z, scale by scale, is twice the error of the stretch.
    overlaps = slopes @ (z[:, None] * jnp.stack(shapes(target.ranks), axis=1))
    overlaps = jnp.nan_to_num(overlaps, posinf=0, neginf=0) / max(2 * z.size, 1)
    if shares is not None:
        changes = jnp.stack(gradients) - state.gradient.field[None]
        slopes = jnp.concatenate([slopes, jnp.matmul(shares, changes, precision="highest")])
    speeds, sd = tuning.field_metric(metric), jnp.exp(frame.maps(target, centre, weight)[2])

    def push(slope: Array) -> Array:
        step = pace * sd * speeds.velocity(speeds.force(slope))
        return jnp.where(jnp.isfinite(step).all(), step, 0)

    change = (inertia * tuning.response_change).at[: len(slopes)].add(jax.lax.map(push, slopes))
    return frame.response + change, frame.stretch + rate * overlaps, change
