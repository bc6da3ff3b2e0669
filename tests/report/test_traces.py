import numpy as np
from scipy.signal import lfilter

from urfield.report.traces import probe_chart, trace_chart


def test_the_slowest_probe_is_picked_out_even_beside_a_constant_one():
    probes = np.random.default_rng(0).normal(size=(40, 2, 4000))
    probes[5] = 1
    probes[17] = lfilter([1], [1, -0.8], probes[17])
    slowest = probe_chart(probes).axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(slowest[:4], 0.8 ** np.arange(4), atol=0.04)


def test_warm_up_is_shaded_and_a_far_start_does_not_flatten_the_trace():
    chains = np.random.default_rng(0).normal(size=(2, 100))
    chains[:, 0] = -1e6
    (axes,) = trace_chart(chains, "log density", warmup=30).axes
    (shade,) = axes.patches
    assert 30 <= shade.get_x() + shade.get_width() < 31
    low, high = axes.get_ylim()
    assert -20 < low < chains[:, 1:].min() < chains.max() < high < 20
