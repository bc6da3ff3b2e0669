"""f_NL from a map, by every bispectrum estimator and by Minkowski functionals."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb.cache import Arrays
from urfield.cmb.fnl.estimates import Calibration, Estimate, fit_weights
from urfield.cmb.fnl.monte_carlo import MonteCarlo, Skies
from urfield.cmb.fnl.options import require_cuts, require_estimators, require_independent
from urfield.cmb.fnl.shapes import LENSING, USUAL_SHAPES, Shape, named_shapes
from urfield.cmb.fnl.significance import Peak, rank_among
from urfield.cmb.fnl.statistics import Statistics
from urfield.cmb.fnl.store import MemoryStore, Store
from urfield.cmb.fnl.weights import WEIGHTS
from urfield.cmb.harmonics import Alm
from urfield.cmb.model import SkyModel
from urfield.errors import InputError, suggestion

Estimates = dict[str, Estimate]


class SkewSpectrum(NamedTuple):
    """Each bin of l's part in the KSW estimate, with its error, and its mean for f_NL = 1."""

    value: NDArray[np.float64]
    sigma: NDArray[np.float64]
    expected: NDArray[np.float64]


class FnlResult(NamedTuple):
    estimates: dict[str, Estimates]
    """By estimator, then by shape."""
    by_lmax: dict[int, Estimates]
    """KSW's."""
    isw_lensing: Estimate
    """Its amplitude, which is one on a real sky."""
    edges: NDArray[np.int64]
    """Of the bins of l of what follows."""
    skew_spectra: dict[str, SkewSpectrum]
    slices: NDArray[np.float64]
    """The binned TTT, or EEE, over its scatter in simulations: (bins, bins, bins), or NaN."""
    highest_cell: Peak


class FnlEstimator:
    """Runs its Monte Carlo once, and can then be called on any number of maps.

    KSW is always among the `estimators`, and is repeated up to each l in `cuts`. With `joint`, a
    set of shapes that cannot be fitted together is refused. `store` keeps the Monte Carlo.
    """

    def __init__(
        self,
        model: SkyModel,
        shapes: Iterable[str | Shape] = USUAL_SHAPES,
        estimators: Iterable[str] = ("ksw",),
        *,
        weights: str = "optimal",
        simulations: int = 200,
        cuts: Iterable[int] = (),
        joint: bool = True,
        seed: int = 0,
        channel: int = 0,
        store: Store | None = None,
    ) -> None:
        estimators, store = ["ksw", *estimators], MemoryStore() if store is None else store
        if weights not in WEIGHTS:
            raise InputError(
                f"The weights '{weights}' are not known. {suggestion(weights, WEIGHTS)}"
            )
        shapes, cuts = named_shapes(shapes), list(cuts)
        require_estimators(estimators, simulations)
        require_cuts(cuts, model.lmax)
        if joint:
            require_independent(shapes)
        self.weights, self.skies = WEIGHTS[weights](model), Skies(model, seed, channel)
        self.statistics = statistics = Statistics(self.weights, shapes, estimators, cuts, store)
        self._joint = joint
        self.monte_carlo = MonteCarlo(self.weights, statistics, self.skies, store)
        self.moments = moments = self.monte_carlo.moments(simulations)
        simulated, self._calibrations = moments.simulated, {}
        values = simulated["cubic"] - simulated["linear"].sum(axis=-1)
        # The linear term's own Monte Carlo error adds to the variance.
        covariance = moments.covariance * (1 + 3 / simulations)
        for name, rows in statistics.rows.items():
            own, response = statistics.shapes, moments.response[rows]
            if name == LENSING:
                own, response = [LENSING], response[:, -1:] * [1, 0]
            self._calibrations[name] = Calibration(
                own, response, covariance[rows, rows], values[:, rows]
            )
        self._fits: dict[str, NDArray[np.float64]] = {}
        if "skew_cl" in estimators:
            response = np.pad(moments.skew_response, [(0, 0), (0, 1), (0, 0)])
            self._calibrate("skew_cl", statistics.shapes, self._skew(simulated), response)
        if statistics.minkowski:
            response = self.monte_carlo.minkowski_response(simulations // 4).mean(axis=0)
            self._calibrate("minkowski", ["local"], simulated["minkowski"][:, None], response[None])

    def _calibrate(
        self, name: str, shapes: list[str], features: NDArray, response: NDArray
    ) -> None:
        """Fit each shape's own features: (simulations, shapes, n), and (shapes, n, signals)."""
        fits = [fit_weights(features[:, a], response[a, :, a]) for a in range(len(shapes))]
        self._fits[name], simulated = map(np.array, zip(*fits, strict=True))
        self._calibrations[name] = Calibration(
            shapes,
            np.einsum("an,anb->ab", self._fits[name], response),
            simulated @ simulated.T / len(features),
            simulated.T,
        )

    def _skew(self, found: Arrays) -> NDArray[np.float64]:
        """The skew spectra, and last the linear term, of which the bins have taken only a third."""
        rows = self.statistics.rows["ksw"]
        cubic, linear = found["by_bin"][..., rows, :], found["linear"][..., rows, :]
        return np.concatenate([(cubic - linear) / 3, linear.sum(axis=-1, keepdims=True)], -1)

    def __call__(self, maps: ArrayLike, *, subtract_lensing: bool = True) -> FnlResult:
        """For maps in microK. A real sky has ISW-lensing, and urfield's simulations have none."""
        return self.of_weighted(self.weights(maps), subtract_lensing=subtract_lensing)

    def of_weighted(self, x: Alm, *, subtract_lensing: bool = True) -> FnlResult:
        """The same, for maps that have been through `weights`."""
        statistics, found = self.statistics, self.statistics.measure(x)
        found["linear"] = statistics.by_bin(self.moments.mean_gradient, x[None])[..., 0]
        cubics = found["cubic"] - found["linear"].sum(axis=-1)
        values = {name: cubics[rows] for name, rows in statistics.rows.items()}
        for name, weights in self._fits.items():
            features = self._skew(found) if name == "skew_cl" else found[name]
            values[name] = (weights * features).sum(axis=-1)
        estimates = {
            name: calibration.estimates(values[name], subtract_lensing, self._joint)
            for name, calibration in self._calibrations.items()
        }
        by_lmax = {lmax: estimates[lmax] for lmax in statistics.cuts}
        return FnlResult(
            {name: estimates[name] for name in statistics.estimators},
            by_lmax | {self.skies.model.lmax: estimates["ksw"]},
            estimates[LENSING][LENSING],
            statistics.edges,
            self._skew_spectra(found, subtract_lensing) if "skew_cl" in self._fits else {},
            *self._slices(found["slices"]),
        )

    def ksw(self, x: Alm) -> NDArray[np.float64]:
        """KSW's value alone for each shape, from weighted maps, with any lensing bias left in."""
        rows = self.statistics.rows["ksw"]
        linear = np.tensordot(self.moments.mean_gradient[rows], x, 2)
        return (self.statistics.cubics["ksw"](x) - linear) / self.moments.response[rows].diagonal()

    def _skew_spectra(self, found: Arrays, subtract_lensing: bool) -> dict[str, SkewSpectrum]:
        features = np.concatenate([[self._skew(found)], self._skew(self.moments.simulated)])
        spectra = {}
        for a, shape in enumerate(self.statistics.shapes):
            bins, linear = features[:, a, :-1], features[:, a, -1]
            # The rest of the linear term is shared among the bins by regression.
            bins = bins - np.outer(linear, linear[1:] @ bins[1:] / (linear[1:] @ linear[1:]))
            expected, lensing = self.moments.skew_response[a].T[[a, -1]]
            rows = bins[0] - subtract_lensing * lensing, _rms(bins[1:]), expected
            spectra[shape] = SkewSpectrum(*np.array(rows) / expected.sum())
        return spectra

    def _slices(self, integrals: NDArray[np.float64]) -> tuple[NDArray[np.float64], Peak]:
        simulated = self.moments.simulated["slices"]
        cube = np.full((len(self.statistics.edges) - 1,) * 3, np.nan)
        for order in itertools.permutations(self.statistics.cells.T):
            cube[order] = integrals / _rms(simulated)
        # To be ranked fairly among the simulations, the data must count toward the scatter too.
        scatter = _rms(np.vstack([integrals, simulated]))
        return cube, rank_among(integrals / scatter, simulated / scatter)


def _rms(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sqrt((rows**2).mean(axis=0))
