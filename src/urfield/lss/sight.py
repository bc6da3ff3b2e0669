"""Lines of sight, and what changes along them: the light cone and the distance scale."""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from urfield.cosmology import Cosmology, Growth, comoving_distance, growth, redshift_at_distance
from urfield.fields.fourier import Field
from urfield.fields.grid import Grid

# Three separate arrays: XLA is slow to sum over the short axis of a stacked one.
VectorField = Sequence[Field]
RedshiftSpace = bool | Literal["x", "y", "z"]
"""True for lines of sight from position zero, or the axis that they all run along."""

FARTHEST = 5000.0
"""In Mpc/h. A `Profile` is constant beyond this, which a survey's corners may pass."""
_NODES = np.polynomial.chebyshev.chebpts1(8)
_FIT = np.linalg.inv(np.vander(_NODES))


def dot(first: VectorField, second: VectorField) -> Field:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def axis_of(redshift_space: RedshiftSpace) -> int | None:
    return "xyz".index(redshift_space) if isinstance(redshift_space, str) else None


def line_of_sight(
    lattice: Grid, displacement: VectorField | None = None
) -> tuple[VectorField, Field]:
    """The direction and distance of each displaced lattice point, seen from position zero.

    Within half a cell of the observer the direction fades to zero, to keep the model smooth.
    """
    position, squared = _positions(lattice, displacement or [jnp.zeros(lattice.shape)] * 3)
    inverse = jax.lax.rsqrt(squared)
    return [x * inverse for x in position], 1 / inverse


def _positions(lattice: Grid, displacement: VectorField) -> tuple[VectorField, Field]:
    """With the square of the softened distance."""
    sites = zip(lattice.coordinates(), displacement, strict=True)
    position = [jnp.asarray(site, shift.dtype) + shift for site, shift in sites]
    return position, dot(position, position) + float(lattice.cell.min() / 2) ** 2


def _reach(grid: Grid) -> float:
    corners = itertools.product(*zip(grid.origin, np.add(grid.origin, grid.box), strict=True))
    return min(float(np.linalg.norm(list(corners), axis=1).max()), FARTHEST)


def _distances(grid: Grid) -> np.ndarray:
    """Where a `Profile` takes its function's values."""
    return _reach(grid) * (_NODES + 1) / 2


class Profile(eqx.Module):
    """A smooth function of distance within a grid's box, as a polynomial.

    Unlike a table's, its gradient needs no scatter.
    """

    coefficients: Float[Array, " nodes"]
    reach: float = eqx.field(static=True)

    def __init__(self, function: Callable[[np.ndarray], Array], grid: Grid) -> None:
        self.reach, values = _reach(grid), function(_distances(grid))
        self.coefficients = jnp.matmul(_FIT, values, precision="highest")

    def __call__(self, distance: Array) -> Array:
        t = jnp.clip(distance * (2 / self.reach) - 1, -1, 1)
        total = jnp.zeros_like(t)
        for coefficient in self.coefficients:
            total = total * t + coefficient
        return total


class LightCone(NamedTuple):
    """Each quantity at the time that a distance is seen at, over its value at one redshift."""

    growth: Profile
    rate: Profile
    """f, which turns a displacement into a shift in redshift space."""
    speed: Profile
    """f a H, which turns it into a velocity."""

    @classmethod
    def of(cls, cosmology: Cosmology, grid: Grid, usual: Growth) -> LightCone:
        then = growth(cosmology, redshift_at_distance(cosmology, _distances(grid)))

        def relative(quantity: Callable[[Growth], Array]) -> Profile:
            return Profile(lambda _: quantity(then) / quantity(usual), grid)

        quantities = (lambda g: g.d1, lambda g: g.f1, lambda g: g.f1 * g.conformal_hubble)
        return cls(*map(relative, quantities))


def distance_stretch(true: Cosmology, fiducial: Cosmology, grid: Grid) -> Profile:
    """A redshift's true distance over its fiducial one, less one, against the fiducial one."""
    return Profile(
        lambda r: comoving_distance(true, redshift_at_distance(fiducial, r)) / r - 1, grid
    )


class Sight(eqx.Module):
    """The lines of sight of redshift space: along an `axis`, or else from position zero."""

    axis: int | None = eqx.field(static=True, default=None)
    light_cone: LightCone | None = None

    def is_same(self, other: Sight) -> bool:
        return self.axis == other.axis and self.light_cone is other.light_cone

    def rate(self, distance: Field) -> Field | float:
        return self.light_cone.rate(distance) if self.light_cone else 1.0

    def shifted(self, lattice: Grid, displacement: VectorField, shift: VectorField) -> VectorField:
        """The displacement, plus the part of `shift = v / (a H)` along each line of sight."""
        if self.axis is not None:
            return [x + shift[i] if i == self.axis else x for i, x in enumerate(displacement)]
        position, squared = _positions(lattice, displacement)
        stretch = dot(position, shift) * self.rate(jnp.sqrt(squared)) / squared
        return [x + stretch * r for x, r in zip(displacement, position, strict=True)]
