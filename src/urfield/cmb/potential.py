"""The primordial potential on shells around us (Leclercq, Pisani & Wandelt 2014, Eqs. 20 to 22).

The data depend on Phi only through the signal s, so the filter's work is done once for all shells:

    mean = X S^-1 <s>          covariance = P - X S^-1 X^T + X S^-1 Cov(s) S^-1 X^T

Phi's monopole and dipole on a shell are left out, since the data say nothing of them.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import CubicSpline
from scipy.special import expit, spherical_jn

from urfield.cmb import boltzmann, harmonics
from urfield.cmb.harmonics import Alm
from urfield.cmb.parameters import ROWS, Fields
from urfield.cmb.sphere import legendre
from urfield.cmb.theory import Theory
from urfield.cosmology.primordial import TabulatedSpectrum
from urfield.errors import InputError


class ShellCovariance:
    """P_l(r, r') = <Phi_lm(r) Phi_lm*(r')>, at the multipoles `ell`.

    It is the Legendre transform of Phi's correlation function. The usual integral over k converges
    slowly, and for an inner shell only at wavenumbers that no transfer function reaches.
    """

    def __init__(self, theory: Theory, ell: NDArray[np.int64]) -> None:
        self._correlation = _correlation(theory)
        # Panels of a few waves each, which shrink toward the logarithmic peak at zero angle.
        edges = np.linspace(0, math.pi, math.ceil(ell.max() / 15) + 2)
        edges = np.concatenate([[0], edges[1] / 4.0 ** np.arange(7, 0, -1), edges[1:]])
        nodes, weights = np.polynomial.legendre.leggauss(32)
        halves = np.diff(edges)[:, None] / 2
        theta = (edges[:-1, None] + halves * (nodes + 1)).ravel()
        self._squared_chord = 4 * np.sin(theta / 2) ** 2
        measure = 2 * math.pi * np.sin(theta) * (halves * weights).ravel()
        self._transform = legendre(theta, int(ell.max()))[ell] * measure * (ell > 1)[:, None]

    def between(self, first: ArrayLike, second: ArrayLike) -> NDArray[np.float64]:
        """For pairs of radii, of shape (ell, pairs)."""
        r, s = (np.ravel(radii)[:, None] for radii in np.broadcast_arrays(first, second))
        squares = (r - s) ** 2 + r * s * self._squared_chord
        return self._transform @ self._correlation(np.log(squares) / 2).T

    def matrices(self, radii: NDArray[np.float64]) -> NDArray[np.float64]:
        """Of shape (ell, radii, radii)."""
        result = np.empty((len(self._transform), len(radii), len(radii)))
        for i, radius in enumerate(radii):
            result[:, i, i:] = result[:, i:, i] = self.between(radius, radii[i:])
        return result


def _correlation(theory: Theory) -> CubicSpline:
    """<Phi Phi> against the log of the separation s, up to a constant that only l = 0 sees.

    d xi / d ln s = -int dx j_1(x) Delta^2(x / s), whose oscillating tail is tapered away.
    """
    spectrum = TabulatedSpectrum(boltzmann.WAVENUMBERS, theory.primordial(boltzmann.WAVENUMBERS))
    log_s, t = np.linspace(-16, 11.5, 1000), np.arange(-14, 300, 0.5)
    x = np.logaddexp(0, t)
    weights = 0.5 * expit(t) * spherical_jn(1, x) * np.exp(-((x / 130) ** 4))
    slope = -9 / 25 * spectrum(x / np.exp(log_s)[:, None]) @ weights
    return CubicSpline(log_s, slope).antiderivative()


class Shells:
    """Phi at comoving `radii` in Mpc, and its tie to the given fields of the CMB.

    A potential has the shape (shells, modes), up to the theory's lmax.
    """

    def __init__(self, theory: Theory, radii: ArrayLike, fields: Fields = "T") -> None:
        self.theory, self.radii = theory, np.atleast_1d(np.asarray(radii, float))
        furthest = 2 * theory.transfer.horizon
        if not np.all((self.radii >= 1) & (self.radii <= furthest)):
            raise InputError(
                f"A shell must lie between {1 - theory.last_scattering:.0f} and "
                f"{furthest - theory.last_scattering:+.0f} Mpc from last scattering, which is "
                f"{theory.last_scattering:.0f} Mpc away."
            )
        rows, ell = ROWS[fields], np.arange(theory.lmax + 1)
        self.prior = ShellCovariance(theory, ell).matrices(self.radii)
        """P, of shape (lmax + 1, shells, shells)."""
        beta = np.moveaxis(theory.beta(self.radii) * theory.coherence[..., None], 0, -1)
        self.cross = np.pad(beta, [(0, 0), (0, 0), (0, 1)])[..., rows]
        """X, of shape (lmax + 1, shells, rows), in microK."""
        self._spectra = theory.spectra[: theory.lmax + 1, rows, rows]
        self._regression = self.cross @ harmonics.inverse(self._spectra)

    def expected(self, signal: Alm) -> Alm:
        """The mean of Phi given the signal. Of the Wiener-filtered signal, it is Eq. 21."""
        return harmonics.mix(self._regression, harmonics.resize(signal, self.theory.lmax))

    @property
    def unseen(self) -> NDArray[np.float64]:
        """Phi's covariance given the whole sky without noise, as (lmax + 1, shells, shells)."""
        return self.prior - self._regression @ self.cross.mT

    @cached_property
    def _unseen_root(self) -> NDArray[np.float64]:
        return harmonics.root(self.unseen)

    def draw(self, signal: Alm, random: np.random.Generator, dtype: type = np.float64) -> NDArray:
        """Phi on all shells together, given a true or a constrained signal."""
        potential = np.zeros((len(self.radii), harmonics.size(self.theory.lmax)), dtype)
        for ell in range(2, self.theory.lmax + 1):
            span = slice(ell**2, (ell + 1) ** 2)
            white = random.standard_normal((len(self.radii), 2 * ell + 1))
            expected = self._regression[ell] @ signal[:, span]
            potential[:, span] = expected + self._unseen_root[ell] @ white
        return potential

    def error_spectra(self, noise_power: NDArray[np.float64]) -> NDArray[np.float64]:
        """Eq. 22, shaped like `prior`, on a whole sky with even noise N_l of shape (rows, l)."""
        noise = noise_power[:, : self.theory.lmax + 1].T[..., None] * np.eye(len(noise_power))
        return self.prior - self.cross @ harmonics.inverse(self._spectra + noise) @ self.cross.mT
