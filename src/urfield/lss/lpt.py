"""Lagrangian perturbation theory to third order (Bouchet et al. 1995).

A particle moves from its lattice site q to `q + psi1 + psi2 + psi3`; `distortion.py` has the terms.
"""

from collections.abc import Sequence

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import ArrayLike

from urfield.cosmology import Growth
from urfield.errors import InputError
from urfield.fields.assignment import deposit, deposit_channels, deposit_modes
from urfield.fields.fourier import Field, Modes, smooth, to_field
from urfield.fields.grid import Grid, Shape
from urfield.fields.kernels import kernel_polynomials, variance
from urfield.lss.distortion import Distortion, Term
from urfield.lss.gravity import (
    AbstractGravity,
    LagrangianWeights,
    VectorField,
    dot,
    infall,
    line_of_sight,
)

_EMPTY = 0.01


def combined(terms: Sequence[Term], factors: Sequence[ArrayLike], lattice: Grid) -> VectorField:
    """The sum of the terms' displacements, each times its factor, at the lattice's sites."""
    scaled = list(zip(terms, factors, strict=False))
    source = sum(
        (term.source * factor for term, factor in scaled[1:]), terms[0].source * factors[0]
    )
    if not terms[-1].curl:
        return infall(source, lattice)
    total = Term(source, tuple(component * scaled[-1][1] for component in terms[-1].curl))
    return [to_field(component, lattice) for component in total.displacement(lattice)]


class LPT(AbstractGravity):
    """Particles displaced by LPT of order 1, 2 or 3, and assigned to a mesh.

    `particles` is the number of particles along a cell's side. The higher orders keep all the
    modes that their lattice can hold.

    For counts in cells, the defaults are one particle and TSC. With `dealias` the lattice's modes
    are exact; without it the products are formed on the lattice itself, and with one particle a
    cell the second order is 29% off.

    A band-limited model forms its products on the lattice, and assigns to a mesh as fine. The
    defaults are the `mitchell` kernel, and 1.5 particles; 2 if gravity or bias is of third order.
    """

    order: int = eqx.field(static=True, default=2)
    kernel: str | None = eqx.field(static=True, default=None)
    particles: float | None = eqx.field(static=True, default=None)
    dealias: bool = eqx.field(static=True, default=True)

    def __check_init__(self) -> None:
        if self.order not in (1, 2, 3):
            raise InputError(f"LPT has orders 1, 2 and 3, not {self.order}.")

    def lattice(self, grid: Grid, order: int | None = None) -> Shape:
        usual = 1 if order is None else (max(order, self.order, 2) + 1) / 2
        return grid.refined(self.particles or usual).shape

    def terms(self, linear: Modes, grid: Grid, growth: Growth, lattice: Grid) -> list[Term]:
        """The displacement, order by order, as modes of `lattice`."""
        # Products of order p reach p N. On (p N + M) / 2 points, their aliases miss the first M.
        points = tuple(
            max(m, (self.order * n + m + 1) // 2) if self.dealias else m
            for n, m in zip(grid.shape, lattice.shape, strict=True)
        )
        return Distortion(linear, grid, growth, points).terms(self.order, lattice.shape)

    def motion(
        self, linear: Modes, grid: Grid, growth: Growth, lattice: Grid
    ) -> tuple[VectorField, VectorField]:
        """The displacement (Mpc/h) and peculiar velocity (km/s) of a lattice of particles."""
        terms = self.terms(linear, grid, growth, lattice)
        rates = [growth.conformal_hubble * f for f in (growth.f1, growth.f2, growth.f1 + growth.f2)]
        return combined(terms, (1, 1, 1), lattice), combined(terms, rates, lattice)

    def density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        displacement, _ = self.motion(linear, grid, growth, grid.resized(self.lattice(grid)))
        return deposit(displacement, grid, self._cell_kernel)

    def redshift_space_density(self, linear: Modes, grid: Grid, growth: Growth) -> Field:
        """Each particle moves by `v / (a H)` along its own line of sight."""
        lattice = grid.resized(self.lattice(grid))
        displacement, velocity = self.motion(linear, grid, growth, lattice)
        sight, _ = line_of_sight(lattice, displacement)
        shift = dot(sight, velocity) / growth.conformal_hubble
        seen = [x + shift * direction for x, direction in zip(displacement, sight, strict=True)]
        return deposit(seen, grid, self._cell_kernel)

    def carry(
        self, linear: Modes, grid: Grid, growth: Growth, weights: LagrangianWeights, order: int
    ) -> list[Modes]:
        lattice = grid.resized(self.lattice(grid, order))
        distortion = Distortion(linear, grid, growth, lattice.shape)
        displacement = combined(distortion.terms(self.order, lattice.shape), (1, 1, 1), lattice)
        masses = [None, *(weight - jnp.mean(weight) for weight in weights(distortion))]
        kernel = self.kernel or "mitchell"
        matter, *carried = deposit_modes(displacement, lattice, kernel, masses, grid.shape)
        return [matter.at[0, 0, 0].set(0), *carried]

    def flow(
        self, linear: Modes, grid: Grid, growth: Growth, onto: Grid
    ) -> tuple[Field, VectorField]:
        displacement, velocity = self.motion(linear, grid, growth, onto)
        mass, *momentum = deposit_channels(displacement, onto, self._cell_kernel, [None, *velocity])
        # A cell that every particle has left takes the velocity of the matter around it.
        weight, *momentum = (
            field + _EMPTY * smooth(field, onto, float(grid.cell.max()))
            for field in (mass, *momentum)
        )
        return mass, [component / weight for component in momentum]

    @property
    def _cell_kernel(self) -> str:
        return self.kernel or "tsc"

    @property
    def kernel_variance(self) -> float:
        return variance(kernel_polynomials(self._cell_kernel))
