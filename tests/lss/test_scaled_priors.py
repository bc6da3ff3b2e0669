"""The default priors on the bias leave the amplitude to the data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from urfield import lss
from urfield.cosmology import named_cosmology
from urfield.errors import InputError
from urfield.fields import Grid
from urfield.stats.metric import Position
from urfield.stats.priors import Normal, Uniform

ORDERS = {"b_delta": 1, "b_sigma2": 2, "b_trM2": 2, "b_laplacian": 1}


def posterior(priors, marginalize=False, **model):
    grid, random = Grid.for_cutoff(190, 0.1), np.random.default_rng(0)
    matter = lss.MatterModel(grid, named_cosmology("planck2018"), lss.LPT(), cutoff=0.1, **model)
    data = 0.2 * random.normal(size=grid.shape)
    tracer = lss.FieldTracer(matter, data, lss.Lagrangian(), lss.EFT(marginalize))
    return lss.Posterior(matter, {"t": tracer}, priors), data


def prior_of_products(space, vector):
    """The amplitude, and the prior's log density for it and what the data fix."""

    def products(x):
        values = space.values(x)
        amplitude = values[space.names[0]]
        return jnp.array([values[n] * amplitude ** ORDERS.get(n[2:], 0) for n in space.names])

    volume = jnp.linalg.slogdet(jax.jacfwd(products)(vector))[1]
    return float(products(vector)[0]), float(space.log_prior(vector) - volume)


@pytest.mark.parametrize("amplitude", ["alpha", "sigma8"])
@pytest.mark.parametrize(("own", "power"), [({}, -1), ({"t.b_trM2": Uniform(-25, 25)}, -3)])
def test_only_priors_on_the_coefficients_themselves_favour_a_low_amplitude(
    float64, amplitude, own, power
):
    space = posterior({amplitude: Uniform(0.4, 1.5)} | own)[0].space
    start = jnp.asarray(space.start(np.random.default_rng(0)))
    (a, first), (b, second) = (prior_of_products(space, start.at[0].add(x)) for x in (-1, 1))
    assert (second - first) / np.log(b / a) == pytest.approx(power)


def test_the_marginalised_likelihood_scales_its_priors_too(float64):
    given = {"alpha": Uniform(0.4, 1.5), "t.b_trM2": Normal(0.3, 0.5, scaled=True)}
    model, data = posterior(given | {"t.b_sigma2": Normal(0.2, 0.4)}, marginalize=True)
    field, start = model.start(np.random.default_rng(0))

    def miss(shift):
        universe, values = model.universe(Position(field, start.at[0].add(shift)))
        tracer, alpha = model.tracers["t"], float(values["alpha"])
        operators = tracer.expansion.operators(universe)
        design = np.stack([operators[name] for name in ORDERS], axis=1)
        mean = design @ np.array([0.01, 0.2, 0.3 / alpha**2, 0])
        spread = design * np.array([10, 0.4, 0.5 / alpha**2, 25 / alpha])
        noise = float(values["t.P_eps"]) / model.matter.grid.cell_volume
        exact = stats.multivariate_normal(mean, spread @ spread.T + noise * np.eye(len(mean)))
        own = {name.removeprefix("t."): value for name, value in values.items()}
        found = sum(float(terms.sum()) for terms in tracer.log_likelihood(universe, own))
        return found - exact.logpdf(model.matter.packing.from_field(data))

    assert miss(-1.5) == pytest.approx(miss(1.5), abs=1e-7)


def test_band_powers_that_rise_together_are_an_amplitude(float64):
    model = posterior({}, power_bands=2)[0]
    space, start = model.space, model.start(np.random.default_rng(0)).parameters

    def at(power):
        bands = space.charts[0].unconstrain(power)
        return space.values(start.at[:2].set(bands))["t.b_sigma2"]

    assert model.priors["t.b_sigma2"].scaled and at(4.0) == pytest.approx(at(1.0) / 4)


def test_with_the_amplitude_held_nothing_is_scaled():
    assert not any(prior.scaled for prior in posterior({"alpha": 0.8})[0].priors.values())


def test_a_parameter_that_does_not_scale_is_refused():
    with pytest.raises(InputError, match=r"'t\.P_eps' does not scale with the amplitude"):
        posterior({"t.P_eps": Uniform(1, 10, scaled=True)})
