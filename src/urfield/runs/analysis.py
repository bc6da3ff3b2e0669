"""Starts or carries on the analysis of a galaxy survey or a box."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from urfield.errors import about
from urfield.lss import Posterior
from urfield.lss.observables import Probes
from urfield.lss.preconditioner import field_metric
from urfield.runs.assemble import build_posterior, precision, sampler_with
from urfield.runs.cluster import Placement, Team
from urfield.runs.config import ConfigSource, load_config
from urfield.runs.dataset import Dataset
from urfield.runs.driver import drive
from urfield.runs.folder import RunFolder
from urfield.runs.inputs import read_inputs
from urfield.runs.recorder import Recorder
from urfield.runs.resources import require_memory
from urfield.runs.results import Run
from urfield.runs.schema import Config
from urfield.runs.sections import prior_as_data
from urfield.runs.shared_chain import SharedChainFolder
from urfield.stats.split import scattered, sharded


def run(config: ConfigSource, out: str | os.PathLike[str], *, progress: bool = True) -> Run:
    """Sample the configuration's posterior into the folder `out`, or carry on the run there."""
    config, folder = load_config(config), RunFolder(out)
    with about(config.source):
        place = Placement.of(config.sampler.shards, config.sampler.chains)
    with precision(config), ExitStack() as claim:
        with place.building():
            notes, posterior, probes = _model(config, folder, place.everyone, claim)
            metric = field_metric(posterior)
        shards, grid = place.shards(posterior.matter.packing.dimension), posterior.matter.grid
        folders = {number: folder.chain(number) for number in place.chains}
        if shards:
            posterior, probes, metric = scattered(shards, (posterior, probes, metric))
            for number, own in folders.items():
                folders[number] = SharedChainFolder(own.path, place.group, shards, grid.shape)
        sampler = sampler_with(config, posterior, metric)
        with sharded(shards):
            with place.everyone.sharing_mistakes():
                chains = [
                    Recorder(own, number, posterior, probes, sampler, config.sampler)
                    for number, own in folders.items()
                ]
            drive(config, folder, place, chains, notes, progress)
    return Run(out)


def _model(
    config: Config, folder: RunFolder, team: Team, claim: ExitStack
) -> tuple[Sequence[str], Posterior, Probes]:
    """The leader claims the folder and starts it. Any other process then reads the data there."""
    with team.sharing_mistakes():
        model = None if team.rank else _claimed(config, folder, claim)
    with team.sharing_mistakes():
        return model or _built(config, Dataset.load(folder.data_file))


def _claimed(
    config: Config, folder: RunFolder, claim: ExitStack
) -> tuple[Sequence[str], Posterior, Probes]:
    folder.require_usable()
    # Mistakes in the input must surface before a new folder is tied to that input.
    with about(config.source):
        dataset = None if folder.started else read_inputs(config)
        model = dataset and _built(config, dataset)
    claim.enter_context(folder.claim(config))
    dataset = dataset or Dataset.load(folder.data_file)
    model = model or _built(config, dataset)
    if not folder.started:
        folder.start(dataset, _layout(*model[1:]))
    return model


def _built(config: Config, dataset: Dataset) -> tuple[Sequence[str], Posterior, Probes]:
    # The folder may have come from a larger machine.
    require_memory(config, dataset.grid)
    posterior = build_posterior(config, dataset)
    return dataset.notes, posterior, Probes(posterior)


def _layout(posterior: Posterior, probes: Probes) -> dict[str, Any]:
    matter = posterior.matter
    return {
        "parameters": list(posterior.priors),
        "units": posterior.space.units + posterior.marginalised.units,
        "orders": posterior.space.orders + posterior.marginalised.orders,
        "priors": [[prior_as_data(prior), str(prior.low)] for prior in posterior.priors.values()],
        "kept_parameters": list(
            matter.parameters({*posterior.space.names, *posterior.space.fixed})
        ),
        "k": np.asarray(probes.shell_mean(matter.packing.wavenumber())).tolist(),
        "prior_power": np.asarray(probes.power(matter, 1.0)).tolist(),
        "shell_modes": np.asarray(probes.shell_size).tolist(),
    }
