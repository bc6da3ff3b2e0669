"""Weighted chains as Cobaya and GetDist write them, and the priors that lie beside them."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray
from scipy.stats import spearmanr

from urfield.errors import InputError, about, suggestion
from urfield.stats.priors import AbstractPrior, LogUniform, Normal, Uniform

BURN_IN = 0.3
_LAYOUT = (
    "A chain is UTF-8 text with a row of numbers for each sample, parted by spaces. Its columns "
    "are named in a line that starts with # and holds `weight`, or in ROOT.paramnames."
)
NUMBERED = r"([._]\d+)?\.txt"
FLAT = "# The prior of {} is flat."
"""A line of a .ranges file, which GetDist passes over."""

Columns = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class ChainFiles:
    root: Path
    """The name that the files share, without a number or a suffix."""
    files: list[Path]

    @classmethod
    def find(cls, path: Path) -> ChainFiles:
        """One file, or all that share a root: ROOT.1.txt, ROOT_1.txt or ROOT.txt."""
        if path.is_file():
            lone = path.with_suffix(".paramnames").exists()
            root = path.stem if lone else re.sub(f"{NUMBERED}$", "", path.name)
            return cls(path.with_name(root), [path])
        pattern = re.escape(path.name) + NUMBERED
        files = sorted(f for f in path.parent.glob("*") if re.fullmatch(pattern, f.name))
        if not files:
            raise InputError(
                f"{path}: there is no such run folder, chain file or root of chain files. "
                "Check the path."
            )
        # ROOT.txt beside numbered files is their merger.
        return cls(path, [f for f in files if f.stem != path.name] or files)

    def draws(self, name: str, burn_in: float | None) -> tuple[list[tuple[NDArray, NDArray]], str]:
        """Each chain's values and weights after burn-in, and what was dropped, in words."""
        if self._temperature() != 1:
            raise InputError(f"{self.root}: the chain is tempered. Cool it first, with Cobaya.")
        chains = []
        for file in self.files:
            with about(file):
                chains += _split(self._read(file), name)
        if burn_in is None and all(map(_nested, chains)):
            # Their order is that of the likelihood, which would pass for autocorrelation.
            shuffled = np.random.default_rng(0).permutation(np.concatenate(chains))
            return [(shuffled[:, 0], shuffled[:, 1])], "nested sampling, so no burn-in"
        share = BURN_IN if burn_in is None else burn_in
        kept = [chain[round(share * len(chain)) :] for chain in chains]
        return [(c[:, 0], c[:, 1]) for c in kept], f"without the first {share:.0%} of each"

    def prior(self, name: str) -> tuple[AbstractPrior, str] | None:
        """A sampled parameter's prior and where it came from, if a file beside the chain has it."""
        if self._cobaya:
            file, info = self._cobaya
            with about(f"{file}: the prior of '{name}'"):
                prior = _cobaya_prior(_dig(info, "params", name, "prior"))
            if name in re.findall(r"\w+", str(info.get("prior") or "")):
                return None  # a function of several parameters changes it
            others = f", whose `prior` block does not name {name}" * bool(info.get("prior"))
            return prior and (prior, f"from {file.name}{others}")
        file = self._beside(".ranges")
        if not file.exists() or f"{name}*" in self._paramnames:
            return None
        limits = next((words[1:3] for words in _words(file) if words[0] == name), ["N"])
        if "N" in limits:
            return None
        with about(f"{file}: the range of '{name}'"):
            low, high = _numbers(limits)
            if FLAT.format(name).encode() not in file.read_bytes():
                raise InputError(
                    "A range does not give the prior's shape, which sets the Bayes factor. If it "
                    f"was flat, give --prior uniform:{low:.10g},{high:.10g}; or else the prior "
                    "that the chain was sampled with."
                )
            return Uniform(low, high), f"from {file.name}"

    def _beside(self, suffix: str) -> Path:
        return self.root.with_name(self.root.name + suffix)

    @cached_property
    def _paramnames(self) -> list[str]:
        """A derived parameter's name ends in a star."""
        file = self._beside(".paramnames")
        return [words[0] for words in _words(file)] if file.exists() else []

    @cached_property
    def _cobaya(self) -> tuple[Path, Mapping[str, Any]] | None:
        for file in filter(Path.exists, map(self._beside, (".updated.yaml", ".input.yaml"))):
            try:
                return file, dict(yaml.safe_load(file.read_bytes()))
            except yaml.YAMLError, TypeError, ValueError:
                raise InputError(
                    f"{file}: this is not plain YAML. Mend it, or move it away and give the prior."
                ) from None
        return None

    def _temperature(self) -> Any:
        # Post-processing cools a chain.
        info = self._cobaya[1] if self._cobaya else {}
        return ("post" not in info and _dig(info, "sampler", "mcmc", "temperature")) or 1

    def _read(self, file: Path) -> Columns:
        try:
            lines = file.read_text(encoding="utf-8-sig").splitlines()
            with warnings.catch_warnings(action="error"):
                rows = np.loadtxt(lines, ndmin=2)
        except (ValueError, UserWarning) as error:
            cause = str(error).partition(";")[0].rstrip(".")[:100]
            raise InputError(f"cannot be read ({cause}). {_LAYOUT}") from None
        comments = (line.lstrip("# \t").split() for line in lines if line.lstrip()[:1] == "#")
        headers = [words for words in comments if "weight" in words]
        if self._paramnames:
            headers.append(["weight", "minuslogpost", *(n.rstrip("*") for n in self._paramnames)])
        names = next((names for names in headers if len(set(names)) == rows.shape[1]), [])
        if len(names) != rows.shape[1]:
            raise InputError(f"its {rows.shape[1]} columns do not each have a name. {_LAYOUT}")
        return dict(zip(names, rows.T, strict=True))


def _split(columns: Columns, name: str) -> list[NDArray[np.float64]]:
    """For each chain in a file, rows of the value, the weight and the log posterior."""
    if name not in columns:
        raise InputError(f"there is no column '{name}'. {suggestion(name, columns)}")
    weight = columns["weight"]
    rows = np.stack([columns[name], weight, columns.get("minuslogpost", 0 * weight)], axis=1)
    if (bad := ~np.isfinite(rows[:, :2]).all(axis=1) | (weight < 0)).any():
        raise InputError(
            f"data row {bad.argmax() + 1} has {name} = {rows[bad][0, 0]:g} with weight "
            f"{weight[bad][0]:g}. Both must be finite, and the weight not negative."
        )
    labels, numbers = np.unique(columns.get("chain", 0 * weight), return_inverse=True)
    return [rows[numbers == number] for number in range(labels.size)]


def _nested(rows: NDArray[np.float64]) -> bool:
    """Fractional weights, in order of likelihood."""
    if np.all(rows[:, 1] % 1 == 0) or np.ptp(rows[:, 2]) == 0:
        return False
    order: Any = spearmanr(np.arange(len(rows)), rows[:, 2])
    return abs(order.statistic) > 0.9


def _words(file: Path) -> list[list[str]]:
    # Only names and numbers are used, so a label in another encoding does no harm.
    lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [words for line in lines if (words := line.partition("#")[0].split())]


def _dig(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, Mapping) else None
    return tree


def _numbers(pair: Any) -> tuple[float, float]:
    try:
        first, second = np.asarray_chkfinite(pair, float).tolist()
    except TypeError, ValueError:
        raise InputError(f"{pair} is not two numbers. Mend it, or give the prior.") from None
    return first, second


def _cobaya_prior(given: Any) -> AbstractPrior | None:
    """Cobaya names a `scipy.stats` distribution and its arguments. Others than ours give None."""
    if not isinstance(given, Mapping):
        return None if given is None else Uniform(*_numbers(given))
    kind, keys = given.get("dist", "uniform"), set(given) - {"dist", "periodic"}
    if kind == "uniform" and keys == {"min", "max"}:
        return Uniform(*_numbers([given["min"], given["max"]]))
    if kind in ("loguniform", "reciprocal") and keys == {"a", "b"}:
        return LogUniform(*_numbers([given["a"], given["b"]]))
    if not keys <= {"loc", "scale"}:
        return None
    loc, scale = _numbers([given.get("loc", 0), given.get("scale", 1)])
    if kind in ("norm", "halfnorm"):
        return Normal(loc, scale, loc if kind == "halfnorm" else -np.inf)
    return Uniform(loc, loc + scale) if kind == "uniform" else None
