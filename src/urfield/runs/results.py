"""A run's draws, read from its folder. Reading takes no lock, so it works while the run goes on."""

import itertools
import math
import os
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError, suggestion
from urfield.fields import Grid, ModePacking
from urfield.lss.observables import Fields
from urfield.runs.cautions import cautions
from urfield.runs.dataset import Dataset
from urfield.runs.folder import RunFolder
from urfield.runs.sections import read_prior
from urfield.runs.summary import Summary
from urfield.stats.diagnostics import (
    estimate,
    judge,
    judge_bias,
    least_ess,
    shadow_bias,
)
from urfield.stats.moments import Moments
from urfield.stats.priors import AbstractPrior, Normal
from urfield.stats.sampler import Step
from urfield.survey import CellCounts


class FieldPosterior(NamedTuple):
    """The mean and standard deviation over all draws, and the first chain's latest draw."""

    mean: NDArray[np.floating]
    sd: NDArray[np.floating]
    sample: NDArray[np.floating]

    def __repr__(self) -> str:
        return f"<mean, sd and sample, each of shape {self.mean.shape}>"


class Draw(NamedTuple):
    """One universe. With the run's `MatterModel`, its density is `at(values).density(white)`."""

    white: NDArray[np.floating]
    """The packed white noise."""
    values: dict[str, NDArray]
    """Of the matter's parameters, and of every other that is free."""
    chain: int
    index: int  # pyright: ignore[reportIncompatibleMethodOverride]
    """Both count from zero, as in `Run.parameters`."""

    def __str__(self) -> str:
        return f"draw {self.index + 1} of chain {self.chain + 1}"


class ShellPower(NamedTuple):
    """The power of the initial field at the model's redshift, in (Mpc/h)^3."""

    k: NDArray[np.float64]
    prior: NDArray[np.float64]
    """What the prior expects at alpha = 1."""
    modes: NDArray[np.float64]
    draws: NDArray[np.float64]
    """Of shape (chains, draws, shells)."""


class Residuals(NamedTuple):
    """The power of a tracer's data less its model, and of the model's noise, in (Mpc/h)^3."""

    k: NDArray[np.float64]
    modes: NDArray[np.float64]
    power: NDArray[np.float64]
    """Of shape (chains, draws, shells), and NaN beyond `kmax`."""
    noise: NDArray[np.float64]


def _prior(data: dict[str, Any], low: str) -> AbstractPrior:
    prior = read_prior(data)
    assert isinstance(prior, AbstractPrior)
    if isinstance(prior, Normal):
        return Normal(prior.mean, prior.sd, float(low), scaled=prior.scaled)
    return prior


def _named(names: list[str], row: NDArray) -> dict[str, NDArray]:
    return dict(zip(names, map(np.asarray, row), strict=True))


class Run:
    """The run in a folder. Chains of draws are as they were when it was opened.

    While chains differ in length, arrays over draws are cut to the shortest.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._folder = folder = RunFolder.opened(path)
        self.path, self.config, self._layout = folder.path, folder.config(), folder.layout()
        self._chains = [folder.chain(number) for number in range(self.config.sampler.chains)]
        saved = [chain.checkpoint("iteration", "seconds", "segments") for chain in self._chains]
        self._segments = [np.asarray(s.get("segments", []), int).tolist() for s in saved]
        self.seconds = max(float(s.get("seconds", 0)) for s in saved)
        """The wall time after warm-up."""
        self.iterations = min(int(s.get("iteration", 0)) for s in saved)
        self.draws = max(0, self.iterations - self.config.sampler.warmup)
        """In each chain."""

    def __repr__(self) -> str:
        return f"<Run in {self.path}: {len(self._chains)} chains of {self.draws} draws>"

    @cached_property
    def dataset(self) -> Dataset:
        """The gridded data, and a mock's true fields."""
        return Dataset.load(self._folder.data_file)

    @property
    def grid(self) -> Grid:
        return self.dataset.grid

    @cached_property
    def _columns(self) -> list[dict[str, NDArray]]:
        return [
            chain.columns(segments, "steps", "parameters", "probes", "residuals", "bias")
            for chain, segments in zip(self._chains, self._segments, strict=True)
        ]

    def _stacked(self, name: str, length: int, *trailing: int) -> NDArray[np.float64]:
        if length == 0:
            return np.zeros((len(self._chains), 0, *trailing))
        return np.array([columns[name][:length] for columns in self._columns], float)

    @property
    def parameters(self) -> dict[str, NDArray[np.float64]]:
        """Each free parameter's draws, of shape (chains, draws)."""
        names = self._layout["parameters"]
        draws = self._stacked("parameters", self.draws, len(names))
        return {name: draws[..., i] for i, name in enumerate(names)}

    @property
    def units(self) -> dict[str, str]:
        return dict(zip(self._layout["parameters"], self._layout["units"], strict=True))

    @property
    def priors(self) -> dict[str, AbstractPrior]:
        """Each free parameter's prior."""
        saved = zip(self._layout["parameters"], self._layout["priors"], strict=True)
        return {name: _prior(*described) for name, described in saved}

    @property
    def residuals(self) -> dict[str, Residuals]:
        """Of each tracer with the EFT likelihood."""
        k, modes = (np.array(self._layout[key]) for key in ("k", "shell_modes"))
        return {
            name: Residuals(k, modes, *np.moveaxis(self._stacked(column, self.draws), 2, 0))
            for number, name in enumerate(self.dataset.tracers)
            if self.draws and (column := f"residuals/{number}") in self._columns[0]
        }

    @property
    def steps(self) -> dict[str, NDArray[np.float64]]:
        """What the sampler did, warm-up included, each of shape (chains, iterations)."""
        return {name: self._stacked(f"steps/{name}", self.iterations) for name in Step._fields}

    @property
    def power(self) -> ShellPower:
        k, prior, modes = (
            np.array(self._layout[key]) for key in ("k", "prior_power", "shell_modes")
        )
        return ShellPower(k, prior, modes, self._stacked("probes/power", self.draws, k.size))

    @property
    def probes(self) -> dict[str, NDArray[np.float64]]:
        """Groups of summaries of the field, each of shape (probes, chains, draws)."""
        if self.config.model.initial_conditions is not None:
            return {}
        names = [name for name in self._columns[0] if name.startswith("probes/") and self.draws]
        return {
            name.removeprefix("probes/"): np.moveaxis(self._stacked(name, self.draws), -1, 0)
            for name in names
        }

    def field(self, name: str) -> FieldPosterior:
        """`white_noise`, or the `initial` or `final` overdensity, on the grid."""
        if name not in Fields._fields:
            raise InputError(f"There is no field '{name}'. {suggestion(name, Fields._fields)}")
        self.require_draws()
        mean, squares, last = (f"{group}/{name}" for group in ("mean", "squares", "last"))
        saved = (chain.checkpoint("iteration", mean, squares) for chain in self._chains)
        warmup = self.config.sampler.warmup
        moments = reduce(
            Moments.merge,
            (Moments(int(s["iteration"]) - warmup, s[mean], s[squares]) for s in saved),
        )
        return FieldPosterior(moments.mean, moments.sd, self._chains[0].checkpoint(last)[last])

    @property
    def kept(self) -> int:
        """How many fields each chain has kept: that of every `thin`-th draw."""
        return math.ceil(self.draws / self.config.sampler.thin)

    def kept_draws(self, most: int | None = None) -> Iterator[tuple[NDArray, dict[str, NDArray]]]:
        """The `white` and `values` of each kept `Draw`, by chain, or of `most` spread evenly."""
        total = self.kept * len(self._chains)
        if most is not None and most < 2:
            raise InputError(f"An uncertainty needs two or more draws, not {most}.")
        chosen = set(np.linspace(0, total - 1, min(total, most or total)).round().tolist())
        for chain in range(len(self._chains)):
            for number, draw in zip(range(self.kept), self._kept_by(chain), strict=False):
                if chain * self.kept + number in chosen:
                    yield draw.white, draw.values

    def _kept_by(self, chain: int) -> Iterator[Draw]:
        segments = filter(None, self._chains[chain].segments(self._segments[chain], "kept"))
        rows = (
            row
            for segment in segments
            for row in zip(segment["kept/white_noise"], segment["kept/parameters"], strict=True)
        )
        for number, (white, matter) in enumerate(rows):
            index = number * self.config.sampler.thin
            values = _named(self._layout["kept_parameters"], matter)
            values |= _named(self._layout["parameters"], self._columns[chain]["parameters"][index])
            yield Draw(white, values, chain, index)

    def draw(self, number: int | None = None) -> Draw:
        """The `sample` of `field`, or a kept draw by its number.

        Numbers count from zero and go round the chains, so they hold as the run grows.
        """
        self.require_draws()
        chains = len(self._chains)
        if number is None:
            return self._latest()
        if not (isinstance(number, int | np.integer) and 0 <= number < self.kept * chains):
            raise InputError(
                f"There is no draw '{number}'. The run in {self.path} has kept those from 0 to "
                f"{self.kept * chains - 1}."
            )
        return next(itertools.islice(self._kept_by(number % chains), number // chains, None))

    def _latest(self) -> Draw:
        chain, cutoff = self._chains[0], self.config.cutoff or math.inf
        saved = chain.checkpoint("segments", "last/white_noise")
        rows = chain.columns(saved["segments"].tolist(), "parameters")["parameters"]
        values = next(self._kept_by(0)).values | _named(self._layout["parameters"], rows[-1])
        white = ModePacking(self.grid, cutoff).from_field(saved["last/white_noise"])
        return Draw(np.asarray(white), values, 0, len(rows) - 1)

    def require_draws(self) -> None:
        if self.draws == 0:
            raise InputError(
                f"The run in {self.path} is still in warm-up ({self.iterations} of "
                f"{self.config.sampler.warmup} iterations saved). Let it go on, and try again."
            )

    def summary(self) -> Summary:
        """The parameters' estimates and the verdict on convergence."""
        return self._summary

    @cached_property
    def _summary(self) -> Summary:
        warmup, parameters = self.config.sampler.warmup, self.parameters
        divergent = self.steps["divergent"][:, warmup:] > 0
        spent = [columns.get("steps/gradients", np.zeros(0)) for columns in self._columns]
        # With every parameter held, something must still show that the field has been explored.
        judged = parameters or {"The log density": self.steps["log_density"][:, warmup:]}
        estimates = {name: estimate(draws) for name, draws in judged.items()}
        shadows = [columns["bias"] for columns in self._columns if "bias" in columns]
        bias = dict(zip(parameters, shadow_bias(shadows), strict=False))
        verdict = judge(judged, self.probes, divergent) + judge_bias(bias, estimates)
        orders = dict(zip(parameters, self._layout["orders"], strict=True))
        worst, wary = least_ess(judged, estimates)
        return Summary(
            verdict=verdict,
            bias=bias,
            cautions=tuple(cautions(parameters, self.priors, orders)) if self.draws else (),
            parameters=estimates if parameters else {},
            worst_ess=worst,
            wary_ess=wary,
            units=self.units,
            truth=self.config.truth.parameters(),
            chains=len(self._chains),
            draws=self.draws,
            gradients=int(sum(gradients[warmup:].sum() for gradients in spent)),
            warmup_gradients=int(sum(gradients[:warmup].sum() for gradients in spent)),
            seconds=self.seconds,
            divergences=int(divergent.sum()),
        )


def observed_cells(dataset: Dataset) -> NDArray[np.bool_]:
    """Those that any tracer sees."""
    everywhere = np.ones(dataset.grid.shape, bool)
    return np.logical_or.reduce(
        [
            data.selection > 0 if isinstance(data, CellCounts) else everywhere
            for data in dataset.tracers.values()
        ]
    )


RunSource = Run | str | os.PathLike[str]


def open_run(source: RunSource) -> Run:
    """The run in a folder, finished or not."""
    return source if isinstance(source, Run) else Run(source)
