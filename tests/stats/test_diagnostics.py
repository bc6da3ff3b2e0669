import numpy as np
import pytest
from scipy.signal import lfilter

from urfield.stats.diagnostics import estimate, judge
from urfield.stats.moments import Moments


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def verdict(parameter, probes=None, divergent=None):
    probes = noise(200, *parameter.shape) if probes is None else probes
    divergent = np.zeros(parameter.shape, bool) if divergent is None else divergent
    return judge({"b": parameter}, {"cells": probes}, divergent)


def test_the_ess_of_an_autoregression_is_the_analytic_one():
    chains = lfilter([1], [1, -0.8], noise(4, 20_000))
    assert estimate(chains).ess == pytest.approx(chains.size * 0.2 / 1.8, rel=0.1)


@pytest.mark.parametrize("chains", [1, 4])
def test_independent_draws_have_converged(chains):
    assert verdict(noise(chains, 301)).converged


def changed(index, value):
    chains = noise(4, 300)
    chains[index] = value
    return chains


@pytest.mark.parametrize(
    ("chains", "reason"),
    [
        (np.ones((4, 300)), "constant"),
        (changed(2, 0.1), "constant"),
        (changed(1, np.nan), "Chain 2 holds values that are not finite"),
        (changed(0, noise(300) + 1.5), "R-hat"),
        (noise(1, 300) + np.linspace(0, 3, 300), "R-hat"),
        (noise(2, 30), "ESS"),
        (noise(2, 5), "there are 5"),
        (noise(2, 0), "there are 0"),
    ],
)
def test_a_bad_chain_is_not_converged_and_the_verdict_says_why(chains, reason):
    found = verdict(chains)
    assert not found.converged
    assert reason in " ".join(found.problems)
    assert found.advice


def test_a_chain_that_rejects_everything_is_named():
    probes = noise(200, 4, 300)
    probes[:, 2] = 0.5
    assert verdict(changed(2, 0.1), probes).problems == ("Chain 3 is stuck: it has never moved.",)


@pytest.mark.parametrize(("apart", "converged"), [(2, True), (3, False)])
def test_one_probe_in_a_hundred_may_fail(apart, converged):
    probes = noise(200, 4, 300)
    probes[:apart, 0] += 1.2
    assert verdict(noise(4, 300), probes).converged is converged


def test_no_probe_may_be_far_apart():
    probes = noise(200, 4, 300)
    probes[0, 0] += 50
    assert "none may reach" in verdict(noise(4, 300), probes).problems[0]


def test_divergences_count_against_a_run():
    assert "diverged" in verdict(noise(4, 300), divergent=noise(4, 300) > 2).problems[0]


def test_merged_running_moments_are_those_of_all_the_draws():
    draws = 1e6 + noise(50, 3)
    first = second = Moments.empty((3,))
    for draw in draws[:20]:
        first = first.add(draw)
    for draw in draws[20:]:
        second = second.add(draw)
    np.testing.assert_allclose(first.merge(second).mean, draws.mean(axis=0), rtol=1e-14)
    np.testing.assert_allclose(first.merge(second).sd, draws.std(axis=0, ddof=1), rtol=1e-8)
