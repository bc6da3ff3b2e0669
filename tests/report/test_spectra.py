import numpy as np

from urfield.report.spectra import power_chart
from urfield.runs.results import ShellPower


def test_draws_from_the_prior_fill_the_band_of_cosmic_variance():
    modes, prior = np.array([6.0, 50.0, 400.0]), np.array([2e4, 8e3, 1e3])
    draws = prior * np.random.default_rng(0).chisquare(modes, (2, 50_000, 3)) / modes
    ratio = power_chart(ShellPower(np.array([0.01, 0.03, 0.1]), prior, modes, draws), prior).axes[1]
    cosmic, posterior = (band.get_paths()[0].vertices for band in ratio.collections)
    np.testing.assert_allclose(posterior, cosmic, rtol=0.03)
    np.testing.assert_allclose(ratio.lines[-1].get_ydata(), 1)
