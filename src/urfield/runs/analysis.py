"""Starts or carries on the analysis of a galaxy survey or a box."""

import os
from typing import Any

import numpy as np

from urfield.errors import about
from urfield.lss import Posterior
from urfield.lss.observables import Probes
from urfield.runs.assemble import build_posterior, build_sampler, precision
from urfield.runs.config import ConfigSource, load_config
from urfield.runs.dataset import Dataset
from urfield.runs.driver import drive
from urfield.runs.folder import RunFolder
from urfield.runs.inputs import read_inputs
from urfield.runs.recorder import Recorder
from urfield.runs.resources import require_memory
from urfield.runs.results import Run
from urfield.runs.sections import prior_as_data


def run(config: ConfigSource, out: str | os.PathLike[str], *, progress: bool = True) -> Run:
    """Sample the configuration's posterior into the folder `out`, or carry on the run there."""
    config = load_config(config)
    folder = RunFolder(out)
    folder.require_usable()
    with precision(config):
        # Mistakes in the input must surface before a new folder is tied to that input.
        with about(config.source):
            dataset = None if folder.started else read_inputs(config)
            posterior = dataset and build_posterior(config, dataset)
        with folder.claim(config):
            dataset = dataset or Dataset.load(folder.data_file)
            # The folder may have come from a larger machine.
            require_memory(config, dataset.grid)
            posterior = posterior or build_posterior(config, dataset)
            probes = Probes(posterior)
            if not folder.started:
                folder.start(dataset, _layout(posterior, probes))
            sampler = build_sampler(config, posterior)
            chains = [
                Recorder(folder.chain(number), number, posterior, probes, sampler, config.sampler)
                for number in range(config.sampler.chains)
            ]
            drive(config, folder, chains, dataset.notes, progress)
    return Run(out)


def _layout(posterior: Posterior, probes: Probes) -> dict[str, Any]:
    matter = posterior.matter
    return {
        "parameters": list(posterior.priors),
        "units": posterior.space.units + posterior.marginalised.units,
        "priors": [[prior_as_data(prior), str(prior.low)] for prior in posterior.priors.values()],
        "kept_parameters": list(
            matter.parameters({*posterior.space.names, *posterior.space.fixed})
        ),
        "k": np.asarray(probes.shell_mean(matter.packing.wavenumber())).tolist(),
        "prior_power": np.asarray(probes.power(matter, 1.0)).tolist(),
        "shell_modes": np.asarray(probes.shell_size).tolist(),
    }
