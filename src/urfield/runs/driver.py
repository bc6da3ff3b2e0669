"""Starts or carries on a run: chains side by side, until they have enough or are told to stop."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import numpy as np

from urfield.errors import Stopped
from urfield.lss import Posterior
from urfield.lss.observables import Probes
from urfield.runs.assemble import build_posterior, build_sampler, precision
from urfield.runs.config import ConfigSource, load_config
from urfield.runs.dataset import Dataset
from urfield.runs.folder import RunFolder
from urfield.runs.inputs import read_inputs
from urfield.runs.progress import ProgressRows
from urfield.runs.recorder import Recorder
from urfield.runs.resources import side_by_side
from urfield.runs.results import Run
from urfield.runs.schema import Config, SamplerConfig
from urfield.stats.diagnostics import LEAST_ESS

# With a target ESS the verdict is asked for at fixed lengths, so that it stops a resumed run
# where it would have stopped an unbroken one. A run that never converges still ends.
_FIRST_LOOK, _LOOK_GROWTH, _MOST_DRAWS_PER_ESS = 100, 1.2, 100


def run(config: ConfigSource, out: str | os.PathLike[str], *, progress: bool = True) -> Run:
    """Sample the configuration's posterior into the folder `out`, or carry on the run there."""
    config = load_config(config)
    folder = RunFolder(out)
    folder.require_usable()
    with precision(config):
        # Mistakes in the input must surface before a new folder is tied to that input.
        dataset = None if folder.started else read_inputs(config)
        posterior = dataset and build_posterior(config, dataset)
        with folder.claim(config):
            dataset = dataset or Dataset.load(folder.data_file)
            posterior = posterior or build_posterior(config, dataset)
            probes = Probes(posterior)
            if not folder.started:
                folder.start(dataset, _layout(posterior, probes))
            sampler = build_sampler(config, posterior)
            chains = [
                Recorder(folder.chain(number), number, posterior, probes, sampler, config.sampler)
                for number in range(config.sampler.chains)
            ]
            with ProgressRows(chains, dataset.notes, shown=progress) as rows:
                for draws in _lengths(config.sampler, max(chain.draws for chain in chains)):
                    _advance(config, chains, config.sampler.warmup + draws, rows)
                    if target_ess(config.sampler) and _enough(Run(out), config.sampler):
                        break
    return Run(out)


def _layout(posterior: Posterior, probes: Probes) -> dict[str, Any]:
    matter = posterior.matter
    return {
        "parameters": posterior.space.names,
        "units": posterior.space.units,
        "k": np.asarray(probes.shell_mean(matter.packing.wavenumber())).tolist(),
        "prior_power": np.asarray(probes.power(matter, 1.0, 1.0)).tolist(),
        "shell_modes": np.asarray(probes.shell_size).tolist(),
    }


def target_ess(options: SamplerConfig) -> int | None:
    """With neither `draws` nor `target_ess`, a run goes on until it has converged."""
    return options.target_ess or (None if options.draws else LEAST_ESS)


def _lengths(options: SamplerConfig, reached: int) -> Iterator[int]:
    """The numbers of draws in each chain at which to stop and look."""
    target = target_ess(options)
    last = options.draws or math.ceil(_MOST_DRAWS_PER_ESS * (target or 0) / options.chains)
    length = _FIRST_LOOK
    while target and length < last:
        if length >= reached:
            yield length
        length = round(length * _LOOK_GROWTH)
    yield max(last, reached)


def _enough(result: Run, options: SamplerConfig) -> bool:
    summary, target = result.summary(), target_ess(options) or 0
    return summary.converged and all(p.ess >= target for p in summary.parameters.values())


def _advance(config: Config, chains: list[Recorder], end: int, rows: ProgressRows) -> None:
    """Bring every chain to iteration `end`. Each free core steps the chain that is furthest behind."""

    def step(chain: Recorder) -> Recorder:
        with precision(config):
            chain.advance()
            if chain.save_is_due:
                chain.save()
        return chain

    workers = side_by_side(config)
    idle, working = [chain for chain in chains if chain.iteration < end], set()
    seconds, clock = max(chain.seconds for chain in chains), time.monotonic()
    rows.aim(end)
    try:
        with _signals() as received, ThreadPoolExecutor(workers, "chain") as pool:
            while working or (idle and not received):
                idle.sort(key=lambda chain: -chain.iteration)
                while idle and len(working) < workers and not received:
                    working.add(pool.submit(step, idle.pop()))
                sampling = any(chain.iteration >= config.sampler.warmup for chain in chains)
                done, working = wait(working, timeout=0.5, return_when=FIRST_COMPLETED)
                now = time.monotonic()
                seconds, clock = seconds + sampling * (now - clock), now
                for chain in (future.result() for future in done):
                    chain.seconds = seconds
                    rows.update(chain)
                    if chain.iteration < end:
                        idle.append(chain)
    finally:
        for chain in chains:
            chain.save()
    if received:
        raise Stopped(received[0])


@contextmanager
def _signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM instead of dying of them. A second signal has its usual effect."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.getsignal(number) for number in numbers if on_main_thread}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        received.append(number)
        restore()

    for number in previous:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
