"""Compare the posteriors that different descriptions of one survey give.

    python validation/survey_selections.py randoms FOLDER
    python validation/survey_selections.py mr19 FOLDER Mr19_mock_northonly.rdcz.ff

`randoms` samples one mock with its true mask and n(r), then with randoms in their place, and then
with the mask again and another seed, which shows how far two runs differ by chance.
`mr19` samples the mock of that name from Corrfunc (Sinha & Garrison 2020), with an estimated
footprint.
"""

import sys
from pathlib import Path

import numpy as np
from astropy.table import Table
from astropy_healpix import HEALPix
from scipy.io import FortranFile

import urfield
from urfield.survey import RadialTable, Selection, read_mask

RANGE = [15, 150]
RANDOMS_PER_GALAXY = 20
SAMPLER = {"chains": 2, "warmup": 150, "draws": 400, "max_gradients": 64, "seed": 1}


def write_mask(path):
    """Galactic, without the disc, and with stripes that are 60% complete."""
    longitude, latitude = HEALPix(32).healpix_to_lonlat(np.arange(12 * 32**2))
    values = np.where(abs(latitude.deg) < 10, 0, np.where(longitude.deg % 120 < 50, 0.6, 1))
    Table({"T": values}, meta={"ORDERING": "RING", "COORDSYS": "G"}).write(path, overwrite=True)
    return path


def write_randoms(path, selection, number):
    random, points = np.random.default_rng(0), np.empty((0, 3))
    while len(points) < number:
        trial = random.uniform(-RANGE[1], RANGE[1], (10**6, 3))
        points = np.vstack([points, trial[random.uniform(size=10**6) < selection(trial)]])
    Table(points[:number], names=["x", "y", "z"]).write(path, overwrite=True)
    return {"path": path, "columns": {axis: axis for axis in "xyz"}}


def randoms(folder):
    r = np.linspace(0, RANGE[1], 31)
    radial = {"distance": r.tolist(), "density": np.exp(-r / 80).tolist()}
    by_mask = {"distance": RANGE, "mask": write_mask(folder / "mask.fits"), "radial": radial}

    def config(selection, seed=1, **data):
        return {
            "cosmology": "planck2018",
            "grid": {"cell": 25, "box": 400},
            "tracers": {"g": {"selection": selection, "likelihood": "poisson", **data}},
            "truth": {"g": {"mean_density": 0.003, "beta": 1.2}},
            "sampler": SAMPLER | {"seed": seed},
        }

    cells = urfield.draw_mock(config(by_mask), 0).dataset.tracers["g"]
    truth = Selection(RANGE, (), RadialTable(**radial), read_mask(by_mask["mask"]))
    points = write_randoms(folder / "randoms.fits", truth, RANDOMS_PER_GALAXY * cells.kept)
    by_randoms, counts = {"distance": RANGE, "randoms": points}, {"counts": cells.counts}
    first, *others = runs = [
        urfield.run(config(selection, seed, counts=counts), folder / name, progress=False)
        for name, selection, seed in [
            ("mask", by_mask, 1),
            ("randoms", by_randoms, 2),
            ("mask-again", by_mask, 3),
        ]
    ]
    assert all(run.grid == first.grid for run in others)
    print(f"{cells.kept:,} galaxies")
    for run in runs:
        summary, total = run.summary(), run.dataset.tracers["g"].selection.sum()
        beta, density = (summary.parameters[f"g.{key}"] for key in ("beta", "mean_density"))
        # Each selection has its own normalisation, so compare the galaxies that they expect.
        scale = total * run.grid.cell_volume
        print(
            f"{run.path.name}: converged {summary.converged}; beta {beta.mean:.3f} +- "
            f"{beta.sd:.3f}; expected {density.mean * scale:.0f} +- {density.sd * scale:.0f}"
        )
    inside, ours = cells.selection > 0, first.field("initial")
    for run in others:
        theirs = run.field("initial")
        shift = np.sqrt(np.mean(((theirs.mean - ours.mean) / ours.sd)[inside] ** 2))
        print(
            f"{run.path.name} against mask: rms shift of the initial field {shift:.3f} sd; "
            f"ratio of sd {np.mean((theirs.sd / ours.sd)[inside]):.3f}"
        )


def mr19(folder, path):
    with FortranFile(path) as file:
        records = [file.read_record("u1") for _ in range(6)]
    table = Table([record.view("f8") for record in records[3:]], names=["ra", "dec", "cz"])
    table.write(folder / "mr19.fits", overwrite=True)
    columns = {name: name for name in table.colnames}
    tracer = {
        "catalog": {"path": folder / "mr19.fits", "columns": columns, "rest_frame": "cmb"},
        "selection": {"distance": [60, 195], "radial": "uniform", "footprint": "estimate"},
    }
    config = {"cosmology": "planck2018", "grid": {"cell": 16}, "tracers": {"mr19": tracer}}
    sampler = SAMPLER | {"draws": 2000}
    run = urfield.run(config | {"sampler": sampler}, folder / "mr19", progress=False)
    print(*run.dataset.notes, run.dataset.tracers["mr19"].dropped, run.summary(), sep="\n")


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    {"randoms": randoms, "mr19": mr19}[sys.argv[1]](*map(Path, sys.argv[2:]))
