"""Time and peak memory of reading galaxies and randoms from FITS, and gridding them.

    python benchmarks/read_survey.py SCRATCH_FOLDER [GALAXIES ...]

There are ten randoms a galaxy, both with weights, over a quarter of the sky at 0.2 < z < 0.6.
Rows are 120 bytes wide, as in a survey's own files. Each size is read in a fresh process, and its
time includes the imports.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from astropy.table import Table

CELL = 20
READ = """
import sys, time
from urfield.runs.config import load_config
from urfield.runs.survey_inputs import read_counts
dataset = read_counts(load_config(sys.argv[1]), True)
# Unlike ru_maxrss, VmHWM does not start from the parent's peak.
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print("x".join(map(str, dataset.grid.shape)), time.process_time(), int(peak) / 2**20)
"""


def write(path, rows, random):
    ra = random.uniform(90, 270, rows)
    table = Table(
        {
            "RA": ra,
            "DEC": np.degrees(np.arcsin(random.uniform(0, 1, rows))),
            "Z": 0.2 + 0.4 * random.beta(2, 1.5, rows),
            "WEIGHT": 1 + (random.uniform(size=rows) < 0.1) + 0.05 * np.sin(np.radians(9 * ra)),
            "OTHERS": np.broadcast_to(0.0, (rows, 11)),
        },
        copy=False,
    )
    table.write(path)


def main(scratch, *sizes):
    print("| Galaxies | Randoms | Grid | Seconds | CPU seconds | Peak GiB |")
    print("| --- | --- | --- | --- | --- | --- |")
    for galaxies in map(int, sizes or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            folder, random = Path(name), np.random.default_rng(0)
            write(folder / "galaxies.fits", galaxies, random)
            write(folder / "randoms.fits", 10 * galaxies, random)
            columns = {"ra": "RA", "dec": "DEC", "z": "Z", "weight": "WEIGHT"}
            tracer = {
                "catalog": {"path": "galaxies.fits", "columns": columns, "rest_frame": "cmb"},
                "selection": {"distance": [580, 1540], "randoms": "randoms.fits"},
            }
            config = {"cosmology": "planck2018", "grid": {"cell": CELL}, "tracers": {"g": tracer}}
            (folder / "survey.yaml").write_text(yaml.safe_dump(config))
            began = time.perf_counter()
            command = [sys.executable, "-c", READ, folder / "survey.yaml"]
            grid, cpu, peak = subprocess.check_output(command, text=True).split()
            print(
                f"| {galaxies:,} | {10 * galaxies:,} | {grid} | {time.perf_counter() - began:.1f} "
                f"| {float(cpu):.1f} | {float(peak):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
