"""The EFT model against exact assignment, and its likelihoods against dense linear algebra."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ducc0.nufft import nu2u
from scipy import linalg, stats

from urfield import lss
from urfield.cosmology import Cosmology, eisenstein_hu_power
from urfield.errors import InputError
from urfield.fields import Grid
from urfield.lss.noise_floor import linear_fit, noise_floor
from urfield.stats import hmc
from urfield.stats.metric import Position
from urfield.stats.priors import LogUniform, Normal, Uniform

COSMOLOGY = Cosmology(Omega_m=0.3, Omega_b=0.049, h=0.7, n_s=0.967, sigma8=0.85)
TRUTH = {"b_delta": 0.87, "b_sigma2": -0.2, "b_trM2": -0.2, "b_laplacian": 0.2}
NOISE = {"P_eps": 2743.0, "sigma_eps2": 0.0, "b_eps_delta": 0.0}


def model(box, cutoff, gravity):
    return lss.MatterModel(Grid.for_cutoff(box, cutoff), COSMOLOGY, gravity, cutoff=cutoff)


def exact_field(matter, white):
    """The 2LPT tracer field by NumPy's FFT on a lattice of 3 N, and ducc0's NUFFT."""
    n, box = matter.grid.shape[0], matter.grid.box[0]
    k = np.array(np.meshgrid(*[np.fft.fftfreq(3 * n, box / (6 * np.pi * n))] * 3, indexing="ij"))
    squared, small = np.sum(k**2, axis=0), np.ix_(*[np.fft.fftfreq(n, 1 / n).astype(int)] * 3)
    inverse, delta = np.divide(1, squared, out=0 * squared, where=squared > 0), 0j * squared
    delta[small] = 27 * np.fft.fftn(np.asarray(matter.linear_overdensity(white), float))
    tensor = np.fft.ifftn(k[:, None] * k * inverse * delta, axes=(2, 3, 4)).real
    sigma2, trace2 = np.trace(tensor) ** 2, np.sum(tensor**2, axis=(0, 1))
    source = delta - float(matter.growth.d2) * np.fft.fftn(sigma2 - trace2) / 2
    moved = np.fft.ifftn(1j * k * inverse * source, axes=(1, 2, 3)).real / box
    angles = 2 * np.pi * (moved + np.indices(squared.shape) / (3 * n)).reshape(3, -1).T
    weight = TRUTH["b_sigma2"] * sigma2 + TRUTH["b_trM2"] * trace2
    matter_modes, carried = (
        nu2u(
            points=w.ravel() + 0j, coord=angles.copy(), forward=True, epsilon=1e-7,
            out=np.zeros((n, n, n), complex), fft_order=True,
        )
        for w in (1 + 0 * weight, weight - weight.mean())
    )  # fmt: skip
    modes = (TRUTH["b_delta"] - TRUTH["b_laplacian"] * squared[small]) * matter_modes + carried
    return (
        np.fft.ifftn(modes * (squared[small] > 0) * (squared[small] < matter.cutoff**2)).real / 27
    )


def field_error(box, cutoff, gravity, seed=0):
    matter = model(box, cutoff, gravity)
    white = jnp.asarray(np.random.default_rng(seed).normal(size=matter.packing.dimension))
    found = eqx.filter_jit(
        lambda m, w: m.packing.field(lss.Lagrangian().overdensity(lss.Universe(m, w), TRUTH))
    )(matter, white)
    exact = exact_field(matter, white)
    return np.std(found - exact) / np.std(exact)


@pytest.mark.parametrize(
    ("cutoff", "options", "limit"),
    [(0.1, {}, 0.01), (0.2, {}, 0.02), (0.1, {"particles": 2}, 0.007)],
)
def test_the_field_is_close_to_exact_assignment(cutoff, options, limit):
    error = field_error(100 / cutoff, cutoff, lss.LPT(**options))
    print(f"\nerror of the tracer field at a cutoff of {cutoff} with {options}: {error:.2%}")
    assert error < limit


class Small:
    """A dense description of the noise of a few dozen modes, and a model of them."""

    def __init__(self, likelihood, priors):
        self.matter, random = model(190, 0.1, lss.LPT()), np.random.default_rng(0)
        packing = self.matter.packing
        self.white = jnp.asarray(random.normal(size=packing.dimension))
        data = random.normal(size=self.matter.grid.shape) * 0.5
        self.tracer = lss.FieldTracer(self.matter, data, lss.Lagrangian(), likelihood, 0.09).given(
            priors
        )
        self.used = packing.wavenumber() < 0.09
        self.k = packing.wavenumber()[self.used]
        self.data = np.asarray(packing.from_field(data))[self.used]
        operators = jax.jit(lambda: lss.Lagrangian().operators(self.universe()))()
        self.operators = np.array([operators[name] for name in TRUTH])[:, self.used].T
        self.basis = np.asarray(jax.vmap(packing.field)(jnp.eye(packing.dimension)[self.used]))
        self.delta = np.asarray(packing.field(operators["b_delta"]))

    def universe(self):
        return lss.Universe(self.matter, self.white)

    def covariance(self, noise):
        coupling = np.einsum("axyz,xyz,bxyz->ab", self.basis, self.delta, self.basis)
        sd = np.sqrt(
            noise["P_eps"] * (1 + noise["sigma_eps2"] * self.k**2) / self.matter.grid.cell_volume
        )
        return np.outer(sd, sd) * linalg.expm(noise["b_eps_delta"] * coupling)

    def differences(self, cases, dense):
        ours = jax.jit(lambda v: sum(map(jnp.sum, self.tracer.log_likelihood(self.universe(), v))))
        return np.diff([ours(v) for v in cases]), np.diff([dense(v) for v in cases])


NOISES = [
    NOISE,
    {"P_eps": 9000.0, "sigma_eps2": 30.0, "b_eps_delta": 0.0},
    {"P_eps": 5000.0, "sigma_eps2": -20.0, "b_eps_delta": 1.5},
]


def test_the_likelihood_is_a_normalised_gaussian_for_any_noise(float64):
    small = Small(lss.EFT(), {"b_eps_delta": Uniform(-2, 2)})
    mean = small.operators @ list(TRUTH.values())
    found, expected = small.differences(
        [TRUTH | noise for noise in NOISES],
        lambda v: stats.multivariate_normal(mean, small.covariance(v)).logpdf(small.data),
    )
    np.testing.assert_allclose(found, expected, rtol=1e-8)
    draw = jax.vmap(lambda key: small.tracer.draw(key, small.universe(), TRUTH | NOISES[2]))
    drawn = np.asarray(jax.jit(draw)(jax.random.split(jax.random.key(0), 400)))
    scatter = np.corrcoef(np.log(drawn.var(axis=0)).ravel(), small.delta.ravel())[0, 1]
    assert scatter > 0.8, "the noise of a mock is louder where the matter is denser"


def test_the_marginalised_likelihood_and_its_draws_are_those_of_the_joint_gaussian(float64):
    priors = {"b_sigma2": Normal(0.3, 0.5), "b_laplacian": 0.2, "b_eps_delta": Uniform(-2, 2)}
    small = Small(lss.EFT(marginalize=True), priors)
    centre, sd = np.array([0.01, 0.3, 0, 0.2]), np.array([10, 0.5, 25, 0])
    spread, mean = small.operators * sd, small.operators @ centre
    cases = [noise | {"b_laplacian": 0.2} for noise in NOISES]
    found, expected = small.differences(
        cases,
        lambda v: stats.multivariate_normal(mean, small.covariance(v) + spread @ spread.T).logpdf(
            small.data
        ),
    )
    np.testing.assert_allclose(found, expected, rtol=1e-8)

    draw = jax.vmap(lambda key: small.tracer.draw_marginalised(key, small.universe(), cases[2]))
    drawn = jax.jit(draw)(jax.random.split(jax.random.key(0), 4000))
    gain = (sd[:, None] * spread.T) @ np.linalg.inv(small.covariance(cases[2]) + spread @ spread.T)
    covariance = (np.diag(sd**2) - gain @ spread * sd)[:3, :3]
    errors = (
        np.array([drawn[name] for name in list(TRUTH)[:3]]).T
        - (centre + gain @ (small.data - mean))[:3]
    )
    unit = np.linalg.solve(np.linalg.cholesky(covariance), errors.T)
    assert np.abs(unit.mean(axis=1)).max() < 4 / np.sqrt(4000)
    assert np.abs(np.cov(unit) - np.eye(3)).max() < 4 * np.sqrt(2 / 4000)


def test_gradients_match_finite_differences(float64):
    matter, random = model(190, 0.1, lss.LPT(3)), np.random.default_rng(0)
    data = random.normal(size=matter.grid.shape) * 0.5
    tracers = {
        "a": lss.FieldTracer(matter, data, lss.Lagrangian(3), lss.EFT(marginalize=True)),
        "b": lss.FieldTracer(matter, data, lss.Eulerian(2), kmax=0.08),
    }
    priors = {
        "sigma8": Uniform(0.5, 1.2),
        "Omega_m": Normal(0.3, 0.05),
        "h": LogUniform(0.5, 0.9),
        "n_s": Uniform(0.8, 1.1),
        "b.sigma_eps2": Normal(0, 20),
        "b.b_eps_delta": Normal(0, 1),
    }
    posterior = lss.Posterior(matter, tracers, priors)
    evaluate = jax.jit(lambda position: hmc.evaluate(posterior.log_density, position))
    field, parameters = posterior.start(random)
    position = Position(field, parameters + 0.01)
    gradient = evaluate(position).gradient
    directions = [Position(random.normal(size=field.size), 0 * parameters)]
    for direction in directions + [Position(0 * field, row) for row in np.eye(parameters.size)]:
        after, before = (evaluate(hmc.advance(position, h, direction)) for h in (1e-6, -1e-6))
        slope = float(np.sum(after.log_density - before.log_density)) / 2e-6
        assert sum(map(np.vdot, gradient, direction, strict=True)) == pytest.approx(
            slope, rel=1e-6, abs=1e-6
        )


def test_a_sampled_cosmology_gives_the_model_built_at_that_cosmology():
    changes = {"Omega_m": 0.36, "h": 0.65, "n_s": 0.93, "sigma8": 0.7}
    grid, other = Grid.for_cutoff(1000, 0.2), Cosmology(Omega_b=0.049, **changes)
    start, expected = (
        lss.MatterModel(grid, c, lss.LPT(), 1.0, cutoff=0.2) for c in (COSMOLOGY, other)
    )
    found = eqx.filter_jit(lss.MatterModel.at)(start, jax.tree.map(jnp.asarray, changes))
    np.testing.assert_allclose(found.amplitude, expected.amplitude, rtol=2e-4)
    np.testing.assert_allclose(found.growth, expected.growth, rtol=1e-4)


def test_the_floor_on_the_noise_is_physical_and_below_the_truth():
    floors = []
    for box, cutoff in ((1000, 0.1), (1000, 0.2), (2000, 0.1)):
        k = Grid.for_cutoff(box, cutoff).wavenumber().ravel()[1:]
        linear = np.asarray(eisenstein_hu_power(COSMOLOGY, k), float)
        fit = linear_fit(k, 4 * linear + 3000, linear)
        assert (fit.bias, fit.noise) == pytest.approx((2, 3000))
        assert noise_floor(fit, 1 / 3000) == pytest.approx(2400)
        floors.append(noise_floor(fit, None))
    assert floors[0] == pytest.approx(floors[1], rel=0.02)
    assert 200 < floors[0] < floors[2] < 1500


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"alpha": Uniform(0.5, 1.5), "sigma8": Uniform(0.5, 1)}, "only one"),
        ({"t.b_delta": Uniform(0, 3)}, "normal prior on 'b_delta'"),
        ({"t.sigma_eps2": -500.0}, "cannot be below"),
    ],
)
def test_priors_that_cannot_work_are_refused(priors, message):
    matter = model(190, 0.1, lss.Linear())
    tracer = lss.FieldTracer(matter, np.zeros(matter.grid.shape), lss.PowerSeries(), lss.EFT(True))
    with pytest.raises(InputError, match=message):
        lss.Posterior(matter, {"t": tracer}, priors)
