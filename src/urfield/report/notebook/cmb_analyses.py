"""The CMB's analyses, which need `urfield[cmb]`."""

import os
from typing import TYPE_CHECKING

from urfield import report
from urfield.errors import InputError
from urfield.report.notebook.cmb_results import FnlRun, SpectrumRun, ValidationRun
from urfield.runs.cmb import fnl, fnl_validation, reconstruction, spectrum
from urfield.runs.cmb.schema import CmbSource

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reconstruction(reconstruction.Reconstruction):
    """Phi's `mean` and `sd` at the `radii`, and the `filtered` sky, as HEALPix RING maps."""

    def plot(self, shell: int = 0, path: str | os.PathLike[str] | None = None) -> Figure:
        """The mean and the sd on one of the shells, which count from zero."""
        if shell not in range(len(self.radii)):
            raise InputError(f"The shells run from 0 to {len(self.radii) - 1}, not {shell}.")
        return report.plot_potential(self.radii[shell], self.mean[shell], self.sd[shell], path)


def reconstruct_cmb(
    config: CmbSource, out: str | os.PathLike[str], *, progress: bool = True
) -> Reconstruction:
    """Reconstruct the primordial potential from the configuration's map, into the folder `out`."""
    return Reconstruction(*reconstruction.reconstruct_cmb(config, out, progress=progress))


def sample_cmb_spectrum(
    config: CmbSource, out: str | os.PathLike[str], *, progress: bool = True
) -> SpectrumRun:
    """Sample the spectra of the configuration's map into the folder `out`, or carry on there."""
    return SpectrumRun(spectrum.sample_cmb_spectrum(config, out, progress=progress).path)


def estimate_fnl(
    config: CmbSource, out: str | os.PathLike[str], *, unblind: bool = False, progress: bool = True
) -> FnlRun:
    """Estimate f_NL from the configuration's map into the folder `out`, or carry on there."""
    return FnlRun(fnl.estimate_fnl(config, out, unblind=unblind, progress=progress).path)


def validate_fnl(
    config: CmbSource, out: str | os.PathLike[str], *, progress: bool = True
) -> ValidationRun:
    """Run every check on the configuration's map into the folder `out`, or carry on there."""
    return ValidationRun(fnl_validation.validate_fnl(config, out, progress=progress).path)
