"""What a tracer must provide, and a population of galaxies counted in cells."""

import abc
import copy
from collections.abc import Mapping
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from urfield.errors import InputError
from urfield.fields.fourier import Field
from urfield.fields.grid import Grid
from urfield.fields.packing import Packed
from urfield.lss.bias import AbstractBias
from urfield.lss.likelihoods import AbstractLikelihood
from urfield.lss.model import MatterModel, Universe
from urfield.stats.parameters import Parameter, Values
from urfield.stats.priors import AbstractPrior, LogUniform

# Where a selection fades out, smaller rates would overflow the gradient in float32.
_FEWEST_EXPECTED = 1e-9


Priors = Mapping[str, AbstractPrior | float]


class AbstractTracer(eqx.Module):
    """Data, with their bias and their noise. `values` holds the tracer's own parameters."""

    @abc.abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """Those that are sampled or held, with their default priors."""

    @abc.abstractmethod
    def log_likelihood(self, universe: Universe, values: Values) -> Any:
        """Arrays of terms that add up to it."""

    @abc.abstractmethod
    def draw(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Field:
        """Mock data on the grid."""

    def given(self, priors: Priors) -> Self:
        """The tracer, prepared for the priors that the user chose."""
        return self

    def marginalised(self) -> dict[str, Parameter]:
        """The parameters that the likelihood integrates out, with their priors."""
        return {}

    def draw_marginalised(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Values:
        """A draw of those, given the universe and the other parameters."""
        return {}

    def linear_response(
        self, matter: MatterModel, scale: ArrayLike, values: Values
    ) -> tuple[Packed, Packed] | None:
        """Each mode's gain and inverse noise variance, if the noise is the same everywhere.

        `scale` multiplies the amplitude of `matter`. This guides the sampler and need not be exact.
        """
        return None

    def changed(self, **fields: Any) -> Self:
        """A copy with other values in some fields."""
        tracer = copy.copy(self)
        vars(tracer).update(fields)
        return tracer


class Tracer(AbstractTracer):
    """A cell expects `mean_density * volume * selection * (tracer density)` galaxies.

    `counts` and `selection` have the grid's shape. Cells whose selection is zero are unobserved.
    """

    bias: AbstractBias
    likelihood: AbstractLikelihood
    redshift_space: bool = eqx.field(static=True)
    """Whether the galaxies were placed by their redshifts, seen from position zero."""
    observed: Int[Array, " cells"]
    """The flat indices of the observed cells, which the two arrays below follow."""
    counts: Float[Array, " cells"]
    volume: Float[Array, " cells"]
    """The cell's volume times its selection, in (Mpc/h)^3."""

    def __init__(
        self,
        grid: Grid,
        counts: ArrayLike,
        selection: ArrayLike,
        bias: AbstractBias,
        likelihood: AbstractLikelihood,
        redshift_space: bool = False,
    ) -> None:
        counts, selection = np.asarray(counts, float), np.asarray(selection, float)
        for name, array in (("counts", counts), ("selection", selection)):
            if array.shape != grid.shape:
                raise InputError(f"The shape of the {name} is {array.shape}, not {grid.shape}.")
        if not (np.isfinite(selection).all() and selection.min() >= 0 and selection.max() > 0):
            raise InputError("The selection must be finite, never negative, and not all zero.")
        observed = np.flatnonzero(selection)
        counts = counts.ravel()[observed]
        if not np.isfinite(counts).all():
            raise InputError("Some counts are not finite. Give those cells a selection of zero.")
        if likelihood.discrete and not np.array_equal(counts, np.abs(np.round(counts))):
            raise InputError(
                "This likelihood needs counts that are whole numbers and not negative. "
                "The gaussian likelihood takes any."
            )
        self.bias, self.likelihood, self.redshift_space = bias, likelihood, redshift_space
        self.observed = jnp.asarray(observed, jnp.int32)
        self.counts = jnp.asarray(counts)
        self.volume = jnp.asarray(selection.ravel()[observed] * grid.cell_volume)

    def parameters(self) -> dict[str, Parameter]:
        """`mean_density` is the number density where the selection is one."""
        typical = max(float(self.counts.sum()), 1.0) / float(self.volume.sum())
        prior = LogUniform(1e-10, 1e4)
        density = Parameter(prior, typical, lowest=0.0, unit="(h/Mpc)^3", logarithmic=True)
        return {"mean_density": density} | self.bias.parameters() | self.likelihood.parameters()

    def log_likelihood(self, universe: Universe, values: Values) -> Float[Array, " cells"]:
        """One term for each observed cell."""
        matter = universe.density(self.redshift_space)
        return self.likelihood.log_density(self.counts, *self._expected(matter, values), values)

    def draw(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Field:
        """Mock counts on the grid, zero where nothing is observed."""
        matter = universe.density(self.redshift_space)
        counts = self.likelihood.draw(key, *self._expected(matter, values), values)
        mock = jnp.zeros(matter.size, matter.dtype).at[self.observed].set(counts)
        return mock.reshape(matter.shape)

    def _expected(self, matter: Field, values: Values) -> tuple[Array, Array]:
        bias = self.bias.positive_density if self.likelihood.discrete else self.bias.density
        cells = bias(matter, values).ravel().at[self.observed]
        density = cells.get(mode="promise_in_bounds", unique_indices=True, indices_are_sorted=True)
        uniform = values["mean_density"] * self.volume + _FEWEST_EXPECTED
        return uniform * density + _FEWEST_EXPECTED, uniform
