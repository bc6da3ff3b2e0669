"""The selection function: the relative chance that a galaxy at a position is in the catalogue."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.errors import InputError
from urfield.survey.frames import radius, unit_vectors
from urfield.survey.sky import SkyRegion
from urfield.survey.sky_map import SkyMap

# The spacing in degrees of the directions that stand for the footprint.
_SKY_STEP = 0.25


@dataclass(frozen=True, init=False)
class RadialTable:
    """Mean number `density`, in any unit, at increasing `distance` in Mpc/h; linear in between."""

    distance: tuple[float, ...]
    density: tuple[float, ...]

    def __init__(self, distance: ArrayLike, density: ArrayLike) -> None:
        r, n = np.asarray(distance, dtype=float), np.asarray(density, dtype=float)
        if r.ndim != 1 or r.shape != n.shape or r.size < 2:
            raise InputError(
                "A radial table needs two or more distances and a density for each, "
                f"not {r.size} and {n.size}."
            )
        if not (np.isfinite(r).all() and (np.diff(r) > 0).all()):
            raise InputError("The distances of a radial table must be finite and increasing.")
        if not (np.isfinite(n).all() and (n >= 0).all()):
            raise InputError("The densities of a radial table must be finite and not negative.")
        object.__setattr__(self, "distance", tuple(r.tolist()))
        object.__setattr__(self, "density", tuple(n.tolist()))

    @cached_property
    def _rows(self) -> NDArray[np.float64]:
        return np.array([self.distance, self.density])

    def __call__(self, distance: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(distance, dtype=float), *self._rows)


@dataclass(frozen=True)
class Selection:
    """A shell `distance` = (min, max) in Mpc/h around the observer, less the `exclude`d regions.

    Inside, the selection follows `radial` scaled to a peak of 1, or is 1 without it. It is
    multiplied by the completeness in `sky`, if there is one.
    """

    distance: tuple[float, float]
    exclude: tuple[SkyRegion, ...] = ()
    radial: RadialTable | None = None
    sky: SkyMap | None = None

    def __post_init__(self) -> None:
        if len(self.distance) != 2 or not 0 <= self.distance[0] < self.distance[1] < np.inf:
            raise InputError(
                "`selection.distance` must be [min, max] in Mpc/h with 0 <= min < max, "
                f"not {list(self.distance)}."
            )
        object.__setattr__(self, "distance", tuple(map(float, self.distance)))
        object.__setattr__(self, "exclude", tuple(self.exclude))
        if self.radial is None:
            return
        near, far = self.distance
        first, last = self.radial.distance[0], self.radial.distance[-1]
        if first > near or last < far:
            raise InputError(
                f"`selection.radial` covers {first:g} to {last:g} Mpc/h, but `selection.distance` "
                f"needs {near:g} to {far:g}. Extend the table or narrow the range."
            )
        if self._peak == 0:
            raise InputError(f"`selection.radial` is zero from {near:g} to {far:g} Mpc/h.")

    def __call__(self, positions: ArrayLike) -> NDArray[np.float64]:
        """The selection, with shape (...), at ICRS positions (..., 3) in Mpc/h."""
        positions = np.asarray(positions, dtype=np.float64)
        r = radius(positions)
        observed = (r >= self.distance[0]) & (r <= self.distance[1]) & ~self.excluded(positions)
        values = np.where(observed, self.profile(r), 0.0)
        if self.sky:
            values *= self.sky(positions)
        return values

    def profile(self, distance: NDArray[np.float64]) -> NDArray[np.float64]:
        """The radial factor alone, before any cut."""
        return self.radial(distance) / self._peak if self.radial else np.ones_like(distance)

    def cuts(self, positions: NDArray[np.float64]) -> dict[str, NDArray[np.bool_]]:
        """Which of the positions (n, 3) each cut removes."""
        r = radius(positions)
        return {
            "too near": r < self.distance[0],
            "too far": r > self.distance[1],
            "excluded region": self.excluded(positions),
        } | ({"outside the footprint": self.sky.outside(positions)} if self.sky else {})

    def clearance(self, positions: NDArray[np.float64]) -> NDArray[np.float64]:
        """A lower bound in Mpc/h on the distance to `distance` or `exclude`, negative outside."""
        r = radius(positions)
        clearance = np.minimum(r - self.distance[0], self.distance[1] - r)
        for region in self.exclude:
            clearance = np.minimum(clearance, -region.depth(positions))
        return clearance

    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The low and high corners (3,) of a box around the selected volume, in Mpc/h."""
        _, lowest, highest = self._footprint
        near, far = self.distance
        return np.minimum(near * lowest, far * lowest), np.maximum(near * highest, far * highest)

    @property
    def sky_fraction(self) -> float:
        """The share of the sky that is not excluded, weighted by its completeness."""
        return self._footprint[0]

    def excluded(self, positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether positions (..., 3) lie in a region of `exclude`."""
        excluded = np.zeros(positions.shape[:-1], dtype=bool)
        for region in self.exclude:
            excluded |= region.contains(positions)
        return excluded

    @cached_property
    def _peak(self) -> float:
        assert self.radial is not None
        return float(self.radial(np.clip(self.radial.distance, *self.distance)).max())

    @cached_property
    def _footprint(self) -> tuple[float, NDArray[np.float64], NDArray[np.float64]]:
        """The sky fraction, and the extremes (3,) of each component of the observed directions."""
        if self.sky:
            directions, shares = self.sky.outline()
        elif self.exclude:
            ra, dec = (np.arange(_SKY_STEP / 2, end, _SKY_STEP) for end in (360, 180))
            directions = unit_vectors(ra[None, :], dec[:, None] - 90)
            rings = np.sin(np.radians(dec))[:, None]
            shares = np.broadcast_to(rings / (rings.sum() * ra.size), directions.shape[:2])
        else:
            return 1.0, -np.ones(3), np.ones(3)
        observed = ~self.excluded(directions)
        if not observed.any():
            raise InputError(
                "`selection.exclude` covers the whole sky that is observed. Narrow its regions."
            )
        fraction = shares[observed].sum()
        # The footprint can reach past the last direction tried, by about one step.
        directions, margin = directions[observed], np.radians(_SKY_STEP) * np.sqrt(2)
        lowest = np.maximum(directions.min(axis=0) - margin, -1)
        return float(fraction), lowest, np.minimum(directions.max(axis=0) + margin, 1)
