"""What is measured of one universe: its velocity, the flow and mass in spheres, and its web."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from urfield.fields.fourier import Field, Modes, smooth, to_field, to_modes
from urfield.fields.grid import Grid
from urfield.fields.packing import Packed
from urfield.lss.distortion import Tensor
from urfield.lss.model import MatterModel

STRUCTURES = ("void", "sheet", "filament", "cluster")
CRITICAL_DENSITY = 2.77536627e11
"""3 H0^2 / (8 pi G), in Msun/h per (Mpc/h)^3."""


class Measured(NamedTuple):
    """One universe. The fields are on the model's grid."""

    initial: Field
    final: Field
    velocity: Float[Array, "3 nx ny nz"]
    structure: Int[Array, "nx ny nz"]
    """Each cell's place in `STRUCTURES`."""
    enclosed: Float[Array, " radii"]
    """The mean overdensity within each sphere."""
    bulk_flow: Float[Array, "radii 3"]


def measure(
    matter: MatterModel,
    white: Packed,
    blur: ArrayLike,
    threshold: ArrayLike,
    centre: Float[Array, " 3"],
    radii: Float[Array, " radii"],
) -> Measured:
    """The fields are smoothed with a Gaussian of `blur` Mpc/h, and the spheres are not.

    The flow is followed on a grid twice as fine as the model's, as in `MatterModel.smoothed`.
    """
    grid, fine = matter.grid, matter.grid.refined(2)
    density, velocity = matter.flow(white, fine)
    spheres = sphere_means([density - 1, *velocity], fine, centre, radii)
    coarse = [to_field(to_modes(component, grid.shape), grid) for component in velocity]
    initial, final, *coarse = (
        smooth(field, grid, blur)
        for field in (matter.linear_overdensity(white), matter.density(white) - 1, *coarse)
    )
    structure = collapsing_axes(to_modes(final), grid, threshold)
    return Measured(initial, final, jnp.stack(coarse), structure, spheres[:, 0], spheres[:, 1:])


def sphere_means(
    fields: list[Field], grid: Grid, centre: Float[Array, " 3"], radii: Float[Array, " radii"]
) -> Float[Array, "radii fields"]:
    """Averages by volume. The cells that a sphere's surface cuts count in part."""
    offsets = (
        (jnp.asarray(x, fields[0].dtype) - middle + side / 2) % side - side / 2
        for x, middle, side in zip(grid.coordinates(), centre, grid.box, strict=True)
    )
    distance, cell = jnp.sqrt(sum(x**2 for x in offsets)), float(grid.cell.mean())

    def within(radius: Array) -> Array:
        weight = jnp.clip((radius - distance) / cell + 0.5, 0, 1)
        return jnp.stack([jnp.sum(weight * field) for field in fields]) / weight.sum()

    return jax.lax.map(within, radii)


def collapsing_axes(overdensity: Modes, grid: Grid, threshold: ArrayLike) -> Int[Array, "nx ny nz"]:
    """How many eigenvalues of the tidal tensor exceed `threshold` (Hahn et al. 2007).

    The tensor is `d_i d_j phi`, where the Laplacian of phi is the overdensity. Its eigenvalues are
    real, so Descartes' rule of signs counts them without finding them.
    """
    tidal = Tensor.of(-overdensity, grid, grid.shape)
    xx, yy, zz = (component - threshold for component in tidal[:3])
    tidal = tidal._replace(xx=xx, yy=yy, zz=zz)
    pairs_positive, rising = tidal.mu(tidal) >= 0, tidal.trace > 0
    return jnp.where(
        tidal.determinant > 0,
        jnp.where(pairs_positive & rising, 3, 1),
        jnp.where(pairs_positive & ~rising, 0, 2),
    )
