"""The EFT likelihood: a tracer's overdensity is its bias expansion plus Gaussian noise.

Equations are those of Kostić et al. (2023). The data are the modes below `kmax`, and their noise
has the power `P_eps (1 + sigma_eps2 k^2)` (Eq. 2.12).
"""

import abc
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from urfield.errors import InputError
from urfield.fields.fourier import Field
from urfield.fields.packing import ModePacking, Packed
from urfield.lss.expansions import AbstractExpansion
from urfield.lss.extended import Extended
from urfield.lss.model import MatterModel, Universe
from urfield.lss.noise_floor import LinearFit, linear_fit, noise_floor, shot_noise_floor
from urfield.lss.primordial_bias import primordial_names, primordial_parameters
from urfield.lss.sight import RedshiftSpace
from urfield.lss.tracer import AbstractTracer, Priors
from urfield.stats.parameters import Parameter, Values
from urfield.stats.priors import AbstractPrior, Normal, RootUniform

POWER = "(Mpc/h)^3"
_LOUDEST = 1e8
# The error of the log determinant is then below 1e-7 a cell, for a noise that varies by e^(+-3).
_EXPONENTIAL_TERMS = 12


class EFT(eqx.Module):
    """Eq. 2.15 or, with `marginalize`, Eq. 2.16, which integrates the bias out analytically."""

    marginalize: bool = eqx.field(static=True, default=False)


class AbstractEFTTracer(AbstractTracer):
    """Data that are linear in a bias expansion, with Gaussian noise."""

    bias: eqx.AbstractVar[AbstractExpansion]
    likelihood: eqx.AbstractVar[EFT]
    redshift_space: eqx.AbstractVar[RedshiftSpace]
    integrated: eqx.AbstractVar[dict[str, Normal]]
    """The priors of the coefficients that are marginalised."""
    primordial: eqx.AbstractVar[tuple[str, ...]]
    """The parameters of the scale-dependent bias."""

    @abc.abstractmethod
    def _misfit(self, model: Packed, universe: Universe, values: Values) -> Array:
        """The data less a model's prediction, in a basis where the noise is a unit Gaussian."""

    @abc.abstractmethod
    def _signal(self, modes: Packed, universe: Universe, values: Values) -> Array:
        """What adding those modes to the model would take from the misfit."""

    @abc.abstractmethod
    def _normalisation(self, matter: MatterModel, values: Values) -> Array:
        """For each entry of the misfit, minus the log of its variance, up to a constant."""

    @property
    def expansion(self) -> AbstractExpansion:
        """`bias`, with any terms for redshift space and for `f_NL`."""
        if self.redshift_space or self.primordial:
            return Extended(self.bias, self.redshift_space, bool(self.primordial))
        return self.bias

    def given(self, priors: Priors) -> Self:
        integrated, coefficients = {}, self.expansion.parameters()
        for name, declared in coefficients.items() if self.likelihood.marginalize else ():
            prior = priors.get(name, _gaussian(name, declared.default))
            if isinstance(prior, Normal):
                integrated[name] = prior
            elif isinstance(prior, AbstractPrior):
                raise InputError(
                    f"The marginalised likelihood needs a normal prior on '{name}', or a value to "
                    "hold it at. Change that, or use the likelihood `eft`."
                )
        primordial = primordial_names(priors, self.bias.order)
        return self.changed(integrated=integrated, primordial=primordial)

    def _sampled(self, typical_bias: float, noise: float, floor: float) -> dict[str, Parameter]:
        """The coefficients that are not marginalised, and `P_eps`."""
        bias, floor = self.expansion.parameters(), float(f"{floor:.3g}")
        if "b_delta" in bias:
            bias["b_delta"] = dataclasses.replace(bias["b_delta"], typical=typical_bias)
        prior, typical = RootUniform(floor, _LOUDEST), max(noise, 2 * floor)
        return (
            {name: bias[name] for name in bias if name not in self.integrated}
            | primordial_parameters(self.primordial)
            | {
                "P_eps": Parameter(
                    prior, typical, 0.0, unit=POWER, logarithmic=True, knee=typical, width=0.48
                )
            }
        )

    def marginalised(self) -> dict[str, Parameter]:
        declared = self.expansion.parameters()
        return {
            name: dataclasses.replace(declared[name], default=prior)
            for name, prior in self.integrated.items()
        }

    def log_likelihood(self, universe: Universe, values: Values) -> list[Array]:
        normalisation = self._normalisation(universe.matter, values)
        if not self.integrated:
            residual = self._misfit(self.expansion.overdensity(universe, values), universe, values)
            return [(normalisation - residual**2) / 2]
        residual, best, factor = self._fitted_bias(universe, values)
        return [(normalisation - residual**2) / 2, -(best**2) / 2 - jnp.log(jnp.diag(factor))]

    def draw_marginalised(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Values:
        if not self.integrated:
            return {}
        _, best, factor = self._fitted_bias(universe, values)
        noise = jax.random.normal(key, best.shape, best.dtype)
        drawn = best + jax.scipy.linalg.solve_triangular(factor.T, noise)
        priors = self._means_and_widths(universe).items()
        return {name: mean + sd * x for (name, (mean, sd)), x in zip(priors, drawn, strict=True)}

    def _means_and_widths(self, universe: Universe) -> dict[str, Array]:
        """Of the marginalised coefficients' priors, at this amplitude."""
        declared, amplitude = self.expansion.parameters(), universe.relative_amplitude
        return {
            name: jnp.array([p.mean, p.sd], float) / amplitude ** (p.scaled * declared[name].order)
            for name, p in self.integrated.items()
        }

    def _fitted_bias(self, universe: Universe, values: Values) -> tuple[Array, Array, Array]:
        """The whitened residual at the best coefficients, those, and a root of their precision.

        Coefficients are counted from their priors' means, in their priors' widths. Eq. 2.16 is a
        small difference of large sums; the residual gives the same without the cancellation.
        """
        expansion, matter = self.expansion, universe.matter
        operators = expansion.operators(universe)

        def combined(coefficients: Mapping[str, Any]) -> Packed:
            return jnp.asarray(
                sum(c * operators[n] for n, c in coefficients.items() if n in operators)
            )

        priors = self._means_and_widths(universe)
        centres = {**values, **{name: mean for name, (mean, _) in priors.items()}}
        derived, columns = expansion.derived(matter, centres), []
        for name, (mean, sd) in priors.items():
            moved = expansion.derived(matter, centres | {name: mean + sd})
            change = {name: sd} | {n: moved[n] - derived[n] for n in derived}
            columns.append(self._signal(combined(change), universe, values))
        rest = self._misfit(combined(centres | derived), universe, values)
        design = jnp.stack(columns)
        with jax.default_matmul_precision("highest"):
            factor = jnp.linalg.cholesky(jnp.eye(len(design)) + design @ design.T)
            best = jax.lax.stop_gradient(jax.scipy.linalg.cho_solve((factor, True), design @ rest))
            return rest - best @ design, best, factor


class FieldTracer(AbstractEFTTracer):
    """An `overdensity` on the grid of a band-limited `matter` model.

    `kmax` is the model's cutoff unless it is given. `number_density`, in (h/Mpc)^3, sets the lower
    bound of the default prior on `P_eps`. With `b_eps_delta`, the noise power at each place is
    multiplied by `exp(b_eps_delta delta)`, for the matter overdensity delta there.
    """

    bias: AbstractExpansion
    likelihood: EFT
    data: Packed
    used: Packed
    """One for the modes below `kmax`, and zero for the others."""
    k_squared: Packed
    fit: LinearFit
    floor: Float[Array, ""]
    integrated: dict[str, Normal]
    uneven_noise: bool = eqx.field(static=True)
    redshift_space: RedshiftSpace = eqx.field(static=True)
    primordial: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        matter: MatterModel,
        overdensity: ArrayLike,
        bias: AbstractExpansion,
        likelihood: EFT = EFT(),  # noqa: B008
        kmax: float | None = None,
        number_density: float | None = None,
        redshift_space: RedshiftSpace = False,
    ) -> None:
        overdensity, k = np.asarray(overdensity, float), matter.packing.wavenumber()
        if matter.cutoff is None:
            raise InputError("The EFT likelihood needs a matter model with a `cutoff`.")
        if overdensity.shape != matter.grid.shape:
            raise InputError(f"The field's shape is {overdensity.shape}, not {matter.grid.shape}.")
        if not np.isfinite(overdensity).all():
            raise InputError("The field has values that are not finite.")
        used = k < (kmax or math.inf)
        if (kmax or 0) > matter.cutoff or not used.any():
            raise InputError(
                f"kmax = {kmax:g} must lie between the longest wave, {k.min():.3g}, and the "
                f"cutoff, {matter.cutoff:g} h/Mpc."
            )
        data = np.asarray(matter.packing.from_field(overdensity)) * used
        volume = matter.grid.cell_volume
        spectra = (np.asarray(x, float)[used] ** 2 * volume for x in (data, matter.amplitude))
        fit = linear_fit(k[used], *spectra)
        self.bias, self.likelihood, self.fit = bias, likelihood, jax.tree.map(jnp.asarray, fit)
        self.data, self.used = jnp.asarray(data), jnp.asarray(used, float)
        self.k_squared = jnp.asarray(k**2)
        self.floor = jnp.asarray(noise_floor(fit, number_density))
        self.integrated, self.uneven_noise = {}, False
        self.redshift_space, self.primordial = redshift_space, ()

    def given(self, priors: Priors) -> Self:
        # f_NL tilts the data's spectrum, which the fit takes for noise. A chain that started there
        # would stay at a bias near zero.
        fit = self.fit.quieter(2 * self.floor) if "f_NL" in priors else self.fit
        uneven = priors.get("b_eps_delta", 0.0) != 0
        return super().given(priors).changed(fit=fit, uneven_noise=uneven)

    def with_field_held(self) -> Self:
        """The noise cannot collapse then, so it needs no floor."""
        return self.changed(floor=jnp.asarray(shot_noise_floor(0.0)))

    def parameters(self) -> dict[str, Parameter]:
        reach = -1 / float(jnp.max(self.k_squared * self.used))
        return self._sampled(float(self.fit.bias), float(self.fit.noise), float(self.floor)) | {
            "sigma_eps2": Parameter(0.0, typical=0.0, lowest=reach, unit="(Mpc/h)^2"),
            "b_eps_delta": Parameter(0.0, typical=0.0),
        }

    def residual(self, universe: Universe, values: Values) -> Packed:
        """The data less the model, as modes."""
        return self.used * (self.data - self.expansion.overdensity(universe, values))

    def draw(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Field:
        """A mock overdensity, with every mode below the cutoff."""
        model = self.expansion.overdensity(universe, values)
        noise = jax.random.normal(key, model.shape, model.dtype)
        if self.uneven_noise:
            exponent = values["b_eps_delta"] / 2 * universe.seen_overdensity(self.redshift_space)
            noise = _exponential(exponent, noise, 1.0, universe.matter.packing)
        variance = self.variance(universe.matter, values)
        return universe.matter.packing.field(model + jnp.sqrt(variance) * noise)

    def linear_response(
        self, matter: MatterModel, scale: ArrayLike, values: Values
    ) -> tuple[Packed, Packed]:
        expansion, usual = self.expansion, {"b_delta": self.fit.bias / scale, **values}
        gain = scale * expansion.linear_bias(self.k_squared, values)
        if "b_delta" in self.integrated:
            gain = self.fit.bias
        gain += scale * expansion.extra_bias(matter, usual)
        return matter.amplitude * gain, self.used / self.variance(matter, values)

    def variance(self, matter: MatterModel, values: Values) -> Packed:
        """The noise's, in each mode."""
        power = values["P_eps"] * (1 + values["sigma_eps2"] * self.k_squared * self.used)
        return power / matter.grid.cell_volume

    def _normalisation(self, matter: MatterModel, values: Values) -> Packed:
        # The constants keep the terms near zero, and so their rounding errors small.
        usual = self.fit.total / matter.grid.cell_volume
        return self.used * (1 - jnp.log(self.variance(matter, values) / usual))

    def _misfit(self, model: Packed, universe: Universe, values: Values) -> Packed:
        return self._signal(self.data - model, universe, values)

    def _signal(self, modes: Packed, universe: Universe, values: Values) -> Packed:
        """Noise becomes a unit Gaussian. The map's determinant is that of the variances alone."""
        modes = modes * self.used * jax.lax.rsqrt(self.variance(universe.matter, values))
        if not self.uneven_noise:
            return modes
        exponent = -values["b_eps_delta"] / 2 * universe.seen_overdensity(self.redshift_space)
        return _exponential(exponent, modes, self.used, universe.matter.packing)


def _gaussian(name: str, flat: AbstractPrior | float) -> AbstractPrior | float:
    """The prior of Eq. 3.3 that stands for one of Eq. 3.2."""
    if isinstance(flat, Normal) or not isinstance(flat, AbstractPrior):
        return flat
    return Normal(flat.low if name == "b_delta" else 0.0, flat.high, scaled=flat.scaled)


def _exponential(exponent: Packed, modes: Packed, used: ArrayLike, packing: ModePacking) -> Packed:
    """`exp(A) modes`, where A multiplies by a field in real space and keeps the `used` modes.

    The field has no mean, so A has no trace, and the determinant is exactly one. Multiplying by
    the exponential of the field and then cutting would have no determinant in closed form.
    """
    field = packing.field(exponent)

    def horner(total: Packed, n: Array) -> tuple[Packed, None]:
        return modes + used * packing.from_field(field * packing.field(total)) / n, None

    return jax.lax.scan(horner, modes, jnp.arange(_EXPONENTIAL_TERMS, 0, -1.0))[0]
