"""Charts against the multipole."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter
from numpy.typing import NDArray

from urfield.report.charts import BLUE, GREY, INK, ORANGE, new_chart

_POWER = "l(l+1) C$_l$ / 2π [µK²]"


def _ell_chart(label: str, *, log: bool) -> tuple[Figure, Axes]:
    figure, (axes,) = new_chart("multipole l", label, height=2.8)
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.xaxis.set_minor_formatter(NullFormatter())
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    figure.legend(frameon=False, fontsize=8, ncols=3, loc="outside upper center")
    return figure


def error_chart(prior: NDArray, errors: Mapping[str, NDArray]) -> Figure:
    """One shell's error spectra, as shares of its prior power."""
    figure, axes = _ell_chart("error power / prior power", log=True)
    styles: tuple[dict[str, Any], ...] = (
        {"color": BLUE},
        {"color": INK, "ls": "--"},
        {"color": ORANGE, "ls": "", "marker": "."},
    )
    for (label, error), style in zip(errors.items(), styles, strict=False):
        axes.plot(
            np.arange(2, len(prior)), error[2:] / prior[2:], lw=1.2, ms=3, label=label, **style
        )
    axes.axhline(1, color=GREY, lw=0.8, ls=":")
    axes.set_ylim(bottom=0)
    return _with_legend(figure)


def simulation_chart(theory: NDArray, drawn: NDArray, i: int, j: int) -> Figure:
    """The spectrum of fields i and j, from covariances of shape (l, rows, rows)."""
    figure, axes = _ell_chart(_POWER, log=False)
    ell, theory, drawn = np.arange(2, len(theory)), theory[2:], drawn[2:]
    factor, expected = ell * (ell + 1) / (2 * np.pi), theory[:, i, j]
    scatter = np.sqrt((theory[:, i, i] * theory[:, j, j] + expected**2) / (2 * ell + 1))
    low, high = factor * (expected - scatter), factor * (expected + scatter)
    axes.fill_between(ell, low, high, color=GREY, alpha=0.3, lw=0, label="cosmic variance")
    axes.plot(ell, factor * drawn[:, i, j], ".", color=BLUE, ms=3, label="this sky")
    axes.plot(ell, factor * expected, color=INK, lw=1, label="theory")
    return _with_legend(figure)


def posterior_chart(edges: NDArray, draws: NDArray, fiducial: NDArray) -> Figure:
    """Draws of shape (chains, draws, bins)."""
    figure, axes = _ell_chart(_POWER, log=False)
    ell = (edges[:-1] + edges[1:] - 1) / 2
    low, lower, median, higher, high = np.quantile(draws, [0.025, 0.16, 0.5, 0.84, 0.975], (0, 1))
    width = min(3.0, 150 / len(ell))
    axes.vlines(ell, low, high, color=BLUE, alpha=0.3, lw=width, label="95%")
    axes.vlines(ell, lower, higher, color=BLUE, lw=width, label="68%")
    axes.plot(ell, median, "_", color=INK, ms=1.5 * width)
    axes.plot(ell, fiducial, color=ORANGE, lw=1, label="fiducial")
    # The lowest multipoles have long tails, which would flatten all the others.
    span = 1.5 * np.abs([np.quantile(high, 0.9), np.quantile(low, 0.1), *fiducial]).max()
    bottom, top = axes.get_ylim()
    axes.set_ylim(max(bottom, -span) if low.min() < 0 else 0, min(top, span))
    return _with_legend(figure)
