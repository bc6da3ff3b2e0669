"""The Lagrangian distortion tensors `M_ij = d psi_i / d q_j`, order by order.

With `mu(A, B) = (tr A tr B - tr A B) / 2`, the displacements obey (Zheligovsky & Frisch 2014)

    div psi1 = -delta
    div psi2 = (D2 / D1^2) mu(M1, M1)
    div psi3 = -(1/3) det M1 - (10/9) mu(M1, M2)
    curl psi3 = (1/3) sum over k of grad psi1_k x grad psi2_k

where delta is the linear overdensity. D2 / D1^2 is the cosmology's own, close to -3/7. The third
order's coefficients are those of the matter era.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from urfield.cosmology import Growth
from urfield.fields.fourier import (
    Field,
    Modes,
    differentiate,
    products,
    resize,
    squared_wavenumber,
    to_modes,
)
from urfield.fields.grid import Grid, Shape

_CYCLE = ((1, 2), (2, 0), (0, 1))


def potential(source: Modes, grid: Grid) -> Modes:
    """`source / k^2`, which is minus its inverse Laplacian, without the mean."""
    k_squared = squared_wavenumber(grid, source.dtype)
    return source * jnp.where(k_squared > 0, 1 / k_squared, 0)


class Tensor(NamedTuple):
    """A symmetric tensor at each point. Separate arrays, as XLA is slow over a short axis."""

    xx: Field
    yy: Field
    zz: Field
    xy: Field
    xz: Field
    yz: Field

    @classmethod
    def of(cls, source: Modes, grid: Grid, points: Shape) -> Tensor:
        """The curl-free tensor whose trace is `-source`, at `points` in the box of `grid`."""
        return cls(*cls.polynomials(list, source, grid, points))

    @classmethod
    def polynomials(
        cls,
        function: Callable[[Tensor], Sequence[Field]],
        source: Modes,
        grid: Grid,
        points: Shape,
        kept: Shape | None = None,
    ) -> list[Field]:
        """Polynomials in that tensor, or their modes if some are `kept`, without storing it."""
        phi = potential(source, Grid(source.shape, grid.box))
        factors = [(phi, axes) for axes in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))]
        return products(lambda *parts: function(cls(*parts)), factors, grid, points, kept)

    def at(self, i: int, j: int) -> Field:
        return self[i if i == j else 2 + i + j]

    @property
    def trace(self) -> Field:
        return self.xx + self.yy + self.zz

    @property
    def determinant(self) -> Field:
        xx, yy, zz, xy, xz, yz = self
        return xx * (yy * zz - yz**2) + xy * (2 * xz * yz - xy * zz) - yy * xz**2

    def traceless(self) -> Tensor:
        third = self.trace / 3
        return Tensor(self.xx - third, self.yy - third, self.zz - third, *self[3:])

    def contract(self, other: Tensor) -> Field:
        """`tr A B`."""
        xx, yy, zz, xy, xz, yz = (a * b for a, b in zip(self, other, strict=True))
        return xx + yy + zz + 2 * (xy + xz + yz)

    def cubed(self) -> Field:
        """`tr A A A`, by the Cayley-Hamilton theorem."""
        return 3 * self.determinant + self.trace * (3 * self.contract(self) - self.trace**2) / 2

    def mu(self, other: Tensor) -> Field:
        return (self.trace * other.trace - self.contract(other)) / 2


class Term(NamedTuple):
    """One order of the displacement, as modes."""

    source: Modes
    """Minus its divergence."""
    curl: tuple[Modes, ...] = ()

    def displacement(self, grid: Grid) -> list[Modes]:
        """Its three components, in Mpc/h."""
        phi = potential(self.source, grid)
        components = [differentiate(phi, grid, axis) for axis in range(3)]
        if not self.curl:
            return components
        swirl = [potential(component, grid) for component in self.curl]
        return [
            x + differentiate(swirl[k], grid, j) - differentiate(swirl[j], grid, k)
            for x, (j, k) in zip(components, _CYCLE, strict=True)
        ]


def third_order(first: Tensor, second: Tensor, determinant: Field, kept: Shape) -> Term:
    """psi3, from the lower orders' tensors and the determinant of the first."""
    source = determinant / 3 + 10 / 9 * first.mu(second)
    curl = (
        sum(first.at(n, j) * second.at(n, k) - first.at(n, k) * second.at(n, j) for n in range(3))
        for j, k in _CYCLE
    )
    return Term(to_modes(source, kept), tuple(to_modes(c / 3, kept) for c in curl))


class Distortion:
    """The tensors of one linear field at `points`, each computed when first asked for.

    A product of order n is exact on n N points a side, or on (n + 1) N / 2 if it is then cut back
    to the N modes of `grid`. `terms` is cheapest when asked for last: it uses what is there.
    """

    def __init__(self, linear: Modes, grid: Grid, growth: Growth, points: Shape) -> None:
        self.linear, self.grid, self.growth, self.points = linear, grid, growth, points

    @cached_property
    def first(self) -> Tensor:
        return Tensor.of(self.linear, self.grid, self.points)

    @cached_property
    def invariants(self) -> list[Field]:
        """`tr M1` and `mu(M1, M1)`, which are all that the second order needs of `first`."""
        return self._of_first(lambda m: [m.trace, m.mu(m)])

    def _of_first(
        self, function: Callable[[Tensor], list[Field]], kept: Shape | None = None
    ) -> list[Field]:
        if "first" in vars(self):
            return [to_modes(field, kept) if kept else field for field in function(self.first)]
        return Tensor.polynomials(function, self.linear, self.grid, self.points, kept)

    def _second_source(self, kept: Shape) -> Modes:
        if "invariants" in vars(self):
            mu = to_modes(self.invariants[1], kept)
        else:
            [mu] = self._of_first(lambda m: [m.mu(m)], kept)
        return mu * self._second_growth

    @property
    def _second_growth(self) -> Array:
        return -self.growth.d2 / self.growth.d1**2

    @cached_property
    def second(self) -> Tensor:
        return Tensor.of(self._second_source(self.points), self.grid, self.points)

    def compression(self, order: int) -> Field:
        """`1 - det(1 + M)` up to `order`: the volume that each piece of matter has given up."""
        lost = -self.first.trace
        if order > 1:
            lost += (self._second_growth - 1) * self.first.mu(self.first)
        if order > 2:
            lost -= 2 / 3 * self.first.determinant + 8 / 9 * self.first.mu(self.second)
        return lost

    def terms(self, order: int, kept: Shape) -> list[Term]:
        """The displacement's first `order` orders, as the modes of a grid of shape `kept`."""
        third = []
        if order > 2:
            third = [third_order(self.first, self.second, self.first.determinant, kept)]
        second = [Term(self._second_source(kept))] if order > 1 else []
        return [Term(resize(self.linear, kept)), *second, *third]
