"""Lagrangian perturbation theory to third order (Bouchet et al. 1995).

A particle moves from its lattice site q to `q + psi1 + psi2 + psi3`; `distortion.py` has the terms.
"""

from collections.abc import Sequence

import equinox as eqx
from jaxtyping import ArrayLike

from urfield.cosmology import Growth
from urfield.errors import InputError
from urfield.fields.fourier import to_field
from urfield.fields.grid import Grid
from urfield.lss.distortion import Term
from urfield.lss.gravity import infall
from urfield.lss.particles import AbstractParticleGravity, Motion
from urfield.lss.sight import VectorField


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


class LPT(AbstractParticleGravity):
    """Particles displaced by LPT of order 1, 2 or 3."""

    order: int = eqx.field(static=True, default=2)
    kernel: str | None = eqx.field(static=True, default=None)
    particles: float | None = eqx.field(static=True, default=None)
    dealias: bool = eqx.field(static=True, default=True)

    def __check_init__(self) -> None:
        if self.order not in (1, 2, 3):
            raise InputError(f"LPT has orders 1, 2 and 3, not {self.order}.")

    def move(self, terms: Sequence[Term], growth: Growth, lattice: Grid) -> Motion:
        rates = [growth.conformal_hubble * f for f in (growth.f1, growth.f2, growth.f1 + growth.f2)]
        return combined(terms, (1, 1, 1), lattice), combined(terms, rates, lattice)
