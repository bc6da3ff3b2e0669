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
from urfield.fields.fourier import Field, Modes, smooth, to_field, to_modes
from urfield.fields.grid import Grid, Shape
from urfield.fields.kernels import kernel_polynomials
from urfield.lss.gravity import AbstractGravity, VectorField, infall, potential

_EMPTY = 0.01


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

    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        first, *higher = self.sources(linear, grid, growth)
        return deposit(infall(sum(higher, first), grid, self.lattice(grid)), grid, self.kernel)

    def particles_on(
        self, linear: Modes, grid: Grid, growth: Growth, lattice: Shape
    ) -> tuple[VectorField, VectorField]:
        """The displacement (Mpc/h) and peculiar velocity (km/s) of a lattice of particles."""
        sources = jnp.stack(self.sources(linear, grid, growth))
        rates = jnp.stack([growth.f1, growth.f2])[: self.order].reshape(-1, 1, 1, 1)
        velocity = growth.conformal_hubble * infall((rates * sources).sum(axis=0), grid, lattice)
        return infall(sources.sum(axis=0), grid, lattice), velocity

    def flow(
        self, linear: Modes, grid: Grid, growth: Growth, onto: Grid
    ) -> tuple[Field, VectorField]:
        displacement, velocity = self.particles_on(linear, grid, growth, onto.shape)
        mass, *momentum = (deposit(displacement, onto, self.kernel, v) for v in (None, *velocity))
        # A cell that every particle has left takes the velocity of the matter around it.
        weight, *momentum = (
            field + _EMPTY * smooth(field, onto, float(grid.cell.max()))
            for field in (mass, *momentum)
        )
        return mass, jnp.stack([component / weight for component in momentum])

    @property
    def kernel_width(self) -> int:
        return len(kernel_polynomials(self.kernel))
