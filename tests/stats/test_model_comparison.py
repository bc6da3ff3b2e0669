import math

import numpy as np
import pytest
from scipy import signal, stats

from urfield.errors import InputError
from urfield.stats import (
    BayesFactor,
    Gaussian,
    LogUniform,
    Normal,
    Uniform,
    WeightedDraws,
    bayes_factor,
    evidence,
    reweight,
    sample,
    savage_dickey,
)

WIDE = Uniform(-50, 50)


def correlated(seed, size, correlation=0.8):
    noise = np.random.default_rng(seed).normal(size=size + 100) * math.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)[100:]


def test_both_routes_give_the_analytic_bayes_factor_of_a_line_over_a_constant():
    x = np.linspace(0, 1, 12)
    y = 0.3 + 0.8 * x + 0.5 * np.random.default_rng(0).normal(size=x.size)
    priors = {"offset": Normal(0, 1), "slope": Normal(0, 2)}

    def log_likelihood(p):
        return -(((y - p["offset"] - p["slope"] * x) / 0.5) ** 2).sum() / 2

    flat = 0.25 * np.eye(x.size) + 1
    line, constant = (Gaussian(0, c).log_density(y) for c in (flat + 4 * np.outer(x, x), flat))
    ratio = savage_dickey(
        sample(log_likelihood, priors=priors).parameters["slope"], priors["slope"], 0
    )
    larger = evidence(log_likelihood, priors, live_points=200)
    nested = bayes_factor(larger, evidence(log_likelihood, priors | {"slope": 0}, live_points=200))
    print(f"\nexact {line - constant:.3f}\n{ratio}\n{nested}")
    for found, most in (ratio, 0.1), (nested, 0.25):
        assert found.error < most
        assert found.log == pytest.approx(line - constant, abs=3 * found.error)
    normalisation = -x.size * math.log(0.5 * math.sqrt(2 * math.pi))
    assert larger.log + normalisation == pytest.approx(line, abs=3 * larger.error)


def test_the_error_bar_allows_for_autocorrelation_and_for_weights_of_either_kind():
    pulls, exact = [], math.log(0.01) - stats.norm.logpdf(1)
    for seed in range(20):
        x = correlated(seed, 3000)
        repeats = np.random.default_rng(seed).geometric(0.25, x.size)
        importance = np.exp(-((1.5 * x) ** 2) / 2 + x**2 / 2)
        for draws in WeightedDraws(x, repeats), WeightedDraws(1.5 * x, importance):
            found = savage_dickey(draws, WIDE, 1)
            pulls.append((found.log - exact) / found.error)
    # The rms of 40 unit normals has a standard error of 0.11.
    assert np.sqrt(np.mean(np.square(pulls))) == pytest.approx(1, abs=0.34)


def test_the_ess_is_that_of_the_chain_however_it_is_written_down():
    x = correlated(0, 40_000)
    assert WeightedDraws(x).ess == pytest.approx(x.size * 0.2 / 1.8, rel=0.15)
    tiny, repeated = WeightedDraws(1e-20 * x, np.full(x.size, 7)), WeightedDraws(np.repeat(x, 3))
    assert [tiny.ess, repeated.ess] == pytest.approx([WeightedDraws(x).ess] * 2, rel=0.05)


def test_a_value_at_the_priors_edge_gets_a_number():
    found = savage_dickey(abs(correlated(0, 10_000)), Uniform(0, 10), 0)
    assert found.log == pytest.approx(math.log(0.1 / stats.halfnorm.pdf(0)), abs=3 * found.error)


def test_a_value_beyond_the_draws_or_in_a_gap_gets_a_bound_that_holds():
    x = correlated(0, 10_000)
    for at in x.max() + 0.01, -6, 30:
        found = savage_dickey(x, WIDE, at)
        assert (found.log, found.error) == (None, None)
        assert found.lower_bound < math.log(0.01) - stats.norm.logpdf(at)
    assert savage_dickey(x, WIDE, 30).strength == "moderate"
    assert savage_dickey(abs(x), WIDE, -0.01).log is None
    assert savage_dickey(x + 0.2 * np.sign(x), WIDE, 0).log is None


@pytest.mark.parametrize(
    ("draws", "prior", "at", "message"),
    [
        (correlated(0, 999), WIDE, 60, "outside its prior"),
        (correlated(0, 999), WIDE, math.nan, "outside its prior"),
        (correlated(0, 999), Uniform(0, 1), 0.5, "their prior was not"),
        (correlated(0, 200, 0.99), WIDE, 0, "Sample for longer"),
        (np.ones(99), WIDE, 1, "never moves"),
        (np.full(99, np.nan), WIDE, 1, "finite"),
    ],
)
def test_what_cannot_give_a_bayes_factor_is_refused(draws, prior, at, message):
    with pytest.raises(InputError, match=message):
        savage_dickey(draws, prior, at)


@pytest.mark.parametrize("prior", [Uniform(1, 3), LogUniform(1, 30), Normal(1, 2), Normal(1, 2, 0)])
def test_a_priors_distribution_is_the_one_that_is_sampled(prior):
    values = prior.distribution().ppf([0.1, 0.5, 0.9])
    free = np.array([[prior.unconstrain(x + h) for x in values] for h in (-1e-5, 0, 1e-5)])
    sampled = np.asarray(prior.log_density(free[1])) + np.log(free[2] - free[0])
    assert np.ptp(sampled - prior.distribution().logpdf(values)) < 1e-5


def test_reweighting_gives_the_new_posterior_and_the_ess_that_is_left():
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    found = reweight({"x": x, "y": x + noise}, {"x": WIDE}, {"x": Normal(1, 1)})
    for draws in found.values():
        assert draws.mean == pytest.approx(0.5, abs=4 * draws.error(draws.values))
    kish = math.sqrt(3) / 2 * math.exp(-1 / 6)
    assert 0.5 * kish < found["x"].ess / x.size < 1.02 * kish


def test_a_prior_is_widened_only_where_the_draws_keep_clear_of_its_edge():
    draws, old = {"x": abs(correlated(0, 5000))}, {"x": Uniform(0, 10)}
    assert reweight(draws, old, {"x": Uniform(0, 99)})["x"].mean == pytest.approx(draws["x"].mean())
    with pytest.raises(InputError, match="edge at 0"):
        reweight(draws, old, {"x": Uniform(-1, 10)})
    with pytest.raises(InputError, match="No draw"):
        reweight(draws, old, {"x": Uniform(8, 10)})


def test_odds_and_the_jeffreys_scale():
    scale = [BayesFactor("a", "b", log, 0.1) for log in (0.9, -1.1, 2.6, -5.1)]
    assert [b.strength for b in scale] == ["inconclusive", "weak", "moderate", "strong"]
    assert [b.favoured for b in scale] == [None, "b", "a", "b"]
    assert BayesFactor("a", "b", math.log(6), 0.1).probability(0.5) == pytest.approx(0.75)
    assert BayesFactor("a", "b", lower_bound=-3).favoured is None


def test_nested_sampling_refuses_many_parameters_and_nan():
    with pytest.raises(InputError, match="at most 30"):
        evidence(lambda p: 0, {f"x{i}": WIDE for i in range(31)})
    with pytest.raises(InputError, match="is nan at"):
        evidence(lambda p: math.nan, {"x": WIDE})
