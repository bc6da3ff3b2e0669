"""Biased tracers at z = 0.5 from a particle-mesh simulation by JaxPM.

    PEER_PYTHON validation/jaxpm_tracer.py FOLDER

It runs in an environment with jaxpm, and writes the white noise and three samples of the
particles: by a threshold on their density, by a power of it, and by chance alone.
"""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import jax_cosmo
import numpy as np
from jaxpm.growth import Gf, dGfa, growth_factor, growth_rate
from jaxpm.painting import cic_paint, cic_read
from jaxpm.pm import lpt, pm_forces

BOX, N, STEPS, REDSHIFT = 1000.0, 192, 8, 0.5
THRESHOLD, POWER, NUMBER = 1.5, 0.5, 1_500_000
COSMOLOGY = jax_cosmo.Cosmology(
    Omega_c=0.251, Omega_b=0.049, h=0.7, n_s=0.967, sigma8=0.85, Omega_k=0.0, w0=-1.0, wa=0.0
)


def linear_field(white):
    k = 2 * np.pi * np.fft.fftfreq(N, BOX / N)
    k = np.sqrt(sum(x**2 for x in np.ix_(k, k, k[: N // 2 + 1])))
    table = np.loadtxt(Path(__file__).parent.parent / "examples/box_power.txt").T
    power = np.exp(np.interp(np.log(np.maximum(k, 1e-9)), *np.log(table[:2]))) * (k > 0)
    return np.fft.irfftn(np.fft.rfftn(white) * np.sqrt(power / (BOX / N) ** 3))


def simulate(linear):
    """FastPM's steps (Feng et al. 2016) from 2LPT at z = 9. Positions are in cells."""

    def at(function, a):
        return float(function(COSMOLOGY, jnp.atleast_1d(a))[0])

    def hubble(a):
        return at(jax_cosmo.background.Esqr, a) ** 0.5

    def kick(a, start, end):
        return (at(Gf, end) - at(Gf, start)) / (a**2 * hubble(a) * at(dGfa, a))

    def drift(a, start, end):
        speed = a**2 * hubble(a) * at(growth_rate, a) * at(growth_factor, a)
        return (at(growth_factor, end) - at(growth_factor, start)) / speed

    times = np.linspace(0.1, 1 / (1 + REDSHIFT), STEPS + 1)
    at(growth_factor, 1.0)
    sites = jnp.asarray(np.moveaxis(np.indices((N, N, N)), 0, -1), jnp.float32)
    shift, momentum, _ = lpt(COSMOLOGY, jnp.asarray(linear, jnp.float32), sites, times[0], order=2)
    position = sites + shift
    gravity = jax.jit(lambda x: 1.5 * COSMOLOGY.Omega_m * pm_forces(x, mesh_shape=(N, N, N)))
    middles = [times[0], *(times[1:] + times[:-1]) / 2]
    for i in range(STEPS):
        # CIC misplaces the density of a lattice by a share of a cell that depends on its bulk flow,
        # which mimics a higher alpha. Meshes at four offsets, two for each step, cancel that.
        force = sum(gravity(position + offset + i % 2 / 4) for offset in (0, 0.5)) / 2
        momentum += force * kick(times[i], middles[i], middles[i + 1])
        position += momentum * drift(middles[i + 1], times[i], times[i + 1])
    return position


def main(folder):
    random = np.random.default_rng(0)
    white = random.normal(size=(N, N, N))
    position = simulate(linear_field(white))
    density = jax.jit(lambda x: cic_read(cic_paint(jnp.zeros((N, N, N)), x), x))(position)
    position, density = np.asarray(position).reshape(-1, 3), np.asarray(density).ravel()
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "white_noise.npy", white.astype(np.float32))
    samples = {"threshold": random.permutation(position[density > THRESHOLD])[:NUMBER]}
    for name, power in (("power_law", POWER), ("matter", 0)):
        chance = density.astype(float) ** power
        samples[name] = position[random.choice(len(position), NUMBER, p=chance / chance.sum())]
    for name, sample in samples.items():
        np.save(folder / f"{name}.npy", sample % N * (BOX / N))


main(Path(sys.argv[1]))
