"""Univariate slice sampling, with stepping out and shrinkage (Neal 2003). It needs no gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from urfield.stats.energy import difference
from urfield.stats.hmc import LogDensity, State

# Neal's m. Both limits leave the chain exact; they bound the cost of a bad width or of NaN.
_MOST_WIDTHS = 32
_MOST_SHRINKS = 64


class _Search(NamedTuple):
    """The hunt for one entry's new value. Pairs hold the lower end, then the upper."""

    state: State
    ends: Array
    steps_left: Array
    shrinks: Array
    evaluations: Array
    found: Array


def slice_sweep(
    key: PRNGKeyArray, log_density: LogDensity, widths: ArrayLike, state: State
) -> tuple[State, Array]:
    """Update each entry of the vector `state.position` in turn, and count the evaluations spent.

    `state.log_density` must hold the partial sums at that position. The state that comes back
    has no gradient. An entry costs about five evaluations when its width is near three
    conditional standard deviations. A NaN density counts as zero.
    """
    state, size = state._replace(gradient=None), state.position.size
    if size == 0:
        return state, jnp.zeros((), int)
    widths = jnp.broadcast_to(jnp.asarray(widths, state.position.dtype), (size,))
    state, evaluations = jax.lax.scan(
        lambda state, row: _update_entry(log_density, state, *row),
        state,
        (jax.random.split(key, size), jnp.arange(size), widths),
    )
    return state, evaluations.sum()


def _update_entry(
    log_density: LogDensity, start: State, key: PRNGKeyArray, entry: Array, width: Array
) -> tuple[State, Array]:
    value = start.position[entry]
    uniforms = jax.random.uniform(key, (3 + _MOST_SHRINKS,), width.dtype)
    level = jnp.log1p(-uniforms[0])
    down = jnp.floor(_MOST_WIDTHS * uniforms[2]).astype(int)

    # One body steps out and shrinks, so that the model is compiled only once.
    def probe(search: _Search) -> _Search:
        stepping = search.steps_left.any()
        end = jnp.where(search.steps_left[0] > 0, 0, 1)
        low, high = search.ends
        trial = jnp.where(
            stepping, search.ends[end], low + uniforms[3 + search.shrinks] * (high - low)
        )
        position = start.position.at[entry].set(trial)
        terms = log_density(position)
        inside = difference(terms, start.log_density) >= level
        found = inside & ~stepping
        widened = search.ends.at[end].add(jnp.where(inside, (2 * end - 1) * width, 0))
        narrowed = search.ends.at[jnp.where(trial < value, 0, 1)].set(trial)
        moved = State(position, terms, None)
        return _Search(
            jax.tree.map(lambda new, old: jnp.where(found, new, old), moved, start),
            jnp.where(stepping, widened, narrowed),
            search.steps_left.at[end].set(
                jnp.where(inside & stepping, search.steps_left[end] - 1, 0)
            ),
            search.shrinks + ~stepping,
            search.evaluations + 1,
            found,
        )

    ends = value + width * jnp.stack([-uniforms[1], 1 - uniforms[1]])
    steps, zero = jnp.stack([down, _MOST_WIDTHS - 1 - down]), jnp.zeros((), int)
    search = jax.lax.while_loop(
        lambda search: ~search.found & (search.shrinks < _MOST_SHRINKS),
        probe,
        _Search(start, ends, steps, zero, zero, jnp.zeros((), bool)),
    )
    return search.state, search.evaluations
