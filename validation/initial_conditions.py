"""Runs monofonIC and MUSIC on a run's exports, and compares their particles with urfield's own.

    python validation/initial_conditions.py RUN MONOFONIC MUSIC

The last two are the programs' executables. Each is given the configuration that `export` wrote.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from scipy.io import FortranFile

import urfield

SIZE = 32


def read_hdf5(path):
    with h5py.File(path) as file:
        box = np.ravel(file["Header"].attrs["BoxSize"])[0]
        return box, file["PartType1/Coordinates"][()], file["PartType1/Velocities"][()]


def read_gadget2(path):
    with FortranFile(path) as file:
        box = file.read_record("u1")[128:136].view("<f8")[0]
        return box, *(file.read_record("<f4").reshape(-1, 3) for _ in range(2))


def modes(box, positions, velocities, offset=0.0):
    """Of the displacement and the velocity, below half the Nyquist frequency."""
    sites = (np.indices((SIZE,) * 3).reshape(3, -1).T + offset) * box / SIZE
    displacement = (positions - sites + box / 2) % box - box / 2
    waves = np.linalg.norm(np.meshgrid(*[np.fft.fftfreq(SIZE, 1 / SIZE)] * 3), axis=0)
    fields = (x.T.reshape(3, SIZE, SIZE, SIZE) for x in (displacement, velocities))
    return [np.fft.fftn(x, axes=(1, 2, 3))[:, (waves > 0) & (waves < SIZE / 4)] for x in fields]


def main(run, monofonic, music):
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        for name in ("gadget", "monofonic", "music"):
            urfield.export(run, name, folder / name, resolution=SIZE)
        for name, program in (("monofonic", monofonic), ("music", music)):
            command = [Path(program).resolve(), f"{name}.conf"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        ours = modes(*read_hdf5(folder / "gadget"))
        found = {
            "monofonIC": modes(*read_hdf5(folder / "monofonic.gadget.hdf5")),
            "MUSIC": modes(*read_gadget2(folder / "music.gadget"), offset=0.5),
        }
    for program, theirs in found.items():
        for quantity, a, b in zip(("displacement", "velocity"), theirs, ours, strict=True):
            cross, sizes = np.vdot(a, b).real, (np.linalg.norm(a), np.linalg.norm(b))
            print(
                f"{program:10} {quantity:13} correlation {cross / np.prod(sizes):.6f}  "
                f"amplitude over ours {cross / sizes[1] ** 2:.5f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
