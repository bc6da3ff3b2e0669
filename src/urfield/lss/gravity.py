"""What a gravity model must provide, and linear theory."""

import abc
import itertools
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp

from urfield.cosmology import Growth
from urfield.errors import InputError
from urfield.fields.fourier import Field, Modes, to_field, to_modes
from urfield.fields.grid import Grid, Shape
from urfield.lss.distortion import Distortion, potential

# Three separate arrays: XLA is slow to sum over the short axis of a stacked one.
VectorField = Sequence[Field]
LagrangianWeights = Callable[[Distortion], Sequence[Field]]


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

    def redshift_space_density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        """The density as an observer at position zero maps it from CMB-frame redshifts."""
        raise InputError(
            f"{type(self).__name__} has no `redshift_space_density`. Give it one, or set "
            "`redshift_space: false` for each tracer."
        )

    def carry(
        self, linear: Modes, grid: Grid, growth: Growth, weights: LagrangianWeights, order: int
    ) -> list[Modes]:
        """The modes of the matter overdensity, then of each weight that the matter carries along.

        These are for band-limited models, so no window blurs them. The weights are polynomials
        of `order` in the linear field, and lose their mean before they move.
        """
        raise InputError(
            f"{type(self).__name__} has no `carry`, which a model with a cutoff needs. Give it "
            "one, or choose another gravity model."
        )

    @property
    def kernel_variance(self) -> float:
        """The variance, in cells squared, of the kernel that blurs `flow`; zero if none does."""
        return 0.0

    def lattice(self, grid: Grid, order: int | None = None) -> Shape | None:
        """The particles along each axis, if any: for `carry` at `order`, or for `density`."""
        return None


def infall(source: Modes, grid: Grid, onto: Shape | None = None) -> VectorField:
    """The curl-free field whose divergence is `-source`, in Mpc/h."""
    phi = potential(source, grid)
    return [to_field(phi, grid, onto, derivative=(axis,)) for axis in range(3)]


def dot(first: VectorField, second: VectorField) -> Field:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def line_of_sight(lattice: Grid, displacement: VectorField) -> tuple[VectorField, Field]:
    """The direction and distance of each displaced lattice point, seen from position zero.

    Within half a cell of the observer the direction fades to zero, to keep the model smooth.
    """
    sites = zip(lattice.coordinates(), displacement, strict=True)
    position = [jnp.asarray(site, shift.dtype) + shift for site, shift in sites]
    inverse = jax.lax.rsqrt(dot(position, position) + float(lattice.cell.min() / 2) ** 2)
    return [x * inverse for x in position], 1 / inverse


class Linear(AbstractGravity):
    """Linear theory. The density can be negative."""

    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        return 1 + to_field(linear, grid)

    def redshift_space_density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        """Kaiser (1987): less `(d/dr + 2/r)` of the radial shift `v_r / (a H)`."""
        shift, phi = infall(linear * growth.f1, grid), potential(linear * growth.f1, grid)
        sight, distance = line_of_sight(grid, [jnp.zeros_like(linear)] * 3)
        stretch = sum(
            (1 if i == j else 2) * sight[i] * sight[j] * to_field(phi, grid, derivative=(i, j))
            for i, j in itertools.combinations_with_replacement(range(3), 2)
        )
        spread = 2 * dot(sight, shift) / distance
        return self.density(linear, grid, growth) - stretch - spread

    def carry(
        self, linear: Modes, grid: Grid, growth: Growth, weights: LagrangianWeights, order: int
    ) -> list[Modes]:
        """Nothing moves."""
        distortion = Distortion(linear, grid, growth, grid.refined((order + 1) / 2).shape)
        return [linear, *(to_modes(weight, grid.shape) for weight in weights(distortion))]

    def flow(
        self, linear: Modes, grid: Grid, growth: Growth, onto: Grid
    ) -> tuple[Field, VectorField]:
        velocity = infall(linear * (growth.conformal_hubble * growth.f1), grid, onto.shape)
        return 1 + to_field(linear, grid, onto.shape), velocity
