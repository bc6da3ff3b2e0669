"""The posterior of local f_NL against the KSW estimate, on ten masked maps at lmax 32.

python validation/fnl_bayesian.py OUT [MAPS]

The results go into OUT, and carry on there.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Console

from urfield import cmb
from urfield.cmb import harmonics
from urfield.cmb.survey_patterns import latitude_cut, scanning_noise
from urfield.runs.cmb.fnl_store import FolderStore
from urfield.stats.diagnostics import estimate

WARMUP, DRAWS, SERIES = 60, 120, 9

store = FolderStore(Path(sys.argv[1]), Console(stderr=True))
count = int(sys.argv[2]) if len(sys.argv) > 2 else 10
theory = cmb.Theory(32, lensed=False)
instrument = cmb.Instrument(16, noise=5 * scanning_noise(16), mask=latitude_cut(16, 15), beam=300)
model = cmb.SkyModel(theory, instrument)
ksw, local = cmb.FnlEstimator(model, ["local"], store=store), cmb.LocalModel(model, store=store)
squaring = cmb.LocalSimulator(theory, fields="T")


def analyse(number):
    (signal, maps), random = ksw.skies.draw(number, SERIES), ksw.skies.stream(SERIES, number, 2)
    truth = (0, 500, -500)[number % 3]
    extra = harmonics.resize(squaring.draw(signal, random).signal[:1], model.band)
    maps = maps + truth * model.observe(extra)
    found, posterior = (
        ksw(maps, subtract_lensing=False).estimates["ksw"]["local"],
        local.posterior(maps),
    )
    sampler, draws, gradients = posterior.sampler(WARMUP), [], 0
    chain = sampler.start(posterior.start(random))
    for iteration in range(WARMUP + DRAWS):
        chain, step = sampler.step((number,), iteration, chain)
        draws.append(float(posterior.natural(chain.state.position.parameters)[0]))
        gradients += step.gradients
    drawn = estimate(np.array([draws[WARMUP:]]))
    return {
        "row": np.array(
            [truth, found.value, found.sigma, drawn.mean, drawn.sd, drawn.ess, gradients]
        )
    }


tasks = {f"trials/{number}": partial(analyse, number) for number in range(count)}
store.complete(tasks, "maps")
rows = np.array([store[name]["row"] for name in tasks])
print("   truth     KSW   sigma    mean      sd     ESS  gradients")
print("\n".join("".join(f"{value:8.0f}" for value in row) for row in rows))
apart = np.sqrt(np.mean(((rows[:, 3] - rows[:, 1]) / rows[:, 2]) ** 2))
print(f"The posterior mean is {apart:.2f} sigma (rms) from KSW.")
