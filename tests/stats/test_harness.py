"""Every sampler faces the same three targets, whose moments are known exactly."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urfield.stats import Hastings, sample
from urfield.stats.diagnostics import standard_error

# A sampler is one line: what `sample` takes, its draws, and the bias allowed in each statistic,
# as a share of that statistic's standard deviation. Only an unadjusted sampler may have any.
SAMPLERS = {
    "hmc": ("hmc", 2500, 0),
    "langevin": ("langevin", 2500, 0.03),
    "slice": ("slice", 5000, 0),
    "metropolis": ("metropolis", 15_000, 0),
    "gibbs": ({"a": "slice", ("c", "b"): "metropolis"}, 15_000, 0),
}
LIMIT = 4  # standard errors


# Each target maps to three independent unit normals, and gives the log of that map's Jacobian.
def gaussian(a, b, c):
    x, y, z = (a - 3) / 100, (b + 1) / 0.01, c
    return (x, (y - 0.8 * x) / 0.6, (z + 0.6 * y) / 0.8), 0


def banana(a, b, c):
    return (a, (b - (a**2 - 1) / 2) / 0.7, c), 0


def funnel(a, b, c):
    return (a, b * np.e ** (-a / 2), c * np.e ** (-a / 2)), -a


def draws_from(target, sampler, draws, power=1.0):
    def log_density(values):
        normals, jacobian = target(**values)
        return power * (jacobian - sum(x**2 for x in normals) / 2)

    return sample(log_density, dict.fromkeys("abc", 0.5), sampler=sampler, draws=draws)


def worst_miss(target, found, allowance=0):
    """The largest deviation of a moment or a tail probability, in standard errors."""
    normals, _ = target(**found.parameters)
    statistics = [(x * y, 0) for x, y in zip(normals, np.roll(normals, 1, axis=0), strict=True)]
    for x in normals:
        statistics += [(x, 0), (x**2, 1), (x < -1.644854, 0.05), (x > 1.644854, 0.05)]
    misses = [
        (abs(x.mean() - exact) - allowance * x.std()) / standard_error(x.ravel().astype(float))
        for x, exact in statistics
    ]
    return max(misses)


@pytest.mark.parametrize("target", [gaussian, banana, funnel])
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_finds_the_exact_moments(name, target):
    sampler, draws, allowance = SAMPLERS[name]
    found = draws_from(target, sampler, draws)
    miss, ess = worst_miss(target, found, allowance), min(e.ess for e in found.estimates.values())
    print(
        f"\nharness {name} {target.__name__}: {miss:.1f} standard errors, ESS {ess:.0f}, "
        f"{found.evaluations / ess:.0f} evaluations each"
    )
    assert found.converged
    assert ess > 1500
    assert miss < LIMIT


def test_the_harness_fails_a_distribution_that_is_ten_per_cent_too_wide():
    found = draws_from(banana, "slice", 5000, power=1 / 1.1**2)
    allowance = max(allowance for *_, allowance in SAMPLERS.values())
    print(f"\nharness control: {worst_miss(banana, found, allowance):.1f} standard errors")
    assert found.converged
    assert worst_miss(banana, found, allowance) > LIMIT


@pytest.mark.parametrize("corrected", [True, False])
def test_a_lopsided_proposal_passes_only_with_its_hastings_ratio(corrected):
    def propose(key, x):
        y = 0.8 * x + jax.random.normal(key, x.shape)
        return y, corrected * jnp.sum((y - 0.8 * x) ** 2 - (x - 0.8 * y) ** 2) / 2

    found = draws_from(banana, Hastings(propose), 10_000)
    assert (worst_miss(banana, found) < LIMIT) == corrected
