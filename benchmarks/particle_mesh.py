"""Particle-mesh gravity beside JaxPM's: the final power, and the time for a gradient.

Both codes start from the same 2LPT particles, and both sets of final particles are gridded by one
routine. JaxPM's power is that of 40 steps, and its time that of as many steps as urfield takes.
urfield's time includes 2LPT, and JaxPM's does not.
"""

import argparse
import dataclasses
import subprocess
import tempfile
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from peers.timing import CELL, cpu_and_wall

from urfield.cosmology import growth, named_cosmology
from urfield.fields import Grid, deposit_modes, power_spectrum, to_field
from urfield.lss import LPT, MatterModel, ParticleMesh

REDSHIFT = 11.0
# JaxPM's cosmology has no radiation.
COSMOLOGY = dataclasses.replace(named_cosmology("planck2018"), T_cmb=1e-3)


@eqx.filter_jit
def motion(matter, white):
    return matter.gravity.motion(
        matter.linear_modes(white), matter.grid, matter.growth, matter.grid
    )


def run_jaxpm(python, grid, white, steps):
    """Its displacements for each fineness of the force's mesh, and its seconds for a gradient."""
    shift, velocity = np.array(motion(MatterModel(grid, COSMOLOGY, LPT(), REDSHIFT), white))
    sites, a = np.array(np.broadcast_arrays(*grid.coordinates())), 1 / (1 + REDSHIFT)
    position, momentum = (np.moveaxis(x, 0, -1) for x in (sites + shift, a * velocity / 100))
    scalars = {"a": a, "box": grid.box[0], "Omega_m": COSMOLOGY.Omega_m, "steps": steps}
    with tempfile.TemporaryDirectory() as scratch:
        given, found = Path(scratch) / "given.npz", Path(scratch) / "found.npz"
        np.savez(given, position=position, momentum=momentum, **scalars)
        script = Path(__file__).parent / "peers" / "jaxpm_steps.py"
        subprocess.run([python, script, given, found], check=True)
        found = dict(np.load(found))
    return {m: np.moveaxis(found[f"mesh {m}"], -1, 0) - sites for m in (1, 2)}, found["seconds"]


def power(displacement, grid):
    """In eight shells up to half the Nyquist frequency."""
    modes = deposit_modes(jnp.array(displacement), grid.refined(2), "cubic", [None], grid.shape)[0]
    return power_spectrum(to_field(modes, grid), grid, edges=np.linspace(0, grid.nyquist / 2, 9))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jaxpm", metavar="PYTHON", required=True)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    grid = Grid(options.size, CELL * options.size)
    start = float(growth(COSMOLOGY, REDSHIFT).d1)
    models = {
        plain: MatterModel(grid, COSMOLOGY, ParticleMesh(options.steps, start, plain))
        for plain in (1, 2, None)
    }
    white = jnp.asarray(np.random.default_rng(0).normal(size=models[1].packing.dimension))
    theirs, their_seconds = run_jaxpm(options.jaxpm, grid, white, options.steps)
    for plain, mesh in ((1, 1), (2, 2), (None, 2), (None, 1)):
        ratio = power(motion(models[plain], white)[0], grid) / power(theirs[mesh], grid)
        print(f"plain_force_mesh {plain}, over JaxPM on a mesh of {mesh}: {ratio.round(3)}")
    print("JaxPM's gradient: {:.3g} CPU s, {:.3g} s".format(*their_seconds))
    gradient = eqx.filter_jit(jax.grad(lambda w, matter: jnp.sum(matter.density(w) ** 2) / 2))
    for plain in (1, None):
        cpu, wall = cpu_and_wall(lambda p=plain: gradient(white, models[p]).block_until_ready())
        factors = "{:.1f}x, {:.1f}x".format(*(their_seconds / (cpu, wall)))
        print(f"plain_force_mesh {plain}: {cpu:.3g} CPU s, {wall:.3g} s ({factors})")


if __name__ == "__main__":
    main()
