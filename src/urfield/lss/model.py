"""The forward model of the matter: white noise, then the linear field, then gravity."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from urfield.cosmology import Cosmology, Growth, eisenstein_hu_power, growth
from urfield.fields.fourier import Field, Modes, smooth, to_field
from urfield.fields.grid import Grid
from urfield.fields.packing import ModePacking, Packed
from urfield.lss.gravity import AbstractGravity, VectorField


class MatterModel(eqx.Module):
    """`delta_lin(k) = alpha sqrt(P(k) / V_cell) w(k)`, evolved by `gravity` to `redshift`.

    `power` is the linear spectrum at z = 0; by default, Eisenstein & Hu's. Methods take the
    white noise `w` packed by `packing`.
    """

    packing: ModePacking
    amplitude: Packed
    growth: Growth
    gravity: AbstractGravity

    def __init__(
        self,
        grid: Grid,
        cosmology: Cosmology,
        gravity: AbstractGravity,
        redshift: float = 0.0,
        power: Callable[[Array], Array] | None = None,
    ) -> None:
        power = power or partial(eisenstein_hu_power, cosmology)
        self.packing = ModePacking(grid)
        self.growth = growth(cosmology, redshift)
        spectrum = power(jnp.asarray(self.packing.wavenumber()))
        self.amplitude = self.growth.d1 * jnp.sqrt(spectrum / grid.cell_volume)
        self.gravity = gravity

    @property
    def grid(self) -> Grid:
        return self.packing.grid

    def linear_modes(self, white: Packed, alpha: ArrayLike = 1.0) -> Modes:
        return self.packing.unpack(white * (alpha * self.amplitude))

    def linear_overdensity(self, white: Packed, alpha: ArrayLike = 1.0) -> Field:
        """The initial overdensity, grown linearly to the model's redshift."""
        return to_field(self.linear_modes(white, alpha), self.grid)

    def density(self, white: Packed, alpha: ArrayLike = 1.0) -> Field:
        """The final matter density in units of its mean."""
        return self.gravity.density(self.linear_modes(white, alpha), self.grid, self.growth)

    def velocity(
        self, white: Packed, alpha: ArrayLike = 1.0, radius: Float[ArrayLike, ""] = 0.0
    ) -> VectorField:
        """The peculiar velocity in km/s, averaged over a Gaussian of `radius` Mpc/h."""
        weight, flow = self.gravity.flow(self.linear_modes(white, alpha), self.grid, self.growth)
        weight, *flow = (smooth(field, self.grid, radius) for field in (weight, *flow))
        return jnp.stack([component / weight for component in flow])
