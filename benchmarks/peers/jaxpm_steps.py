"""JaxPM's side of benchmarks/particle_mesh.py. Runs in an environment with jaxpm."""

import sys

import jax
import jax.numpy as jnp
import jax_cosmo
import numpy as np
from jaxpm.painting import cic_paint
from jaxpm.pm import make_ode_fn
from timing import cpu_and_wall

CONVERGED_STEPS = 40

given = dict(np.load(sys.argv[1]))
n, box = given["position"].shape[0], float(given["box"])
cosmology = jax_cosmo.Planck15(Omega_c=float(given["Omega_m"]) - 0.05, Omega_b=0.05)


def evolve(position, momentum, steps, mesh):
    """Drift, kick, drift, with JaxPM's own equations: one force a step. Lengths are Mpc/h."""
    rates = make_ode_fn((mesh,) * 3)
    edges = np.linspace(float(given["a"]) ** 0.5, 1, steps + 1) ** 2

    def step(state, span):
        (x, p), (a, b) = state, span
        x += (b - a) / 2 * rates((x, p), (3 * a + b) / 4, cosmology)[0]
        p += (b - a) * rates((x, p), (a + b) / 2, cosmology)[1]
        return (x + (b - a) / 2 * rates((x, p), (a + 3 * b) / 4, cosmology)[0], p), None

    # JaxPM needs as many particles as mesh points, so a finer mesh gets copies of each.
    copies = (mesh // n,) * 3 + (1,)
    start = tuple(jnp.tile(x * mesh / box, copies) for x in (position, momentum))
    final, _ = jax.lax.scan(step, start, jnp.stack([edges[:-1], edges[1:]], 1))[0]
    return final[:n, :n, :n] * box / mesh


def loss(position):
    final = evolve(position, given["momentum"], int(given["steps"]), n)
    return jnp.sum(cic_paint(jnp.zeros((n,) * 3), final * n / box) ** 2) / 2


converged = jax.jit(evolve, static_argnums=(2, 3))
results = {
    f"mesh {m}": converged(given["position"], given["momentum"], CONVERGED_STEPS, m * n)
    for m in (1, 2)
}
gradient = jax.jit(jax.grad(loss))
seconds = cpu_and_wall(lambda: gradient(given["position"]).block_until_ready())
np.savez(sys.argv[2], seconds=seconds, **results)
