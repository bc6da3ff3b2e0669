"""From the tracers' catalogues and selections to counts in cells."""

import dataclasses
from pathlib import Path

import numpy as np

from urfield import survey
from urfield.errors import InputError, about
from urfield.fields import Grid
from urfield.runs.dataset import Dataset
from urfield.runs.gridded import read_gridded
from urfield.runs.resources import require_memory
from urfield.runs.schema import Config, TracerConfig
from urfield.runs.survey_schema import RadialConfig, SelectionConfig


def read_counts(config: Config, need_data: bool) -> Dataset:
    """The grid, and each tracer's counts and selection on it."""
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
    return Dataset(grid, bool(surveys), tracers, notes=tuple(notes))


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
        {}
        if tracer.counts is None
        else read_gridded(tracer.counts, ["counts"], grid, ["selection"])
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
