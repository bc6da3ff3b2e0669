"""The memory and disk that a run needs, from the size of its grid alone."""

import ctypes
import math
import platform

import jax
import psutil
from scipy.fft import next_fast_len

from urfield.errors import InputError
from urfield.fields import Grid
from urfield.fields.host import CORES
from urfield.runs import models
from urfield.runs.schema import Config

# Measured with benchmarks/memory.py. Numbers are of the run's precision, unless they are bytes.
_BASE_BYTES = 850e6
_SHARED_NUMBERS, _TRACER_NUMBERS = 7, 3
# A chain's state, metric and moments; and what a trajectory adds to its gradient's memory.
_CHAIN_NUMBERS, _TRAJECTORY_NUMBERS = 15, 12
# For each response that the sampler learns: at rest, while warm-up nudges, and as it descends.
_RESPONSE_NUMBERS = 2, 4, 8
_LINEAR_NUMBERS = 15
_LPT_NUMBERS = 83
# For each particle: in real space, and more for redshift space and for each tracer there.
_PARTICLE_NUMBERS, _SIGHT_NUMBERS, _WEIGHT_NUMBERS = 7, 3, 4
# A CPU does not store the first-order tensor: what that saves in a cell, or at a lattice point.
_UNSTORED_LPT, _UNSTORED_LATTICE = 68, 10
# For each point at which the products of second- or third-order perturbation theory are formed.
_LATTICE_NUMBERS = {2: 30, 3: 60}
# What particle-mesh steps add, for each particle and for each point of the force's mesh.
_STEPPING_NUMBERS = 30
_MESH_NUMBERS = 15
# Measured with validation/cluster.py: the factor for halos and for arrays on their way between
# devices, and the bytes of a cell while the model is built whole.
_SHARDING, _BUILDING_BYTES = 1.6, 180

UNSAVED_BYTES = 48 * 2**20
"""A chain saves once its kept fields take this much memory."""


def release_memory() -> None:
    """glibc keeps what building and compiling the model have freed, which is hundreds of MiB."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def side_by_side(config: Config) -> int:
    """How many chains take a step at the same time."""
    alone = config.sampler.shards == jax.process_count() == 1
    return min(config.sampler.chains, CORES) if alone else 1


def _own_shards(config: Config) -> int:
    return min(config.sampler.shards, jax.local_device_count())


def _own_chains(config: Config) -> int:
    """The most that one process works on."""
    groups = max(1, jax.process_count() * _own_shards(config) // config.sampler.shards)
    return math.ceil(config.sampler.chains / groups)


def _number_bytes(config: Config) -> int:
    return 8 if config.sampler.precision == "float64" else 4


def bias_order(config: Config) -> int | None:
    """The highest order of any tracer's bias expansion; None for counts in cells."""
    if config.cutoff is None:
        return None
    given = (tracer.bias for tracer in config.tracers.values())
    chosen = (models.EXPANSION[str(b)]() if b in list(models.EXPANSION) else b for b in given)
    return max(getattr(bias, "order", 3) for bias in chosen)


def _responses(config: Config) -> float:
    """The fields' worth of memory in the sampler's response to the parameters, if none is held."""
    bands = config.model.power_bands or 0
    free = len(config.parameters) + (bands if isinstance(bands, int) else len(bands))
    for tracer in config.tracers.values():
        named = (
            (models.EXPANSION, models.EFT)
            if tracer.band_limited
            else (models.BIAS, models.LIKELIHOOD)
        )
        choices = zip((tracer.bias, tracer.likelihood), named, strict=True)
        parts = (names[str(c)]() if c in list(names) else c for c, names in choices)
        free += 1 + sum(len(getattr(part, "parameters", dict)()) for part in parts)
    # Below a cutoff lie half the modes, and each parameter also pairs with the two broad ones.
    return free if config.cutoff is None else 1.5 * free


def _gradient_numbers(config: Config) -> float:
    on_cpu = jax.default_backend() == "cpu"
    gradient = _LPT_NUMBERS - on_cpu * _UNSTORED_LPT
    moving = sum(bool(tracer.space) for tracer in config.tracers.values())
    particle = _PARTICLE_NUMBERS + bool(moving) * _SIGHT_NUMBERS + moving * _WEIGHT_NUMBERS
    gradient += particle * (config.model.particles or 1) ** 3
    if (order := bias_order(config)) or config.model.gravity == "3lpt":
        order = max(order or 0, 3 if config.model.gravity == "3lpt" else 2)
        each = _LATTICE_NUMBERS[order] - (on_cpu and order == 2) * _UNSTORED_LATTICE
        gradient = each * max(config.model.particles or 0, (order + 1) / 2) ** 3
    if config.model.gravity == "pm":
        particles = config.model.particles or ((max(order, 2) + 1) / 2 if order else 1)
        mesh = _MESH_NUMBERS * (config.model.plain_force_mesh or 1) ** 3
        gradient += (_STEPPING_NUMBERS + mesh) * particles**3
    if config.model.gravity in ("linear", "lognormal"):
        gradient = _LINEAR_NUMBERS if (bias_order(config) or 1) == 1 else gradient
    return gradient


def memory_bytes(config: Config, grid: Grid) -> int:
    """The peak memory of a run, or of each of its shards."""
    chains, responses = _own_chains(config), _responses(config)
    resting, nudging, descending = (responses * numbers for numbers in _RESPONSE_NUMBERS)
    resting += responses * (config.cutoff is not None)  # the draft
    working = max(_gradient_numbers(config) + max(_TRAJECTORY_NUMBERS, nudging), descending)
    numbers = _SHARED_NUMBERS + _TRACER_NUMBERS * len(config.tracers)
    numbers += chains * (_CHAIN_NUMBERS + resting) + side_by_side(config) * working
    per_cell = numbers * _number_bytes(config)
    if config.sampler.shards > 1:
        per_cell *= _SHARDING / config.sampler.shards
    # A long run also holds the fields that await saving, and a copy of those being written.
    unsaved = min(UNSAVED_BYTES, 100 * grid.size * _number_bytes(config))
    return round(_BASE_BYTES + grid.size * per_cell + (chains + 1) * unsaved)


def disk_bytes(config: Config, grid: Grid, parameters: int, draws: int) -> int:
    """The size of the run folder once each chain has `draws` draws."""
    kept = math.ceil(draws / config.sampler.thin)
    chain = _number_bytes(config) * (kept + 14 + 2 * parameters)
    return grid.size * (16 * len(config.tracers) + config.sampler.chains * chain) + (
        2000 * draws * config.sampler.chains
    )


def require_memory(config: Config, grid: Grid) -> None:
    """Refuse a grid that cannot fit, before anything of its size is made."""
    host = psutil.virtual_memory().total
    available = host / _own_shards(config)
    if statistics := jax.local_devices()[0].memory_stats():
        available = min(available, statistics.get("bytes_limit", available))
    needed = memory_bytes(config, grid)
    if (building := _BASE_BYTES + _BUILDING_BYTES * grid.size) / host > needed / available:
        needed, available = building, host
    if needed > available:
        # The margin is for the rest of the machine, and for rounding a survey's box up.
        room = max(0.6 * available - _BASE_BYTES, 1e8)
        factor = ((needed - _BASE_BYTES) / room) ** (1 / 3)
        remedy = f"A `grid.cutoff` of {(config.grid.cutoff or 0) / factor:.2g} h/Mpc"
        if config.grid.cell:
            remedy = f"A `grid.cell` of {_coarser(config, config.grid.cell, grid, factor)} Mpc/h"
        each = " for each shard" if config.sampler.shards > 1 and needed != building else ""
        raise InputError(
            f"A grid of {' x '.join(map(str, grid.shape))} cells needs about {needed / 2**30:,.1f} "
            f"GiB with {config.sampler.chains} chains, and this machine has "
            f"{available / 2**30:.1f} GiB{each}. {remedy} would fit."
        )


def _coarser(config: Config, cell: float, grid: Grid, factor: float) -> str:
    """A cell at least `factor` times as large, which divides `grid.box` if any such cell does."""
    common = math.gcd(*grid.shape)
    sizes = range(math.floor(common / factor), 0, -1)
    size = next((n for n in sizes if next_fast_len(n, real=True) == n), None)
    if config.grid.box is None or size is None:
        return f"{cell * factor:.3g}"
    return f"{cell * common / size:.8g}"
