"""The inputs of a band-limited model: each tracer's overdensity in a periodic box."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from urfield import survey
from urfield.errors import InputError, about
from urfield.fields import Grid, ModePacking, point_modes, to_field, to_modes
from urfield.runs.dataset import Dataset, Overdensity
from urfield.runs.files import open_arrays
from urfield.runs.resources import require_memory
from urfield.runs.schema import Config
from urfield.runs.sections import Arrays
from urfield.runs.tracer_inputs import Files
from urfield.runs.tracer_schema import TracerConfig
from urfield.survey.counts import check_fills_box

_FORMATS = "Give one array of shape (Nx, Ny, Nz), as .npy or in an HDF5 file."
# How far the mean of an overdensity may be from zero, or that of a density from one.
_MEAN_TOLERANCE = 0.02


def read_overdensities(config: Config, need_data: bool) -> Dataset:
    """The grid, and each tracer's overdensity on it."""
    grid, notes = _grid(config)
    require_memory(config, grid)
    files, tracers = Files(config.cosmology.build()), {}
    for name, tracer in config.tracers.items():
        with about(f"tracers.{name}"):
            if need_data and not tracer.has_data:
                raise InputError(
                    "There are no data. Give a `field` or a `catalog`, or make some with "
                    "`urfield mock`."
                )
            tracers[name] = _overdensity(tracer, grid, files)
    return Dataset(grid, False, tracers, notes=tuple(notes))


def _grid(config: Config) -> tuple[Grid, list[str]]:
    box, cell, cutoff = config.grid.box, config.grid.cell, config.grid.cutoff
    if box is None or np.size(box) not in (1, 3) or np.min(box) <= 0:
        raise InputError("A periodic box needs `grid.box`: one positive side, or three.")
    grid, notes = (
        (Grid.for_cutoff(box, cutoff), []) if cutoff else survey.survey_grid(None, cell or 0.0, box)
    )
    if min(grid.shape) < 4:
        remedy = "Raise `grid.cutoff`, which is in h/Mpc" if cutoff else "Lower `grid.cell`"
        raise InputError(f"The grid {grid.shape} needs four or more cells a side. {remedy}.")
    return grid, notes


def _overdensity(tracer: TracerConfig, grid: Grid, files: Files) -> Overdensity:
    if tracer.field is not None:
        with about("field"):
            given = _read_cube(tracer.field, grid)
            mean = float(given.mean(dtype=float))
            if min(abs(mean), abs(mean - 1)) > _MEAN_TOLERANCE:
                raise InputError(
                    f"Its mean is {mean:.3g}, and that of an overdensity is zero. If it holds "
                    "counts or a density, divide it by its mean and subtract one."
                )
            if given.min() == given.max():
                raise InputError("It is the same everywhere. Check the file.")
        return Overdensity(_cut(given, grid), tracer.number_density)
    if tracer.catalog is None:
        return Overdensity(np.zeros(grid.shape), tracer.number_density)
    catalog = files.catalog(tracer.catalog)
    if catalog.sky:
        raise InputError("The EFT likelihood needs a periodic box, with the columns x, y and z.")
    if not (kept := len(catalog.positions)):
        raise InputError(f"No row is left ({catalog.losses() or 'the table has none'}).")
    check_fills_box(catalog.positions, grid)
    weights = np.ones(kept) if catalog.weights is None else catalog.weights
    density = float(weights.sum() ** 2 / np.sum(weights**2)) / math.prod(grid.box)
    field = np.asarray(to_field(point_modes(catalog.positions, grid, catalog.weights), grid)) - 1
    return Overdensity(field, tracer.number_density or density, kept, dict(catalog.dropped))


def read_white_noise(source: Path | Arrays, grid: Grid, cutoff: float | None) -> NDArray:
    """White noise of unit variance on `grid`, from that grid or a finer one."""
    given, packing = _read_cube(source, grid), ModePacking(grid, cutoff or math.inf)
    white = _cut(given, grid) * math.sqrt(given.size / grid.size)
    variance = float(np.mean(np.square(packing.from_field(white))))
    if abs(variance - 1) > max(0.1, 5 * math.sqrt(2 / packing.dimension)):
        raise InputError(
            f"Its modes have a variance of {variance:.3g}, and those of white noise have 1. Give "
            "the white noise and not the linear density, with every mode that the model uses."
        )
    return white


def _cut(field: NDArray, grid: Grid) -> NDArray:
    """The field's modes that `grid` can hold, without the mean."""
    return np.asarray(to_field(to_modes(field, grid.shape).at[0, 0, 0].set(0), grid))


def _read_cube(source: Path | Arrays, grid: Grid) -> NDArray:
    """A finite array at least as fine as `grid`."""
    if isinstance(source, Arrays):
        return _checked(np.asarray(source.table["field"]), grid)
    if source.suffix.lower() != ".npy":
        with open_arrays(source, _FORMATS) as file, about(str(source)):
            paths: list[str] = []
            file.visit(paths.append)
            cubes = [path for path in paths if len(getattr(file[path], "shape", ())) == 3]
            if len(cubes) != 1:
                raise InputError(f"It holds the three-dimensional arrays {cubes}. {_FORMATS}")
            return _checked(file[cubes[0]][()], grid)
    with about(str(source)):
        try:
            given = np.load(source)
        except (OSError, ValueError, EOFError) as error:
            cause = getattr(error, "strerror", None) or "it is cut short, damaged or not .npy"
            raise InputError(f"cannot be read ({cause}). {_FORMATS}") from error
        return _checked(np.asarray(given), grid)


def _checked(cube: NDArray, grid: Grid) -> NDArray:
    if cube.ndim != 3 or cube.dtype.kind not in "fiu":
        raise InputError(f"It is {cube.dtype} of shape {cube.shape}. {_FORMATS}")
    along, reversed_ = (np.divide(grid.box, shape) for shape in (cube.shape, cube.shape[::-1]))
    if np.allclose(reversed_, reversed_[0]) and not np.allclose(along, along[0]):
        raise InputError(
            f"Its shape is {cube.shape} for a box of {grid.box}, so its axes look reversed, as "
            "Fortran and MATLAB write them. Transpose it."
        )
    if any(n < needed for n, needed in zip(cube.shape, grid.shape, strict=True)):
        raise InputError(
            f"Its shape is {cube.shape}, coarser than the model's grid, {grid.shape}. Give a finer "
            "one, or check `grid`."
        )
    if not np.isfinite(cube).all():
        raise InputError(f"{np.sum(~np.isfinite(cube)):,} of its values are not finite.")
    single = cube.dtype.kind == "f" and cube.dtype.itemsize <= 4
    return cube.astype(np.float32 if single else np.float64, copy=False)
