"""One draw of a run, completed from the prior into the initial conditions of a simulation."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import psutil
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from urfield import lss
from urfield.cosmology import Cosmology, eisenstein_hu_power, growth
from urfield.errors import InputError
from urfield.fields import Grid
from urfield.fields.fourier import Modes
from urfield.lss.refinement import complete, margins
from urfield.runs.assemble import build_matter
from urfield.runs.provenance import cosmology_of, provenance
from urfield.runs.results import Run

START = 50.0
"""The redshift at which a simulation starts, unless another is asked for."""
_FEWEST_POINTS = 4


class Realisation(NamedTuple):
    grid: Grid
    """A cube. A simulation's position zero is its origin."""
    white: Modes
    """Modes of unit variance."""
    power: Callable[[ArrayLike], Array]
    """The draw's linear spectrum at z = 0, its amplitude included."""
    cosmology: Cosmology
    attributes: dict[str, Any]
    notes: list[str]


def realise(
    run: Run, draw: int | str | None, resolution: int, seed: int, bytes_per_point: int
) -> Realisation:
    """The draw on `resolution` points a side. The same `seed` gives the same new modes.

    Whatever else shapes the run's linear field, such as band powers, goes into the white noise.
    """
    if draw == "mean":
        raise InputError(
            "The posterior mean lacks power wherever the data are weak, so a simulation of it "
            "would form too little structure. Export a draw, or several, instead."
        )
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"The seed must be a whole number of zero or more, not {seed}.")
    cube, notes = _cube(run, resolution, bytes_per_point)
    chosen = run.draw(draw)  # pyright: ignore[reportArgumentType]
    matter = build_matter(run.config, run.dataset, lss.Linear())
    cosmology = cosmology_of(run, chosen.values)
    cosmology = dataclasses.replace(
        cosmology, sigma8=cosmology.sigma8 * float(chosen.values["alpha"])
    )
    power = partial(_power, run, cosmology)
    grown = growth(cosmology, run.config.model.redshift).d1
    k = matter.packing.wavenumber()
    amplitude = grown * jnp.sqrt(power(k) / run.grid.cell_volume)
    white, known = _whitened(matter, chosen.values, chosen.white, amplitude)
    white = complete(white, known, resolution, [seed, chosen.chain, chosen.index])
    table = run.dataset.power
    if table is not None and table.k[-1] < (highest := math.sqrt(3) * cube.nyquist):
        notes.append(
            f"The P(k) table ends at {table.k[-1]:.3g} h/Mpc, and this grid reaches {highest:.3g}. "
            "Beyond its end, the spectrum has the shape of Eisenstein & Hu's fit."
        )
    attributes = provenance(run) | dataclasses.asdict(cosmology)
    attributes |= {"shape": cube.shape, "box": cube.box, "origin": cube.origin}
    attributes |= {"sample": str(chosen), "seed": seed}
    attributes.pop("alpha", None)  # it is in sigma8 now
    return Realisation(cube, white, power, cosmology, attributes, notes)


def require_start(redshift: float) -> None:
    if not 0 <= redshift <= 1000:
        raise InputError(f"The starting redshift must lie from 0 to 1000, not {redshift:g}.")


def observer(run: Run, corner: ArrayLike) -> str:
    """Where the run's coordinates lie in a simulation whose position zero is at `corner`."""
    place = ", ".join(f"{0 - x:.8g}" for x in np.asarray(corner))
    what = "The axes are ICRS Cartesian, and the observer" if run.dataset.sky else "The run's zero"
    return f"{what} is at ({place}) Mpc/h."


@eqx.filter_jit
def _whitened(
    matter: lss.MatterModel, values: Any, white: Array, amplitude: Array
) -> tuple[Modes, Array]:
    packing = matter.packing
    white = packing.pack(matter.at(values).linear_modes(white)) / amplitude
    return packing.unpack(white) * math.sqrt(matter.grid.size), packing.unpack(amplitude) > 0


def _power(run: Run, cosmology: Cosmology, k: ArrayLike) -> Array:
    """As in `MatterModel.at`, a table changes with the cosmology by the ratio of two fits."""
    power, table = eisenstein_hu_power(cosmology, k), run.dataset.power
    if table is None:
        return power
    inside = np.clip(k, table.k[0], table.k[-1])
    return power * table(inside) / eisenstein_hu_power(run.config.cosmology.build(), inside)


def _cube(run: Run, resolution: int, bytes_per_point: int) -> tuple[Grid, list[str]]:
    grid, notes = run.grid, []
    if not (isinstance(resolution, int | np.integer) and resolution >= _FEWEST_POINTS):
        raise InputError(
            f"The resolution is the number of points along a side, {_FEWEST_POINTS} or more, not "
            f"{resolution}."
        )
    available = psutil.virtual_memory().total
    needed = bytes_per_point * int(resolution) ** 3 * jnp.result_type(float).itemsize // 4
    if needed > available:
        fits = int(resolution * (0.6 * available / needed) ** (1 / 3))
        raise InputError(
            f"A resolution of {resolution} needs about {needed / 2**30:,.0f} GiB, and this machine "
            f"has {available / 2**30:.1f} GiB. One of {fits} would fit. MUSIC and monofonIC can "
            "refine a smaller file of white noise themselves."
        )
    origin: NDArray = grid.origin - grid.cell * margins(grid.shape)
    cubic_cells = np.allclose(grid.cell, grid.cell[0], rtol=1e-6)
    if not (cubic_cells and (run.dataset.sky or len(set(grid.shape)) == 1)):
        raise InputError(
            f"Simulation codes need a cube, and this run's periodic box has the sides {grid.box}. "
            "Give `grid.box` one side, and run again."
        )
    if len(set(grid.shape)) > 1:
        notes.append(
            f"The run's box is set in a cube of {max(grid.box):g} Mpc/h, with new noise around it. "
            "That changes the longest waves, and most of all the bulk flow. To keep them, run "
            "with one side for `grid.box`."
        )
    if resolution < max(grid.shape):
        notes.append(f"The run has {max(grid.shape)} points a side, so its finest modes are lost.")
    return Grid((resolution,) * 3, (max(grid.box),) * 3, tuple(origin)), notes
