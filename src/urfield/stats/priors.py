"""Priors on single parameters, and the unbounded coordinates that samplers use for them."""

import abc
import copy
import math
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike
from scipy import stats

from urfield.errors import InputError


class AbstractPrior(eqx.Module):
    """A prior on the open interval from `low` to `high`."""

    low: eqx.AbstractVar[float]
    high: eqx.AbstractVar[float]
    scaled: bool = eqx.field(static=True, default=False, kw_only=True)
    """Whether it is on a coefficient times the power of a sampled amplitude that the data fix."""

    def __check_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"A prior's lower bound, {self.low:g}, must be below {self.high:g}.")

    def unscaled(self) -> Self:
        """The same shape, on the parameter itself."""
        prior = copy.copy(self)
        vars(prior).update(scaled=False)
        return prior

    def own_log_pdf(self, value: Any) -> Any:
        """The normalised log density of the parameter itself."""
        if self.scaled:
            raise InputError(
                "A prior that is scaled by the amplitude gives no density for the parameter "
                "alone. Sample with one on the parameter itself, as {uniform: [-25, 25]}."
            )
        return self.distribution().logpdf(value)

    def __str__(self) -> str:
        return self._shape() + ", scaled by the amplitude" * self.scaled

    @abc.abstractmethod
    def _shape(self) -> str:
        """In words."""

    @abc.abstractmethod
    def constrain(self, free: ArrayLike) -> Array:
        """The parameter's value at the unbounded coordinate `free`."""

    @abc.abstractmethod
    def unconstrain(self, value: float) -> float:
        """The inverse of `constrain`."""

    @abc.abstractmethod
    def log_density(self, free: ArrayLike) -> Array:
        """The log density of the unbounded coordinate, Jacobian included, up to a constant."""

    @abc.abstractmethod
    def log_pdf(self, value: Array) -> ArrayLike:
        """The log density of the value itself between the bounds, up to a constant."""

    @abc.abstractmethod
    def distribution(self) -> Any:
        """The normalised prior of the value, scaled or not, as a frozen `scipy.stats` one."""


def _logistic_log_density(free: ArrayLike) -> Array:
    return jax.nn.log_sigmoid(free) + jax.nn.log_sigmoid(jnp.negative(free))


class Uniform(AbstractPrior):
    """Flat between two bounds."""

    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)

    def constrain(self, free: ArrayLike) -> Array:
        return self.low + (self.high - self.low) * jax.nn.sigmoid(free)

    def unconstrain(self, value: float) -> float:
        return math.log((value - self.low) / (self.high - value))

    def log_density(self, free: ArrayLike) -> Array:
        return _logistic_log_density(free)

    def log_pdf(self, value: Array) -> ArrayLike:
        return 0.0

    def distribution(self) -> Any:
        return stats.uniform(self.low, self.high - self.low)

    def _shape(self) -> str:
        return f"uniform from {self.low:g} to {self.high:g}"


class _RootUniform(stats.rv_continuous):
    a: Any
    b: Any

    def _cdf(self, x: Any, *args: Any) -> Any:
        return (x**0.5 - self.a**0.5) / (self.b**0.5 - self.a**0.5)

    def _pdf(self, x: Any, *args: Any) -> Any:
        return 0.5 * x**-0.5 / (self.b**0.5 - self.a**0.5)

    def _ppf(self, q: Any, *args: Any) -> Any:
        return (self.a**0.5 + q * (self.b**0.5 - self.a**0.5)) ** 2


class RootUniform(AbstractPrior):
    """Flat in the square root, between two bounds on the parameter itself."""

    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)

    def __check_init__(self) -> None:
        if self.low <= 0:
            raise InputError(f"A root-uniform prior needs positive bounds, not {self.low:g}.")

    @property
    def _root(self) -> Uniform:
        return Uniform(self.low**0.5, self.high**0.5)

    def constrain(self, free: ArrayLike) -> Array:
        return jnp.square(self._root.constrain(free))

    def unconstrain(self, value: float) -> float:
        return self._root.unconstrain(value**0.5)

    def log_density(self, free: ArrayLike) -> Array:
        return self._root.log_density(free)

    def log_pdf(self, value: Array) -> ArrayLike:
        return -jnp.log(value) / 2

    def distribution(self) -> Any:
        return _RootUniform(a=self.low, b=self.high, shapes="").freeze()

    def _shape(self) -> str:
        return f"flat in its square root, from {self.low:g} to {self.high:g}"


class LogUniform(AbstractPrior):
    """Flat in the logarithm between two positive bounds."""

    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)

    def __check_init__(self) -> None:
        if self.low <= 0:
            raise InputError(f"A log-uniform prior needs positive bounds, not {self.low:g}.")

    def constrain(self, free: ArrayLike) -> Array:
        return self.low * jnp.exp(math.log(self.high / self.low) * jax.nn.sigmoid(free))

    def unconstrain(self, value: float) -> float:
        return math.log(math.log(value / self.low) / math.log(self.high / value))

    def log_density(self, free: ArrayLike) -> Array:
        return _logistic_log_density(free)

    def log_pdf(self, value: Array) -> ArrayLike:
        return -jnp.log(value)

    def distribution(self) -> Any:
        return stats.loguniform(self.low, self.high)

    def _shape(self) -> str:
        return f"log-uniform from {self.low:g} to {self.high:g}"


class Normal(AbstractPrior):
    """A Gaussian, cut off below `low` if that is finite."""

    mean: float = eqx.field(static=True)
    sd: float = eqx.field(static=True)
    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)

    def __init__(
        self, mean: float, sd: float, low: float = -math.inf, *, scaled: bool = False
    ) -> None:
        self.mean, self.sd, self.low, self.high, self.scaled = mean, sd, low, math.inf, scaled

    def __check_init__(self) -> None:
        if not self.sd > 0:
            raise InputError(f"A normal prior needs a positive sd, not {self.sd:g}.")

    def constrain(self, free: ArrayLike) -> Array:
        if math.isinf(self.low):
            return jnp.add(self.mean, self.sd * free)
        return self.low + jnp.exp(free)

    def unconstrain(self, value: float) -> float:
        return (value - self.mean) / self.sd if math.isinf(self.low) else math.log(value - self.low)

    def log_density(self, free: ArrayLike) -> Array:
        jacobian = 0.0 if math.isinf(self.low) else free
        return jnp.add(self.log_pdf(self.constrain(free)), jacobian)

    def log_pdf(self, value: Array) -> ArrayLike:
        return -0.5 * ((value - self.mean) / self.sd) ** 2

    def distribution(self) -> Any:
        if math.isinf(self.low):
            return stats.norm(self.mean, self.sd)
        return stats.truncnorm((self.low - self.mean) / self.sd, math.inf, self.mean, self.sd)

    def _shape(self) -> str:
        cut = "" if math.isinf(self.low) else f", above {self.low:g}"
        return f"normal with mean {self.mean:g} and sd {self.sd:g}{cut}"
