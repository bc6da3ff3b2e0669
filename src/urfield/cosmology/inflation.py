"""From the inflaton's potential to the primordial spectra."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cosmology.inflaton import SlowRoll, Trajectory, roll
from urfield.cosmology.mukhanov_sasaki import frozen_spectra
from urfield.cosmology.potentials import Potential
from urfield.cosmology.primordial import PIVOT, PLANCK_AMPLITUDE, TabulatedSpectrum
from urfield.errors import InputError

EFOLDS = 55.0
PLANCK_MASS = 2.435323e18  # GeV, reduced
_FEWEST_EFOLDS, _MOST_EFOLDS = 25, 200
# From 1e-6 to 1e3 /Mpc.
_K_OVER_PIVOT = np.exp(0.05 * np.arange(-217, 200))


@dataclass(frozen=True, repr=False, eq=False)
class Inflation:
    """A solved model. Its numbers hold at the pivot, k = 0.05 /Mpc."""

    potential: Potential
    efolds: float
    """From the pivot's crossing of the horizon to the end of inflation."""
    normalisation: float
    """The factor by which the potential was multiplied to give `A_s`."""
    slow_roll: SlowRoll
    trajectory: Trajectory
    scalar: TabulatedSpectrum
    tensor: TabulatedSpectrum

    @property
    def A_s(self) -> float:
        return float(self.scalar(PIVOT))

    @property
    def n_s(self) -> float:
        return 1 + float(self.scalar.slope(PIVOT))

    @property
    def running(self) -> float:
        """dn_s / dln k."""
        return float(self.scalar.slope(PIVOT, 2))

    @property
    def n_t(self) -> float:
        return float(self.tensor.slope(PIVOT))

    @property
    def r(self) -> float:
        """Tensor over scalar power."""
        return float(self.tensor(PIVOT)) / self.A_s

    @property
    def energy_scale(self) -> float:
        """V^(1/4) in GeV."""
        path = self.trajectory
        height = np.interp(-self.efolds, path.efolds, path.hubble**2 * (3 - path.epsilon))
        return PLANCK_MASS * float(height) ** 0.25

    def track(self, efolds: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """n_s and r, had the pivot crossed at other e-folds, up to 9 fewer or more."""
        path = self.trajectory
        log_aH = path.efolds + np.log(path.hubble)
        here, there = (
            np.interp(np.negative(n), path.efolds, log_aH) for n in (self.efolds, efolds)
        )
        k = PIVOT * np.exp(there - here)
        return 1 + self.scalar.slope(k), self.tensor(k) / self.scalar(k)

    def as_json(self) -> dict[str, Any]:
        numbers = ("efolds", "n_s", "n_t", "r", "running", "A_s", "normalisation")
        return (
            {"potential": self.potential.name, "pivot_per_Mpc": PIVOT}
            | {key: getattr(self, key) for key in numbers}
            | {"energy_scale_GeV": self.energy_scale, "slow_roll": self.slow_roll._asdict()}
        )

    def __repr__(self) -> str:
        slow = self.slow_roll
        return "\n".join(
            [
                f"{self.potential.name}: k = {PIVOT} /Mpc leaves the horizon {self.efolds:g} "
                "e-folds before the end.",
                "",
                "         Mukhanov-Sasaki  slow roll",
                f"n_s      {self.n_s:<17.5f}{slow.n_s:.5f}",
                f"n_t      {self.n_t:<17.4g}{slow.n_t:.4g}",
                f"r        {self.r:<17.4g}{slow.r:.4g}",
                f"running  {self.running:.3g}",
                "",
                f"epsilon_V = {slow.epsilon:.4g} and eta_V = {slow.eta:.4g} at phi = "
                f"{slow.phi:.4g} reduced Planck masses.",
                f"A_s = {self.A_s:.4g} puts V^(1/4) at {self.energy_scale:.3g} GeV.",
            ]
        )


def solve_inflation(
    potential: Potential, efolds: float = EFOLDS, A_s: float | None = PLANCK_AMPLITUDE
) -> Inflation:
    """Solve the background and the modes. The potential is scaled to give `A_s`, unless None."""
    if not _FEWEST_EFOLDS <= efolds <= _MOST_EFOLDS:
        raise InputError(
            f"efolds = {efolds:g} is not between {_FEWEST_EFOLDS} and {_MOST_EFOLDS}. It counts "
            "from the pivot's crossing of the horizon to the end of inflation, usually 50 to 60."
        )
    if A_s is not None and not 0 < A_s < 1e-4:
        raise InputError(
            f"A_s = {A_s:g} is not between 0 and 1e-4. It is the amplitude itself, about 2.1e-9, "
            "and not ln(1e10 A_s)."
        )
    slow_roll, path = roll(potential, efolds)
    spectra = frozen_spectra(path, efolds, _K_OVER_PIVOT)
    factor = 1.0 if A_s is None else A_s / spectra[0, _K_OVER_PIVOT == 1].item()
    scalar, tensor = (TabulatedSpectrum(PIVOT * _K_OVER_PIVOT, factor * row) for row in spectra)
    path = path._replace(hubble=path.hubble * math.sqrt(factor))
    return Inflation(potential, efolds, factor, slow_roll, path, scalar, tensor)
