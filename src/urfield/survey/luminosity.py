"""Absolute magnitudes, and the n(r) that a flux limit leaves of a luminosity function.

Absolute magnitudes are M - 5 log10 h throughout.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize

from urfield.cosmology import Cosmology, luminosity_distance, redshift_at_distance
from urfield.errors import InputError
from urfield.survey.catalog import Catalog
from urfield.survey.frames import radius
from urfield.survey.selection import RadialTable

# No galaxy of a redshift survey is outside this range, so what is has a placeholder.
ALL_LUMINOSITIES = (-30.0, -10.0)

_LN_LUMINOSITY_PER_MAGNITUDE = -0.4 * np.log(10)
_MAGNITUDE_STEPS = 4096
_DISTANCES = 2049
_NEAREST = 1e-3
_FEWEST_GALAXIES = 50
# A quarter of a flux-limited sample is within 0.2 magnitudes of its limit.
_LAST_MAGNITUDES = 0.2
_MANY = 200
_PLACEHOLDER_ABOVE = 50


class Schechter(NamedTuple):
    """dn/dM is proportional to x^(alpha + 1) exp(-x), where x = L / L* (Schechter 1976)."""

    M_star: float
    alpha: float

    def log_density(self, absolute: NDArray[np.float64]) -> NDArray[np.float64]:
        log_x = _LN_LUMINOSITY_PER_MAGNITUDE * (absolute - self.M_star)
        return (self.alpha + 1) * log_x - np.exp(log_x)


@dataclass(frozen=True)
class MagnitudeCuts:
    """The `apparent` and `absolute` magnitudes that are kept, each as (brightest, faintest).

    M = m - 5 log10(D_L / (Mpc/h)) - 25 - K(z), at the distance where the galaxy is placed.
    K(z) = k_correction[0] z + k_correction[1] z^2 + ..., and includes any evolution.
    """

    cosmology: Cosmology
    apparent: tuple[float, float] = (-np.inf, np.inf)
    absolute: tuple[float, float] = ALL_LUMINOSITIES
    k_correction: Sequence[float] = ()

    def modulus(self, distance: ArrayLike) -> NDArray[np.float64]:
        """m - M at comoving distances in Mpc/h."""
        r = np.maximum(np.asarray(distance, float), _NEAREST)
        # A table of one size compiles once, whatever the number of galaxies.
        nodes = np.linspace(1.0, max(r.max(initial=0), 2.0), _DISTANCES)
        z = np.asarray(redshift_at_distance(self.cosmology, nodes), float)
        stretch = np.asarray(luminosity_distance(self.cosmology, z), float) / nodes
        rest = 5 * np.log10(stretch) + np.polyval([*self.k_correction[::-1], 0], z)
        return 5 * np.log10(r) + 25 + np.interp(r, nodes, rest)

    def visible(self, distance: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The brightest and the faintest absolute magnitude kept at each distance."""
        modulus = self.modulus(distance)
        bright, faint = (np.clip(limit - modulus, *self.absolute) for limit in self.apparent)
        return bright, faint

    def cuts(self, catalog: Catalog) -> dict[str, NDArray[np.bool_]]:
        """Which galaxies each cut removes. One on the edge of two bins is in the fainter."""
        apparent = _magnitudes(catalog)
        absolute = apparent - self.modulus(radius(catalog.positions))
        return {
            "missing magnitude": np.isnan(apparent),
            "fainter than the flux limit": apparent > self.apparent[1],
            "brighter than the bright limit": apparent < self.apparent[0],
            "outside the range of luminosity": (absolute < self.absolute[0])
            | (absolute >= self.absolute[1]),
        }

    def check(self, catalog: Catalog) -> None:
        """Stop if the whole catalogue's magnitudes cannot be the ones that the cuts describe."""
        apparent = _magnitudes(catalog)
        apparent = apparent[np.abs(apparent) < _PLACEHOLDER_ABOVE]
        if apparent.size and np.median(apparent) < 0:
            raise InputError(
                f"The magnitudes have a median of {np.median(apparent):.3g}, so they look "
                "absolute. The role `magnitude` needs apparent ones."
            )
        limit = self.apparent[1]
        if apparent.size >= _MANY and apparent.max() + _LAST_MAGNITUDES < limit < np.inf:
            raise InputError(
                f"`flux_limit` is {limit:g}, but the faintest galaxy has {apparent.max():.4g}. "
                "Give the limit to which the catalogue is complete, in the band of its `magnitude`."
            )

    def radial(self, schechter: Schechter, distance: tuple[float, float]) -> RadialTable:
        """n(r), in arbitrary units, of the galaxies that pass the cuts."""
        r = np.linspace(*distance, _DISTANCES)
        density = self._between(schechter, *self.visible(r))[0]
        if not density.any():
            raise InputError(
                f"No galaxy with an absolute magnitude in {list(self.absolute)} passes the flux "
                f"limit between {distance[0]:g} and {distance[1]:g} Mpc/h."
            )
        return RadialTable(r, density)

    def fit(self, catalog: Catalog) -> Schechter:
        """The Schechter function of galaxies that have passed the cuts.

        It maximises the probability of each luminosity given the galaxy's distance (Sandage,
        Tammann & Yahil 1979). The density cancels from that, and so does any clustering.
        """
        r = radius(catalog.positions)
        if len(r) < _FEWEST_GALAXIES:
            raise InputError(
                f"Fitting a Schechter function needs {_FEWEST_GALAXIES} galaxies, but {len(r)} "
                f"pass the selection ({catalog.losses() or 'none dropped'}). Widen the cuts, or "
                "give `schechter: {M_star: ..., alpha: ...}`."
            )
        absolute = _magnitudes(catalog) - self.modulus(r)
        weights = np.ones(len(r)) if catalog.weights is None else catalog.weights
        # Thin bins make the cost independent of the number of galaxies.
        magnitude_shares, magnitudes = _binned(absolute, weights)
        distance_shares, log_r = _binned(np.log(r), weights)
        bright, faint = self.visible(np.exp(log_r))

        def cost(values: NDArray[np.float64]) -> float:
            schechter = Schechter(*values)
            seen, log_unit = self._between(schechter, bright, faint)
            normalisation = distance_shares @ np.log(np.maximum(seen, 1e-300)) + log_unit
            return float(normalisation - magnitude_shares @ schechter.log_density(magnitudes))

        start = float(np.median(absolute))
        best = minimize(
            cost,
            [start, -1.0],
            method="Nelder-Mead",
            bounds=[(start - 6, start + 6), (-5, 5)],
            options={"xatol": 1e-4, "fatol": 1e-10, "maxfev": 2000},
        )
        return Schechter(*best.x.tolist())

    def _between(
        self, schechter: Schechter, bright: NDArray[np.float64], faint: NDArray[np.float64]
    ) -> tuple[NDArray[np.float64], float]:
        """The integral of the function between absolute magnitudes, and the log of its unit."""
        edges, step = np.linspace(*self.absolute, _MAGNITUDE_STEPS + 1, retstep=True)
        log_density = schechter.log_density(edges[1:] - step / 2)
        brighter = np.concatenate([[0], np.cumsum(np.exp(log_density - log_density.max()))])
        seen = np.interp(faint, edges, brighter) - np.interp(bright, edges, brighter)
        return seen, float(log_density.max() + np.log(step))


def _magnitudes(catalog: Catalog) -> NDArray[np.float64]:
    if catalog.magnitudes is None:
        raise InputError("Cuts on magnitude need the role `magnitude` in `catalog.columns`.")
    return catalog.magnitudes


def _binned(
    values: NDArray[np.float64], weights: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The share of the weight, and the mean value, in each thin bin that is not empty."""
    sums, moments = (
        np.histogram(values, _MAGNITUDE_STEPS, weights=terms)[0]
        for terms in (weights, weights * values)
    )
    return sums[sums > 0] / sums.sum(), moments[sums > 0] / sums[sums > 0]
