"""The linear matter spectrum from the fit of Eisenstein & Hu (1998), baryon wiggles included."""

import math
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpy.typing import ArrayLike

from urfield.cosmology.parameters import Cosmology, Parameter
from urfield.cosmology.precompute import precomputed
from urfield.cosmology.variance import WAVENUMBERS, rms_in_spheres


class _Fit(NamedTuple):
    """The numbers that do not depend on k, named as in sections 2 and 3 of the paper."""

    amplitude: Parameter
    n_s: Parameter
    f_b: Parameter
    k_eq: Parameter  # h/Mpc
    k_silk: Parameter  # h/Mpc
    s: Parameter  # Mpc/h
    alpha_c: Parameter
    beta_c: Parameter
    alpha_b: Parameter
    beta_b: Parameter
    beta_node: Parameter


def eisenstein_hu_power(cosmology: Cosmology, k: ArrayLike) -> Array:
    """P(k) = A k^n_s T(k)^2 at z = 0 in (Mpc/h)^3, with A set by `cosmology.sigma8`.

    `k` is in h/Mpc and has any shape. At k = 0 the power and its gradients are zero.
    """
    return _power(_fit(cosmology), jnp.asarray(k, float))


def eisenstein_hu_transfer(cosmology: Cosmology, k: ArrayLike) -> Array:
    """The matter transfer function T(k), which is 1 at k = 0, for k in h/Mpc of any shape."""
    return _transfer_from_zero(_fit(cosmology), jnp.asarray(k, float))


@jax.jit
def _transfer_from_zero(fit: _Fit, k: Array) -> Array:
    return jnp.where(k == 0, 1, _transfer(fit, jnp.where(k == 0, 1, k), jnp))


@jax.jit
def _power(fit: _Fit, k: Array) -> Array:
    # Masking the result alone would leave NaN in the gradient.
    return jnp.where(k == 0, 0, _spectrum(fit, jnp.where(k == 0, 1, k), jnp))


def _spectrum(fit: _Fit, k: Any, xp: ModuleType) -> Any:
    return fit.amplitude * k**fit.n_s * _transfer(fit, k, xp) ** 2


def _transfer(fit: _Fit, k: Any, xp: ModuleType) -> Any:
    q, ks = k / (13.41 * fit.k_eq), k * fit.s

    def pressureless(alpha: Parameter, beta: Parameter) -> Array:
        logarithm = xp.log(math.e + 1.8 * beta * q)
        return logarithm / (logarithm + (14.2 / alpha + 386 / (1 + 69.9 * q**1.08)) * q**2)

    outside = 1 / (1 + (ks / 5.4) ** 4)
    cold = outside * pressureless(1.0, fit.beta_c)
    cold += (1 - outside) * pressureless(fit.alpha_c, fit.beta_c)

    damped = fit.alpha_b * ks**3 / (ks**3 + fit.beta_b**3) * xp.exp(-((k / fit.k_silk) ** 1.4))
    phase = ks**2 / xp.cbrt(ks**3 + fit.beta_node**3)
    baryons = (pressureless(1.0, 1.0) / (1 + (ks / 5.2) ** 2) + damped) * xp.sinc(phase / math.pi)

    return fit.f_b * baryons + (1 - fit.f_b) * cold


@precomputed
def _fit(cosmology: Cosmology, xp: ModuleType) -> _Fit:
    omega_m = cosmology.Omega_m * cosmology.h**2
    omega_b = cosmology.Omega_b * cosmology.h**2
    f_b = cosmology.Omega_b / cosmology.Omega_m
    theta = cosmology.T_cmb / 2.7

    # Equality, the drag epoch, the sound horizon and the Silk scale, in Mpc.
    z_eq = 2.50e4 * omega_m / theta**4
    k_eq = 7.46e-2 * omega_m / theta**2
    b1 = 0.313 * omega_m**-0.419 * (1 + 0.607 * omega_m**0.674)
    b2 = 0.238 * omega_m**0.223
    z_d = 1291 * omega_m**0.251 / (1 + 0.659 * omega_m**0.828) * (1 + b1 * omega_b**b2)
    r_d, r_eq = (31.5e3 * omega_b / theta**4 / z for z in (z_d, z_eq))
    s = (2 / (3 * k_eq) * xp.sqrt(6 / r_eq)) * xp.log(
        (xp.sqrt(1 + r_d) + xp.sqrt(r_d + r_eq)) / (1 + xp.sqrt(r_eq))
    )
    k_silk = 1.6 * omega_b**0.52 * omega_m**0.73 * (1 + (10.4 * omega_m) ** -0.95)

    # Cold dark matter, suppressed and shifted inside the sound horizon.
    a1 = (46.9 * omega_m) ** 0.670 * (1 + (32.1 * omega_m) ** -0.532)
    a2 = (12.0 * omega_m) ** 0.424 * (1 + (45.0 * omega_m) ** -0.582)
    alpha_c = a1**-f_b * a2 ** -(f_b**3)
    c1 = 0.944 / (1 + (458 * omega_m) ** -0.708)
    c2 = (0.395 * omega_m) ** -0.0266
    beta_c = 1 / (1 + c1 * ((1 - f_b) ** c2 - 1))

    # Baryons: sound waves, damped, with their first nodes moved.
    y = (1 + z_eq) / (1 + z_d)
    root = xp.sqrt(1 + y)
    g = y * (-6 * root + (2 + 3 * y) * xp.log((root + 1) / (root - 1)))
    alpha_b = 2.07 * k_eq * s * (1 + r_d) ** -0.75 * g
    beta_b = 0.5 + f_b + (3 - 2 * f_b) * xp.sqrt((17.2 * omega_m) ** 2 + 1)
    beta_node = 8.41 * omega_m**0.435

    h = cosmology.h
    scales = (k_eq / h, k_silk / h, s * h)
    fit = _Fit(1.0, cosmology.n_s, f_b, *scales, alpha_c, beta_c, alpha_b, beta_b, beta_node)
    rms = rms_in_spheres(_spectrum(fit, xp.asarray(WAVENUMBERS, float), xp))
    return fit._replace(amplitude=(cosmology.sigma8 / rms) ** 2)
