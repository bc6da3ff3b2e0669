"""Bias expansions: a tracer's overdensity as a sum of operators, each with its coefficient.

Every operator is cut at the model's cutoff. `b_laplacian` multiplies the Eulerian Laplacian of the
matter overdensity, `-k^2 delta`.
"""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from urfield.errors import InputError
from urfield.fields.fourier import Field, squared_wavenumber, to_field, to_modes
from urfield.fields.packing import ModePacking, Packed
from urfield.lss.distortion import Distortion, Tensor
from urfield.lss.model import MatterModel, Universe
from urfield.stats.parameters import Parameter, Values
from urfield.stats.priors import Uniform

_B_DELTA = Parameter(Uniform(0.01, 10), typical=1.0, order=1)
B_LAPLACIAN = Parameter(Uniform(-25, 25, scaled=True), typical=0.0, unit="(Mpc/h)^2", order=1)


def _coefficients(order: int, *names: str, width: float = 25) -> dict[str, Parameter]:
    """On the coefficients themselves, flat priors would favour a low amplitude by many powers."""
    prior = Uniform(-width, width, scaled=True)
    return dict.fromkeys(names, Parameter(prior, typical=0.0, order=order))


def packed_k_squared(packing: ModePacking, dtype: Any, axis: int | None = None) -> Packed:
    """Each mode's k^2, or the part of it along an axis."""
    grid = packing.grid
    squares = squared_wavenumber(grid, dtype)
    if axis is not None:
        squares = jnp.broadcast_to(jnp.asarray(grid.wavevectors()[axis] ** 2, dtype), grid.shape)
    return packing.pack(squares) / grid.size**0.5


class AbstractExpansion(eqx.Module):
    """`order` is the highest power of the linear field in an operator."""

    order: eqx.AbstractVar[int]

    @abc.abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """The coefficients. Their default ranges are those of Kostić et al. (2023), Eq. 3.2."""

    @abc.abstractmethod
    def operators(self, universe: Universe) -> dict[str, Packed]:
        """Each coefficient's operator."""

    def overdensity(self, universe: Universe, values: Values) -> Packed:
        terms = (values[name] * operator for name, operator in self.operators(universe).items())
        return sum(terms, jnp.zeros_like(universe.white))

    def linear_bias(self, k_squared: Array, values: Values) -> Array:
        """The response to a gentle field. It only guides the sampler, and need not be exact."""
        return values.get("b_delta", 1.0) - values.get("b_laplacian", 0.0) * k_squared

    def extra_bias(self, matter: MatterModel, values: Values) -> Array | float:
        """The part of that response that depends on more than |k| and the coefficients."""
        return 0.0

    def derived(self, matter: MatterModel, values: Values) -> dict[str, Array]:
        """The coefficients of any further operators. They must be linear in the parameters."""
        return {}

    def quadratic(self, values: Values) -> tuple[ArrayLike, ArrayLike]:
        """The coefficients of `delta^2` and `K^2` that the expansion amounts to."""
        return values.get("b_delta2", 0.0), values.get("b_K2", 0.0)


def _linear_operators(universe: Universe, delta: Packed) -> dict[str, Packed]:
    k_squared = packed_k_squared(universe.matter.packing, delta.dtype)
    return {"b_delta": delta, "b_laplacian": -k_squared * delta}


class PowerSeries(AbstractExpansion):
    """`b_delta delta`, and at second order `b_delta2 delta^2` (Kostić et al., Eqs. 2.3 and 2.5)."""

    order: int = eqx.field(static=True, default=1)

    def __check_init__(self) -> None:
        if self.order not in (1, 2):
            raise InputError(f"The power series has orders 1 and 2, not {self.order}.")

    def parameters(self) -> dict[str, Parameter]:
        quadratic = _coefficients(2, "b_delta2", width=10) if self.order == 2 else {}
        return {"b_delta": _B_DELTA} | quadratic

    def operators(self, universe: Universe) -> dict[str, Packed]:
        packing, delta = universe.matter.packing, universe.overdensity
        if self.order == 1:
            return {"b_delta": delta}
        field = to_field(packing.unpack(delta), packing.grid, packing.grid.refined(1.5).shape)
        return {"b_delta": delta, "b_delta2": packing.pack(to_modes(field**2, packing.grid.shape))}


class AbstractCompleteExpansion(AbstractExpansion):
    def __check_init__(self) -> None:
        if self.order not in (2, 3):
            raise InputError(f"{type(self).__name__} has orders 2 and 3, not {self.order}.")


class Lagrangian(AbstractCompleteExpansion):
    """Scalars of the distortion tensor, carried along with the matter (Kostić et al., Eq. 2.11).

    With `sigma = tr M1`, they are `sigma^2` and `tr M1 M1`; and at third order `sigma^3`,
    `sigma tr M1 M1`, `tr M1 M1 M1` and `tr M1 M2` (Mirbabayi, Schmidt & Zaldarriaga 2015).
    """

    order: int = eqx.field(static=True, default=2)

    def nonlinear(self) -> dict[str, Parameter]:
        cubic = ("b_sigma3", "b_sigma_trM2", "b_trM3", "b_trM1M2") if self.order == 3 else ()
        return _coefficients(2, "b_sigma2", "b_trM2") | _coefficients(3, *cubic)

    def parameters(self) -> dict[str, Parameter]:
        return {"b_delta": _B_DELTA} | self.nonlinear() | {"b_laplacian": B_LAPLACIAN}

    def quadratic(self, values: Values) -> tuple[ArrayLike, ArrayLike]:
        return values["b_sigma2"] + values["b_trM2"] / 3, values["b_trM2"]

    def weights(self, distortion: Distortion) -> list[Field]:
        """The nonlinear operators in Lagrangian space, in the order of their coefficients."""
        first = distortion.first if self.order == 3 else None
        sigma, mu = distortion.invariants
        squared = sigma**2 - 2 * mu
        quadratic = [sigma**2, squared]
        if first is None:
            return quadratic
        cubic = [sigma**3, sigma * squared, first.cubed(), first.contract(distortion.second)]
        return quadratic + cubic

    def operators(self, universe: Universe) -> dict[str, Packed]:
        delta, *carried = universe.carry(self.weights, self.order)
        nonlinear = dict(zip(self.nonlinear(), carried, strict=True))
        return _linear_operators(universe, delta) | nonlinear

    def overdensity(self, universe: Universe, values: Values) -> Packed:
        """The weights are summed first, so that the particles carry only one."""

        def summed(distortion: Distortion) -> list[Field]:
            pairs = zip(self.nonlinear(), self.weights(distortion), strict=True)
            first, *others = (values[name] * weight for name, weight in pairs)
            return [sum(others, first)]

        delta, carried = universe.carry(summed, self.order)
        k_squared = packed_k_squared(universe.matter.packing, delta.dtype)
        return self.linear_bias(k_squared, values) * delta + carried


class Eulerian(AbstractCompleteExpansion):
    """Scalars of the evolved overdensity, cut at the cutoff, and of its tidal field K.

    They are `delta^2` and `K^2`; and at third order `delta^3`, `delta K^2`, `K^3` and
    `O_td = (8/21) K_ij D_ij (delta^2 - (3/2) K^2)`, where `K_ij = D_ij delta` and
    `D_ij = d_i d_j / lap - delta_ij / 3` (Desjacques, Jeong & Schmidt 2018).
    """

    order: int = eqx.field(static=True, default=2)

    def nonlinear(self) -> dict[str, Parameter]:
        cubic = ("b_delta3", "b_deltaK2", "b_K3", "b_td") if self.order == 3 else ()
        quadratic = _coefficients(2, "b_delta2", width=10) | _coefficients(2, "b_K2")
        return quadratic | _coefficients(3, *cubic)

    def parameters(self) -> dict[str, Parameter]:
        return {"b_delta": _B_DELTA} | self.nonlinear() | {"b_laplacian": B_LAPLACIAN}

    def operators(self, universe: Universe) -> dict[str, Packed]:
        packing, matter = universe.matter.packing, universe.overdensity
        grid, points = packing.grid, packing.grid.refined((self.order + 1) / 2).shape
        hessian = Tensor.of(-packing.unpack(matter), grid, points)
        delta, tide = hessian.trace, hessian.traceless()
        squared = tide.contract(tide)
        fields = [delta**2, squared]
        if self.order == 3:
            second = Tensor.of(to_modes(1.5 * squared - delta**2), grid, points)
            fields += [delta**3, delta * squared, tide.cubed(), 8 / 21 * tide.contract(second)]
        packed = (packing.pack(to_modes(field, grid.shape)) for field in fields)
        nonlinear = dict(zip(self.nonlinear(), packed, strict=True))
        return _linear_operators(universe, matter) | nonlinear
