"""What every exported file says about the run that it came from."""

import dataclasses
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from urfield.cosmology import Cosmology
from urfield.runs.dataset import grid_attributes
from urfield.runs.results import Run

_COSMOLOGICAL = [key.name for key in dataclasses.fields(Cosmology)]


def provenance(run: Run) -> dict[str, Any]:
    """Numbers and text, as netCDF and HDF5 attributes can hold them."""
    sampled = [name for name in run.priors if "." not in name]
    held = {name: x for name, x in run.config.parameters.items() if isinstance(x, float)}
    return (
        {"source": f"urfield {version('urfield')}", "converged": int(run.summary().converged)}
        | grid_attributes(run.grid, run.dataset.sky)
        | {
            "frame": "peculiar velocities are in the CMB's rest frame",
            "gravity": str(run.config.model.gravity),
            "model_redshift": run.config.model.redshift,
            "light_cone": int(run.config.light_cone),
            "sampled": ", ".join(sampled) or "nothing in the cosmology",
        }
        | dataclasses.asdict(cosmology_of(run, held))
        | held
    )


def cosmology_of(run: Run, values: Mapping[str, Any]) -> Cosmology:
    """The configuration's, with the values that a draw gives. `alpha` is not in its sigma8."""
    changed = {name: float(values[name]) for name in _COSMOLOGICAL if name in values}
    return dataclasses.replace(run.config.cosmology.build(), **changed)
