"""How the chains move: traces and autocorrelations."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from urfield.report.charts import BLUE, GREY, INK, ORANGE, new_chart
from urfield.stats.diagnostics import FEWEST_DRAWS, Chains, autocorrelation

CHAIN_COLOURS = (BLUE, ORANGE, "#2a9d6f", "#a450a8", "#c9a100", "#3bb0d0", "#c23a52", "#6b5b45")
_PROBES_SHOWN = 12
_LONGEST_LAG = 200


def trace_chart(chains: Chains, label: str, warmup: int = 0, truth: float | None = None) -> Figure:
    """Chains of shape (chains, iterations), whose first `warmup` iterations are shaded."""
    figure, (axes,) = new_chart("iteration" if warmup else "draw", label)
    draw_trace(axes, chains, warmup, truth)
    return figure


def draw_trace(axes: Axes, chains: Chains, warmup: int = 0, truth: float | None = None) -> None:
    length = chains.shape[1]
    for number, chain in enumerate(chains):
        axes.plot(
            np.arange(1, length + 1),
            chain,
            color=CHAIN_COLOURS[number % len(CHAIN_COLOURS)],
            lw=0.7,
            alpha=0.85,
            marker="." if length < FEWEST_DRAWS else "",
        )
    if truth is not None:
        axes.axhline(truth, color=INK, lw=1, ls="--")
    if warmup:
        axes.axvspan(0, warmup + 0.5, color=GREY, alpha=0.18, lw=0)
        # The start can lie so far off that a drift after warm-up would be too small to see.
        settled = chains[:, min(warmup, length) // 2 :]
        settled = settled[np.isfinite(settled)]
        if settled.size and (span := np.ptp(settled)):
            low, high = axes.get_ylim()
            least, most = float(settled.min() - span), float(settled.max() + span)
            axes.set_ylim(max(low, least), min(high, most))
    axes.set_xlim(0, max(length, warmup) + 1)
    _whole_numbers(axes)


def autocorrelation_chart(chains: Chains) -> Figure:
    """One curve for each chain of one quantity."""
    figure, axes, lags = _lag_chart(chains)
    for number, curve in enumerate(autocorrelation(chains)):
        axes.plot(curve[:lags], color=CHAIN_COLOURS[number % len(CHAIN_COLOURS)], lw=1.2)
    return figure


def probe_chart(probes: Chains) -> Figure:
    """A few of a group of shape (probes, chains, draws), each averaged over the chains."""
    figure, axes, lags = _lag_chart(probes)
    curves = autocorrelation(probes).mean(axis=1)[:, :lags]
    chosen = np.unique(np.linspace(0, len(curves) - 1, _PROBES_SHOWN).astype(int))
    spread = axes.plot(curves[chosen].T, color=GREY, lw=0.8, alpha=0.7)
    # Past its first zero a curve is noise. A probe that is constant in some chain has no curve.
    memory = curves.sum(axis=1, where=np.logical_and.accumulate(curves > 0, axis=1))
    slowest = axes.plot(curves[memory.argmax()], color=INK, lw=1.5)
    labels = [f"{chosen.size} of the {len(curves)}", "the slowest"]
    axes.legend([spread[0], *slowest], labels, frameon=False, fontsize=9, loc="upper right")
    return figure


def probe_charts(probes: Mapping[str, Chains]) -> dict[str, Figure]:
    """A chart for each group, under a caption."""
    captions = {
        "modes": "Modes of the white noise",
        "initial cells": "Initial density in observed cells",
        "final cells": "Final density in observed cells",
        "power": "Initial power in shells",
    }
    return {captions.get(group, group): probe_chart(chains) for group, chains in probes.items()}


def _lag_chart(chains: Chains) -> tuple[Figure, Axes, int]:
    figure, (axes,) = new_chart("lag [draws]", "autocorrelation")
    # Beyond a quarter of the chain the estimate is mostly noise.
    lags = min(chains.shape[-1] // 4, _LONGEST_LAG) + 1
    axes.axhline(0, color=GREY, lw=0.8, ls=":")
    axes.set(xlim=(0, lags - 1), ylim=(-0.5, 1.05))
    _whole_numbers(axes)
    return figure, axes, lags


def _whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
