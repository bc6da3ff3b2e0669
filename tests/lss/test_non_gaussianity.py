"""Local f_NL: the linear field, the scale-dependent bias, and the recovery of an injected value."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urfield import lss
from urfield.cosmology import (
    PowerTable,
    eisenstein_hu_power,
    eisenstein_hu_transfer,
    growth,
    matter_era_growth,
    named_cosmology,
)
from urfield.fields import Grid
from urfield.lss.posterior import own_values

PLANCK = named_cosmology("planck2018")
GRID = Grid(16, 2000.0)
ONES = np.ones(GRID.shape)


def response(k, z=0.0, cosmology=PLANCK):
    """delta / Phi."""
    grown = matter_era_growth(cosmology) * growth(cosmology, z).d1
    transfer = eisenstein_hu_transfer(cosmology, k)
    return np.asarray(2 * (2997.92458 * k) ** 2 * transfer * grown / (3 * cosmology.Omega_m))


def noise(matter, seed=0):
    return jnp.asarray(np.random.default_rng(seed).normal(size=matter.packing.dimension))


def test_a_wave_in_the_potential_gains_its_square():
    matter, k = lss.MatterModel(GRID, PLANCK, lss.Linear(), redshift=1.0), 2 * np.pi / 2000 * 3
    x = GRID.coordinates()[0] * ONES
    gaussian, square = 1e-4 * np.cos(k * x) * response(k, 1), 1e-8 / 2 * np.cos(2 * k * x)
    white = matter.packing.from_field(gaussian) / matter.amplitude
    found = eqx.filter_jit(lambda m: m.at({"f_NL": 500.0}).linear_overdensity(white))(matter)
    expected = 500 * square * response(2 * k, 1)
    np.testing.assert_allclose(found - gaussian, expected, atol=1e-3 * expected.max())


def test_a_table_brings_its_own_transfer_function():
    other, k = dataclasses.replace(PLANCK, h=0.5), np.geomspace(1e-4, 10, 2000)
    table = PowerTable(k, eisenstein_hu_power(other, k))
    matter = lss.MatterModel(GRID, PLANCK, lss.Linear(), power=table)
    k = matter.packing.wavenumber()
    ratio = eisenstein_hu_transfer(other, k) / eisenstein_hu_transfer(PLANCK, k)
    assert ratio.min() < 0.9
    np.testing.assert_allclose(matter.poisson(), response(k) * ratio, rtol=2e-3)


def posterior_of(kind, held, data=ONES, gravity=lss.LPT(order=1), grid=GRID):  # noqa: B008
    matter = lss.MatterModel(grid, PLANCK, gravity, cutoff=None if kind == "counts" else 0.025)
    if kind == "counts":
        tracer = lss.Tracer(grid, data, ONES, lss.LinearBias(), lss.Gaussian())
    else:
        tracer = lss.FieldTracer(matter, data, kind)
    return lss.Posterior(matter, {"g": tracer}, held)


@eqx.filter_jit
def mock(posterior, white, values):
    universe = lss.Universe(posterior.matter.at(values), white)
    return posterior.tracers["g"].draw(jax.random.key(0), universe, own_values("g", values))


COUNTS = {"g.mean_density": 1e-4, "g.noise": 1.0}
QUADRATIC = {"g.b_sigma2": 0.3, "g.b_trM2": -0.2, "g.b_laplacian": 0.0, "g.P_eps": 1e4}


@pytest.mark.parametrize(
    ("kind", "held"),
    [("counts", COUNTS), (lss.Lagrangian(2), QUADRATIC), (lss.PowerSeries(1), {"g.P_eps": 1e4})],
    ids=["counts", "lagrangian2", "linear"],
)
def test_the_scale_dependent_bias_has_the_analytic_size_and_sign(kind, held):
    """Dalal et al. (2008): 3 f_NL (b - p) delta_c Omega_m H0^2 / (k^2 T D)."""
    posterior = posterior_of(kind, held | {"f_NL": 0.0, "g.b_delta": 2.0})
    matter, white = posterior.matter, noise(posterior.matter)
    k, scale = matter.packing.wavenumber(), 1e-4 * GRID.cell_volume if kind == "counts" else 1

    def seen(white, changes):
        values = posterior.space.fixed | {n: jnp.asarray(float(v)) for n, v in changes.items()}
        return matter.packing.from_field(mock(posterior, white, values)) / scale

    for b, p in ((2.0, 1.0), (1.2, 1.6)):
        # The part that is odd both in f_NL and in the field.
        change = sum(
            sign * side * seen(side * white, {"f_NL": sign * 100, "g.b_delta": b, "g.p": p}) / 4
            for sign in (1, -1)
            for side in (1, -1)
        )
        expected = 2 * 1.686 * (b - p) * 100 / response(k) * matter.amplitude * white
        assert change @ expected / (expected @ expected) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("kind", ["counts", "eft"])
def test_b_phi_is_the_whole_response_of_a_nonlinear_bias(kind):
    """Short waves are stronger where phi is high, which a convex bias turns into galaxies."""
    grid, gravity = Grid(32, 640.0), lss.LPT() if kind == "counts" else lss.Linear()
    matter = lss.MatterModel(grid, PLANCK, gravity, cutoff=None if kind == "counts" else 1)
    ones, held = np.ones(grid.shape), {"f_NL": 0.0, "g.b_phi": 0.0}
    if kind == "counts":
        tracer = lss.Tracer(grid, ones, ones, lss.PowerLawBias(), lss.Gaussian())
        held |= {"g.beta": 2.0, "g.mean_density": 1 / grid.cell_volume, "g.noise": 1e-9}
    else:
        tracer = lss.FieldTracer(matter, ones, lss.PowerSeries(2))
        held |= {"g.b_delta": 2.0, "g.b_delta2": 1.0, "g.P_eps": 1e-6, "g.b_phi_delta": 0.0}
    posterior = lss.Posterior(matter, {"g": tracer}, held)
    whites = [noise(matter, seed) for seed in range(8)]
    wave = matter.packing.from_field(np.cos(2 * np.pi * grid.coordinates()[0] / 640) * ones)
    long = 5e-5 * wave * matter.poisson() / matter.amplitude
    change = sum(
        sign * side * mock(posterior, white + side * long, posterior.space.fixed | {"f_NL": f}) / 32
        for white in whites
        for sign, f in ((1, jnp.asarray(30.0)), (-1, jnp.asarray(-30.0)))
        for side in (1, -1)
    )
    found = matter.packing.from_field(change) @ wave / (wave @ wave) / (30 * 5e-5)
    uncorrected = 4 * np.var(eqx.filter_jit(lss.MatterModel.density)(matter, whites[0]))
    assert abs(found) < 0.15 * uncorrected


def test_an_injected_value_is_recovered_given_the_field():
    """validation/galaxy_models.py samples the field too."""
    held = QUADRATIC | {"f_NL": 300.0, "g.b_delta": 2.0}
    truth = posterior_of(lss.Lagrangian(2), held)
    white = noise(truth.matter)
    posterior = posterior_of(lss.Lagrangian(2), held, mock(truth, white, truth.space.fixed))

    @jax.jit
    def log_likelihood(f_NL):
        values = posterior.space.fixed | {"f_NL": f_NL}
        universe = lss.Universe(posterior.matter.at(values), white)
        return posterior.tracers["g"].log_likelihood(universe, own_values("g", values))[0].sum()

    trials = np.linspace(-400, 1000, 8)
    curvature, slope, _ = np.polyfit(trials, [log_likelihood(f) for f in trials], 2)
    best, error = -slope / (2 * curvature), (-2 * curvature) ** -0.5
    assert abs(best - 300) < 3 * error < 100
