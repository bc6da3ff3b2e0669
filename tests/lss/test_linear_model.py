"""Every method against the analytic posterior of the linear EFT model."""

import equinox as eqx
import numpy as np
import pytest

from urfield import lss
from urfield.cosmology import named_cosmology
from urfield.fields import Grid
from urfield.lss.preconditioner import field_metric
from urfield.stats.blocks import BlockSampler
from urfield.stats.diagnostics import standard_error
from urfield.stats.langevin import Langevin, shadow_parameters
from urfield.stats.priors import Uniform
from urfield.stats.sampler import Sampler

MATTER = lss.MatterModel(
    Grid.for_cutoff(300, 0.1), named_cosmology("planck2018"), lss.Linear(), cutoff=0.1
)
SIGNAL, VOLUME = np.asarray(MATTER.amplitude, float), MATTER.grid.cell_volume
DATA = np.random.default_rng(0).normal(size=SIGNAL.size) * np.sqrt(SIGNAL**2 + 3000 / VOLUME)
PRIORS = {"alpha": Uniform(0.5, 1.5), "t.P_eps": Uniform(1000, 8000)}
TRACER = lss.FieldTracer(MATTER, MATTER.packing.field(DATA), lss.PowerSeries())
POSTERIOR = lss.Posterior(MATTER, {"t": TRACER}, PRIORS)
SAMPLER = Sampler(POSTERIOR, field_metric(POSTERIOR), warmup=100)


def exact_moments():
    """Of alpha b_delta, P_eps and each mode, from the marginal likelihood d ~ N(0, g^2 + n)."""
    gain, power = (
        x.reshape(-1, 1)
        for x in np.meshgrid(np.linspace(0.5, 1.5, 80), np.linspace(1044, 7956, 80))
    )
    g, n = gain * SIGNAL, power / VOLUME
    logs = -np.sum(DATA**2 / (g**2 + n) + np.log(g**2 + n), axis=1) / 2
    means = np.hstack([gain, power, g / (g**2 + n) * DATA])
    squares = means**2 + np.hstack([0 * gain, 0 * power, n / (g**2 + n)])
    mean, square = (
        np.average(m, axis=0, weights=np.exp(logs - logs.max())) for m in (means, squares)
    )
    return mean, square - mean**2


@eqx.filter_jit
def observed(chain):
    field, parameters = chain.position(POSTERIOR)
    return POSTERIOR.space.values(parameters), field


def sample(method, draws):
    chain, rows, steps, shadows = method.start(POSTERIOR.start(np.random.default_rng(1))), [], [], 0
    for iteration in range(method.warmup + draws):
        chain, step = method.step((0,), iteration, chain)
        values, field = observed(chain)
        alpha, bias, power = (float(values[n]) for n in ("alpha", "t.b_delta", "t.P_eps"))
        rows.append(np.r_[alpha, alpha * bias, power, field])
        steps.append(step)
        shadows += shadow_parameters(chain) is not None
    return np.array(rows[method.warmup :]), steps, shadows


def errors(rows, with_alpha=True):
    """Of means and variances, in standard errors. With flat priors, p(alpha | d) is 1 / alpha."""
    mean, variance = exact_moments()
    scaled = (rows[:, 1:] - mean) / np.sqrt(variance)
    level = (np.log(rows[:, 0] / 0.5) / np.log(3) - 0.5) * 12**0.5
    scaled = np.column_stack([level, scaled]) if with_alpha else scaled
    columns = [*scaled.T[:60], *(scaled.T[:60] ** 2 - 1), np.mean(scaled[:, 3:] ** 2, axis=1) - 1]
    return np.array([column.mean() / standard_error(column) for column in columns])


@pytest.mark.parametrize(
    ("method", "draws"), [(SAMPLER, 700), (Langevin(SAMPLER), 700), (BlockSampler(SAMPLER), 2500)],
    ids=["hmc", "langevin", "slice"],
)  # fmt: skip
def test_a_method_finds_the_analytic_posterior(method, draws):
    rows, _, shadows = sample(method, draws)
    # Slices cannot follow the degeneracy of alpha and b_delta to its ends in so few draws.
    found = errors(rows, with_alpha=not isinstance(method, BlockSampler))
    assert np.abs(found).max() < 4.2 and np.sqrt(np.mean(found**2)) < 1.3
    assert shadows == (40 if isinstance(method, Langevin) else 0)


def test_langevin_recovers_from_a_step_that_is_far_too_long():
    class Reckless(Langevin):
        def step(self, seed, iteration, chain):
            size = chain.tuning.step_size * (50 if iteration == 95 else 1)
            tuning = chain.tuning._replace(step_size=size)
            return super().step(seed, iteration, chain._replace(tuning=tuning))

    rows, steps, _ = sample(Reckless(SAMPLER), 150)
    assert steps[95].divergent and np.isfinite(rows).all()
    assert sum(step.divergent for step in steps[-100:]) <= 3
    mean, variance = exact_moments()
    assert np.mean((rows[-100:, 1:] - mean) ** 2 / variance) == pytest.approx(1, abs=0.1)
