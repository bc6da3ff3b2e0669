"""The time for a T and E map with local non-Gaussianity, and the error of its radial sum.

python benchmarks/cmb_local.py [LMAX]
"""

import sys
import time

import numpy as np
from cmb_sky import planck_like

from urfield import cmb
from urfield.cmb import harmonics

lmax = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
instrument, random = planck_like(512, "TE"), np.random.default_rng(0)
cmb.LocalSimulator(cmb.Theory(lmax))  # fills the cache

wall, cpu = time.perf_counter(), time.process_time()
theory = cmb.Theory(lmax, lensed=False)
simulator, model = cmb.LocalSimulator(theory), cmb.SkyModel(theory, instrument)
signal = model.draw_signal(random)
signal += 100 * harmonics.resize(simulator.draw(signal, random).signal, model.band)
model.draw_data(signal, random)
print(f"{time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU s")
print(f"{len(simulator.radii)} shells miss at most {simulator.error:.2%} of C_l")

# The bispectrum that the shells give, against a plain integral in steps of 5 Mpc.
radii = np.arange(2.5, 2 * theory.transfer.horizon, 5)
plain = theory.alpha(radii) * 5 * radii**2, theory.beta(radii)
ours = simulator.weights.swapaxes(1, 2), theory.beta(simulator.radii)
first = np.exp(random.uniform(np.log(2), np.log(lmax + 1), 4000)).astype(int)
second = random.integers(first, lmax + 1)
third = random.integers(second, np.minimum(first + second, lmax) + 1)
chance = (lmax + 1 - first) * (np.minimum(first + second, lmax) + 1 - second) * first
for row, name in enumerate(("TTT", "EEE")):
    legs = [first, second, third]
    found, exact = (
        sum((a[row, legs[i]] * b[row, legs[i - 1]] * b[row, legs[i - 2]]).sum(1) for i in range(3))
        for a, b in (ours, plain)
    )
    # The signal-to-noise weight of a triangle, with the flat-sky count of its modes.
    half = (first + second + third + 1.5) / 2
    area = np.sqrt(half * np.prod([half - leg - 0.5 for leg in legs], axis=0))
    weight = (
        chance / area * np.prod([(leg + 0.5) / theory.unlensed[leg, row, row] for leg in legs], 0)
    )
    error = np.sqrt(weight @ (found - exact) ** 2 / (weight @ exact**2))
    print(f"{name}: rms error of the bispectrum {error:.2%}, weighted by signal to noise")
