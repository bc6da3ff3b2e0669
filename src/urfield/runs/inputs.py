"""From a configuration to a dataset: reads the user's files and puts them on the grid."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from urfield import survey
from urfield.cosmology import PowerTable, power_table_from_columns
from urfield.errors import InputError, about
from urfield.fields import Grid
from urfield.lss.observables import Fields
from urfield.runs.dataset import Dataset
from urfield.runs.files import open_arrays
from urfield.runs.resources import require_memory
from urfield.runs.schema import Arrays, Config, RadialConfig, SelectionConfig, TracerConfig

_HDF5_REMEDY = "Give an HDF5 file of arrays on the grid, such as `urfield mock` writes."
_POWER_LAYOUT = (
    "A P(k) table is UTF-8 text with k in h/Mpc, then P in (Mpc/h)^3. Write numbers with decimal "
    "points, part them by spaces or commas, and start every other line with #."
)


def read_inputs(config: Config, *, need_data: bool = True) -> Dataset:
    """Without `need_data`, as for a mock, a tracer that has no data gets zero counts."""
    selections = {}
    for name, tracer in config.tracers.items():
        with about(f"tracers.{name}.selection"):
            selections[name] = tracer.selection and _selection(tracer.selection)
    surveys = [selection for selection in selections.values() if selection]
    if 0 < len(surveys) < len(selections):
        raise InputError("Either every tracer has a `selection` (a survey), or none (a box).")
    grid, notes = _grid(config, surveys)
    require_memory(config, grid)
    tracers = {}
    for name, tracer in config.tracers.items():
        with about(f"tracers.{name}"):
            if need_data and tracer.catalog is None and tracer.counts is None:
                raise InputError(
                    "There are no data. Give a `catalog`, or make some with `urfield mock`."
                )
            tracers[name] = _cells(config, tracer, selections[name], grid)
    with about("truth.fields"):
        path = config.truth.fields if need_data else None
        truth = _gridded(path, Fields._fields, grid) if path else {}
    return Dataset(grid, bool(surveys), tracers, _power(config, grid), truth, tuple(notes))


def _selection(config: SelectionConfig) -> survey.Selection:
    radial = config.radial
    table = (
        survey.RadialTable(radial.distance, radial.density)
        if isinstance(radial, RadialConfig)
        else None
    )
    return survey.Selection(config.distance, tuple(map(survey.SkyRegion, config.exclude)), table)


def _grid(config: Config, surveys: list[survey.Selection]) -> tuple[Grid, list[str]]:
    if not surveys and config.grid.box is None:
        raise InputError(
            "A survey needs a `selection` for each tracer, with at least its `distance`; "
            "a periodic box needs `grid.box`."
        )
    corners = np.array([selection.bounds() for selection in surveys])
    bounds = (corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)) if surveys else None
    grid, notes = survey.survey_grid(bounds, config.grid.cell, config.grid.box)
    if min(grid.shape) < 4:
        raise InputError(
            f"The grid {grid.shape} needs four or more cells a side. Lower `grid.cell`."
        )
    return grid, notes


def _cells(
    config: Config, tracer: TracerConfig, selection: survey.Selection | None, grid: Grid
) -> survey.CellCounts:
    fit = tracer.selection is not None and tracer.selection.radial == "fit"
    if (table := tracer.catalog) is not None:
        catalog = survey.read_catalog(
            table.path if isinstance(table.path, Path) else table.path.table,
            table.columns,
            config.cosmology.build(),
            rest_frame=table.rest_frame,
            angle_unit=table.angle_unit,
            read=table.read,
        )
        if selection and fit:
            selection = dataclasses.replace(selection, radial=survey.fit_radial(catalog, selection))
        return survey.count_galaxies(catalog, grid, selection)
    given = (
        {} if tracer.counts is None else _gridded(tracer.counts, ["counts"], grid, ["selection"])
    )
    if "selection" in given:
        average = given["selection"]
    elif fit:
        raise InputError(
            "`radial: fit` needs a `catalog`. Give `radial` as uniform, or as a table."
        )
    else:
        average = survey.cell_selection(selection, grid) if selection else np.ones(grid.shape)
    counts = given.get("counts", np.zeros(grid.shape))
    unseen = round(np.nansum(counts[average == 0]))
    counts = np.where(average == 0, 0, counts)
    dropped = {"cell with zero selection": unseen} if unseen else {}
    return survey.CellCounts(counts, average, round(np.nan_to_num(counts.sum())), dropped)


def _gridded(
    source: Path | Arrays, names: Iterable[str], grid: Grid, optional: Iterable[str] = ()
) -> dict[str, NDArray]:
    """Arrays of the grid's shape, from an HDF5 file or a mapping."""
    if isinstance(source, Path):
        with open_arrays(source, _HDF5_REMEDY) as file, about(str(source)):
            for key in ("box", "origin"):
                if key in file.attrs and not np.allclose(
                    file.attrs[key], getattr(grid, key), atol=1e-3
                ):
                    raise InputError(
                        f"Its {key} is {np.asarray(file.attrs[key]).tolist()}, but the "
                        f"configuration's is {list(getattr(grid, key))}. "
                        "Check `grid` and `selection`."
                    )
            return _gridded(Arrays(file), names, grid, optional)
    arrays, given = {}, source.table
    for name in [*names, *(name for name in optional if name in given)]:
        if name not in given:
            raise InputError(f"There is no array '{name}' among {list(given)}.")
        try:
            arrays[name] = np.asarray(given[name], float)
        except (TypeError, ValueError):
            raise InputError(f"'{name}' must be an array of numbers.") from None
        if arrays[name].shape != grid.shape:
            raise InputError(
                f"'{name}' has the shape {arrays[name].shape}, but the grid has {grid.shape}. "
                "Check `grid.cell` and `grid.box`."
            )
    return arrays


def _power(config: Config, grid: Grid) -> PowerTable | None:
    path = config.cosmology.power_spectrum
    if path is None:
        return None
    with about("cosmology.power_spectrum"):
        try:
            rows = survey.read_table(path)
        except InputError as error:
            if isinstance(error.__cause__, OSError):
                raise
            # That message is about a catalogue's `read` options, which this table does not have.
            raise InputError(f"{path}: cannot be read. {_POWER_LAYOUT}") from error
        with about(str(path)):
            given = [np.ma.asarray(column) for column in rows.itercols()]
            if any(column.dtype.kind not in "fiu" for column in given):
                raise InputError(f"Some cells are not numbers. {_POWER_LAYOUT}")
            columns = [np.ma.filled(column.astype(float), np.nan) for column in given]
            table = power_table_from_columns(np.transpose(columns), config.cosmology.build())
            table.require_range(2 * np.pi / max(grid.box), float(grid.wavenumber().max()))
    return table
