"""The EFT likelihood behind a mask: Gaussian noise in cells, whose level follows the selection.

A mask couples the modes, so a sharp cut in |k| would leave the noise with no determinant in closed
form. The model instead keeps every mode of its grid, a cut on a cube, and the noise is independent
from cell to cell. That makes the likelihood exactly normalised, for any selection.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from urfield.errors import InputError
from urfield.fields.fourier import Field
from urfield.fields.packing import Packed
from urfield.lss.eft import EFT, POWER, AbstractEFTTracer
from urfield.lss.expansions import AbstractExpansion
from urfield.lss.model import MatterModel, Universe
from urfield.lss.noise_floor import shot_noise_floor
from urfield.lss.remapping import Remapping
from urfield.lss.sight import RedshiftSpace
from urfield.lss.tracer import Cells
from urfield.stats.parameters import Parameter, Values
from urfield.stats.priors import Normal


class MaskedTracer(AbstractEFTTracer):
    """A cell expects `N (1 + delta_g)` galaxies, with `N = mean_density V_cell selection`.

    delta_g is the bias expansion's mean over the cell. The counts' variance is
    `N^2 (P_eps / selection + P_cell) / V_cell`. So `P_eps` is like shot noise, and `P_cell` stands
    for structure finer than the grid, which no number of galaxies averages away.
    """

    bias: AbstractExpansion
    likelihood: EFT
    cells: Cells
    window: Packed
    """That of a cell."""
    remapping: Remapping | None
    integrated: dict[str, Normal]
    redshift_space: RedshiftSpace = eqx.field(static=True)
    primordial: tuple[str, ...] = eqx.field(static=True)

    def __init__(
        self,
        matter: MatterModel,
        counts: ArrayLike,
        selection: ArrayLike,
        bias: AbstractExpansion,
        likelihood: EFT = EFT(),  # noqa: B008
        redshift_space: RedshiftSpace = False,
        remapping: Remapping | None = None,
    ) -> None:
        if matter.cutoff != math.inf:
            raise InputError("The EFT with a mask needs a matter model whose `cutoff` is infinite.")
        grid = matter.grid
        x, y, z = (
            np.sinc(n / size) for n, size in zip(grid.frequencies(), grid.shape, strict=True)
        )
        self.window = jnp.asarray((x * y * z).ravel()[np.asarray(matter.packing.mode_of_slot)])
        self.cells = Cells.of(grid, counts, selection)
        self.bias, self.likelihood, self.integrated, self.primordial = bias, likelihood, {}, ()
        self.redshift_space, self.remapping = redshift_space, remapping

    def parameters(self) -> dict[str, Parameter]:
        density = self.cells.mean_density()
        shot = 1 / density.typical
        fine = Parameter(0.0, typical=0.3 * shot, lowest=0.0, reaches_lowest=True, unit=POWER)
        sampled = self._sampled(1.0, shot, shot_noise_floor(min(shot, 1e7)))
        return {"mean_density": density} | sampled | {"P_cell": fine}

    def draw(self, key: PRNGKeyArray, universe: Universe, values: Values) -> Field:
        """Mock counts on the grid, zero where nothing is observed."""
        matter, model = universe.matter, self.expansion.overdensity(universe, values)
        noise = self._scatter(matter, values) * jax.random.normal(key, self.cells.counts.shape)
        counts = self.cells.uniform(values) * (1 + self._in_cells(model, matter) + noise)
        return self.cells.on_grid(counts, matter.grid)

    def _in_cells(self, modes: Packed, matter: MatterModel) -> Float[Array, " cells"]:
        field = matter.packing.field(self.window * modes)
        return self.cells.take(self.remapping(field, matter) if self.remapping else field)

    def _scatter(self, matter: MatterModel, values: Values) -> Float[Array, " cells"]:
        """The noise's standard deviation, as an overdensity."""
        # The same least volume as `Cells.uniform` gives, which keeps float32 from overflowing.
        volume = self.cells.uniform(values) / values["mean_density"]
        return jnp.sqrt(values["P_eps"] / volume + values["P_cell"] / matter.grid.cell_volume)

    def _normalisation(self, matter: MatterModel, values: Values) -> Float[Array, " cells"]:
        scatter = self.cells.uniform(values) * self._scatter(matter, values)
        # The constant keeps the terms near zero, and so their rounding errors small.
        return 1 - 2 * jnp.log(scatter / jnp.sqrt(jnp.maximum(self.cells.counts, 1)))

    def _misfit(self, model: Packed, universe: Universe, values: Values) -> Array:
        overdensity = self.cells.counts / self.cells.uniform(values) - 1
        whitened = overdensity / self._scatter(universe.matter, values)
        return whitened - self._signal(model, universe, values)

    def _signal(self, modes: Packed, universe: Universe, values: Values) -> Array:
        return self._in_cells(modes, universe.matter) / self._scatter(universe.matter, values)
