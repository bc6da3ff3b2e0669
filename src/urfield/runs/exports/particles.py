"""Particles displaced by 2LPT, in the HDF5 layouts of Gadget and SWIFT."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import h5py
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from urfield.cosmology import Cosmology, Growth, growth
from urfield.fields import Grid
from urfield.fields.fourier import Modes
from urfield.lss import LPT
from urfield.lss.gravity import VectorField
from urfield.lss.products import CRITICAL_DENSITY
from urfield.runs.exports.output import Exported, new_files, require_new
from urfield.runs.exports.realisation import Request, observer, realise
from urfield.runs.results import Run

_BYTES_PER_POINT = 200
_MEGAPARSEC, _MASS_UNIT = 3.08567758149e24, 1.98841e43  # in cm, and 1e10 Msun in g
# Below this, 2LPT no longer holds at the resolution of most simulations.
_EARLY = 10


class Layout(NamedTuple):
    """A code's units, in Mpc/h, km/s and Msun/h, and what its files hold beyond the common."""

    length: float
    speed: float
    mass: float
    header: Mapping[str, Any]
    groups: Mapping[str, Mapping[str, float]]
    lists_masses: bool
    settings: str


def gadget(cosmology: Cosmology, a: float) -> Layout:
    flags = ("Sfr", "Cooling", "StellarAge", "Metals", "Feedback", "DoublePrecision")
    header: dict[str, Any] = {f"Flag_{name}": np.int32(0) for name in flags}
    header |= {"Omega0": cosmology.Omega_m, "OmegaLambda": _dark_energy(cosmology)}
    header["HubbleParam"] = cosmology.h
    settings = (
        f"Gadget's parameters: ICFormat 3, TimeBegin {a:.8g}, Omega0 {cosmology.Omega_m:.8g}, "
        f"OmegaLambda {_dark_energy(cosmology):.8g}, HubbleParam {cosmology.h:.8g}, "
        f"UnitLength_in_cm {_MEGAPARSEC:.7g}, UnitMass_in_g {_MASS_UNIT:g}, "
        "UnitVelocity_in_cm_per_s 1e5."
    )
    return Layout(1.0, math.sqrt(a), 1e10, header, {}, False, settings)


def swift(cosmology: Cosmology, a: float) -> Layout:
    units = {
        "Unit length in cgs (U_L)": _MEGAPARSEC,
        "Unit mass in cgs (U_M)": _MASS_UNIT,
        "Unit time in cgs (U_t)": _MEGAPARSEC / 1e5,
        "Unit current in cgs (U_I)": 1.0,
        "Unit temperature in cgs (U_T)": 1.0,
    }
    h, baryons = float(cosmology.h), cosmology.Omega_b
    settings = (
        f"SWIFT's parameters: a_begin {a:.8g}, h {h:.8g}, Omega_b {baryons:.8g}, Omega_cdm "
        f"{cosmology.Omega_m - baryons:.8g}, Omega_lambda {_dark_energy(cosmology):.8g}, and no "
        "cleanup of h or velocity factors."
    )
    return Layout(h, 1.0, 1e10 * h, {"Dimension": np.int32(3)}, {"Units": units}, True, settings)


def write_particles(
    code: Callable[[Cosmology, float], Layout], run: Run, path: Path, request: Request
) -> Exported:
    """Dark matter alone, in C order from the lattice `i L / N`, with IDs from one."""
    require_new(path)
    size, redshift = request.resolution or max(run.grid.shape), request.redshift
    found = realise(run, request, size, _BYTES_PER_POINT)
    grid, cosmology, a = found.grid, found.cosmology, 1 / (1 + redshift)
    # Neither code has radiation in its background by default. Scaling back with it would leave
    # today's field 1% too strong.
    grown = growth(dataclasses.replace(cosmology, T_cmb=1e-2), redshift)
    displacement, velocity = _motion(found.white, found.power(grid.wavenumber()), grid, grown)

    layout = code(cosmology, a)
    side = grid.box[0] / layout.length
    mass = CRITICAL_DENSITY * float(cosmology.Omega_m) * grid.cell_volume / layout.mass
    dark = np.eye(6, dtype=np.uint64)[1]
    header = {
        "BoxSize": side,
        "Time": a,
        "Redshift": float(redshift),
        "MassTable": dark * (0.0 if layout.lists_masses else mass),
        "NumFilesPerSnapshot": np.int32(1),
        "NumPart_ThisFile": dark * grid.size,
        "NumPart_Total": dark * grid.size,
        "NumPart_Total_HighWord": np.zeros(6, np.uint32),
        "Flag_Entropy_ICs": np.int32(0),
    }
    groups = {"Header": header | dict(layout.header), "urfield": found.attributes, **layout.groups}
    sites = dataclasses.replace(grid, origin=(0, 0, 0)).coordinates()
    positions, velocities = (np.empty((grid.size, 3), np.float32) for _ in range(2))
    for axis, site in enumerate(sites):
        x = np.mod((site + np.asarray(displacement[axis])).ravel() / layout.length, side)
        positions[:, axis] = x
        velocities[:, axis] = np.ravel(velocity[axis]) / layout.speed
    # Rounding can land on the far face, which is the near one.
    positions[positions >= np.float32(side)] = 0
    with new_files(path) as (stream,), h5py.File(stream, "w") as file:
        for name, attributes in groups.items():
            file.create_group(name).attrs.update(attributes)
        file["PartType1/Coordinates"], file["PartType1/Velocities"] = positions, velocities
        kind = np.promote_types(np.uint32, np.min_scalar_type(grid.size))
        file["PartType1/ParticleIDs"] = np.arange(1, grid.size + 1, dtype=kind)
        if layout.lists_masses:
            file["PartType1/Masses"] = np.full(grid.size, mass, np.float32)

    notes = [observer(run, grid.origin), layout.settings, *found.notes]
    if (cosmology.w0, cosmology.wa) != (-1, 0):
        notes.append(f"The code must evolve w0 = {cosmology.w0:g} and wa = {cosmology.wa:g}.")
    if redshift < _EARLY:
        notes.append(f"At z = {redshift:g}, 2LPT is too rough to start a simulation from.")
    return Exported([path], notes)


@eqx.filter_jit
def _motion(
    white: Modes, power: Array, grid: Grid, grown: Growth
) -> tuple[VectorField, VectorField]:
    # A Nyquist plane has no definite gradient.
    inside = math.prod(jnp.asarray(2 * n < grid.shape[0], power.dtype) for n in grid.frequencies())
    linear = inside * white * grown.d1 * jnp.sqrt(power / math.prod(grid.box))
    return LPT(order=2).motion(linear, grid, grown, grid)


def _dark_energy(cosmology: Cosmology) -> float:
    return 1 - float(cosmology.Omega_m) - float(cosmology.Omega_k)
