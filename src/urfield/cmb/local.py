"""Skies with local non-Gaussianity, Phi = Phi_G + f_NL (Phi_G^2 - <Phi_G^2>).

Phi_G is drawn on shells, given the Gaussian sky, and squared there. The integral along the line of
sight becomes a sum with the weights P_l^-1 beta_l, which make the least error for a field with
Phi's spectrum (Elsner & Wandelt 2009). Each shell is placed where it helps most.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb import harmonics
from urfield.cmb.bessel import bessel_sums
from urfield.cmb.cache import Arrays, cached
from urfield.cmb.harmonics import Alm
from urfield.cmb.parameters import Fields, measured_rows
from urfield.cmb.potential import ShellCovariance, Shells
from urfield.cmb.sphere import Sphere
from urfield.cmb.theory import Theory
from urfield.errors import InputError

_MULTIPOLES, _MOST_SHELLS = 48, 250


class LocalSky(NamedTuple):
    """The sky is the Gaussian one plus f_NL times `signal`, and Phi is made up in the same way."""

    signal: Alm
    """T, E and B for each unit of f_NL, up to lmax."""
    gaussian_potential: Alm
    squared_potential: Alm
    """Phi_G^2 - <Phi_G^2> on the shells that were asked for."""


class LocalSimulator:
    """Draws the non-Gaussian part of an unlensed sky, and the potential on the shells at `radii`.

    `error` is the radial sum's mean squared error over C_l, at the worst l of the `fields`. It is
    below `tolerance`, and the bispectrum's relative error is of the same order.
    """

    def __init__(
        self, theory: Theory, radii: ArrayLike = (), tolerance: float = 0.003, fields: Fields = "TE"
    ) -> None:
        self.theory = theory = dataclasses.replace(theory, lensed=False)
        power = theory.potential_power(theory.transfer.k).tolist()
        key = (theory.universe, theory.lmax, theory.every_ell, power, tolerance, fields)
        chosen = cached("shells", key, lambda: _choose_shells(theory, tolerance, fields))
        self.radii, self.error = chosen["radii"], chosen["error"].item()
        self._shells = Shells(theory, np.append(self.radii, radii), "TE")
        own = slice(0, len(self.radii))
        prior, cross = self._shells.prior[2:, own, own], self._shells.cross[2:, own, :2]
        self.weights = np.pad(np.linalg.solve(prior, cross).T, [(0, 0), (0, 0), (2, 0)])
        """For T and E, of shape (2, radii, lmax + 1), in microK."""

    def draw(self, gaussian: Alm, random: np.random.Generator) -> LocalSky:
        """The non-Gaussian part that goes with a Gaussian T, E and B, up to lmax or beyond."""
        lmax, count = self.theory.lmax, len(self.radii)
        potential = self._shells.draw(gaussian, random, np.float32)
        grid, signal, kept = Sphere.gauss_legendre(3 * lmax), np.zeros((3, potential.shape[1])), []
        for shell, modes in enumerate(potential):
            squared = grid.analysis(grid.synthesis(modes) ** 2, lmax)
            # The mean goes with the monopole.
            squared[: harmonics.size(1)] = 0
            if shell < count:
                signal[:2] += harmonics.scale(self.weights[:, shell], squared)
            else:
                kept.append(squared)
        asked = potential[count:].astype(float)
        return LocalSky(signal, asked, np.reshape(kept, asked.shape))


def _choose_shells(theory: Theory, tolerance: float, fields: Fields) -> Arrays:
    """A pivoted Cholesky factorisation of P_l, at multipoles that need no interpolation."""
    k, dk, ell, g, last_scattering, horizon = theory.transfer
    count = int(np.searchsorted(ell, theory.lmax)) + 1
    rows = np.unique(np.geomspace(1, count, min(count, _MULTIPOLES)).round().astype(int) - 1)
    rows = np.union1d(rows, np.arange(0, count, 4))
    ell, g = ell[rows], g[measured_rows(fields)][:, rows]
    weighted = 2 / np.pi * k**2 * dk * theory.potential_power(k) * g
    spectra = (weighted * g).sum(axis=-1)
    # Finest across last scattering, and on past the horizon.
    offsets = 130 * np.sinh(np.arange(-6, 5, 0.012))
    radii = last_scattering + offsets[offsets > -3000]
    radii = np.append(np.arange(30.0, radii[0], 50), radii[radii < 2 * horizon])
    covariance = ShellCovariance(theory, ell)
    cross = bessel_sums(ell, k, weighted, radii) / np.sqrt(spectra)[..., None]
    variance = covariance.between(radii, radii)
    floor, missed = 1e-10 * variance, np.ones(spectra.shape)
    factors: NDArray[np.float64] = np.empty((len(ell), _MOST_SHELLS, len(radii)))
    chosen: list[int] = []
    while missed.max() > tolerance:
        if len(chosen) == _MOST_SHELLS:
            raise InputError(
                f"The radial sum cannot reach an error of {tolerance:g}; it has reached "
                f"{missed.max():.2g}. Ask for no less than that."
            )
        gains = np.einsum("fl,flr->r", missed.clip(0), cross**2 / np.maximum(variance, floor))
        gains[chosen] = 0
        best, done = int(gains.argmax()), factors[:, : len(chosen)]
        column = covariance.between(radii[best], radii) - (done[:, None, :, best] @ done)[:, 0]
        pivot = np.sqrt(np.maximum(variance, floor)[:, best])
        factors[:, len(chosen)] = column = column / pivot[:, None]
        found = cross[..., best] / pivot
        cross, variance = cross - found[..., None] * column, variance - column**2
        missed -= found**2
        chosen.append(best)
    return {"radii": np.sort(radii[chosen]), "error": np.asarray(missed.max())}
