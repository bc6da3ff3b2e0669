"""Probes far from the chain, which measure how the field's response bends.

A chain in warm-up has seen only part of the posterior. A response that is carried beyond that part
errs, which brakes the parameters and keeps the chain from seeing more. So its slopes are measured
again at a far site, with the same z, and the second-order terms are fitted to their change.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.stats.coordinates import Frame, Target, features, wiener
from urfield.stats.split import compiled

# Sites scatter by so many standard deviations at fixed z in any direction, and so many more along
# a broad parameter.
_REACH, _BROAD_REACH = 1.5, 4.5
_FARTHEST, _IMAGINED = 2.0, 200
# A site beyond a wall is drawn in, by these factors in turn.
_RETREATS = (1.0, 0.85, 0.7, 0.55, 0.4, 0.25, 0.1, 0.0)
# The share of the actual site in the fit's normal equations, which bounds its leverage.
_OWN_SHARE = 0.2


def far_probes(
    random: np.random.Generator, target: Target, frame: Frame, root: np.ndarray, sizes: np.ndarray
) -> tuple[Float[np.ndarray, "far free"], Float[np.ndarray, "pairs probes"]]:
    """A far site and nudges of it by `sizes`; and each probe's share in each second-order term.

    `root` is a factor of the parameters' covariance at fixed z. The shares are of the changes in
    the field's gradient from the centre: first to its own nudges, and then to the far probes. Over
    all the sites that there could be, they make a least-squares fit.
    """
    free, dtype = len(sizes), frame.centre.dtype
    broad = (root @ root.T / np.linalg.norm(root, axis=1))[:, np.array(target.broad)]
    spread = np.hstack([_REACH * root, _BROAD_REACH * broad])
    steps = random.normal(size=(_IMAGINED, spread.shape[1])) @ spread.T
    steps /= np.maximum(1, np.abs(steps).max(axis=1, keepdims=True) / _FARTHEST)
    probes, shifts = _probed(target, frame, steps.astype(dtype), np.diag(sizes).astype(dtype))
    terms = np.stack(features(target, np.asarray(shifts, float).T)).T
    # Each row is the change of one slope between the sites, in which most of its noise cancels.
    near = np.diagonal(terms[:, :free], 0, 1, 2)
    far = np.diagonal(terms[:, free + 1 :] - terms[:, free, None], 0, 1, 2)
    ratio = np.divide(far, near, out=np.ones_like(far), where=near != 0)
    per_sd = np.broadcast_to(root.T / sizes, (_IMAGINED, free, free))
    rows = np.dstack([-per_sd * ratio[:, None], -per_sd.sum(axis=2), per_sd])
    design = rows @ terms[..., free:]
    each = design.mT @ design
    normal = (1 - _OWN_SHARE) * each.mean(axis=0) + _OWN_SHARE * each[0]
    normal += np.diag(1e-6 * np.diag(normal) + 1e-300)
    shares = np.linalg.solve(normal, design[0].T @ rows[0])
    return np.asarray(probes)[0, free:], shares.astype(dtype)


@compiled
def _probed(target: Target, frame: Frame, steps: Any, nudges: Any) -> tuple[Array, Array]:
    """For each step, the parameters of every probe, and their shifts."""

    def strength(parameters: Array) -> Array:
        responses = target.linear_response(parameters)
        return jnp.mean(wiener(responses, responses, 1.0)[1])

    # An error brakes the most where the data are strongest, so the chain gets there the last.
    stronger = jax.grad(strength)(frame.centre)

    def probes(step: Array) -> Array:
        step = jnp.where(jnp.sum(step * stronger) < 0, -step, step)
        ends = jnp.stack([frame.centre + share * step for share in _RETREATS])
        site = ends[jnp.argmax((jax.vmap(target.margins)(ends) >= 0).all(axis=1))][None]
        return jnp.concatenate([frame.centre[None] + nudges, site, site + nudges])

    found = jax.vmap(probes)(steps)
    return found, jax.vmap(jax.vmap(partial(frame.shift, target)))(found)
