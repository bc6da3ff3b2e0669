"""Spectra as a fiducial one times an amplitude in each bin of l.

E is split into the part that follows T and the rest, E = c T + e, so that T, e and B are
independent. Each has an amplitude, kept as its logarithm. With both T and E, a last row shifts c.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb import harmonics
from urfield.cmb.harmonics import Alm
from urfield.cmb.parameters import ROWS, Fields

Amplitudes = NDArray[np.float64]
"""Of shape (kinds, bins). Zeros are the fiducial spectra."""

_PAIRS = {"TT": (0, 0), "TE": (0, 1), "EE": (1, 1), "BB": (2, 2)}


class Bands:
    """Bin i holds `edges[i]` <= l < `edges[i + 1]`. Other multipoles stay fiducial."""

    def __init__(self, spectra: NDArray[np.float64], fields: Fields, edges: ArrayLike) -> None:
        self.edges, self.joint = np.asarray(edges, int), fields == "TE"
        self._fiducial = np.einsum("lii->il", spectra).copy()
        self._slope, self.slope_unit = np.zeros((2, len(spectra)))
        if self.joint:
            self._slope[2:] = spectra[2:, 0, 1] / spectra[2:, 0, 0]
            self._fiducial[1] -= self._slope * spectra[:, 0, 1]
            self.slope_unit[2:] = np.sqrt(self._fiducial[1, 2:] / self._fiducial[0, 2:])
        self.free = int((self._fiducial[:, 2] > 0).sum())
        """How many of T, e and B have an amplitude. Without lensing there is no B."""
        self.shape = (self.free + self.joint, len(self.edges) - 1)
        first = ROWS[fields].start
        self._pairs = {
            name: (i - first, j - first)
            for name, (i, j) in _PAIRS.items()
            if first <= i and j < first + self.free
        }
        self.modes = self.total(harmonics.multiplicity(len(spectra) - 1))

    def total(self, values: NDArray) -> NDArray[np.float64]:
        """Sums over each bin of values of shape (..., l)."""
        return np.add.reduceat(values[..., : self.edges[-1]], self.edges[:-1], axis=-1)

    def _spread(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """From bins to multipoles, with zeros outside them."""
        spread = np.zeros((*values.shape[:-1], len(self._slope)))
        spread[..., self.edges[0] : self.edges[-1]] = np.repeat(values, np.diff(self.edges), -1)
        return spread

    def variances(self, amplitudes: Amplitudes) -> NDArray[np.float64]:
        """Of the free fields, with the shape (free, l)."""
        return self._fiducial[: self.free] * np.exp(self._spread(amplitudes[: self.free]))

    def slope(self, amplitudes: Amplitudes) -> NDArray[np.float64]:
        """c_l, which is zero unless there are both T and E."""
        return self._slope + self.slope_unit * self._spread(amplitudes[-1])

    def split(self, signal: Alm, amplitudes: Amplitudes) -> Alm:
        """From T, E and B to the free ones among T, e and B."""
        parts = signal[: self.free].copy()
        if self.joint:
            parts[1] -= harmonics.scale(self.slope(amplitudes), signal[0])
        return parts

    def join(self, parts: Alm, amplitudes: Amplitudes) -> Alm:
        """The inverse of `split`."""
        signal = np.pad(parts, [(0, len(self._fiducial) - self.free), (0, 0)])
        if self.joint:
            signal[1] += harmonics.scale(self.slope(amplitudes), signal[0])
        return signal

    def spectra(self, amplitudes: Amplitudes) -> NDArray[np.float64]:
        """The signal's covariance, of shape (l, rows, rows)."""
        spectra = np.zeros((len(self._slope), *[len(self._fiducial)] * 2))
        free = np.arange(self.free)
        spectra[:, free, free] = self.variances(amplitudes).T
        if self.joint:
            slope = self.slope(amplitudes)
            spectra[:, 0, 1] = spectra[:, 1, 0] = slope * spectra[:, 0, 0]
            spectra[:, 1, 1] += slope**2 * spectra[:, 0, 0]
        return spectra

    def powers(self, amplitudes: Amplitudes) -> dict[str, NDArray[np.float64]]:
        """Each bin's mean of D_l = l (l + 1) C_l / 2 pi, under names such as TT, in microK^2."""
        spectra, ell = self.spectra(amplitudes), np.arange(len(self._slope))
        return {
            name: self.total(ell * (ell + 1) / (2 * np.pi) * spectra[:, i, j]) / np.diff(self.edges)
            for name, (i, j) in self._pairs.items()
        }
