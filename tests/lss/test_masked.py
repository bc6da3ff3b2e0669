"""The EFT behind a mask, and band powers, against dense linear algebra."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from urfield import lss
from urfield.cosmology import eisenstein_hu_power, named_cosmology
from urfield.errors import InputError
from urfield.fields import Grid
from urfield.lss.posterior import own_values
from urfield.stats.priors import Normal, Uniform

PLANCK = named_cosmology("planck2018")
GRID = Grid((6, 8, 5), (180.0, 240.0, 150.0), (-80.0, -120.0, -60.0))
RADIUS = np.sqrt(sum(x**2 for x in GRID.coordinates()))
SELECTION = np.exp(-RADIUS / 60) * (RADIUS < 110) * (GRID.coordinates()[2] != 0)
COUNTS = np.random.default_rng(0).poisson(50 * SELECTION)
EDGES = [0.04, 0.07, 0.1]


def dense_log_evidence(values):
    """Of the counts, with the field integrated out in real space."""
    frequency = np.array(np.meshgrid(*map(np.fft.fftfreq, GRID.shape), indexing="ij"))
    k = np.linalg.norm(2 * np.pi * frequency / 30, axis=0)
    bands = np.array([1, values["power_1"], values["power_2"], 1])[np.digitize(k, EDGES)]
    power = np.asarray(eisenstein_hu_power(PLANCK, k)) * bands * (abs(frequency) < 0.5).all(axis=0)
    correlation = np.fft.ifftn(power * np.sinc(frequency).prod(axis=0) ** 2).real
    cells, selection = np.array(np.nonzero(SELECTION)), SELECTION[SELECTION > 0]
    signal = values["g.b_delta"] ** 2 * correlation[tuple(cells[:, :, None] - cells[:, None, :])]
    noise = np.diag(values["g.P_eps"] / selection + values["g.P_cell"])
    mean = values["g.mean_density"] * GRID.cell_volume * selection
    covariance = np.outer(mean, mean) * (signal + noise) / GRID.cell_volume
    return stats.multivariate_normal.logpdf(COUNTS[SELECTION > 0], mean, covariance)


def log_likelihood(posterior, white, values):
    universe = lss.Universe(posterior.matter.at(values), white)
    terms = posterior.tracers["g"].log_likelihood(universe, own_values("g", values))
    return sum(term.sum() for term in terms)


def test_the_evidence_for_bias_noise_and_band_powers_is_the_dense_one(float64):
    matter = lss.MatterModel(GRID, PLANCK, lss.Linear(), cutoff=np.inf, power_bands=EDGES)
    tracer = lss.MaskedTracer(matter, COUNTS, SELECTION, lss.PowerSeries(1))
    posterior, zero = lss.Posterior(matter, {"g": tracer}), jnp.zeros(matter.packing.dimension)

    @jax.jit
    def log_evidence(values):
        def joint(white):
            return log_likelihood(posterior, white, values) - white @ white / 2

        slope, hessian = jax.grad(joint)(zero), jax.jacrev(jax.grad(joint))(zero)
        gain = -slope @ jnp.linalg.solve(hessian, slope) / 2
        return joint(zero) + gain - jnp.linalg.slogdet(hessian)[1] / 2

    names = ("power_1", "power_2", "g.b_delta", "g.mean_density", "g.P_eps", "g.P_cell")
    rows = [(1, 1, 1, 2e-3, 500, 0), (0.5, 3, 1.7, 1.5e-3, 900, 0), (2, 0.2, 0.6, 3e-3, 200, 4e3)]
    points = [dict(zip(names, map(float, row), strict=True)) for row in rows]
    offsets = [log_evidence(values) - dense_log_evidence(values) for values in points]
    assert np.ptp(offsets) < 1e-6


def test_marginalising_the_bias_is_integrating_over_it(float64):
    """With f_NL and in redshift space, where b_delta also sets the coefficients of other terms."""
    matter = lss.MatterModel(GRID, PLANCK, lss.Linear(), cutoff=np.inf)
    white, b = (
        np.random.default_rng(1).normal(size=matter.packing.dimension),
        np.linspace(-3, 5, 801),
    )
    priors = {"f_NL": 0.0, "g.b_delta": Normal(1, 0.5), "g.mean_density": 2e-3}
    plain, marginal = (
        lss.Posterior(
            matter,
            {"g": lss.MaskedTracer(matter, COUNTS, SELECTION, lss.PowerSeries(1), eft, True)},
            priors,
        )
        for eft in (lss.EFT(), lss.EFT(marginalize=True))
    )
    evaluate = eqx.filter_jit(lambda p, values: log_likelihood(p, white, values))
    offsets = []
    for f_NL, noise in ((0.0, 2e3), (3e3, 4e3)):
        values = plain.space.fixed | {"f_NL": jnp.asarray(f_NL), "g.P_eps": jnp.asarray(noise)}
        logs = np.array([evaluate(plain, values | {"g.b_delta": np.asarray(x)}) for x in b])
        total = np.logaddexp.reduce(logs + stats.norm.logpdf(b, 1, 0.5))
        offsets.append(evaluate(marginal, values) - total)
    assert np.ptp(offsets) < 1e-6


def test_mock_counts_have_the_noise_that_the_likelihood_assumes():
    matter = lss.MatterModel(GRID, PLANCK, lss.Linear(), cutoff=np.inf)
    tracer = lss.MaskedTracer(matter, COUNTS, SELECTION, lss.PowerSeries(1))
    values = {"b_delta": 0.0, "mean_density": 2e-3, "P_eps": 500.0, "P_cell": 0.0}
    draw = jax.vmap(lambda key: tracer.draw(key, lss.Universe(matter, matter.amplitude), values))
    counts = np.asarray(jax.jit(draw)(jax.random.split(jax.random.key(0), 100)))
    mean = 2e-3 * GRID.cell_volume * SELECTION[SELECTION > 0]
    squares = (counts[:, SELECTION > 0] - mean) ** 2 / mean
    assert abs(squares.mean() - 1) < 4 * np.sqrt(2 / squares.size), "P_eps = 1 / n is shot noise"
    assert not counts[:, SELECTION == 0].any()


@pytest.mark.parametrize(
    ("bands", "priors", "message"),
    [
        ([0.1, 0.05], {}, "must rise"),
        ([1e-4, 1e-3, 0.1], {}, "holds no mode"),
        (0, {}, "1 to 64"),
        (3, {"alpha": Uniform(0.5, 2)}, "both set the amplitude"),
    ],
)
def test_bands_that_the_data_cannot_fix_are_refused(bands, priors, message):
    with pytest.raises(InputError, match=message):
        lss.Posterior(lss.MatterModel(GRID, PLANCK, lss.Linear(), power_bands=bands), {}, priors)
