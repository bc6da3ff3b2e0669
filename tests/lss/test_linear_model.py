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
from urfield.stats.sampler import Sampler, evaluate_in

MATTER = lss.MatterModel(
    Grid.for_cutoff(300, 0.1), named_cosmology("planck2018"), lss.Linear(), cutoff=0.1
)
SIGNAL, VOLUME = np.asarray(MATTER.amplitude, float), MATTER.grid.cell_volume
DATA = np.random.default_rng(0).normal(size=SIGNAL.size) * np.sqrt(SIGNAL**2 + 3000 / VOLUME)
TRACER = lss.FieldTracer(MATTER, MATTER.packing.field(DATA), lss.PowerSeries())


def sampler_with_noise(low, high):
    priors = {"alpha": Uniform(0.5, 1.5), "t.P_eps": Uniform(low, high)}
    posterior = lss.Posterior(MATTER, {"t": TRACER}, priors)
    return Sampler(posterior, field_metric(posterior), warmup=100)


# Slices would need some 50,000 draws to cross the wider prior often enough for a test.
SAMPLER, NARROW = sampler_with_noise(1000, 8000), sampler_with_noise(2800, 3200)


def exact_moments(posterior):
    """Of alpha b_delta, P_eps and each mode, from the marginal likelihood d ~ N(0, g^2 + n)."""
    prior = posterior.priors["t.P_eps"]
    powers = np.linspace(prior.low, prior.high, 161)[1::2]
    gain, power = (x.reshape(-1, 1) for x in np.meshgrid(np.linspace(0.5, 1.5, 80), powers))
    g, n = gain * SIGNAL, power / VOLUME
    logs = -np.sum(DATA**2 / (g**2 + n) + np.log(g**2 + n), axis=1) / 2
    means = np.hstack([gain, power, g / (g**2 + n) * DATA])
    squares = means**2 + np.hstack([0 * gain, 0 * power, n / (g**2 + n)])
    mean, square = (
        np.average(m, axis=0, weights=np.exp(logs - logs.max())) for m in (means, squares)
    )
    return mean, square - mean**2


@eqx.filter_jit
def observed(posterior, chain):
    field, parameters = chain.position(posterior)
    return posterior.space.values(parameters), field


def sample(method, draws):
    posterior = getattr(method, "settings", method).target
    chain, rows, steps, shadows = method.start(posterior.start(np.random.default_rng(1))), [], [], 0
    for iteration in range(method.warmup + draws):
        chain, step = method.step((0,), iteration, chain)
        values, field = observed(posterior, chain)
        alpha, bias, power = (float(values[n]) for n in ("alpha", "t.b_delta", "t.P_eps"))
        rows.append(np.r_[alpha, alpha * bias, power, field])
        steps.append(step)
        shadows += shadow_parameters(chain) is not None
    return np.array(rows[method.warmup :]), steps, shadows


def errors(posterior, rows, with_alpha=True):
    """Of means and variances, in standard errors. With flat priors, p(alpha | d) is 1 / alpha."""
    mean, variance = exact_moments(posterior)
    scaled = (rows[:, 1:] - mean) / np.sqrt(variance)
    level = (np.log(rows[:, 0] / 0.5) / np.log(3) - 0.5) * 12**0.5
    scaled = np.column_stack([level, scaled]) if with_alpha else scaled
    columns = [*scaled.T[:60], *(scaled.T[:60] ** 2 - 1), np.mean(scaled[:, 3:] ** 2, axis=1) - 1]
    return np.array([column.mean() / standard_error(column) for column in columns])


@pytest.mark.parametrize(
    ("method", "draws"), [(SAMPLER, 700), (Langevin(SAMPLER), 700), (BlockSampler(NARROW), 1500)],
    ids=["hmc", "langevin", "slice"],
)  # fmt: skip
def test_a_method_finds_the_analytic_posterior(method, draws):
    rows, _, shadows = sample(method, draws)
    # Slices cannot follow the degeneracy of alpha and b_delta to its ends in so few draws.
    sliced = isinstance(method, BlockSampler)
    found = errors((NARROW if sliced else SAMPLER).target, rows, with_alpha=not sliced)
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
    mean, variance = exact_moments(SAMPLER.target)
    assert np.mean((rows[-100:, 1:] - mean) ** 2 / variance) == pytest.approx(1, abs=0.1)


def test_moving_parameters_feel_what_is_learned_only_at_the_end_of_a_window():
    target = SAMPLER.target
    chain, changed = SAMPLER.start(target.start(np.random.default_rng(1))), []
    for iteration in range(SAMPLER.warmup):
        before = chain.tuning.frame.mean
        chain, _ = SAMPLER.step((0,), iteration, chain)
        if not np.array_equal(chain.tuning.frame.mean, before):
            changed.append(iteration)
        again = evaluate_in(
            target, SAMPLER.weight(iteration + 1), chain.tuning.frame, chain.state.position
        )
        np.testing.assert_allclose(again.gradient.field, chain.state.gradient.field, atol=1e-3)
    assert changed[:43] == list(range(43)) and changed[-1] == 85
    assert np.diff(changed[43:]).min() >= 7
