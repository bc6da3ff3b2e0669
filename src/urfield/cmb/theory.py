"""A cosmology's CMB spectra, and the radial functions that tie the CMB to the potential.

Komatsu, Spergel & Wandelt (2005), and Yadav & Wandelt (2005) for polarisation:

    a_lm = int r^2 dr alpha_l(r) Phi_lm(r)         <a_lm Phi_lm*(r)> = beta_l(r)
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline

from urfield.cmb import boltzmann, harmonics
from urfield.cmb.bessel import bessel_sums
from urfield.cmb.cache import Arrays
from urfield.cmb.parameters import HIGHEST_LMAX, PLANCK_PRIMORDIAL, PLANCK_UNIVERSE, Universe
from urfield.cosmology.primordial import PrimordialSpectrum
from urfield.errors import InputError


@dataclass(frozen=True)
class Theory:
    """Predictions up to `lmax`, by default for Planck 2018's best fit and a lensed sky.

    Arrays over l start at 0, and are zero below 2. Integrals are interpolated between multipoles;
    `every_ell` computes them all, which a primordial spectrum with sharp features needs.
    """

    lmax: int
    universe: Universe = PLANCK_UNIVERSE
    primordial: PrimordialSpectrum = PLANCK_PRIMORDIAL
    lensed: bool = True
    every_ell: bool = False

    def __post_init__(self) -> None:
        if not 2 <= self.lmax <= HIGHEST_LMAX:
            raise InputError(f"lmax must lie between 2 and {HIGHEST_LMAX}, not {self.lmax}.")
        power = np.asarray(self.primordial(boltzmann.WAVENUMBERS))
        if power.shape != boltzmann.WAVENUMBERS.shape or not ((power > 0) & (power < 1)).all():
            raise InputError(
                "The primordial spectrum must take an array of k from 1e-6 to 100 per Mpc, and "
                "give the dimensionless k^3 P_zeta / (2 pi^2), which is positive and near 2e-9."
            )

    @cached_property
    def transfer(self) -> boltzmann.Transfer:
        return boltzmann.transfer_functions(self.universe, self.lmax, every_ell=self.every_ell)

    @property
    def last_scattering(self) -> float:
        """The comoving distance to it, in Mpc."""
        return self.transfer.last_scattering

    def potential_power(self, k: ArrayLike) -> NDArray[np.float64]:
        """P_Phi(k) in Mpc^3."""
        return 9 / 25 * 2 * math.pi**2 * self.primordial(k) / np.power(k, 3.0)

    def radial(self, radii: ArrayLike, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """(2 / pi) int k^2 dk w(k) g_l(k) j_l(k r), for weights of shape (..., k) at `transfer.k`.

        The result has the shape (..., 2, lmax + 1, radii), for T and E.
        """
        k, dk, ell, g = self.transfer[:4]
        radii = np.atleast_1d(np.asarray(radii, float))
        if self.lmax + 1 in ell[: self.lmax]:
            # Nothing is interpolated, so the higher multipoles play no part.
            ell, g = ell[: self.lmax], g[:, : self.lmax]
        terms = (2 / math.pi * k**2 * dk * weights)[..., None, None, :] * g
        sums = bessel_sums(ell, k, terms.reshape(-1, *g.shape[1:]), radii)
        return self._every_ell(sums).reshape(*terms.shape[:-2], self.lmax + 1, len(radii))

    def alpha(self, radii: ArrayLike) -> NDArray[np.float64]:
        """Of shape (2, lmax + 1, radii), in microK / Mpc^3."""
        return self.radial(radii, np.ones_like(self.transfer.k))

    def beta(self, radii: ArrayLike) -> NDArray[np.float64]:
        """Of shape (2, lmax + 1, radii), in microK, before lensing."""
        return self.radial(radii, self.potential_power(self.transfer.k))

    def _every_ell(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """From (n, computed multipoles, m) to (n, lmax + 1, m)."""
        known = self.transfer.ell[: values.shape[1], None]
        wanted = np.arange(2.0, self.lmax + 1)[:, None]
        spline = CubicSpline(known[:, 0], values * known * (known + 1), axis=1)
        return np.pad(spline(wanted[:, 0]) / (wanted * (wanted + 1)), [(0, 0), (2, 0), (0, 0)])

    @cached_property
    def unlensed(self) -> NDArray[np.float64]:
        """The covariance of T, E and B before lensing, of shape (lmax + 1, 3, 3), in microK^2."""
        k, dk, _, g = self.transfer[:4]
        weights = 2 / math.pi * k**2 * dk * self.potential_power(k)
        products = self._every_ell(np.einsum("ilk,jlk,k->ilj", g, g, weights))
        return np.pad(products.swapaxes(0, 1), [(0, 0), (0, 1), (0, 1)])

    @cached_property
    def _camb(self) -> Arrays:
        return boltzmann.spectra(self.universe, self.primordial, self.lmax + 500)

    @cached_property
    def spectra(self) -> NDArray[np.float64]:
        """The covariance of T, E and B on the sky, of shape (l, 3, 3), to well beyond lmax."""
        kinds = ("lensed" if self.lensed else "unlensed", "unlensed")
        sky, unlensed = (_matrices(self._camb[kind]) for kind in kinds)
        # Up to lmax they must come from the same transfer functions as beta.
        sky[: self.lmax + 1] += self.unlensed - unlensed[: self.lmax + 1]
        return sky

    @property
    def lensing(self) -> NDArray[np.float64]:
        """The lensing potential's C_l, and its cross spectra with T and E: (3, l), in microK."""
        return self._camb["lensing"].T

    @property
    def coherence(self) -> NDArray[np.float64]:
        """The share of each unlensed T and E mode that lensing leaves in place: (2, lmax + 1).

        exp(-(l (l + 1) - s^2) <d^2> / 4) for spin s and deflections d; one without lensing.
        """
        if not self.lensed:
            return np.ones((2, self.lmax + 1))
        ell = np.arange(self.lensing.shape[1])
        deflection = harmonics.variance(ell * (ell + 1) * self.lensing[0])
        laplacian = (ell * (ell + 1))[: self.lmax + 1] - np.array([[0], [4]])
        return np.exp(-laplacian * deflection / 4)


def _matrices(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    matrices = columns[:, :3, None] * np.eye(3)
    matrices[:, 0, 1] = matrices[:, 1, 0] = columns[:, 3]
    return matrices
