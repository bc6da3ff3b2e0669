"""One Monte Carlo of the cubics' gradients g, for the linear term and the Fisher matrix.

The linear term is x . <g> (Creminelli et al. 2006). The covariance of two statistics is a third of
that of g . x' and g' . x', where x' is another simulation. Every gradient is dotted with up to 100
such probes, so 200 simulations give 20,000 samples, and no gradient goes through the filter.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.cmb import harmonics
from urfield.cmb.cache import Arrays
from urfield.cmb.fnl.cubic import Cubic
from urfield.cmb.fnl.shapes import LENSING
from urfield.cmb.fnl.statistics import Statistics
from urfield.cmb.fnl.store import Store
from urfield.cmb.fnl.weights import AbstractWeights
from urfield.cmb.harmonics import Alm
from urfield.cmb.local import LocalSimulator
from urfield.cmb.model import SkyModel
from urfield.cmb.sphere import Maps

PROBES, _BATCH = 100, 10
# Spawn keys. The other CMB analyses have 0 to 2, the chains 5, and the validation 6.
_GAUSSIAN, _CALIBRATION = 3, 4


class Skies(NamedTuple):
    """Gaussian simulations. Models that share a seed share each sky, whatever their masks.

    They also share the instrument's noise, unless they are different `channel`s.
    """

    model: SkyModel
    seed: int = 0
    channel: int = 0

    def stream(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def draw(self, number: int, series: int = _GAUSSIAN) -> tuple[Alm, Maps]:
        """T, E and B up to the band limit, and the observed maps."""
        model, instrument = self.model, self.model.instrument
        signal = harmonics.draw(
            model.theory.spectra[: model.band + 1], self.stream(series, number, 0)
        )
        maps = model.observe(signal[instrument.rows])
        for key, rms in ((1, model.unresolved[:, None]), (3 + self.channel, instrument.noise)):
            maps += rms * self.stream(series, number, key).standard_normal(maps.shape)
        return signal, np.where(instrument.mask, maps, 0.0)


class Moments(NamedTuple):
    """The signals are the shapes, and last ISW-lensing."""

    mean_gradient: NDArray[np.float32]
    covariance: NDArray[np.float64]
    """Of the rows."""
    response: NDArray[np.float64]
    """Of shape (rows, signals)."""
    skew_response: NDArray[np.float64]
    """Of shape (shapes, bins, signals)."""
    simulated: Arrays
    """Each simulation's statistics, and under `linear` its dot products with the others' <g>."""


class MonteCarlo:
    """Each piece is a pure function of its name, so any process may compute any of them."""

    def __init__(
        self, weights: AbstractWeights, statistics: Statistics, skies: Skies, store: Store
    ) -> None:
        self._weights, self._statistics = weights, statistics
        self._skies, self._store = skies, store

    def weighted(self, number: int) -> Alm:
        return self._store[_map(number)]["x"].astype(float)

    def moments(self, count: int) -> Moments:
        maps = {_map(n): partial(self._simulate, n) for n in range(count)}
        self._store.complete(maps, "simulations")
        probes, loaded, batches = min(count, PROBES), {}, {}

        def batch(numbers: range) -> Arrays:
            if not loaded:
                loaded.update(_stacked([self._store[_map(n)] for n in range(probes)]))
            return self._batch(numbers, loaded)

        for first in range(0, count, _BATCH):
            numbers = range(first, min(first + _BATCH, count))
            name = f"{self._statistics.name}/batch-{first}-to-{numbers[-1]}-on-{probes}"
            batches[name] = partial(batch, numbers)
        self._store.complete(batches, "gradients")
        loaded.clear()
        return self._merge(list(batches), count)

    def _simulate(self, number: int) -> Arrays:
        signal, maps = self._skies.draw(number)
        companion = self._weights.companion(signal[self._skies.model.instrument.rows], maps)
        found = {"x": self._weights(maps), "u": companion}
        return {name: alm.astype(np.float32) for name, alm in found.items() if alm is not None}

    def _batch(self, numbers: range, probes: Arrays) -> Arrays:
        statistics, rows, total = self._statistics, [], np.zeros(())
        for number in numbers:
            own = {name: alm.astype(float) for name, alm in self._store[_map(number)].items()}
            gradients = statistics.gradients(own["x"])
            total, dots = total + gradients, statistics.by_bin(gradients, probes["x"])
            signals = dots[: statistics.rows[LENSING].stop]
            if "u" in own:
                signals = statistics.by_bin(statistics.gradients(own["u"], 2), probes["u"])
            pairs = {
                "dots": dots.sum(axis=1),
                "signal_dots": signals.sum(axis=1),
                "skew_dots": dots[statistics.rows["ksw"]],
            }
            rows.append(statistics.measure(own["x"], gradients) | pairs)
        return _stacked(rows) | {"gradient": total.astype(np.float32)}

    def _merge(self, names: list[str], count: int) -> Moments:
        total, parts = np.zeros(()), []
        for name in names:
            parts.append(dict(self._store[name]))
            total = total + parts[-1].pop("gradient")
        found = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        dots, signals, skew = (
            _centred(found.pop(f"{key}dots")) for key in ("", "signal_", "skew_")
        )
        linear = [
            self._statistics.by_bin(total, self.weighted(n)[None])[..., 0] for n in range(count)
        ]
        found["linear"] = (np.array(linear) - found["by_bin"]) / (count - 1)
        samples = 3 * dots.shape[-1] * (count - 2)
        return Moments(
            (total / count).astype(np.float32),
            np.einsum("iaj,ibj->ab", dots, dots) / samples,
            np.einsum("iaj,ibj->ab", dots, signals) / samples,
            np.einsum("ialj,ibj->alb", skew, signals) / samples,
            found,
        )

    def minkowski_response(self, count: int) -> NDArray[np.float64]:
        """To local f_NL and to ISW-lensing, on skies of their own: (count, features, 2)."""
        tasks = {f"minkowski/{n:05d}": partial(self._calibrate, n) for n in range(count)}
        self._store.complete(tasks, "Minkowski calibration")
        return np.array([self._store[name]["response"] for name in tasks])

    @cached_property
    def _local(self) -> LocalSimulator:
        return LocalSimulator(self._skies.model.theory, fields=self._skies.model.instrument.fields)

    def _calibrate(self, number: int) -> Arrays:
        model, measure = self._skies.model, self._statistics.minkowski
        assert measure is not None
        (signal, maps), rows = self._skies.draw(number, _CALIBRATION), model.instrument.rows
        local = self._local.draw(signal, self._skies.stream(_CALIBRATION, number, 2)).signal[rows]
        lensing = non_gaussian_signal(self._statistics.cubics[LENSING], model, signal[rows])[0]
        x, slopes = self._weights(maps), []
        for amplitude, extra in ((1e4 / model.lmax, local), (1.0, lensing)):
            step = self._weights(model.observe(amplitude * extra))
            slopes.append((measure(x + step) - measure(x - step)) / (2 * amplitude))
        return {"response": np.transpose(slopes)}


def non_gaussian_signal(cubic: Cubic, model: SkyModel, signal: Alm) -> Alm:
    """What a Gaussian signal gains for each unit of each bispectrum (Smith & Zaldarriaga 2011).

    The shape is (bispectra, rows, modes), up to lmax. Only the bispectrum of the sum is right.
    """
    count = len(model.instrument.fields)
    inverse = harmonics.inverse(model.spectra[:, :count, :count])
    found = cubic.gradient(harmonics.mix(inverse, harmonics.resize(signal[:count], model.lmax))) / 3
    return np.pad(found, [(0, 0), (0, len(signal) - count), (0, 0)])


def _map(number: int) -> str:
    return f"maps/{number:05d}"


def _stacked(rows: list[Arrays]) -> Arrays:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _centred(dots: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of shape (simulations, ..., probes): less each probe's mean; zero for its own gradient."""
    dots = np.moveaxis(dots, 0, -2)
    other = 1 - np.eye(*dots.shape[-2:])
    mean = (dots * other).sum(axis=-2, keepdims=True) / (len(other) - 1)
    return np.moveaxis((dots - mean) * other, -2, 0)
