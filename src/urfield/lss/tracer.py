"""What a tracer must provide, and a population of galaxies counted in cells."""

import abc
import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from urfield.errors import InputError
from urfield.fields.fourier import Field
from urfield.fields.grid import Grid
from urfield.fields.packing import Packed
from urfield.fields.subsets import RISING, Starts, plane_starts, take
from urfield.lss.bias import AbstractBias, positive
from urfield.lss.gravity import LocalBias
from urfield.lss.likelihoods import AbstractLikelihood
from urfield.lss.model import MatterModel, Universe
from urfield.lss.primordial_bias import b_phi, primordial_names, primordial_parameters
from urfield.lss.remapping import Remapping
from urfield.lss.sight import RedshiftSpace
from urfield.stats.parameters import Parameter, Values
from urfield.stats.priors import AbstractPrior, LogUniform
from urfield.stats.sharding import shards_for

# Where a selection fades out, smaller rates would overflow the gradient in float32.
_FEWEST_EXPECTED = 1e-9
_MANY_CELLS = 10_000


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
        """The tracer, prepared for the priors that the user chose: its own, and that of `f_NL`."""
        return self

    def with_field_held(self) -> Self:
        """The tracer, for initial conditions that are held."""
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


class Cells(eqx.Module):
    """The observed cells of a grid, and what was counted in them."""

    observed: Int[Array, " cells"]
    """Flat indices, which the other two follow."""
    counts: Float[Array, " cells"]
    volume: Float[Array, " cells"]
    """The cell's volume times its selection, in (Mpc/h)^3."""
    occupied: Int[Array, " few"] | None
    """If few of many cells hold galaxies: their places in those arrays, among some others."""
    starts: Starts = eqx.field(static=True)

    @classmethod
    def of(cls, grid: Grid, counts: ArrayLike, selection: ArrayLike) -> Cells:
        counts, selection = np.asarray(counts, float), np.asarray(selection, float)
        for name, array in (("counts", counts), ("selection", selection)):
            if array.shape != grid.shape:
                raise InputError(f"The shape of the {name} is {array.shape}, not {grid.shape}.")
        if not (np.isfinite(selection).all() and selection.min() >= 0 and selection.max() > 0):
            raise InputError("The selection must be finite, never negative, and not all zero.")
        observed = np.flatnonzero(selection)
        counts, volume = counts.ravel()[observed], selection.ravel()[observed] * grid.cell_volume
        if not np.isfinite(counts).all():
            raise InputError("Some counts are not finite. Give those cells a selection of zero.")
        arrays = jnp.asarray(observed, jnp.int32), jnp.asarray(counts), jnp.asarray(volume)
        return cls(*arrays, _occupied(counts), plane_starts(observed, grid.shape))

    def mean_density(self) -> Parameter:
        """The number density where the selection is one."""
        typical = max(float(self.counts.sum()), 1.0) / float(self.volume.sum())
        prior = LogUniform(1e-10, 1e4)
        return Parameter(prior, typical, lowest=0.0, unit="(h/Mpc)^3", logarithmic=True)

    def uniform(self, values: Values) -> Float[Array, " cells"]:
        """The counts that an unclustered tracer would give."""
        return values["mean_density"] * self.volume + _FEWEST_EXPECTED

    def take(self, field: Field) -> Float[Array, " cells"]:
        return take(field, self.observed, self.starts)

    def on_grid(self, values: Float[Array, " cells"], grid: Grid) -> Field:
        """Zero where nothing is observed."""
        field = jnp.zeros(grid.size, self.volume.dtype).at[self.observed].set(values)
        return field.reshape(grid.shape)


def _occupied(counts: np.ndarray) -> Int[Array, " few"] | None:
    # Whole sixteenths, so that mocks of one survey share their compiled code.
    sixteenths = int(16 * np.mean(counts != 0)) + 1
    if counts.size < _MANY_CELLS or sixteenths > 8:
        return None
    first = np.argsort(counts == 0, kind="stable")[: counts.size * sixteenths // 16]
    return jnp.asarray(np.sort(first), jnp.int32)


class Tracer(AbstractTracer):
    """A cell expects `mean_density * volume * selection * (tracer density)` galaxies.

    `counts` and `selection` have the grid's shape. Cells whose selection is zero are unobserved.
    In `redshift_space`, the bias acts in real space and the tracer then moves with the matter,
    which gives `b + f mu^2`. Without `real_space_bias` it acts on the matter in redshift space,
    which is cheaper and gives `b (1 + f mu^2)`.
    """

    bias: AbstractBias
    likelihood: AbstractLikelihood
    cells: Cells
    redshift_space: RedshiftSpace = eqx.field(static=True)
    real_space_bias: bool = eqx.field(static=True)
    remapping: Remapping | None
    primordial: tuple[str, ...] = eqx.field(static=True)
    """The parameters of its scale-dependent bias."""

    def __init__(
        self,
        grid: Grid,
        counts: ArrayLike,
        selection: ArrayLike,
        bias: AbstractBias,
        likelihood: AbstractLikelihood,
        redshift_space: RedshiftSpace = False,
        remapping: Remapping | None = None,
        real_space_bias: bool = True,
    ) -> None:
        self.cells = Cells.of(grid, counts, selection)
        counts = np.asarray(self.cells.counts)
        if likelihood.discrete and not np.array_equal(counts, np.abs(np.round(counts))):
            raise InputError(
                "This likelihood needs counts that are whole numbers and not negative. "
                "The gaussian likelihood takes any."
            )
        self.bias, self.likelihood, self.redshift_space = bias, likelihood, redshift_space
        self.remapping, self.real_space_bias, self.primordial = remapping, real_space_bias, ()

    def given(self, priors: Priors) -> Tracer:
        return self.changed(primordial=primordial_names(priors))

    def parameters(self) -> dict[str, Parameter]:
        return (
            {"mean_density": self.cells.mean_density()}
            | self.bias.parameters()
            | primordial_parameters(self.primordial)
            | self.likelihood.parameters()
        )

    def log_likelihood(
        self, universe: Universe, values: Values, moved: Field | None = None
    ) -> Float[Array, " cells"]:
        """One term for each observed cell. `log_likelihoods` gives `moved`, if it has that."""
        expected = self._expected(universe, values, moved)
        arrays, occupied = (self.cells.counts, *expected), self.cells.occupied
        if occupied is None or shards_for(self.cells.counts.shape):
            return self.likelihood.log_density(*arrays, values)
        counts, rate, uniform = (x.at[occupied].get(**RISING) for x in arrays)
        full = self.likelihood.log_density(counts, rate, uniform, values)
        return self.likelihood.log_empty(*expected, values).at[occupied].set(full, **RISING)

    def draw(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Field:
        """Mock counts on the grid, zero where nothing is observed."""
        counts = self.likelihood.draw(key, *self._expected(universe, values), values)
        return self.cells.on_grid(counts, universe.matter.grid)

    def density(self, universe: Universe, values: Values) -> Field:
        """The tracer's density over its mean, where the catalogue places it."""
        return self._density(universe, values, None, lambda field: field)

    @property
    def moves(self) -> RedshiftSpace:
        """The redshift space that it moves into once it is biased, if any."""
        return self.real_space_bias and self.redshift_space

    def local_bias(self, values: Values) -> LocalBias:
        return partial(self.bias.density, values=values)

    def _density(
        self,
        universe: Universe,
        values: Values,
        moved: Field | None,
        choose: Callable[[Field], Array],
    ) -> Array:
        matter, discrete = universe.matter, self.likelihood.discrete
        sight = matter.sight(self.moves)
        remapping = self.remapping if self.remapping and self.remapping.acts_on(matter) else None
        if moved is not None:
            density = moved
        elif sight:
            density = universe.evolved.in_redshift_space(sight, self.local_bias(values))
        else:
            bias = self.bias.positive_density if discrete and not remapping else self.bias.density
            density = bias(universe.density(self.redshift_space), values)
        if not matter.gaussian:
            # The contrast between cells follows phi, which already gives part of the response.
            linear, contrast = self.bias.responses(universe.density(), values)
            missing = b_phi(linear, values) - 2 * contrast
            density *= jnp.exp(missing * matter.f_NL * universe.potential)
        density = choose(remapping(density, matter) if remapping else density)
        return positive(density) if discrete and (sight or remapping) else density

    def _expected(
        self, universe: Universe, values: Values, moved: Field | None = None
    ) -> tuple[Array, Array]:
        uniform = self.cells.uniform(values)
        density = self._density(universe, values, moved, self.cells.take)
        return uniform * density + _FEWEST_EXPECTED, uniform


def log_likelihoods(universe: Universe, tracers: Sequence[tuple[AbstractTracer, Values]]) -> list:
    """Each tracer's terms, at its own values. Those with the same lines of sight move together."""
    groups: dict[RedshiftSpace, dict[int, Tracer]] = defaultdict(dict)
    for i, (tracer, _) in enumerate(tracers):
        if isinstance(tracer, Tracer) and tracer.moves:
            groups[tracer.moves][i] = tracer
    terms = {}
    for space, group in groups.items():
        if (together := universe.evolved.together) and (sight := universe.matter.sight(space)):
            moved = together(sight, [t.local_bias(tracers[i][1]) for i, t in group.items()])
            for (i, tracer), density in zip(group.items(), moved, strict=True):
                terms[i] = tracer.log_likelihood(universe, tracers[i][1], density)
    return [
        terms[i] if i in terms else tracer.log_likelihood(universe, values)
        for i, (tracer, values) in enumerate(tracers)
    ]
