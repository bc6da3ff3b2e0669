import math

import numpy as np
from scipy.signal import lfilter

from urfield.runs.sampler_schema import SamplerConfig
from urfield.runs.stopping import Look, lengths, target_ess
from urfield.stats.diagnostics import estimate, wary_ess


def options(**given):
    return SamplerConfig.model_validate(given)


def test_a_fixed_length_has_no_looks():
    assert target_ess(options(draws=300)) is None
    assert lengths(options(draws=300), 0) == [300]


def test_draws_cap_a_target_and_a_resumed_run_looks_where_an_unbroken_one_would():
    assert lengths(options(draws=150, target_ess=200), 0) == [100, 120, 144, 150]
    assert lengths(options(draws=150, target_ess=200), 101) == [120, 144, 150]


def test_a_run_that_never_converges_ends_but_a_small_target_does_not_cut_it_short():
    assert lengths(options(), 0)[-1] == lengths(options(target_ess=1), 0)[-1] == 5000


def test_the_likely_length_scales_with_the_missing_ess():
    ahead = [120, 144, 173, 208, 250]
    assert Look(100, 75, 100, False).likely_length(ahead) == 208
    assert Look(100, 150, 250, False).likely_length(ahead) == 173
    assert Look(100, 5, 100, False).likely_length(ahead) == 250
    assert Look(100, 250, 100, False).likely_length(ahead) is None
    assert Look(100, math.nan, 100, False).likely_length(ahead) is None


def test_a_short_run_needs_a_margin_that_a_long_one_or_a_high_target_does_not():
    assert not Look(250, 108, 100, True).enough
    assert Look(250, 140, 100, True).enough and Look(2000, 108, 100, True).enough
    assert Look(100, 400, 400, True).enough


def test_a_drift_doubles_the_least_ess_and_one_time_scale_does_not():
    fast, slow = (
        lfilter([math.sqrt(1 - memory**2)], [1, -memory], kicks)
        for memory, kicks in zip(
            (0.7, 0.99), np.random.default_rng(0).normal(size=(2, 2, 20_000)), strict=True
        )
    )
    # The transformation must not matter, and nor must a first lag that is negative.
    steady = fast, np.exp(5 * fast), fast * (-1) ** np.arange(20_000)
    assert all(wary_ess(x, ess := estimate(x).ess) == ess for x in steady)
    ess = estimate(fast + slow / 2).ess
    assert wary_ess(fast + slow / 2, ess) == ess / 2
    assert not Look(2000, 200, 100, True, 2.0).enough and Look(2000, 210, 100, True, 2.0).enough
    assert Look(2000, 400, 400, True, 2.0).enough
