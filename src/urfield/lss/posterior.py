"""The joint posterior of the initial white noise and the parameters."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from scipy.stats import rankdata

from urfield.errors import InputError, about
from urfield.fields.packing import Packed
from urfield.lss.model import MatterModel, Universe
from urfield.lss.tracer import AbstractTracer, Priors, log_likelihoods
from urfield.stats.energy import Terms, partial_sums
from urfield.stats.metric import Position
from urfield.stats.parameters import ParameterSpace, Values
from urfield.stats.priors import AbstractPrior
from urfield.stats.split import compiled


class Posterior(eqx.Module):
    """A unit Gaussian prior on the white noise, times each tracer's likelihood.

    The parameters are `alpha`, the amplitude of the linear field, and `tracer.name` for each
    tracer's own. `priors` gives any of them another prior, or a value to hold; it may also name
    `f_NL`, `Omega_m`, `h`, `n_s` and `sigma8`. With `white_noise` on the grid, the initial
    conditions are held at that, and a position's field is empty.
    """

    matter: MatterModel
    tracers: dict[str, AbstractTracer]
    space: ParameterSpace
    marginalised: ParameterSpace
    """The parameters that a likelihood integrates out. `reported` draws them."""
    white_noise: Packed | None
    ranks: Packed
    """Each sampled mode's place in order of |k|, from -1 to 1."""

    def __init__(
        self,
        matter: MatterModel,
        tracers: Mapping[str, AbstractTracer],
        priors: Priors | None = None,
        white_noise: ArrayLike | None = None,
    ) -> None:
        priors = dict(priors or {})
        declared, integrated, self.tracers = matter.parameters(priors), {}, {}
        shared = {"f_NL": priors["f_NL"]} if "f_NL" in priors else {}
        for name, tracer in tracers.items():
            tracer = tracer if white_noise is None else tracer.with_field_held()
            with about(name):
                self.tracers[name] = tracer = tracer.given(own_values(name, priors) | shared)
            declared |= {f"{name}.{key}": value for key, value in tracer.parameters().items()}
            integrated |= {f"{name}.{key}": value for key, value in tracer.marginalised().items()}
        amplitudes = [n for n in ("alpha", "sigma8") if isinstance(priors.get(n), AbstractPrior)]
        if len(amplitudes) > 1:
            raise InputError("alpha and sigma8 both set the amplitude. Sample only one of them.")
        bands = matter.bands.parameters() if matter.bands and matter.bands.cover_every_mode else {}
        if amplitudes and bands and not any(isinstance(priors.get(n), int | float) for n in bands):
            raise InputError(
                f"{amplitudes[0]} and the band powers both set the amplitude. Hold it, or one band."
            )
        chosen = {name: prior for name, prior in priors.items() if name not in integrated}
        self.matter, self.space = matter, ParameterSpace(declared, chosen, *amplitudes)
        self.marginalised = ParameterSpace(integrated, {})
        self.white_noise = None if white_noise is None else matter.packing.from_field(white_noise)
        k = matter.packing.wavenumber() if white_noise is None else np.zeros(0)
        self.ranks = jnp.asarray((2 * rankdata(k.astype(np.float32)) - 1) / max(k.size, 1) - 1)

    @property
    def priors(self) -> dict[str, AbstractPrior]:
        """Of every parameter that `reported` gives, in order."""
        spaces = (self.space, self.marginalised)
        priors = {n: p for space in spaces for n, p in zip(space.names, space.priors, strict=True)}
        if not any(self.space.shares):
            return {name: prior.unscaled() for name, prior in priors.items()}
        return priors

    def universe(self, position: Position) -> tuple[Universe, dict[str, Array]]:
        """What a position stands for, and the value of every parameter there."""
        values = self.space.values(position.parameters)
        white = position.field if self.white_noise is None else self.white_noise
        amplitude = self.space.relative_amplitude(values)
        return Universe(self.matter.at(values), white, amplitude), values

    def log_density(self, position: Position, weight: ArrayLike = 1.0) -> Terms:
        """Partial sums of `log prior + weight * log likelihood`, up to a constant."""
        universe, values = self.universe(position)
        tracers = [(tracer, own_values(name, values)) for name, tracer in self.tracers.items()]
        likelihood = log_likelihoods(universe, tracers)
        prior = (1 - position.field**2) / 2, self.space.log_prior(position.parameters)
        return partial_sums((prior, jax.tree.map(lambda terms: weight * terms, likelihood)))

    def reported(self, key: PRNGKeyArray, universe: Universe, values: Values) -> dict[str, Array]:
        """`values`, with a draw of each marginalised parameter given everything else."""
        reported = dict(values)
        for number, (name, tracer) in enumerate(self.tracers.items()):
            own = own_values(name, values)
            drawn = tracer.draw_marginalised(jax.random.fold_in(key, number), universe, own)
            reported |= {f"{name}.{short}": value for short, value in drawn.items()}
        return reported

    def start(self, random: np.random.Generator) -> Position:
        """A field drawn from the prior, and parameters scattered about their typical values."""
        field = random.normal(size=self.ranks.size)
        return Position(jnp.asarray(field), jnp.asarray(self.space.start(random)))

    @property
    def has_linear_response(self) -> bool:
        return bool(jax.eval_shape(partial(_linear_response, self), self.space.typical))

    @property
    def coefficients(self) -> tuple[bool, ...]:
        return tuple(order > 0 for order in self.space.orders)

    @property
    def broad(self) -> tuple[bool, ...]:
        """The amplitude, and the noise of a band-limited tracer."""
        named = enumerate(self.space.names)
        return tuple(i == self.space.amplitude or name.endswith(".P_eps") for i, name in named)

    def margins(self, parameters: Array) -> Array:
        return self.space.margins(parameters)

    def natural(self, parameters: Array) -> Array:
        return self.space.natural(parameters)

    def linear_response(self, parameters: Array) -> list[tuple[Packed, Packed]]:
        if self.white_noise is not None:
            return []
        values = self.space.values(parameters)
        # The cosmology's shape is left to the learned response, which costs no spectra.
        cheap = (name for name in self.matter.parameters({"f_NL"}) if name != "alpha")
        matter = self.matter.at({name: values[name] for name in cheap if name in values})
        responses = (
            tracer.linear_response(matter, self.matter.scale(values), own_values(name, values))
            for name, tracer in self.tracers.items()
        )
        return [response for response in responses if response]


_linear_response = compiled(Posterior.linear_response)


def own_values(tracer: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """One tracer's parameters, under their short names."""
    names = ((*name.rpartition("."), value) for name, value in values.items())
    return {short: value for owner, _, short, value in names if owner == tracer}
