"""The parameters' chains, for ArviZ and GetDist."""

import math
import re
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from urfield.errors import InputError
from urfield.runs.chain_files import FLAT, NUMBERED
from urfield.runs.exports.output import Exported, beside, new_files, require_new, write_netcdf
from urfield.runs.provenance import provenance
from urfield.runs.results import Run
from urfield.stats.priors import Uniform

# ArviZ's names for what the sampler did.
_STATISTICS = {
    "lp": ("log_density", float),
    "acceptance_rate": ("acceptance", float),
    "energy_error": ("energy_error", float),
    "step_size": ("step_size", float),
    "n_steps": ("gradients", int),
    "diverging": ("divergent", bool),
}
_DIMS = ("chain", "draw")


def write_arviz(run: Run, path: Path) -> Exported:
    """netCDF with the groups `posterior` and `sample_stats`."""
    posterior = {
        # A slash would start a group.
        _escaped(name, r"[/%\x00-\x1f]"): (_DIMS, draws, {"units": run.units[name] or "1"})
        for name, draws in _parameters(run).items()
    }
    steps, warmup = run.steps, run.config.sampler.warmup
    statistics = {
        name: (_DIMS, steps[ours][:, warmup:].astype(kind))
        for name, (ours, kind) in _STATISTICS.items()
    }
    coordinates = {"chain": np.arange(run.config.sampler.chains), "draw": np.arange(run.draws)}
    attributes = provenance(run) | {"inference_library": "urfield"}
    groups = {
        name: xr.Dataset(variables, coordinates, attributes)
        for name, variables in (("posterior", posterior), ("sample_stats", statistics))
    }
    return write_netcdf(path, xr.DataTree.from_dict(groups))


def write_getdist(run: Run, path: Path) -> Exported:
    """ROOT_1.txt and so on, ROOT.paramnames and ROOT.ranges. A folder gets the root `chain`."""
    root = path / "chain" if path.is_dir() else path.with_name(path.name.removesuffix(".txt"))
    parameters = _parameters(run)
    names = {name: _escaped(name, r"[^\w.]") for name in parameters}
    # A scaled prior's bounds are not the parameter's own.
    priors = {names[name]: prior for name, prior in run.priors.items() if not prior.scaled}
    described = [f"{safe}\t{_label(safe)}\t#{run.units[name]}" for name, safe in names.items()]
    ranges = [f"{safe} {_limit(prior.low)} {_limit(prior.high)}" for safe, prior in priors.items()]
    ranges += [FLAT.format(safe) for safe, prior in priors.items() if isinstance(prior, Uniform)]
    density = run.steps["log_density"][:, run.config.sampler.warmup :]
    chains = np.stack([np.ones_like(density), -density, *parameters.values()], axis=-1)
    header = " ".join(["weight", "minuslogpost", *names.values()])
    endings = [".paramnames", ".ranges", *(f"_{n + 1}.txt" for n in range(len(chains)))]
    files = [beside(root, ending) for ending in endings]
    # GetDist would read any other chain of that root as part of this run.
    others = re.compile(re.escape(root.name) + NUMBERED)
    require_new(*files, *(file for file in root.parent.glob("*") if others.fullmatch(file.name)))
    with new_files(*files) as streams:
        for stream, lines in zip(streams, (described, ranges), strict=False):
            stream.write("".join(line.rstrip("\t#") + "\n" for line in lines).encode())
        for stream, rows in zip(streams[2:], chains, strict=True):
            np.savetxt(stream, rows, "%.12g", header=header, encoding="utf-8")
    return Exported(files, ["Warm-up is left out, so remove no burn-in."])


def _parameters(run: Run) -> dict[str, NDArray[np.float64]]:
    if not (parameters := run.parameters):
        raise InputError(
            "No parameter of this run is free, so it has no chain to export. The format `maps` "
            "gives its fields."
        )
    return parameters


def _escaped(name: str, unsafe: str) -> str:
    """With the characters that a format cannot hold in a name written as in a URL."""
    return re.sub(unsafe, lambda found: "".join(f"%{b:02X}" for b in found[0].encode()), name)


def _label(name: str) -> str:
    """LaTeX that shows the name as it is."""
    return r"\mathrm{" + re.sub("[_%]", r"\\\g<0>", name) + "}"


def _limit(bound: float) -> str:
    return repr(float(bound)) if math.isfinite(bound) else "N"
