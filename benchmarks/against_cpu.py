"""Check an accelerator's log density and gradient against the CPU's in float64."""

import equinox as eqx
import jax
import numpy as np

from urfield.cosmology import named_cosmology
from urfield.fields import Grid
from urfield.lss import LPT, MatterModel, NegativeBinomial, Posterior, PowerLawBias, Tracer
from urfield.stats.hmc import evaluate

GRID = Grid(64, 400)


def log_density_and_gradient():
    random = np.random.default_rng(0)
    selection = random.uniform(size=GRID.shape)
    counts = random.poisson(3 * selection)
    tracer = Tracer(GRID, counts, selection, PowerLawBias(), NegativeBinomial())
    matter = MatterModel(GRID, named_cosmology("planck2018"), LPT())
    posterior = Posterior(matter, {"galaxies": tracer})
    position = posterior.start(random)
    state = eqx.filter_jit(evaluate)(posterior.log_density, position)
    return np.sum(np.asarray(state.log_density), dtype=float), np.asarray(state.gradient.field)


with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
    exact_value, exact_gradient = log_density_and_gradient()
for precision, allowed in (("float32", 1e-4), ("float64", 1e-10)):
    with jax.enable_x64(precision == "float64"):
        value, gradient = log_density_and_gradient()
    errors = (
        abs(value / exact_value - 1),
        np.linalg.norm(gradient - exact_gradient) / np.linalg.norm(exact_gradient),
    )
    print(
        f"{jax.devices()[0].device_kind}, {precision}: relative error "
        f"{errors[0]:.1e} in the log density, {errors[1]:.1e} in the gradient"
    )
    assert max(errors) < allowed
