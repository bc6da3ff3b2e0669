"""JaxPM's 2LPT + CIC gradient. Runs in an environment with jaxpm."""

import jax
import jax.numpy as jnp
import jax_cosmo
import numpy as np
from jaxpm.painting import cic_paint_dx
from jaxpm.pm import lpt
from timing import CELL, report, seconds_per_jax_gradient


def time_all(n):
    frequencies = 2 * np.pi * np.fft.fftfreq(n, CELL)
    kx, ky, kz = np.meshgrid(frequencies, frequencies, frequencies[: n // 2 + 1], indexing="ij")
    table_k = jnp.geomspace(1e-4, 10, 512)
    table = jax_cosmo.power.linear_matter_power(jax_cosmo.Planck15(), table_k)
    power = np.interp(np.sqrt(kx**2 + ky**2 + kz**2), table_k, table, left=0)
    amplitude = jnp.asarray(np.sqrt(power / CELL**3))

    # One eager call fills the cosmology's growth tables, which keeps them out of the timing.
    cosmology = jax_cosmo.Planck15()
    lpt(cosmology, jnp.zeros((8, 8, 8)), a=1.0, order=2)

    def loss(white):
        linear = jnp.fft.irfftn(jnp.fft.rfftn(white) * amplitude)
        displacement, _, _ = lpt(cosmology, linear, a=1.0, order=2)
        return jnp.sum(cic_paint_dx(displacement) ** 2) / 2

    white = jax.random.normal(jax.random.key(0), (n, n, n))
    return {"JaxPM, float32": seconds_per_jax_gradient(loss, white)}


report(time_all)
