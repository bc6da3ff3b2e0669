"""A run on galaxies, and a summary of any run."""

import os
from typing import TYPE_CHECKING

import xarray as xr

from urfield import report
from urfield.runs import analysis, labels, results, summary
from urfield.runs.config import ConfigSource
from urfield.runs.provenance import provenance
from urfield.runs.results import RunSource

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Summary(summary.Summary):
    """The parameters' estimates and the verdict on convergence."""

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Each parameter's ESS and R-hat against their limits, and its distance from any truth."""
        return report.plot_summary(self, path)

    def _repr_html_(self) -> str:
        return report.card(self.headline, self.table(), [self.cost, *self.cautions], self.verdict)


class Run(results.Run):
    """The run in a folder. Chains of draws are as they were when it was opened."""

    def summary(self) -> Summary:
        """The parameters' estimates and the verdict on convergence."""
        return Summary(**vars(super().summary()))

    def to_xarray(self) -> xr.Dataset:
        """The parameters' draws, and each density's mean, sd and one sample, with their units."""
        variables = {
            name: labels.variable(("chain", "draw"), draws, self.units[name] or "1", name)
            for name, draws in self.parameters.items()
        }
        for name, described in labels.DENSITIES.items():
            mean, sd, sample = self.field(name)
            variables |= labels.with_sd(*described, mean, sd)
            variables |= labels.one_sample(*described, sample)
        return xr.Dataset(variables, labels.grid_coordinates(self.grid), provenance(self))

    def plot(
        self,
        what: str = "final",
        path: str | os.PathLike[str] | None = None,
        *,
        axis: str = "z",
        at: float | None = None,
    ) -> Figure:
        """The `final` or `initial` density, the parameters' `corner` or `chains`, or the `power`.

        A density is sliced across `axis`, `at` a place in Mpc/h: by default the observer's, or
        the middle of what is observed.
        """
        return report.plot_run(self, what, path, axis, at)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def run(config: ConfigSource, out: str | os.PathLike[str], *, progress: bool = True) -> Run:
    """Sample the configuration's posterior into the folder `out`, or carry on the run there."""
    return Run(analysis.run(config, out, progress=progress).path)


def open_run(source: RunSource) -> Run:
    """The run in a folder, finished or not."""
    if isinstance(source, Run):
        return source
    return Run(source.path if isinstance(source, results.Run) else source)


def summarize(source: RunSource) -> Summary:
    """The parameters' estimates and the verdict on convergence, for a run or its folder."""
    return open_run(source).summary()
