"""What the slices show, and which of them share a colour scale."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.report.colours import Scale
from urfield.report.slices import Stack
from urfield.runs.dataset import Overdensity
from urfield.runs.results import FieldPosterior
from urfield.survey import CellCounts

Cuts = list[NDArray[np.float64]]
"""A field's slices in each stack."""


class Panel(NamedTuple):
    title: str
    cuts: Cuts
    scale: Scale


def density_panels(
    name: Literal["initial", "final"],
    posterior: FieldPosterior | None,
    truth: NDArray[np.floating] | None,
    stacks: Sequence[Stack],
) -> list[Panel]:
    """The truth, a sample and the mean on one scale, then the standard deviation on its own."""
    fields = {} if truth is None else {"Truth": truth}
    if posterior is not None:
        fields |= {"One sample": posterior.sample, "Posterior mean": posterior.mean}
    if not fields:
        return []
    cuts = {title: _cut(field, stacks) for title, field in fields.items()}
    if name == "final":
        cuts = {title: [1 + cut for cut in slices] for title, slices in cuts.items()}
    pooled = [cut for slices in cuts.values() for cut in slices]
    if name == "final":
        scale = density_scale(pooled)
    else:
        reach = _top([np.abs(cut) for cut in pooled])
        scale = Scale("linear overdensity δ", "RdBu_r", -reach, reach)
    panels = [Panel(title, slices, scale) for title, slices in cuts.items()]
    if posterior is not None and np.isfinite(posterior.sd).any():
        sd = _cut(posterior.sd, stacks)
        panels.append(Panel("Standard deviation", sd, spread_scale(sd)))
    return panels


def data_panels(
    cells: CellCounts | Overdensity, stacks: Sequence[Stack], density: Scale | None
) -> list[Panel]:
    """A tracer's counts, its selection, and their ratio on the scale `density` if there is one.

    The ratio is normalised by the counts that an unclustered tracer of the same total would give.
    An overdensity is shown as it is.
    """
    if isinstance(cells, Overdensity):
        cuts = _cut(cells.field, stacks)
        reach = _top([np.abs(cut) for cut in cuts])
        return [Panel("Overdensity", cuts, Scale("tracer's δ", "RdBu_r", -reach, reach))]
    selection = [np.where(cut > 0, cut, np.nan) for cut in _cut(cells.selection, stacks, True)]
    counts = [
        np.where(np.isnan(seen), np.nan, cut)
        for cut, seen in zip(_cut(cells.counts, stacks, True), selection, strict=True)
    ]
    mean = cells.counts.sum(where=cells.selection > 0, dtype=float) / cells.selection.sum()
    ratio = [n / (seen * (mean or 1)) for n, seen in zip(counts, selection, strict=True)]
    most = np.ceil(_top(counts))
    panels = [
        Panel("Counts", counts, Scale("galaxies in the cell", "inferno", 0, most, whole=True)),
        Panel("Counts over selection", ratio, density or density_scale(ratio)),
    ]
    if np.ptp(cells.selection) > 0:
        scale = Scale("mean over the cell", "cividis", 0, _top(selection))
        panels.append(Panel("Selection", selection, scale))
    return panels


def _cut(field: NDArray, stacks: Sequence[Stack], whole_cells: bool = False) -> Cuts:
    return [stack.cut(field, whole_cells=whole_cells) for stack in stacks]


def _quantile(cuts: Cuts, share: float) -> float:
    """Of the positive values; one if there are none."""
    values = np.concatenate([cut[np.isfinite(cut) & (cut > 0)] for cut in cuts])
    return float(np.quantile(values, share)) if values.size else 1.0


def _top(cuts: Cuts) -> float:
    # A few cells in clusters would otherwise take up most of the scale.
    return _quantile(cuts, 0.997)


def spread_scale(cuts: Cuts) -> Scale:
    return Scale("sd of δ", "viridis", 0, _top(cuts))


def density_scale(cuts: Cuts) -> Scale:
    low, high = np.clip(_quantile(cuts, 0.005), 0.05, 0.99), max(_top(cuts), 1.01)
    return Scale("density over its mean, 1 + δ", "magma", float(low), high, log=True)
