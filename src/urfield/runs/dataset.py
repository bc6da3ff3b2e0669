"""Everything that a run needs from outside, on its grid; and how it is stored."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.cosmology import PowerTable
from urfield.fields import Grid
from urfield.runs.files import open_arrays, write_arrays
from urfield.survey import CellCounts

SKY_AXES = "ICRS Cartesian, with the observer at zero"
BOX_AXES = "periodic box"


def grid_attributes(grid: Grid, sky: bool) -> dict[str, Any]:
    """What every file of gridded fields says about its grid."""
    return {
        "shape": grid.shape,
        "box": grid.box,
        "origin": grid.origin,
        "axes": SKY_AXES if sky else BOX_AXES,
        "length_unit": "comoving Mpc/h",
    }


class Overdensity(NamedTuple):
    """A tracer in a periodic box. `kept` and `dropped` count the rows of its catalogue, if any."""

    field: NDArray[np.floating]
    number_density: float | None = None
    kept: int | None = None
    dropped: Mapping[str, int] = {}


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    grid: Grid
    sky: bool
    """Whether the grid holds a survey, and not a periodic box."""
    tracers: Mapping[str, CellCounts | Overdensity]
    power: PowerTable | None = None
    truth: Mapping[str, NDArray[np.floating]] = field(default_factory=dict)
    """A mock's `white_noise`, `initial` and `final` fields."""
    notes: tuple[str, ...] = ()
    white_noise: NDArray[np.floating] | None = None
    """The initial conditions, if they are held."""

    def describe(self) -> str:
        tracers = (
            name if data.kept is None else f"{name} ({data.kept:,})"
            for name, data in self.tracers.items()
        )
        cells = " x ".join(map(str, self.grid.shape))
        return f"{', '.join(tracers)} on {cells} cells of {'a survey' if self.sky else 'a box'}"

    def __repr__(self) -> str:
        return f"<Dataset: {self.describe()}>"

    def save(self, path: Path) -> None:
        # Tracers are numbered, since their names are the user's text.
        arrays: dict[str, Any] = {f"truth/{name}": array for name, array in self.truth.items()}
        for number, cells in enumerate(self.tracers.values()):
            if isinstance(cells, Overdensity):
                arrays[f"tracers/{number}/overdensity"] = cells.field
                arrays[f"tracers/{number}/number_density"] = cells.number_density or 0.0
            else:
                arrays[f"tracers/{number}/counts"] = cells.counts
                arrays[f"tracers/{number}/selection"] = cells.selection
        if self.white_noise is not None:
            arrays["white_noise"] = self.white_noise
        if self.power is not None:
            arrays["power"] = np.stack([self.power.k, self.power.power])
        rows = [(name, cells.kept, cells.dropped) for name, cells in self.tracers.items()]
        described = {"tracers": json.dumps(rows), "notes": json.dumps(self.notes)}
        write_arrays(path, arrays, grid_attributes(self.grid, self.sky) | described)

    @classmethod
    def load(cls, path: Path) -> Dataset:
        with open_arrays(path, "Restore it from a copy, or start again in a new folder.") as file:
            tracers = {
                name: _tracer(file[f"tracers/{number}"], kept, dropped)
                for number, (name, kept, dropped) in enumerate(json.loads(file.attrs["tracers"]))
            }
            return cls(
                Grid(file.attrs["shape"], file.attrs["box"], file.attrs["origin"]),
                file.attrs["axes"] == SKY_AXES,
                tracers,
                PowerTable(*file["power"][()]) if "power" in file else None,
                {name: array[()] for name, array in file.get("truth", {}).items()},
                tuple(json.loads(file.attrs["notes"])),
                file["white_noise"][()] if "white_noise" in file else None,
            )


def _tracer(group: Any, kept: Any, dropped: dict[str, int]) -> CellCounts | Overdensity:
    if "counts" in group:
        return CellCounts(group["counts"][()], group["selection"][()], kept, dropped)
    density = float(group["number_density"][()]) or None
    return Overdensity(group["overdensity"][()], density, kept, dropped)
