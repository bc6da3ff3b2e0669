"""How often a run with the default target stops by luck, on chains whose true ESS is known.

Each quantity is a fast AR(1) process, plus a slow one that holds a share of the variance. A stop
is false if the true ESS is below half of the target. The error is that of the mean, in sd.

    python validation/stopping.py
"""

import numpy as np
from arviz_stats.base.array import array_stats
from scipy.signal import lfilter

from urfield.runs.sampler_schema import SamplerConfig
from urfield.runs.stopping import Look, lengths
from urfield.stats.diagnostics import LEAST_ESS, wary_ess

RUNS, CHAINS = 300, 2
LENGTHS = np.array(lengths(SamplerConfig.model_validate({}), 0))
random = np.random.default_rng(1)


def chains(time):
    memory = (time - 1) / (time + 1)
    kicks = random.normal(size=(RUNS, CHAINS, LENGTHS[-1]))
    kicks[..., 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], kicks)


def variance_of_mean(time, draws):
    return time / draws - (time / draws) ** 2 / 2 * -np.expm1(-2 * draws / time)


def first_stops(draws):
    """The length at which the verdict first passes, and that at which the run stops."""
    passes = None
    for length in LENGTHS.tolist():
        ess = float(array_stats.ess(draws[:, :length], method="bulk"))
        if ess >= LEAST_ESS and array_stats.rhat(draws[:, :length]) < 1.05:
            passes = passes or length
            if Look(length, ess, LEAST_ESS, True, ess / wary_ess(draws[:, :length], ess)).enough:
                return passes, length
    return passes or LENGTHS[-1], LENGTHS[-1]


print("| Autocorrelation times | Draws | False stops | Rms error |\n| --- | --- | --- | --- |")
for fast, slow, share in (5, 2, 0), (20, 2, 0), (3, 200, 0.3), (3, 200, 0.1), (3, 1000, 0.3):
    draws = np.sqrt(1 - share) * chains(fast) + np.sqrt(share) * chains(slow)
    stops = np.array([first_stops(run) for run in draws])
    variance = (1 - share) * variance_of_mean(fast, stops) + share * variance_of_mean(slow, stops)
    false = ((CHAINS / variance < LEAST_ESS / 2) & (stops < LENGTHS[-1])).mean(axis=0)
    means = [[run[:, :n].mean() for n in ends] for run, ends in zip(draws, stops, strict=True)]
    errors = np.sqrt(np.mean(np.square(means), axis=0))
    name = f"{fast}, and {slow:,} for {share:.0%} of the variance" if share else fast
    cells = (stops.mean(axis=0), ",.0f"), (false, ".0%"), (errors, ".2f")
    pairs = (f"{after:{style}} ({before:{style}})" for (before, after), style in cells)
    print(f"| {name} | {' | '.join(pairs)} |")
