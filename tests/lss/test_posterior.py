"""Gradients against finite differences, and the sampler against dense linear algebra."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urfield import lss
from urfield.cosmology import eisenstein_hu_power, named_cosmology
from urfield.fields import Grid
from urfield.lss.preconditioner import WaveletMetric
from urfield.stats import hmc
from urfield.stats.diagnostics import standard_error
from urfield.stats.metric import Position
from urfield.stats.priors import Normal, Uniform
from urfield.stats.sampler import Sampler

PLANCK = named_cosmology("planck2018")
GRID = Grid((6, 8, 5), (90.0, 120.0, 75.0), (-40.0, -60.0, -30.0))
RADIUS = np.sqrt(sum(x**2 for x in GRID.coordinates()))
SELECTION = np.exp(-RADIUS / 30) * (RADIUS < 55) * (GRID.coordinates()[2] != 0)


@pytest.mark.parametrize("redshift_space", [False, True])
@pytest.mark.parametrize(
    "gravity",
    [
        lss.Linear(),
        lss.LPT(order=1, kernel="cic"),
        lss.LPT(),
        lss.LPT(kernel="cubic", particles=1.5),
    ],
    ids=["linear", "1lpt", "2lpt", "2lpt-fine"],
)
def test_every_gradient_matches_finite_differences(float64, gravity, redshift_space):
    random = np.random.default_rng(0)
    tracers = {
        f"{type(bias).__name__} {type(likelihood).__name__}": lss.Tracer(
            GRID, random.poisson(20 * SELECTION), SELECTION, bias, likelihood, redshift_space
        )
        for bias in (lss.LinearBias(), lss.PowerLawBias())
        for likelihood in (lss.Poisson(), lss.NegativeBinomial(), lss.Gaussian())
    }
    priors = {"alpha": Normal(1, 0.2), "LinearBias Poisson.b_delta": Normal(1, 2)}
    posterior = lss.Posterior(lss.MatterModel(GRID, PLANCK, gravity), tracers, priors)
    evaluate = eqx.filter_jit(lambda position: hmc.evaluate(posterior.log_density, position))
    position = posterior.start(random)
    gradient = evaluate(position).gradient
    field, parameters = (np.zeros(part.size) for part in position)
    directions = [Position(random.normal(size=field.size), parameters) for _ in range(3)]
    directions += [Position(field, row) for row in np.eye(parameters.size)]
    for direction in directions:
        after, before = (
            evaluate(Position(*(x + h * d for x, d in zip(position, direction, strict=True))))
            for h in (1e-6, -1e-6)
        )
        slope = float(np.sum(after.log_density - before.log_density)) / 2e-6
        assert sum(map(np.vdot, gradient, direction, strict=True)) == pytest.approx(
            slope, rel=1e-6, abs=1e-6
        )


class MaskedLinearProblem:
    """Solved in real space with NumPy alone: the bias on a grid, and the field exactly."""

    density, bias = 0.01, Uniform(0.3, 3.0)

    def __init__(self):
        axes = [np.fft.fftfreq(n) for n in GRID.shape]
        frequency = np.array(np.meshgrid(*axes, indexing="ij"))
        k = np.linalg.norm(2 * np.pi * frequency / GRID.cell.reshape(3, 1, 1, 1), axis=0)
        power = np.asarray(eisenstein_hu_power(PLANCK, k), float) * (abs(frequency) < 0.5).all(
            axis=0
        )
        correlation = np.fft.ifftn(power).real / GRID.cell_volume
        cells = np.indices(GRID.shape).reshape(3, -1)
        self.prior = correlation[tuple(cells[:, :, None] - cells[:, None, :])]
        random = np.random.default_rng(1)
        truth = random.multivariate_normal(np.zeros(GRID.size), self.prior, method="eigh")
        self.uniform = self.density * GRID.cell_volume * SELECTION.ravel()
        self.counts = random.normal(self.uniform * (1 + 1.2 * truth), np.sqrt(self.uniform))

    def exact_moments(self):
        """The mean, variance and kurtosis of the bias, and of the linear field in every cell."""
        seen = self.uniform > 0
        data = self.counts[seen] / self.uniform[seen] - 1
        logs, means, spreads = [], [], []
        for b in np.linspace(self.bias.low, self.bias.high, 200):
            covariance = b**2 * self.prior[np.ix_(seen, seen)] + np.diag(1 / self.uniform[seen])
            gain = np.linalg.solve(covariance, b * self.prior[seen]).T
            logs.append(
                -(data @ np.linalg.solve(covariance, data) + np.linalg.slogdet(covariance)[1]) / 2
            )
            means.append(np.r_[b, gain @ data])
            spreads.append(np.r_[0, np.diag(self.prior - b * gain @ self.prior[seen])])
        weights = np.exp(logs - np.max(logs))
        mean = np.average(means, axis=0, weights=weights)
        d2, v = (means - mean) ** 2, np.array(spreads)
        variance, fourth = (
            np.average(m, axis=0, weights=weights) for m in (d2 + v, d2**2 + 6 * d2 * v + 3 * v**2)
        )
        return mean, variance, fourth / variance**2

    def errors_of_sampler(self, draws=1200):
        """The errors of the chain's means and variances, in Monte Carlo standard errors."""
        matter = lss.MatterModel(GRID, PLANCK, lss.Linear())
        counts = self.counts.reshape(GRID.shape)
        tracer = lss.Tracer(GRID, counts, SELECTION, lss.LinearBias(), lss.Gaussian())
        priors = {"g.mean_density": self.density, "g.noise": 1.0, "g.b_delta": self.bias}
        posterior = lss.Posterior(matter, {"g": tracer}, priors)
        sampler = Sampler(posterior, WaveletMetric(matter.packing))
        chain, positions = sampler.start(posterior.start(np.random.default_rng(2))), []
        leave = eqx.filter_jit(type(chain).position)
        for iteration in range(sampler.warmup + draws):
            chain, _ = sampler.step((3,), iteration, chain)
            positions.append(jax.device_get(leave(chain, posterior)))
        white, free = (
            jnp.asarray(np.array(p)) for p in zip(*positions[sampler.warmup :], strict=True)
        )
        fields = jax.vmap(matter.linear_overdensity)(white).reshape(draws, -1)
        samples = np.column_stack([self.bias.constrain(free), fields])
        mean, variance, kurtosis = self.exact_moments()
        scaled = (samples - mean) ** 2 / variance - 1
        # The last is the variance of all cells together, which shows a small common error.
        residuals = np.column_stack([samples - mean, scaled, scaled[:, 1:].mean(axis=1)])
        errors = np.array([column.mean() / standard_error(column) for column in residuals.T])
        # A chain that happens to miss a tail also finds too little scatter in its squares.
        errors[len(mean) : -1] *= scaled.std(axis=0) / np.sqrt(kurtosis - 1)
        return errors


def passes(errors):
    # Of 483 standard normal errors, one exceeds 4.5 once in 300 runs.
    each = np.abs(errors).max() < 4.5 and np.sqrt(np.mean(errors**2)) < 1.3
    return each and abs(errors[-1]) < 3.3


def test_the_sampler_matches_the_dense_solution_behind_a_mask():
    assert passes(MaskedLinearProblem().errors_of_sampler())


def test_a_sampler_that_misjudges_the_energy_fails_the_same_test(monkeypatch):
    """It weighs the kinetic energy 3% too little, which leaves it stable and plausible."""
    kinetic = hmc.kinetic
    monkeypatch.setattr(hmc, "kinetic", lambda momentum: 0.97 * kinetic(momentum))
    jax.clear_caches()
    try:
        errors = MaskedLinearProblem().errors_of_sampler()
    finally:
        jax.clear_caches()
    assert np.isfinite(errors).all()
    assert not passes(errors)


def test_the_metric_slows_the_field_only_where_there_are_data():
    grid = Grid(25, 300.0)
    selection = np.zeros(grid.shape)
    selection[:8] = 1
    matter = lss.MatterModel(grid, PLANCK, lss.Linear())
    metric, random = WaveletMetric(matter.packing), np.random.default_rng(0)
    # A gradient of unit variance outside the data, and 100 inside.
    gradient = matter.packing.from_field(random.normal(size=grid.shape) * (1 + 9 * selection))
    finest = metric.adapted(metric.measure(gradient)).speeds[0]
    assert np.median(finest[14:18]) / np.median(finest[2:6]) == pytest.approx(10, rel=0.15)
