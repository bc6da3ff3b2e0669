"""A survey's counts against the counts that its model draws."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from urfield.report.charts import BLUE, GREY, INK, new_chart
from urfield.runs.predictive import Check

FEWEST_REPLICAS = 8
_LABELS = {
    "distance": "comoving distance [Mpc/$h$]",
    "latitude": "Galactic latitude [degrees]",
    "completeness": "completeness, over the best at that distance",
}
# With fewer galaxies, a bin's ratio is far from Gaussian and would set the scale of the chart.
_FEWEST_GALAXIES = 10


class CheckChart(NamedTuple):
    against: str
    figure: Figure
    worst: tuple[float, float]
    """The data's largest departure, in standard deviations, in the upper and the lower panel."""


def check_chart(against: str, check: Check) -> CheckChart:
    """The data over the mean of the mock counts. Bands are two standard deviations of those."""
    figure, (upper, lower) = new_chart(
        _LABELS[against], "data / new universes", "data / posterior", height=4.2
    )
    full = check.fresh.mean(axis=0) >= min(_FEWEST_GALAXIES, check.fresh.mean(axis=0).max())
    centres, observed = check.centres[full], check.observed[full]
    worst = (
        _panel(upper, centres, observed, check.fresh[:, full], GREY),
        _panel(lower, centres, observed, check.replicated[:, full], BLUE),
    )
    return CheckChart(against, figure, worst)


def _panel(axes: Axes, centres: NDArray, observed: NDArray, drawn: NDArray, colour: str) -> float:
    mean, sd = drawn.mean(axis=0), drawn.std(axis=0, ddof=1)
    mean, sd = (np.where(x > 0, x, 1) for x in (mean, sd))
    axes.fill_between(centres, 1 - 2 * sd / mean, 1 + 2 * sd / mean, color=colour, alpha=0.3, lw=0)
    axes.axhline(1, color=colour, lw=1)
    axes.plot(centres, observed / mean, "o", color=INK, ms=4)
    return float(np.max(np.abs(observed - mean) / sd))
