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
from urfield.lss.refinement import complete, cube_around, embed
from urfield.runs.assemble import build_matter
from urfield.runs.provenance import cosmology_of, provenance
from urfield.runs.results import Run, observed_cells

_FEWEST_POINTS = 4
_EMBEDDING_BYTES = 100


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of every format of initial conditions; see `export`."""

    draw: int | None = None
    resolution: int | None = None
    seed: int = 0
    redshift: float = 50.0

    def __post_init__(self) -> None:
        if self.draw == "mean":
            raise InputError(
                "The posterior mean lacks power wherever the data are weak, so a simulation of it "
                "would form too little structure. Export a draw, or several, instead."
            )
        if not (isinstance(self.seed, int | np.integer) and self.seed >= 0):
            raise InputError(f"The seed must be a whole number of zero or more, not {self.seed}.")
        size = self.resolution
        if size is not None and not (isinstance(size, int | np.integer) and size >= _FEWEST_POINTS):
            raise InputError(
                f"The resolution is the number of points along a side, {_FEWEST_POINTS} or more, "
                f"not {size}."
            )
        if not 0 <= self.redshift <= 1000:
            raise InputError(f"The starting redshift must lie from 0 to 1000, not {self.redshift}.")


class Realisation(NamedTuple):
    grid: Grid
    """A cube. A simulation's position zero is its origin."""
    white: Modes
    """Modes of unit variance."""
    power: Callable[[ArrayLike], Any]
    """The draw's linear spectrum at z = 0, its amplitude included."""
    cosmology: Cosmology
    attributes: dict[str, Any]
    notes: list[str]


def realise(run: Run, request: Request, resolution: int, bytes_per_point: int) -> Realisation:
    """The draw on `resolution` points a side.

    Whatever else shapes the run's linear field, such as band powers or f_NL, goes into the noise.
    """
    cube, notes = _cube(run, resolution, bytes_per_point)
    chosen = run.draw(request.draw)
    matter = build_matter(run.config, run.dataset, lss.Linear())
    cosmology = cosmology_of(run, chosen.values)
    cosmology = dataclasses.replace(
        cosmology, sigma8=cosmology.sigma8 * float(chosen.values["alpha"])
    )
    power = partial(_power, run, cosmology)
    grown = float(growth(cosmology, run.config.model.redshift).d1)
    k = matter.packing.wavenumber()
    amplitude = grown * np.sqrt(power(k) / run.grid.cell_volume)
    white, known = _whitened(matter, chosen.values, chosen.white, amplitude)
    stream = [request.seed, chosen.chain, chosen.index]
    if len(set(run.grid.shape)) > 1:
        white = complete(white, known, run.grid.shape, [*stream, 1])
        white = embed(white, run.grid, observed_cells(run.dataset), power, [*stream, 2])
        known = np.ones(white.shape, bool)
    white = complete(white, known, cube.shape, [*stream, 0])
    table = run.dataset.power
    if table is not None and table.k[-1] < (highest := math.sqrt(3) * cube.nyquist):
        notes.append(
            f"The P(k) table ends at {table.k[-1]:.3g} h/Mpc, and this grid reaches {highest:.3g}. "
            "Beyond its end, the spectrum has the shape of Eisenstein & Hu's fit."
        )
    attributes = provenance(run) | dataclasses.asdict(cosmology)
    attributes |= {"shape": cube.shape, "box": cube.box, "origin": cube.origin}
    attributes |= {"sample": str(chosen), "seed": request.seed, "light_cone": 0}
    attributes.pop("alpha", None)  # it is in sigma8 now
    return Realisation(cube, white, power, cosmology, attributes, notes)


def observer(run: Run, corner: ArrayLike) -> str:
    """Where the run's coordinates lie in a simulation whose position zero is at `corner`."""
    place = ", ".join(f"{0 - x:.8g}" for x in np.asarray(corner))
    what = "The axes are ICRS Cartesian, and the observer" if run.dataset.sky else "The run's zero"
    return f"{what} is at ({place}) Mpc/h."


@eqx.filter_jit
def _whitened(
    matter: lss.MatterModel, values: Any, white: Any, amplitude: NDArray
) -> tuple[Modes, Array]:
    packing = matter.packing
    white = packing.pack(matter.at(values).linear_modes(white)) / amplitude
    return packing.unpack(white) * math.sqrt(matter.grid.size), packing.unpack(amplitude) > 0


def _power(run: Run, cosmology: Cosmology, k: ArrayLike) -> NDArray[np.floating]:
    """As in `MatterModel.at`, a table changes with the cosmology by the ratio of two fits."""
    power, table = np.asarray(eisenstein_hu_power(cosmology, k)), run.dataset.power
    if table is None:
        return power
    inside = np.clip(k, table.k[0], table.k[-1])
    fit = eisenstein_hu_power(run.config.cosmology.build(), inside)
    return power * np.divide(table(inside), fit)


def _cube(run: Run, resolution: int, bytes_per_point: int) -> tuple[Grid, list[str]]:
    grid, notes = run.grid, []
    _require_memory(
        resolution,
        bytes_per_point,
        "One of {} would fit. MUSIC and monofonIC can refine a smaller file themselves.",
    )
    cubic_cells = np.allclose(grid.cell, grid.cell[0], rtol=1e-6)
    if not (cubic_cells and (run.dataset.sky or len(set(grid.shape)) == 1)):
        raise InputError(
            f"Simulation codes need a cube, and this run's periodic box has the sides {grid.box}. "
            "Give `grid.box` one side, and run again."
        )
    if len(set(grid.shape)) > 1:
        remedy = "That is the cube around the run's box. Use a larger machine, or larger cells."
        _require_memory(max(grid.shape), _EMBEDDING_BYTES, remedy)
        notes.append(
            f"The run's box is set in a cube of {max(grid.box):g} Mpc/h, with new noise around it "
            "that keeps the density and the velocity in the observed cells."
        )
    if resolution < max(grid.shape):
        notes.append(f"The run has {max(grid.shape)} points a side, so its finest modes are lost.")
    return cube_around(grid).resized((resolution,) * 3), notes


def _require_memory(size: int, bytes_per_point: int, remedy: str) -> None:
    """`bytes_per_point` is for float32. `remedy` is given a size that would fit."""
    available = psutil.virtual_memory().total
    needed = bytes_per_point * int(size) ** 3 * jnp.result_type(float).itemsize // 4
    if needed > available:
        fits = int(size * (0.6 * available / needed) ** (1 / 3))
        raise InputError(
            f"A resolution of {size} needs about {needed / 2**30:,.0f} GiB, and this machine has "
            f"{available / 2**30:.1f} GiB. {remedy.format(fits)}"
        )
