import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urfield.stats.diagnostics import estimate
from urfield.stats.hmc import State
from urfield.stats.slice import slice_sweep


def chain(log_density, start, widths, sweeps):
    def step(state, key):
        state, evaluations = slice_sweep(key, log_density, jnp.asarray(widths), state)
        return state, (state.position, evaluations)

    def run(start):
        keys = jax.random.split(jax.random.key(0), sweeps)
        return jax.lax.scan(step, State(start, log_density(start), None), keys)[1]

    return jax.device_get(jax.jit(run)(np.asarray(start, np.float32)))


def test_a_huge_log_density_and_a_nan_region_leave_the_moments_right():
    def log_density(x):
        # A normal of sd 0.01 and a gamma of shape 3, beside a term whose float32 step is 8.
        return jnp.stack([-((x[0] / 0.01) ** 2) / 2, 2 * jnp.log(x[1]) - x[1], 1e8])

    draws, evaluations = chain(log_density, [0, 1], [0.03, 5], 6000)
    for values, expected in [(draws[:, 0] ** 2, 1e-4), (draws[:, 1], 3), (draws[:, 1] ** 2, 12)]:
        found = estimate(values[None])
        assert found.mean == pytest.approx(expected, abs=4 * found.sd / np.sqrt(found.ess))
    assert 4 < evaluations.mean() / 2 < 6


def test_the_count_is_the_number_of_calls_and_a_hopeless_sweep_ends():
    calls = []

    def log_density(x):
        jax.debug.callback(calls.append, x)
        return jnp.where(x == 0, 0, jnp.nan)

    draws, evaluations = chain(log_density, [0], [1.0], 2)
    jax.effects_barrier()
    assert evaluations.sum() == len(calls) - 1
    assert (draws == 0).all()
