"""Run the demo on five mock universes, and compare each posterior with its truth.

python validation/demo_coverage.py FOLDER
"""

import sys
import time
from pathlib import Path

import numpy as np

import urfield
from urfield.fields import cross_correlation

LARGE_SCALES = np.array([0.0, 0.08])  # h/Mpc

print(
    "| Seed | Seconds | Converged | rms of (truth - mean) / sd | Correlation | Parameters off by |"
)
print("| --- | --- | --- | --- | --- | --- |")
for seed in range(5):
    began = time.perf_counter()
    run = urfield.run_demo(Path(sys.argv[1]) / f"seed-{seed}", seed, progress=False)
    seconds, summary = time.perf_counter() - began, run.summary()
    inside = run.dataset.tracers["galaxies"].selection > 0
    truth, initial = run.dataset.truth["initial"], run.field("initial")
    rms = np.sqrt(np.mean(((truth - initial.mean) / initial.sd)[inside] ** 2))
    correlation = cross_correlation(truth * inside, initial.mean * inside, run.grid, LARGE_SCALES)
    errors = ((p.mean - summary.truth[name]) / p.sd for name, p in summary.parameters.items())
    print(
        f"| {seed} | {seconds:.0f} | {'yes' if summary.converged else 'no'} | {rms:.3f} "
        f"| {correlation.power[0]:.2f} | {', '.join(f'{error:+.1f}' for error in errors)} sd |",
        flush=True,
    )
