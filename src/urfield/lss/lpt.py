"""Lagrangian perturbation theory to second order (Bouchet et al. 1995).

A particle moves from its lattice site q to `q + psi1 + psi2`, with

    div psi1 = -delta
    div psi2 = (D2 / D1^2) * sum over i < j of (M_ii M_jj - M_ij^2),    M_ij = d psi1_i / d q_j

where delta is the linear overdensity and D2 / D1^2 is close to -3/7.
"""

import equinox as eqx

from urfield.cosmology import Growth
from urfield.errors import InputError
from urfield.fields.assignment import deposit
from urfield.fields.fourier import Field, Modes, resize, smooth, to_field, to_modes
from urfield.fields.grid import Grid, Shape
from urfield.fields.kernels import kernel_polynomials
from urfield.lss.gravity import AbstractGravity, VectorField, dot, infall, line_of_sight, potential

_EMPTY = 0.01


def second_order_source(linear: Modes, grid: Grid, products: Shape, kept: Shape) -> Modes:
    """The sum over i < j of `M_ii M_jj - M_ij^2`, formed on one grid and cut to another."""
    phi = potential(linear, grid)
    xx, yy, zz, xy, xz, yz = (
        to_field(phi, grid, products, derivative=axes)
        for axes in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
    )
    return to_modes(xx * (yy + zz) + yy * zz - xy**2 - xz**2 - yz**2, kept)


class LPT(AbstractGravity):
    """Particles displaced by first- or second-order LPT, and assigned to the grid.

    `particles` is the number of particles along a cell's side. The second order keeps all the
    modes that their lattice can hold. With `dealias` those are exact; without it the products are
    formed on the lattice itself, and with one particle a cell they are 29% off.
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

    def sources(self, linear: Modes, grid: Grid, growth: Growth, lattice: Grid) -> list[Modes]:
        """Minus the divergence of the displacement, order by order, as modes of `lattice`."""
        first = resize(linear, lattice.shape)
        if self.order == 1:
            return [first]
        # Products of N modes reach 2 N. On N + M / 2 points, their aliases miss the first M.
        x, y, z = (
            max(m, n + (m + 1) // 2) if self.dealias else m
            for n, m in zip(grid.shape, lattice.shape, strict=True)
        )
        second = second_order_source(linear, grid, (x, y, z), lattice.shape)
        return [first, second * (-growth.d2 / growth.d1**2)]

    def motion(
        self, linear: Modes, grid: Grid, growth: Growth, lattice: Grid
    ) -> tuple[VectorField, VectorField]:
        """The displacement (Mpc/h) and peculiar velocity (km/s) of a lattice of particles."""
        first, *higher = self.sources(linear, grid, growth, lattice)
        rate = sum((growth.f2 * source for source in higher), growth.f1 * first)
        return infall(sum(higher, first), lattice), infall(growth.conformal_hubble * rate, lattice)

    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        displacement, _ = self.motion(linear, grid, growth, grid.refined(self.particles))
        return deposit(displacement, grid, self.kernel)

    def redshift_space_density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        """Each particle moves by `v / (a H)` along its own line of sight."""
        lattice = grid.refined(self.particles)
        displacement, velocity = self.motion(linear, grid, growth, lattice)
        sight, _ = line_of_sight(lattice, displacement)
        shift = dot(sight, velocity) / growth.conformal_hubble
        seen = [x + shift * direction for x, direction in zip(displacement, sight, strict=True)]
        return deposit(seen, grid, self.kernel)

    def flow(
        self, linear: Modes, grid: Grid, growth: Growth, onto: Grid
    ) -> tuple[Field, VectorField]:
        displacement, velocity = self.motion(linear, grid, growth, onto)
        mass, *momentum = (deposit(displacement, onto, self.kernel, v) for v in (None, *velocity))
        # A cell that every particle has left takes the velocity of the matter around it.
        weight, *momentum = (
            field + _EMPTY * smooth(field, onto, float(grid.cell.max()))
            for field in (mass, *momentum)
        )
        return mass, [component / weight for component in momentum]

    @property
    def kernel_width(self) -> int:
        return len(kernel_polynomials(self.kernel))
