"""Gibbs sampling of the CMB's spectra (Jewell, Levin & Anderson 2004; Wandelt et al. 2004).

A sweep draws the signal given the spectra, and the spectra given the signal. Where noise dominates,
each then pins the other, and the pair hardly moves. So a third step moves all the spectra at once,
by Hamiltonian Monte Carlo, and carries each mode y of the signal along (as in Racine et al. 2016):

    y = V p + sqrt(V) z          1 / V = 1 / C + 1 / N

Here z is held, and V p would be the Wiener filter on a whole sky. That is only a change of
variables, so the step is exact with any mask. The priors are flat in the amplitudes of `Bands`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb import harmonics
from urfield.cmb.bands import Amplitudes, Bands
from urfield.cmb.harmonics import Alm
from urfield.cmb.wiener import WienerFilter

_ACCEPTANCE, _LENGTH, _MOST_STEPS = 0.8, 2.0, 24
# A trajectory that takes an amplitude this far from the fiducial has diverged.
_FURTHEST = 100.0


class GibbsState(NamedTuple):
    amplitudes: Amplitudes
    step_size: float
    typical: Amplitudes
    """The mean over recent warm-up, where the masses are reckoned."""


class Sweep(NamedTuple):
    gradients: int
    """Evaluations of the likelihood's gradient, each a pair of transforms."""
    acceptance: float


class _Point(NamedTuple):
    signal: Alm
    misfit: Alm
    """The gradient of -log likelihood with respect to the signal."""
    energy: float
    """All but the likelihood's part."""
    gradient: Amplitudes


class SpectrumSampler:
    def __init__(self, wiener: WienerFilter, maps: ArrayLike, edges: ArrayLike) -> None:
        self.wiener, model = wiener, wiener.model
        self.bands = bands = Bands(model.spectra, model.instrument.fields, edges)
        self._projected = model.project(maps)
        self._weight = (model.instrument.sky_fraction[:, None] / model.noise_power)[: bands.free]
        self._zeros = np.zeros(bands.shape)
        self._fiducial = bands.variances(self._zeros)
        mean = bands.split(wiener.solve(self._projected).x, self._zeros)
        self._pseudo_data = harmonics.scale(
            harmonics.reciprocal(self._fiducial) + self._weight, mean
        )

    def start(self, random: np.random.Generator) -> GibbsState:
        """Scattered about the fiducial spectra, or about the noise where that hides them."""
        bands, centre = self.bands, self._zeros.copy()
        information = bands.total(self._per_ell((self._fiducial * self._weight) ** 2))
        centre[: bands.free] = np.log1p(np.sqrt(2 / np.maximum(information, 1e-60)))
        return GibbsState(centre + 0.3 * random.standard_normal(bands.shape), 0.3, centre)

    def sweep(
        self, state: GibbsState, random: np.random.Generator, tuning: int | None = None
    ) -> tuple[GibbsState, Sweep]:
        """One iteration. During warm-up, `tuning` is its number."""
        drawn = self.wiener.realisation(
            self._projected, random, self.bands.spectra(state.amplitudes)
        )
        state = state._replace(amplitudes=self.given_signal(drawn.x, random))
        amplitudes, steps, acceptance = self.carry(state, drawn.x, random)
        step_size, typical = state.step_size, state.typical
        if tuning is not None:
            step_size *= math.exp((acceptance - _ACCEPTANCE) * 2 / math.sqrt(tuning + 4))
            typical = typical + (amplitudes - typical) * 2 / (tuning + 4)
        sweep = Sweep(drawn.iterations + steps + 2, acceptance)
        return GibbsState(amplitudes, min(step_size, 1.0), typical), sweep

    def given_signal(self, signal: Alm, random: np.random.Generator) -> Amplitudes:
        """An exact draw: inverse chi-squared variances, and a regression of E on T."""
        bands = self.bands
        parts = bands.split(signal, self._zeros)
        white = harmonics.scale(np.sqrt(harmonics.reciprocal(self._fiducial)), parts)
        squares = bands.total(harmonics.sum_over_m(white**2))
        freedom = np.tile(bands.modes - 2, (bands.free, 1))
        if not bands.joint:
            return np.log(squares / random.chisquare(freedom))
        shift = bands.total(harmonics.sum_over_m(white[0] * white[1])) / squares[0]
        squares[1] -= shift**2 * squares[0]
        freedom[1] -= 1
        variances = squares / random.chisquare(freedom)
        shift = random.normal(shift, np.sqrt(variances[1] / squares[0]))
        return np.vstack([np.log(variances), shift])

    def carry(
        self, state: GibbsState, signal: Alm, random: np.random.Generator
    ) -> tuple[Amplitudes, int, float]:
        """The third step. Returns the amplitudes, the gradients spent and the acceptance."""
        position, mass = state.amplitudes, self._mass(state.typical)
        width = self._width(position)
        offset = self.bands.split(signal, position) - harmonics.scale(width, self._pseudo_data)
        held = harmonics.scale(np.sqrt(harmonics.reciprocal(width)), offset)
        first = last = self._evaluate(position, held)
        momentum = initial = np.sqrt(mass) * random.standard_normal(mass.shape)
        size = state.step_size * random.uniform(0.7, 1.3)
        steps = min(math.ceil(_LENGTH / state.step_size), _MOST_STEPS)
        for _ in range(steps):
            momentum = momentum - size / 2 * last.gradient
            position = position + size * momentum / mass
            if not np.abs(position[: self.bands.free]).max() < _FURTHEST:
                return state.amplitudes, steps, 0.0
            last = self._evaluate(position, held)
            momentum = momentum - size / 2 * last.gradient
        # The likelihood is quadratic in the signal, so the trapezium rule gives its change exactly.
        change = np.vdot(last.signal - first.signal, first.misfit + last.misfit) / 2
        change += last.energy - first.energy + ((momentum**2 - initial**2) / mass).sum() / 2
        acceptance = math.exp(-max(float(change), 0)) if np.isfinite(change) else 0.0
        return (position if random.random() < acceptance else state.amplitudes), steps, acceptance

    def _per_ell(self, per_mode: NDArray[np.float64]) -> NDArray[np.float64]:
        return per_mode * harmonics.multiplicity(per_mode.shape[-1] - 1)

    def _width(self, amplitudes: Amplitudes) -> NDArray[np.float64]:
        """V."""
        variances = self.bands.variances(amplitudes)
        return variances / (1 + variances * self._weight)

    def _mass(self, amplitudes: Amplitudes) -> Amplitudes:
        """The Fisher information of a whole sky, and a margin for the prior and the mask."""
        bands, variances = self.bands, self.bands.variances(amplitudes)
        measured = 1 - 1 / (1 + variances * self._weight)
        information = bands.total(self._per_ell(measured**2)) / 2
        mass = 1 + information + 2 * np.sqrt(information)
        if not bands.joint:
            return mass
        shift = bands.total(self._per_ell(bands.slope_unit**2 * variances[0] * self._weight[1]))
        return np.vstack([mass, shift])

    def _evaluate(self, amplitudes: Amplitudes, held: Alm) -> _Point:
        bands, variances = self.bands, self.bands.variances(amplitudes)
        kept = 1 / (1 + variances * self._weight)
        mean = harmonics.scale(kept * variances, self._pseudo_data)
        scatter = harmonics.scale(np.sqrt(kept * variances), held)
        parts = mean + scatter
        signal = bands.join(parts, amplitudes)
        misfit = self.wiener.model.precision(signal) - self._projected
        restoring = harmonics.scale(harmonics.reciprocal(variances), parts)
        pull = misfit[: bands.free] + restoring
        if bands.joint:
            pull[0] += harmonics.scale(bands.slope(amplitudes), misfit[1])
        prior = harmonics.sum_over_m(parts * restoring) / 2
        gradient = kept * harmonics.sum_over_m(pull * (mean + scatter / 2))
        gradient = bands.total(gradient - prior + self._per_ell(1 - kept) / 2) - 1
        if bands.joint:
            shift = bands.total(bands.slope_unit * harmonics.sum_over_m(signal[0] * misfit[1]))
            gradient = np.vstack([gradient, shift])
        energy = (prior - self._per_ell(np.log(kept)) / 2).sum() - amplitudes[: bands.free].sum()
        return _Point(signal, misfit, float(energy), gradient)
