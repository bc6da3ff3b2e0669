"""Seconds to solve each named model of inflation, compiling included, as the median of three."""

import statistics
import time

from urfield.cosmology import POTENTIALS, named_potential, solve_inflation

for name in POTENTIALS:
    walls, cpus = [], []
    for efolds in (50, 55, 60):
        wall, cpu = time.perf_counter(), time.process_time()
        solve_inflation(named_potential(name), efolds)
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"{name:12} {statistics.median(walls):.2f} s wall, {statistics.median(cpus):.2f} s CPU")
