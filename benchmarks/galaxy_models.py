"""The CPU time of one gradient for each option of the galaxy model, beside the default's.

The survey has the size of 2MRS: 64^3 cells of 6.25 Mpc/h, observed out to 150 Mpc/h.
"""

import sys

import equinox as eqx
import jax
import numpy as np
from peers.timing import cpu_and_wall

from urfield.runs.assemble import build_posterior
from urfield.runs.config import load_config
from urfield.runs.inputs import read_inputs
from urfield.stats.hmc import evaluate

STEPS = 4
# Changes to the model, to the tracer, and to the parameters.
CASES = {
    "default": ({}, {}, {}),
    "real_space_bias: false": ({"real_space_bias": False}, {}, {}),
    "redshift_space: false": ({}, {"redshift_space": False}, {}),
    "light_cone": ({"light_cone": True}, {}, {}),
    "f_NL": ({}, {}, {"f_NL": {"normal": [0, 100]}}),
    "Omega_m": ({}, {}, {"Omega_m": {"uniform": [0.2, 0.4]}}),
    "redshift_error: 0.003": ({}, {"redshift_error": 0.003}, {}),
    "lognormal": ({"gravity": "lognormal"}, {}, {}),
    "pm": ({"gravity": "pm"}, {}, {}),
}


@eqx.filter_jit
def descend(posterior, position):
    def step(_, position):
        gradient = evaluate(posterior.log_density, position).gradient
        return jax.tree.map(lambda x, g: x + 1e-9 * g, position, gradient)

    return jax.lax.fori_loop(0, STEPS, step, position)


def cpu_seconds(model, tracer, parameters):
    seen = {"selection": {"distance": [5, 150], "radial": "uniform"}, "redshift_space": True}
    given = {"cosmology": "planck2018", "grid": {"cell": 6.25, "box": 400}, "model": model}
    config = load_config(given | {"tracers": {"g": seen | tracer}, "parameters": parameters})
    posterior = build_posterior(config, read_inputs(config, need_data=False))
    position = posterior.start(np.random.default_rng(0))
    return cpu_and_wall(lambda: jax.block_until_ready(descend(posterior, position)), 5)[0] / STEPS


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"{name}: {1000 * cpu_seconds(*CASES[name]):.3g} ms", flush=True)
