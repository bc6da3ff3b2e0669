"""One tracer's files, as galaxies and a selection, and then as counts in cells."""

import dataclasses
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from urfield import survey
from urfield.cosmology import Cosmology
from urfield.errors import InputError, about
from urfield.fields import Grid
from urfield.runs.gridded import read_gridded
from urfield.runs.radial_schema import (
    FluxLimitConfig,
    RadialConfig,
    RadialFileConfig,
    RedshiftTableConfig,
    SchechterConfig,
)
from urfield.runs.sections import Arrays, Section, listed
from urfield.runs.selection_schema import SelectionConfig
from urfield.runs.survey_schema import TracerData
from urfield.runs.table_schema import CatalogConfig, TableConfig
from urfield.survey.luminosity import ALL_LUMINOSITIES
from urfield.survey.masks import MOST_OUTSIDE


class Files:
    """Reads each file once, however many tracers share it."""

    def __init__(self, cosmology: Cosmology) -> None:
        self.cosmology = cosmology
        self._read: dict[tuple[str, ...], Any] = {}

    def once[Result](self, kind: str, section: Section, read: Callable[[], Result]) -> Result:
        key = (kind, *(str(item) for _, value in section for item in listed(value)))
        if key not in self._read:
            self._read[key] = read()
        return self._read[key]

    def catalog(self, table: CatalogConfig) -> survey.Catalog:
        source, options = _source(table.path), _options(table)
        return self.once(
            "catalog",
            table,
            lambda: survey.read_catalog(source, table.columns, self.cosmology, **options),
        )


class TracerInputs:
    """Reads in two steps: the `geometry`, which sets the grid, and then the `cells` on it.

    `shell` is the part of the selection that needs no file.
    """

    def __init__(self, tracer: TracerData, shell: survey.Selection | None, files: Files) -> None:
        self.tracer, self.shell, self.files = tracer, shell, files
        self.notes: list[str] = []

    @cached_property
    def geometry(self) -> survey.Selection | None:
        """The selection without its n(r), or None in a periodic box."""
        if (config := self.tracer.selection) is None or self.shell is None:
            return None
        return dataclasses.replace(self.shell, sky=self._sky(config))

    @cached_property
    def galaxies(self) -> survey.Catalog | None:
        """The catalogue, after the cuts on position and magnitude."""
        if self.tracer.catalog is None:
            return None
        whole, config = self.files.catalog(self.tracer.catalog), self.tracer.selection
        if config is None or self.geometry is None or not (whole.sky or config.has_footprint):
            return whole
        whole = dataclasses.replace(whole, sky=True)
        most = MOST_OUTSIDE if config.max_outside is None else config.max_outside
        survey.require_inside(whole, self.geometry, most)
        galaxies = whole.without(self.geometry.cuts(whole.positions))
        # A flux limit with a given function needs no magnitudes, if the catalogue already obeys it.
        limited = isinstance(config.radial, FluxLimitConfig) and whole.magnitudes is not None
        if limited or config.absolute_magnitude:
            cuts = self._magnitude_cuts(config)
            cuts.check(whole)
            galaxies = galaxies.without(cuts.cuts(galaxies))
        return galaxies

    def cells(self, grid: Grid) -> survey.CellCounts:
        if self.galaxies is not None:
            # Without an observer, `count_galaxies` says what is wrong.
            selection, average = (
                self._selected(grid) if self.galaxies.sky else (self.geometry, None)
            )
            return survey.count_galaxies(self.galaxies, grid, selection, average)
        source = self.tracer.counts
        given = {} if source is None else read_gridded(source, ["counts"], grid, ["selection"])
        average = given["selection"] if "selection" in given else self._selected(grid)[1]
        counts = given.get("counts", np.zeros(grid.shape))
        unseen = round(np.nansum(counts[average == 0]))
        counts = np.where(average == 0, 0, counts)
        dropped = {"cell with zero selection": unseen} if unseen else {}
        return survey.CellCounts(counts, average, round(np.nan_to_num(counts.sum())), dropped)

    def _sky(self, config: SelectionConfig) -> survey.SkyMap | None:
        if mask := config.mask:
            options = {key: value for key, value in mask if key != "path"}
            with about("selection.mask"):
                return self.files.once(
                    "mask", mask, lambda: survey.read_mask(_source(mask.path), **options)
                )
        if config.randoms:
            randoms = self._randoms(config)
            self.notes.append(f"the selection follows {len(randoms.positions):,} randoms.")
            return self.files.once(
                f"sky {config.distance}", config.randoms, lambda: survey.sky_from_randoms(randoms)
            )
        if config.footprint:
            galaxies = self.files.catalog(config.footprint)
            sky, hole = self.files.once(
                "footprint", config.footprint, lambda: survey.estimate_footprint(galaxies)
            )
            self.notes.append(
                f"the estimated footprint is {sky.values.mean() * 360**2 / np.pi:,.0f} square "
                f"degrees. It misses any hole under {2 * hole:.2g} degrees across."
            )
            return sky
        return None

    def _randoms(self, config: SelectionConfig) -> survey.Catalog:
        table, cosmology = config.randoms, self.files.cosmology
        assert table is not None
        sources = [_source(path) for path in table.path]
        with about("selection.randoms (read like the `catalog`, unless it has its own `columns`)"):
            return self.files.once(
                f"randoms {config.distance}",
                table,
                lambda: survey.read_randoms(
                    sources, table.columns, cosmology, config.distance, **_options(table)
                ),
            )

    def _selected(self, grid: Grid) -> tuple[survey.Selection | None, NDArray[np.float64]]:
        """The whole selection, and its mean in each cell."""
        config, geometry = self.tracer.selection, self.geometry
        if config is None or geometry is None:
            return None, np.ones(grid.shape)
        if config.radial == "randoms":
            randoms = self._randoms(config)
            selection = survey.radial_from_randoms(randoms, geometry)
            return selection, survey.cell_selection_from_randoms(randoms, selection, grid)
        with about("selection.radial"):
            radial = self._radial(config, geometry)
        selection = dataclasses.replace(geometry, radial=radial)
        return selection, survey.cell_selection(selection, grid)

    def _radial(
        self, config: SelectionConfig, geometry: survey.Selection
    ) -> survey.RadialTable | None:
        cosmology = self.files.cosmology
        match radial := config.radial:
            case RadialConfig():
                return survey.RadialTable(radial.distance, radial.density)
            case RedshiftTableConfig():
                arrays = radial.model_dump(exclude_none=True)
                return survey.read_radial(arrays, {role: role for role in arrays}, cosmology)
            case RadialFileConfig():
                source = _source(radial.path)
                return survey.read_radial(source, radial.columns, cosmology, radial.read)
            case FluxLimitConfig(schechter=SchechterConfig() as given):
                schechter = survey.Schechter(given.M_star, given.alpha)
                return self._magnitude_cuts(config).radial(schechter, geometry.distance)
            case "uniform":
                return None
        if self.galaxies is None:
            raise InputError(
                "`fit` needs a `catalog`. Give `radial` as uniform, as a table, or as a flux limit "
                "with `schechter: {M_star: ..., alpha: ...}`."
            )
        if radial == "fit":
            hint = "a range of luminosity is better described by {flux_limit: ...} than by `fit`"
            with about(hint) if config.absolute_magnitude else nullcontext():
                return survey.fit_radial(self.galaxies, geometry)
        cuts = self._magnitude_cuts(config)
        schechter = cuts.fit(self.galaxies)
        self.notes.append(
            f"the fitted Schechter function has M_star = {schechter.M_star:.3f} and "
            f"alpha = {schechter.alpha:.3f}."
        )
        return cuts.radial(schechter, geometry.distance)

    def _magnitude_cuts(self, config: SelectionConfig) -> survey.MagnitudeCuts:
        apparent = (-np.inf, np.inf)
        if isinstance(limits := config.radial, FluxLimitConfig):
            bright = -np.inf if limits.bright_limit is None else limits.bright_limit
            apparent = (bright, limits.flux_limit)
        absolute = config.absolute_magnitude or ALL_LUMINOSITIES
        k_correction = config.k_correction or ()
        return survey.MagnitudeCuts(self.files.cosmology, apparent, absolute, k_correction)


def _source(path: Path | Arrays) -> Any:
    return path if isinstance(path, Path) else path.table


def _options(table: TableConfig) -> dict[str, Any]:
    return {"rest_frame": table.rest_frame, "angle_unit": table.angle_unit, "read": table.read}
