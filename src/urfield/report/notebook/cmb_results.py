"""The CMB's results, read from their folders. They need no extra."""

import os
from typing import TYPE_CHECKING

from urfield import report
from urfield.report.notebook.galaxies import Summary
from urfield.runs.cmb import fnl_run, spectrum_run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SpectrumRun(spectrum_run.SpectrumRun):
    """The draws of `urfield cmb spectrum` in a folder.

    `powers` holds each spectrum's D_l in microK^2, of shape (chains, draws, bins).
    """

    def summary(self) -> Summary:
        """The estimates of D_l and the verdict on convergence."""
        return Summary(**vars(super().summary()))

    def plot(
        self, spectrum: str | None = None, path: str | os.PathLike[str] | None = None
    ) -> Figure:
        """The intervals of TT, TE, EE or BB beside the cosmology's; by default the first."""
        return report.plot_spectrum(self, spectrum, path)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class FnlRun(fnl_run.FnlRun):
    """The folder of `urfield cmb fnl`: its `estimates`, by estimator and shape, and `details`."""

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Each estimator's f_NL and its error, for each shape."""
        return report.plot_fnl(self, path)

    def _repr_html_(self) -> str:
        return report.card(rows=self.table(), remarks=self.remarks())


class ValidationRun(fnl_run.ValidationRun):
    """The folder of `urfield cmb validate`: its `checks`, and the `failures` among them."""

    def _repr_html_(self) -> str:
        return report.card(self.headline, self.table(self.checks))
