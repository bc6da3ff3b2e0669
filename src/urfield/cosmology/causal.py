"""The causal structure of a universe that began with inflation."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import cumulative_trapezoid

from urfield.cosmology.background import HUBBLE_DISTANCE
from urfield.cosmology.horizons import Horizons
from urfield.cosmology.inflation import Inflation
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.primordial import PIVOT
from urfield.errors import InputError

LAST_SCATTERING = 1089.0
_PLANCK_LENGTH = 2.625887e-57  # Mpc, reduced
_NUCLEOSYNTHESIS = 1e10  # redshift


class CausalStructure(Horizons):
    """The hot big bang's horizons, joined to inflation. Lengths are in comoving Mpc/h.

    The pivot's e-folds and H fix the redshift at which inflation ends. Reheating then lasts until
    H meets the radiation era's: with w = 0 or, if the e-folds are too many for that, with w = 1.
    """

    def __init__(self, cosmology: Cosmology, inflation: Inflation) -> None:
        super().__init__(cosmology)
        self.inflation, path, h = inflation, inflation.trajectory, float(cosmology.h)
        log_aH = path.efolds + np.log(path.hubble)
        self._log_radii = math.log(h / PIVOT) + np.interp(-inflation.efolds, path.efolds, log_aH)
        self._log_radii -= log_aH
        self._log_end = math.log(h * _PLANCK_LENGTH / path.hubble[-1]) - self._log_radii[-1]
        # ln(c / aH) rises by (1 + 3w) / 2 in an e-fold, and so by 1 in the radiation era.
        radiation = math.log(HUBBLE_DISTANCE / math.sqrt(cosmology.Omega_r)) + self._log_end
        excess = self._log_radii[-1] - radiation
        self.reheating_w = 0 if excess >= 0 else 1
        self._rise = (1 + 3 * self.reheating_w) / 2
        self.reheating_efolds = float(excess / (1 - self._rise))
        self.inflation_redshift = math.expm1(-self._log_end)
        """At its end."""
        self.reheating_redshift = math.expm1(-self._log_end - self.reheating_efolds)
        """At its end, when the radiation era begins."""
        if self.reheating_redshift < _NUCLEOSYNTHESIS:
            raise InputError(
                f"With {inflation.efolds:g} e-folds, reheating would last into nucleosynthesis. "
                f"Bring them nearer to {inflation.efolds + excess / 2:.0f}, where it is instant."
            )
        self.earliest = math.expm1(-self._log_end - path.efolds[0])
        """The highest redshift at which inflation was followed."""

    def hubble_radius(self, z: ArrayLike) -> NDArray[np.float64]:
        """c / aH, through inflation and reheating too. It is NaN before `earliest`."""
        efolds = -np.log1p(z) - self._log_end
        early = np.interp(efolds, self.inflation.trajectory.efolds, self._log_radii, left=np.nan)
        early = np.exp(early + self._rise * np.maximum(efolds, 0))
        return np.where(efolds < self.reheating_efolds, early, super().hubble_radius(z))

    @property
    def horizon_efolds(self) -> float:
        """The e-folds of inflation that bring all of the last-scattering sphere into contact."""
        # Opposite points touch if their past light cones are as wide as the sphere's radius.
        wanted = self.conformal_time(0) - 2 * self.conformal_time(LAST_SCATTERING)
        efolds = self.inflation.trajectory.efolds
        gained = cumulative_trapezoid(np.flip(np.exp(self._log_radii)), -efolds[::-1], initial=0)
        return float(np.interp(wanted, gained, -efolds[::-1]))

    def as_json(self) -> dict[str, Any]:
        lengths = {
            "particle_horizon": self.particle_horizon(0),
            "event_horizon": self.event_horizon(0),
            "hubble_radius": self.hubble_radius(0),
            "last_scattering_distance": self.conformal_time(0)
            - self.conformal_time(LAST_SCATTERING),
            "horizon_at_last_scattering": self.particle_horizon(LAST_SCATTERING),
        }
        early = ("inflation_redshift", "reheating_efolds", "reheating_w", "horizon_efolds")
        return (
            {"length_unit": "comoving Mpc/h", "age_Gyr": self.age}
            | {key: float(x) if math.isfinite(x) else None for key, x in lengths.items()}
            | {key: getattr(self, key) for key in early}
        )

    def __repr__(self) -> str:
        found = self.as_json()
        lines = [f"The Universe is {self.age:.2f} Gyr old. In comoving Mpc/h:"]
        for key in list(found)[2:7]:
            length = "none" if found[key] is None else f"{found[key]:,.1f}"
            lines.append(f"  {key.replace('_', ' '):28}{length:>10}")
        lines += [
            f"Inflation ({self.inflation.potential.name}, pivot at N = {self.inflation.efolds:g})"
            f" ends at z = {self.inflation_redshift:.2g}, and reheating takes "
            f"{self.reheating_efolds:.1f} e-folds with w = {self.reheating_w}.",
            f"Its last {self.horizon_efolds:.1f} e-folds put the whole CMB sky in causal contact.",
        ]
        return "\n".join(lines)
