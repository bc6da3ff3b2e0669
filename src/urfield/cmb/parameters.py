"""What decides the CMB's transfer functions, and how its fields are named."""

from dataclasses import dataclass
from typing import Literal

from urfield.cosmology.primordial import PowerLawSpectrum

Fields = Literal["T", "E", "TE"]

ROWS = {"T": slice(0, 1), "E": slice(1, 3), "TE": slice(0, 3)}
"""The rows that a choice of fields takes from (T, Q, U) on the sky and from (T, E, B)."""

HIGHEST_LMAX = 4000


def measured_rows(fields: Fields) -> slice:
    """The rows that a choice of fields takes from (T, E)."""
    return slice(ROWS[fields].start, ROWS[fields].start + len(fields))


@dataclass(frozen=True)
class Universe:
    """A flat universe, without its primordial spectrum. The defaults are Planck 2018's best fit.

    `Omega_m` counts baryons, dark matter and the one massive neutrino, whose mass is in eV. `tau`
    is the optical depth to reionisation.
    """

    Omega_m: float = 0.3158226
    Omega_b: float = 0.04938682
    h: float = 0.6732117
    tau: float = 0.05430842
    neutrino_mass: float = 0.06
    w0: float = -1.0
    wa: float = 0.0
    T_cmb: float = 2.7255


PLANCK_UNIVERSE = Universe()
PLANCK_PRIMORDIAL = PowerLawSpectrum(A_s=2.100549e-9, n_s=0.9660499)
