"""From where galaxies are along the line of sight to where their catalogue puts them."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from urfield.cosmology import SPEED_OF_LIGHT, Cosmology, expansion_rate, redshift_at_distance
from urfield.cosmology.background import HUBBLE_CONSTANT
from urfield.errors import InputError
from urfield.fields.assignment import read_channels, spline_coefficients
from urfield.fields.fourier import Field
from urfield.lss.model import MatterModel
from urfield.lss.sight import Profile, RedshiftSpace, axis_of, line_of_sight

_TAILS = 3.5
# In cells, or in standard deviations if those are shorter.
_SPACING = 1.2
_WIDEST_CELLS = 30


def distance_error(cosmology: Cosmology, redshift_error: float, z: ArrayLike) -> Array:
    """The distance in Mpc/h that an error of `redshift_error (1 + z)` stands for."""
    hubble = HUBBLE_CONSTANT * expansion_rate(cosmology, z)
    return SPEED_OF_LIGHT * redshift_error * (1 + jnp.asarray(z)) / hubble


class Remapping(eqx.Module):
    """Each cell takes a density's mean over the places where its galaxies may really be.

    A galaxy's true redshift is Gaussian about its measured one, with the standard deviation
    `redshift_error (1 + z)`. With `alcock_paczynski`, its true distance is that redshift's in the
    sampled cosmology, and the grid's is that in the fiducial one. In a box, `redshift_space` must
    name the axis, and z is the model's redshift.
    """

    axis: int | None = eqx.field(static=True)
    alcock_paczynski: bool = eqx.field(static=True)
    width: Profile | None
    """The standard deviation in Mpc/h."""
    nodes: Float[Array, "nodes 2"]
    """Offsets in standard deviations, and their weights."""

    def __init__(
        self,
        matter: MatterModel,
        redshift_space: RedshiftSpace = True,
        redshift_error: float = 0.0,
        alcock_paczynski: bool = False,
    ) -> None:
        self.axis, self.width, nodes = axis_of(redshift_space), None, [[0.0, 1.0]]
        self.alcock_paczynski = alcock_paczynski and self.axis is None

        def width(distance: np.ndarray) -> Array:
            z = np.full(distance.shape, matter.redshift)
            z = redshift_at_distance(matter.cosmology, distance) if self.axis is None else z
            return distance_error(matter.cosmology, redshift_error, z)

        if redshift_error:
            self.width = Profile(width, matter.grid)
            widest = float(self.width(jnp.linspace(0, self.width.reach, 8)).max())
            nodes = _quadrature(widest, float(matter.grid.cell.min()))
        self.nodes = jnp.asarray(nodes)

    def acts_on(self, matter: MatterModel) -> bool:
        return self.width is not None or (self.alcock_paczynski and matter.stretch is not None)

    def __call__(self, density: Field, matter: MatterModel) -> Field:
        """The density between grid points is a cubic spline, which blurs nothing but can ring."""
        if not self.acts_on(matter):
            return density
        grid, stretch = matter.grid, matter.stretch if self.alcock_paczynski else None
        coefficients, (direction, distance) = spline_coefficients(density), line_of_sight(grid)
        if self.axis is not None:
            direction = [jnp.full_like(distance, i == self.axis) for i in range(3)]
        width = self.width(distance) if self.width else jnp.zeros_like(distance)

        @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
        def add(sums: tuple[Field, Field], node: Array) -> tuple[tuple[Field, Field], None]:
            offset, weight = node[0] * width, node[1]
            if self.axis is None:
                weight = weight * (distance + offset > 0)
            if stretch:
                offset += (distance + offset) * stretch(distance + offset)
            shift = [offset * n for n in direction]
            value = read_channels([coefficients], shift, grid, "cubic")[0]
            return (sums[0] + weight * value, sums[1] + weight), None

        (total, weight), _ = jax.lax.scan(add, (jnp.zeros_like(density),) * 2, self.nodes)
        return total / weight


def _quadrature(widest: float, cell: float) -> np.ndarray:
    if not 0 < widest <= _WIDEST_CELLS * cell:
        raise InputError(
            f"`redshift_error` spreads a galaxy over {widest:.3g} Mpc/h, and the limit is "
            f"{_WIDEST_CELLS} cells. It is sigma_z / (1 + z), about 0.01. Check it, or use larger "
            "cells."
        )
    side = math.ceil(_TAILS / _SPACING * max(1, widest / cell))
    offsets = np.linspace(-_TAILS, _TAILS, 2 * side + 1)
    weights = np.exp(-(offsets**2) / 2)
    return np.stack([offsets / np.average(offsets**2, weights=weights) ** 0.5, weights], axis=1)
