"""The T filter on a sky like Planck's: its time against a diagonal preconditioner, or its memory.

python benchmarks/cmb_filter.py [--nside 512] [--lmax 1000] [--band L] [--patience 8]
python benchmarks/cmb_filter.py --nside 2048 --lmax 2000 --memory
"""

import argparse
import resource
import time

import numpy as np
from cmb_sky import planck_like

from urfield import cmb
from urfield.cmb import harmonics
from urfield.stats.conjugate_gradients import iterates

parser = argparse.ArgumentParser()
parser.add_argument("--nside", type=int, default=512)
parser.add_argument("--lmax", type=int, default=1000)
parser.add_argument("--band", type=int)
parser.add_argument("--patience", type=float, default=8, help="in multiples of our own time")
parser.add_argument("--memory", action="store_true")
options = parser.parse_args()

model = cmb.SkyModel(cmb.Theory(options.lmax), planck_like(options.nside), options.band)
random = np.random.default_rng(0)
data = model.draw_data(model.draw_signal(random), random)
projected = model.project(data)
print(f"f_sky {model.instrument.sky_fraction[0]:.2f}, band limit {model.band}", flush=True)


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


began = clocks()
wiener = cmb.WienerFilter(model)
set_up, operator = clocks() - began, wiener.operator(model.spectra)

if options.memory:
    iterations, (wall, cpu) = wiener.solve(projected).iterations, clocks() - began
    print(f"set-up and {iterations} iterations: {wall:.0f} s, {cpu:.0f} CPU s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    raise SystemExit

exact = wiener.solve(projected)
print(f"the default accuracy takes {exact.iterations} iterations", flush=True)
target = harmonics.resize(exact.x, model.lmax)


def race(name, preconditioner, head_start, limit):
    """Until the map up to lmax is within 0.1%, over the whole sky."""
    began = clocks() - head_start
    for step in iterates(operator, projected, preconditioner=preconditioner, tolerance=0):
        miss = harmonics.resize(step.x, model.lmax) - target
        error, spent = np.linalg.norm(miss) / np.linalg.norm(target), clocks() - began
        if error < 1e-3 or spent[1] > limit:
            print(
                f"{name}: map error {error:.2%} after {step.iterations} iterations, "
                f"{spent[0]:.1f} s, {spent[1]:.1f} CPU s",
                flush=True,
            )
            return spent


signal = model.spectra[:, 0, 0]
diagonal = signal / (1 + signal * model.instrument.sky_fraction / model.noise_power)
ours = race("urfield, with its set-up", wiener.preconditioner(model.spectra), set_up, np.inf)
theirs = race("diagonal", lambda r: harmonics.scale(diagonal, r), 0, options.patience * ours[1])
print(f"ratio {theirs[0] / ours[0]:.1f} in wall time, {theirs[1] / ours[1]:.1f} in CPU time")
