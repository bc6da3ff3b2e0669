"""The time and memory of KSW for three shapes on one T map, against a plain radial grid.

python benchmarks/cmb_fnl.py [LMAX]

The transfer functions are cached first. The filter and the Monte Carlo are not counted.
"""

import resource
import sys
import time

import numpy as np

from urfield import cmb
from urfield.cmb import harmonics
from urfield.cmb.fnl.cubic import Cubic
from urfield.cmb.fnl.radial import on_radii, primordial_cubic, radial_grid, whitening
from urfield.cmb.fnl.shapes import USUAL_SHAPES, named_shapes
from urfield.cmb.fnl.triangles import Triangles

PLAIN, TIMED = 700, 4
lmax = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
theory, shapes = cmb.Theory(lmax), named_shapes(USUAL_SHAPES)
noise = (np.radians(40 / 60) / cmb.gaussian_beam(5, lmax)[0]) ** 2
covariance = theory.spectra[: lmax + 1, :1, :1] + noise[:, None, None]
x = harmonics.draw(harmonics.inverse(covariance), np.random.default_rng(0))


def timed(label, work):
    wall, cpu = time.perf_counter(), time.process_time()
    result, cpu = work(), time.process_time() - cpu
    print(f"{label}: {time.perf_counter() - wall:.1f} s, {cpu:.1f} CPU s", flush=True)
    return result, cpu


timed("forecast", lambda: cmb.forecast(cmb.Theory(lmax), beam=5, noise=40))
few, choosing = timed("choosing radii", lambda: primordial_cubic(theory, "T", shapes, covariance))
_, summing = timed(f"the cubic on {len(few.blocks)} radii", lambda: few(x))
print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB")

usual = len(radial_grid(theory)[0])
plain = on_radii(theory, "T", shapes, *radial_grid(theory, (PLAIN + 0.5) / usual))
# Every radius costs the same, so a few stand for all.
_, some = timed(
    f"{TIMED} of {len(plain.blocks)} plain radii", lambda: Cubic(plain.blocks[:TIMED])(x)
)
print(f"speed-up: {some / TIMED * len(plain.blocks) / (choosing + summing):.1f}")

# Three quarters of these triangles took no part in the choice of radii.
triangles, white = Triangles.sample(lmax, 1, 16), whitening(covariance)
found, exact = (cubic.mixed(white).at(triangles) for cubic in (few, plain))
own, cross, whole = (product @ triangles.weight for product in (found**2, found * exact, exact**2))
for shape, lost, response in zip(
    USUAL_SHAPES, np.sqrt(own * whole) / cross - 1, cross / own, strict=True
):
    print(f"{shape}: the error bar is {lost:.3%} wider, and the response is {response:.4f}")
