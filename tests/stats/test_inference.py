import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import urfield
from urfield.errors import InputError
from urfield.stats import LogUniform, Normal, Uniform
from urfield.stats.diagnostics import standard_error


def assert_mean(draws, exact):
    assert draws.mean() == pytest.approx(exact, abs=4 * standard_error(draws.ravel()))


def test_priors_and_scales_far_apart_need_no_tuning():
    priors = {"A_s": LogUniform(1e-10, 1e-8), "r": Uniform(0, 1), "tau": Normal(0, 2, low=0)}

    def log_likelihood(p):
        amplitude, hubble = (p["A_s"] - 2.1e-9) / 3e-12, (p["H0"] - 67) / 0.5
        return -(amplitude**2 + hubble**2) / 2 - p["r"] / 0.01

    found = urfield.sample(log_likelihood, {"H0": 100.0}, priors=priors, draws=1000)
    assert found.converged
    assert "Converged." in str(found)
    exact = {"A_s": 2.1e-9, "H0": 67, "r": 0.01, "tau": 2 * math.sqrt(2 / math.pi)}
    for name, draws in found.parameters.items():
        assert_mean(draws, exact[name])
    factor = urfield.compare(found, {"r": 0}).bayes_factor
    assert factor.log == pytest.approx(-math.log(100), abs=3 * factor.error)
    assert not jax.config.jax_enable_x64


def test_plain_python_is_sampled_in_double_precision():
    def log_density(x):
        if x[1] < 0:
            return -math.inf
        return -(((float(x[0]) - 1e4) / 1e-5) ** 2) / 2 - x[1]

    with pytest.raises(InputError, match="traceable=False"):
        urfield.sample(log_density, [1e4, 0.0])
    found = urfield.sample(
        log_density, [1e4, 0.0], traceable=False, chains=2, warmup=100, draws=300
    )
    assert_mean(((found.parameters["x[0]"] - 1e4) / 1e-5) ** 2, 1)
    assert_mean(found.parameters["x[1]"], 1)


def test_an_exact_conditional_takes_turns_with_hmc():
    def log_density(p):
        return -(p["mean"] ** 2 + jnp.sum((p["field"] - p["mean"]) ** 2)) / 2

    def draw_field(key, p):
        return p["mean"] + jax.random.normal(key, (2,))

    start, scheme = {"mean": 0.0, "field": np.zeros(2)}, {"field": draw_field, "mean": "hmc"}
    draws = urfield.sample(log_density, start, sampler=scheme).parameters
    assert_mean(draws["field[1]"] ** 2, 2)
    assert_mean(draws["field[0]"] * draws["mean"], 1)


def test_chains_in_different_modes_are_not_converged():
    def two_peaks(p):
        return -(((abs(p["x"]) - 5) / 0.01) ** 2) / 2

    priors = {"x": Uniform(-6, 6)}
    found = urfield.sample(two_peaks, priors=priors, sampler="metropolis", chains=8, draws=200)
    assert not found.converged
    assert "R-hat" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"x": -1.0}}, "not finite at the start"),
        ({"start": {"x": np.ones(2)}}, "one number"),
        ({"start": {"x": 2.0}, "priors": {"x": Uniform(0, 1)}}, "inside its prior"),
        ({"start": {"x": 1.0}, "sampler": "metroplis"}, "Did you mean 'metropolis'"),
        ({"start": {"x": 1.0, "y": 1.0}, "sampler": {"x": "slice"}}, "updates y"),
        ({"start": {"x": 1.0}, "sampler": "hmc", "traceable": False}, "gradient"),
        ({"start": {"x": np.ones(10**6)}}, "1 to 1000"),
        ({}, "`start` and `priors`"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(InputError, match=message):
        urfield.sample(lambda p: jnp.log(p["x"]), **options)
