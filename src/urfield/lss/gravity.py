"""What a gravity model must provide, and linear theory."""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from urfield.cosmology import Growth
from urfield.fields.fourier import Field, Modes, squared_wavenumber, to_field
from urfield.fields.grid import Grid, Shape

VectorField = Float[Array, "3 nx ny nz"]


class AbstractGravity(eqx.Module):
    """Evolves `linear`, the modes of the linear overdensity at the model's redshift."""

    @abc.abstractmethod
    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        """The matter density in each cell in units of its mean, `1 + delta`."""

    @abc.abstractmethod
    def flow(
        self, linear: Modes, grid: Grid, growth: Growth, onto: Grid
    ) -> tuple[Field, VectorField]:
        """The density and the peculiar velocity in km/s, on the finer grid `onto`."""

    @property
    def kernel_width(self) -> int:
        """The width in cells of the B-spline that blurs those fields; zero if none does."""
        return 0

    def lattice(self, grid: Grid) -> Shape | None:
        """The number of particles along each axis, if the model has particles."""
        return None


def potential(source: Modes, grid: Grid) -> Modes:
    """`source / k^2`, which is minus its inverse Laplacian, without the mean."""
    k_squared = squared_wavenumber(grid, source.dtype)
    return source * jnp.where(k_squared > 0, 1 / k_squared, 0)


def infall(source: Modes, grid: Grid, onto: Shape | None = None) -> VectorField:
    """The curl-free field whose divergence is `-source`, in Mpc/h."""
    phi = potential(source, grid)
    return jnp.stack([to_field(phi, grid, onto, derivative=(axis,)) for axis in range(3)])


class Linear(AbstractGravity):
    """Linear theory. The density can be negative."""

    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        return 1 + to_field(linear, grid)

    def flow(
        self, linear: Modes, grid: Grid, growth: Growth, onto: Grid
    ) -> tuple[Field, VectorField]:
        velocity = infall(linear * (growth.conformal_hubble * growth.f1), grid, onto.shape)
        return 1 + to_field(linear, grid, onto.shape), velocity
