"""A bias expansion with the terms that redshift space and local non-Gaussianity add to it."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from urfield.errors import InputError
from urfield.fields.fourier import Field, to_field
from urfield.fields.packing import Packed
from urfield.lss.distortion import Distortion
from urfield.lss.expansions import (
    B_LAPLACIAN,
    AbstractExpansion,
    Lagrangian,
    PowerSeries,
    packed_k_squared,
)
from urfield.lss.model import MatterModel, Universe
from urfield.lss.primordial_bias import b_phi, b_phi_delta
from urfield.lss.sight import RedshiftSpace, axis_of
from urfield.stats.parameters import Parameter, Values


class Extended(AbstractExpansion):
    """The new operators are weights that the matter carries along, beside any of `base`.

    In redshift space the particles hold all of the bias. The density `1 + b_delta delta` is the
    weight `1 + (b_delta - 1) (1 - J)` for the Jacobian J, so each coefficient means what it does
    in real space. Along an axis, `b_laplacian_los` multiplies `-k_los^2 delta`.
    """

    base: AbstractExpansion
    redshift_space: RedshiftSpace = eqx.field(static=True)
    primordial: bool = eqx.field(static=True)
    order: int = eqx.field(static=True)

    def __init__(
        self, base: AbstractExpansion, redshift_space: RedshiftSpace, primordial: bool
    ) -> None:
        self.base, self.order = base, base.order
        self.redshift_space, self.primordial = redshift_space, primordial
        linear = isinstance(self.base, PowerSeries) and self.order == 1
        if self.redshift_space and not (linear or isinstance(self.base, Lagrangian)):
            raise InputError(
                "In redshift space the EFT takes the bias linear, lagrangian2 or lagrangian3."
            )

    def parameters(self) -> dict[str, Parameter]:
        along = self.order > 1 and axis_of(self.redshift_space) is not None
        return self.base.parameters() | ({"b_laplacian_los": B_LAPLACIAN} if along else {})

    def derived(self, matter: MatterModel, values: Values) -> dict[str, Array]:
        derived, b1 = {}, values["b_delta"]
        if self.redshift_space:
            derived |= {"matter": jnp.ones_like(b1), "compression": b1 - 1}
        if self.primordial:
            squared, tidal = self.base.quadratic(values)
            # The mean of a quadratic operator already follows phi. That part is taken out, so
            # that b_phi is the whole response and does not depend on the cutoff.
            variance = jnp.sum(matter.amplitude**2) / matter.grid.size
            derived["phi"] = b_phi(b1, values) - 4 * variance * (squared + 2 / 3 * tidal)
            if self.order > 1:
                derived["phi_delta"] = b_phi_delta(b1, 2 * jnp.asarray(squared), values)
        return derived

    def operators(self, universe: Universe) -> dict[str, Packed]:
        names = []

        def weights(distortion: Distortion) -> list[Field]:
            named = self._weights(universe, distortion)
            names.extend(named)
            return list(named.values())

        delta, *carried = universe.carry(weights, self._carried_order, self.redshift_space)
        return self._local(universe, delta) | dict(zip(names, carried, strict=True))

    def overdensity(self, universe: Universe, values: Values) -> Packed:
        values = {**values, **self.derived(universe.matter, values)}

        def summed(distortion: Distortion) -> list[Field]:
            named = self._weights(universe, distortion).items()
            return [jnp.asarray(sum(values[name] * weight for name, weight in named))]

        delta, carried = universe.carry(summed, self._carried_order, self.redshift_space)
        return sum((values[n] * o for n, o in self._local(universe, delta).items()), carried)

    def linear_bias(self, k_squared: Array, values: Values) -> Array:
        return self.base.linear_bias(k_squared, values)

    def extra_bias(self, matter: MatterModel, values: Values) -> Array | float:
        extra = 0.0
        if (axis := axis_of(self.redshift_space)) is not None:
            along, k_squared = (packed_k_squared(matter.packing, float, a) for a in (axis, None))
            extra = along * (matter.growth.f1 / k_squared - values.get("b_laplacian_los", 0.0))
        if self.primordial:
            extra += matter.f_NL * b_phi(values["b_delta"], values) / matter.poisson()
        return jnp.asarray(extra)

    @property
    def _carried_order(self) -> int:
        return self.order if isinstance(self.base, Lagrangian) else 1

    def _weights(self, universe: Universe, distortion: Distortion) -> dict[str, Field]:
        weights = {}
        if isinstance(self.base, Lagrangian):
            weights |= zip(self.base.nonlinear(), self.base.weights(distortion), strict=True)
        if self.redshift_space:
            weights["compression"] = distortion.compression(self.order)
        if self.primordial:
            matter = universe.matter
            phi = to_field(matter.potential(universe.white), matter.grid, distortion.points)
            weights["phi"] = matter.f_NL * phi
            if self.order > 1:
                weights["phi_delta"] = -weights["phi"] * distortion.first.trace
        return weights

    def _local(self, universe: Universe, delta: Packed) -> dict[str, Packed]:
        """The operators that are made from the final overdensity."""
        if not (self.redshift_space or isinstance(self.base, Lagrangian)):
            return self.base.operators(universe)
        axes = {"b_laplacian": None, "b_laplacian_los": axis_of(self.redshift_space)}
        return {"matter" if self.redshift_space else "b_delta": delta} | {
            name: -packed_k_squared(universe.matter.packing, delta.dtype, axis) * delta
            for name, axis in axes.items()
            if name in self.parameters()
        }
