"""Lagrangian perturbation theory to second order (Bouchet et al. 1995).

A particle moves from its lattice site q to `q + psi1 + psi2`, with

    div psi1 = -delta
    div psi2 = (D2 / D1^2) * sum over i < j of (M_ii M_jj - M_ij^2),    M_ij = d psi1_i / d q_j

where delta is the linear overdensity and D2 / D1^2 is close to -3/7.
"""

import equinox as eqx
import jax.numpy as jnp

from urfield.cosmology import Growth
from urfield.errors import InputError
from urfield.fields.assignment import deposit
from urfield.fields.fourier import Field, Modes, to_field, to_modes
from urfield.fields.grid import Grid, Shape
from urfield.lss.gravity import AbstractGravity, VectorField, infall, potential


def second_order_source(linear: Modes, grid: Grid, products: Shape) -> Modes:
    """The sum over i < j of `M_ii M_jj - M_ij^2`, multiplied out on a grid of `products`."""
    phi = potential(linear, grid)
    xx, yy, zz, xy, xz, yz = (
        to_field(phi, grid, products, derivative=axes)
        for axes in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
    )
    return to_modes(xx * (yy + zz) + yy * zz - xy**2 - xz**2 - yz**2, grid.shape)


class LPT(AbstractGravity):
    """Particles displaced by first- or second-order LPT, and assigned to the grid.

    `particles` is the number of particles along a cell's side. `dealias` forms the second-order
    products on a 3/2 grid, where they are exact; without it they are 29% off.
    """

    order: int = eqx.field(static=True, default=2)
    kernel: str = eqx.field(static=True, default="tsc")
    particles: float = eqx.field(static=True, default=1)
    dealias: bool = eqx.field(static=True, default=True)

    def __check_init__(self) -> None:
        if self.order not in (1, 2):
            raise InputError(f"LPT has orders 1 and 2, not {self.order}.")

    def lattice(self, grid: Grid) -> Shape:
        return grid.refined(self.particles).shape

    def sources(self, linear: Modes, grid: Grid, growth: Growth) -> list[Modes]:
        """Minus the divergence of the displacement, order by order."""
        if self.order == 1:
            return [linear]
        source = second_order_source(linear, grid, grid.refined(1.5 if self.dealias else 1).shape)
        return [linear, source * (-growth.d2 / growth.d1**2)]

    def displacement(self, linear: Modes, grid: Grid, growth: Growth) -> VectorField:
        """The displacement of each particle, in Mpc/h."""
        first, *higher = self.sources(linear, grid, growth)
        return infall(sum(higher, first), grid, self.lattice(grid))

    def velocity(self, linear: Modes, grid: Grid, growth: Growth) -> VectorField:
        """The peculiar velocity of each particle, in km/s."""
        orders = zip(self.sources(linear, grid, growth), (growth.f1, growth.f2), strict=False)
        first, *higher = (source * rate for source, rate in orders)
        return infall(sum(higher, first), grid, self.lattice(grid)) * growth.conformal_hubble

    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        return deposit(self.displacement(linear, grid, growth), grid, self.kernel)

    def flow(self, linear: Modes, grid: Grid, growth: Growth) -> tuple[Field, VectorField]:
        displacement = self.displacement(linear, grid, growth)
        velocity = self.velocity(linear, grid, growth)
        mass, *momentum = (deposit(displacement, grid, self.kernel, v) for v in (None, *velocity))
        return mass, jnp.stack(momentum)
