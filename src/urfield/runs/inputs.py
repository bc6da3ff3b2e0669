"""From a configuration to a dataset: reads the user's files and puts them on the grid."""

import dataclasses

import numpy as np

from urfield import survey
from urfield.cosmology import PowerTable, linear_power, power_table_from_columns
from urfield.errors import InputError, about
from urfield.fields import Grid
from urfield.lss.observables import Fields
from urfield.runs.box_inputs import read_overdensities, read_white_noise
from urfield.runs.dataset import Dataset
from urfield.runs.gridded import read_gridded
from urfield.runs.schema import Config
from urfield.runs.survey_inputs import read_counts

_POWER_LAYOUT = (
    "A P(k) table is UTF-8 text with k in h/Mpc, then P in (Mpc/h)^3. Write numbers with decimal "
    "points, part them by spaces or commas, and start every other line with #."
)


def read_inputs(config: Config, *, need_data: bool = True) -> Dataset:
    """Without `need_data`, as for a mock, a tracer that has no data gets zero counts."""
    dataset = (read_counts if config.in_cells else read_overdensities)(config, need_data)
    grid, white = dataset.grid, None
    if (source := config.model.initial_conditions) is not None:
        with about("model.initial_conditions"):
            white = read_white_noise(source, grid, config.cutoff)
    with about("truth.fields"):
        path = config.truth.fields if need_data else None
        truth = read_gridded(path, Fields._fields, grid) if path else {}
    return dataclasses.replace(dataset, power=_power(config, grid), truth=truth, white_noise=white)


def _power(config: Config, grid: Grid) -> PowerTable | None:
    path = config.cosmology.power_spectrum
    if primordial := config.cosmology.primordial():
        return linear_power(config.cosmology.build(), primordial)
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
            highest = min(float(grid.wavenumber().max()), config.cutoff or np.inf)
            table.require_range(2 * np.pi / max(grid.box), highest)
    return table
