"""What is recorded of each draw: its fields, its power, and a spread of probes for the verdict."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from urfield.fields.fourier import Field
from urfield.fields.packing import Packed
from urfield.fields.spectra import shell_edges
from urfield.lss.model import MatterModel
from urfield.lss.posterior import Posterior

_PROBES = 128


class Fields(NamedTuple):
    """One universe, on the grid."""

    white_noise: Field
    initial: Field
    """The linear overdensity, grown to the model's redshift."""
    final: Field
    """The matter overdensity."""


def fields_of(matter: MatterModel, white: Packed, alpha: ArrayLike) -> Fields:
    return Fields(
        matter.packing.field(white),
        matter.linear_overdensity(white, alpha),
        matter.density(white, alpha) - 1,
    )


class Probes(eqx.Module):
    """Summaries of a draw that are small enough to keep for all of them.

    The modes are spread evenly in log k. Half of the cells are spread over the observed volume,
    and half follow the selection, since chains mix most slowly where the data are strongest.
    """

    shell: Int[Array, " dimension"]
    """Each mode's shell of |k|. Those beyond the Nyquist sphere are one past the last."""
    shell_size: Float[Array, " shells"]
    modes: Int[Array, " probes"]
    cells: Int[Array, " probes"]

    def __init__(self, posterior: Posterior) -> None:
        k = posterior.matter.packing.wavenumber()
        edges = shell_edges(posterior.matter.grid)
        used, shell, sizes = np.unique(
            np.digitize(k, edges), return_inverse=True, return_counts=True
        )
        self.shell = jnp.asarray(shell, jnp.int32)
        self.shell_size = jnp.asarray(sizes[used < edges.size], float)
        ranks = np.unique(np.geomspace(1, k.size, _PROBES).astype(int)) - 1
        self.modes = jnp.asarray(np.argsort(k, kind="stable")[ranks], jnp.int32)
        cells, random = [], np.random.default_rng(0)
        for tracer in posterior.tracers.values():
            observed, volume = np.asarray(tracer.observed), np.asarray(tracer.volume, float)
            for share in (None, volume / volume.sum()):
                cells.append(random.choice(observed, _PROBES // 2, p=share))
        self.cells = jnp.asarray(np.unique(cells), jnp.int32)

    def shell_mean(self, values: Float[ArrayLike, " dimension"]) -> Float[Array, " shells"]:
        """The mean over the modes of each shell."""
        totals = jax.ops.segment_sum(jnp.asarray(values), self.shell, self.shell_size.size)
        return totals / self.shell_size

    def power(self, matter: MatterModel, white: ArrayLike, alpha: ArrayLike) -> Array:
        """The linear field's power in each shell, in (Mpc/h)^3."""
        return self.shell_mean((alpha * matter.amplitude * white) ** 2) * matter.grid.cell_volume

    def __call__(self, white: Packed, fields: Fields) -> dict[str, Array]:
        return {
            "modes": white[self.modes],
            "initial cells": fields.initial.ravel()[self.cells],
            "final cells": fields.final.ravel()[self.cells],
        }
