"""Mock data, drawn from the model itself."""

import dataclasses
import os
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from urfield.errors import InputError, about
from urfield.lss.observables import fields_of
from urfield.lss.posterior import own_values
from urfield.runs.assemble import build_posterior, precision
from urfield.runs.config import ConfigSource, as_data, as_yaml, load_config
from urfield.runs.dataset import Dataset, grid_attributes
from urfield.runs.files import write_arrays, write_text
from urfield.runs.inputs import read_inputs
from urfield.runs.schema import Config
from urfield.runs.sections import Arrays
from urfield.survey import CellCounts


class Mock(NamedTuple):
    """A universe, and what a survey would see of it."""

    config: Config
    """The same model, with the mock's counts and true fields in it."""
    dataset: Dataset


def draw_mock(config: ConfigSource, seed: int = 0) -> Mock:
    """Draw a universe and its galaxy counts at the configuration's `truth`, in memory."""
    config = load_config(config)
    with precision(config), about(config.source):
        dataset = read_inputs(config, need_data=False)
        truth = config.truth.parameters()
        free = build_posterior(config, dataset).space.names
        with about("truth"):
            posterior = build_posterior(config, dataset, config.priors() | truth)
            if missing := [name for name in free if name not in truth]:
                raise InputError(f"A mock needs the true value of {', '.join(missing)}.")
        # A stream of its own, so that no chain starts at the truth.
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(2**31,)))
        white = jnp.asarray(random.normal(size=posterior.matter.packing.dimension))
        values = posterior.space.fixed
        fields = eqx.filter_jit(fields_of)(posterior.matter, white, values["alpha"])
        cells, tracers = {}, {}
        for name, tracer in posterior.tracers.items():
            key = jax.random.key(random.integers(2**31))
            matter = eqx.filter_jit(posterior.matter.density)(
                white, values["alpha"], tracer.redshift_space
            )
            counts = np.asarray(tracer.draw(key, matter, own_values(name, values)))
            selection = dataset.tracers[name].selection
            cells[name] = CellCounts(counts, selection, round(counts.sum(dtype=float)), {})
            data = {"catalog": None, "counts": Arrays({"counts": counts, "selection": selection})}
            tracers[name] = config.tracers[name].model_copy(update=data)
    true_fields = jax.device_get(fields)._asdict()
    truth = config.truth.model_copy(update={"fields": Arrays(true_fields)})
    return Mock(
        config.model_copy(update={"tracers": tracers, "truth": truth}),
        dataclasses.replace(dataset, tracers=cells, truth=true_fields),
    )


def mock(config: ConfigSource, out: str | os.PathLike[str], seed: int = 0) -> Path:
    """Write a mock into the new folder `out`, and return the path of a configuration for it."""
    out = Path(out).expanduser()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not empty. Give a new or empty folder for the mock.")
    config, dataset = draw_mock(config, seed)
    data, attributes = as_data(config), grid_attributes(dataset.grid, dataset.sky)
    out.mkdir(parents=True, exist_ok=True)
    data["truth"]["fields"] = "truth.h5"
    write_arrays(out / "truth.h5", dataset.truth, attributes)
    # Files are numbered, since the tracers' names are the user's text.
    for number, (name, cells) in enumerate(dataset.tracers.items(), start=1):
        data["tracers"][name]["counts"] = file = f"counts-{number}.h5"
        write_arrays(out / file, {"counts": cells.counts, "selection": cells.selection}, attributes)
    if table := config.cosmology.power_spectrum:
        data["cosmology"]["power_spectrum"] = file = f"power{''.join(table.suffixes)}"
        (out / file).write_bytes(table.read_bytes())
    write_text(out / "config.yaml", as_yaml(data))
    return out / "config.yaml"
