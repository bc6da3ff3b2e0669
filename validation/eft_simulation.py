"""The EFT on a tracer from another code's simulation; `jaxpm_tracer.py FOLDER` makes that first.

python validation/eft_simulation.py FOLDER [TEST ...]
"""

import sys
from pathlib import Path

import numpy as np
from eft_cases import box

import urfield

SPARSE = 360_000


def run(folder, name, rows=None, priors=None, **changes):
    positions = np.load(folder / "positions.npy")[:rows]
    catalog = {"path": dict(zip("xyz", positions.T, strict=True)), "columns": {x: x for x in "xyz"}}
    tracer = {"catalog": catalog, "parameters": priors}
    config = box(**({"tracers__halos": tracer, "truth": None, "model__redshift": 0.5} | changes))
    result = urfield.run(config, folder / name)
    print(f"\n== {name}: shot noise {1e9 / len(positions):.0f}\n{result.summary()}")
    print(f"The prior on P_eps is {result.priors['halos.P_eps']}.")


def held(folder):
    run(
        folder,
        "held",
        model__gravity="3lpt",
        model__initial_conditions=folder / "white_noise.npy",
        tracers__halos__bias="lagrangian3",
        tracers__halos__likelihood="eft_marginalized",
        sampler={"chains": 2, "warmup": 50, "draws": 150, "max_gradients": 3, "seed": 1},
    )


def free(folder):
    """A sparser sample at second order: held, free, and free with no floor under the noise."""
    sampler = {"chains": 1, "draws": 150, "warmup": 100, "seed": 1}
    fixed = {"model__initial_conditions": folder / "white_noise.npy"}
    run(folder, "sparse-held", SPARSE, sampler=sampler | {"max_gradients": 6}, **fixed)
    run(folder, "sparse-free", SPARSE, sampler=sampler)
    run(folder, "sparse-no-floor", SPARSE, {"P_eps": {"root_uniform": [1, 1e8]}}, sampler=sampler)


if __name__ == "__main__":
    for name in sys.argv[2:] or ["held", "free"]:
        {"held": held, "free": free}[name](Path(sys.argv[1]))
