"""The forward model of the matter: white noise, then the linear field, then gravity."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from urfield.cosmology import Cosmology, Growth, eisenstein_hu_power, growth
from urfield.fields.assignment import interpolate
from urfield.fields.fourier import Field, Modes, smooth, to_field
from urfield.fields.grid import Grid
from urfield.fields.packing import ModePacking, Packed
from urfield.lss.gravity import AbstractGravity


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

    def density(self, white: Packed, alpha: ArrayLike = 1.0, redshift_space: bool = False) -> Field:
        """The final matter density in units of its mean."""
        evolve = self.gravity.redshift_space_density if redshift_space else self.gravity.density
        return evolve(self.linear_modes(white, alpha), self.grid, self.growth)

    def smoothed(
        self, white: Packed, alpha: ArrayLike, radius: float | None, positions: Float[Array, "n 3"]
    ) -> tuple[Float[Array, " n"], Float[Array, "n 3"]]:
        """The overdensity, and the peculiar velocity in km/s, at `positions` (Mpc/h).

        Both are averaged by volume over a Gaussian of standard deviation `radius`. The flow is
        followed on a grid twice as fine as the model's, whose own blur, `finest_radius`, counts
        toward the radius and is all the smoothing if that is None.
        """
        fine = self.grid.refined(2)
        density, velocity = self.gravity.flow(
            self.linear_modes(white, alpha), self.grid, self.growth, fine
        )
        rest = max((radius or 0.0) ** 2 - self.finest_radius**2, 0.0) ** 0.5
        delta, *components = (
            interpolate(smooth(field, fine, rest), fine, positions)
            for field in (density - 1, *velocity)
        )
        return delta, jnp.stack(components, axis=1)

    @property
    def finest_radius(self) -> float:
        """The least smoothing that `smoothed` can give, in Mpc/h."""
        # A B-spline of width p has a variance of p / 12 cells^2, and interpolation is of width 2.
        return float(self.grid.cell.mean()) / 2 * ((self.gravity.kernel_width + 2) / 12) ** 0.5
