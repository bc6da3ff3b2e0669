"""The linear matter spectrum from the fit of Eisenstein & Hu (1998), baryon wiggles included."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpy.typing import ArrayLike

from urfield.cosmology.parameters import Cosmology, Parameter
from urfield.cosmology.variance import sigma8


def eisenstein_hu_power(cosmology: Cosmology, k: ArrayLike) -> Array:
    """P(k) = A k^n_s T(k)^2 at z = 0 in (Mpc/h)^3, with A set by `cosmology.sigma8`.

    `k` is in h/Mpc and has any shape. At k = 0 the power and its gradients are zero.
    """
    return _power(cosmology, jnp.asarray(k, float))


@jax.jit
def _power(cosmology: Cosmology, k: Array) -> Array:
    def unnormalised(k: Array) -> Array:
        return k**cosmology.n_s * _transfer(cosmology, k * cosmology.h) ** 2

    amplitude = (cosmology.sigma8 / sigma8(unnormalised)) ** 2
    # Masking the result alone would leave NaN in the gradient.
    return jnp.where(k == 0, 0, amplitude * unnormalised(jnp.where(k == 0, 1, k)))


def _transfer(cosmology: Cosmology, k: Array) -> Array:
    """T(k) for k > 0 in 1/Mpc. Symbols follow sections 2 and 3 of Eisenstein & Hu (1998)."""
    omega_m = cosmology.Omega_m * cosmology.h**2
    omega_b = cosmology.Omega_b * cosmology.h**2
    f_b = cosmology.Omega_b / cosmology.Omega_m
    f_c = 1 - f_b
    theta = cosmology.T_cmb / 2.7

    # Equality, the drag epoch, the sound horizon and the Silk scale.
    z_eq = 2.50e4 * omega_m / theta**4
    k_eq = 7.46e-2 * omega_m / theta**2
    b1 = 0.313 * omega_m**-0.419 * (1 + 0.607 * omega_m**0.674)
    b2 = 0.238 * omega_m**0.223
    z_d = 1291 * omega_m**0.251 / (1 + 0.659 * omega_m**0.828) * (1 + b1 * omega_b**b2)
    r_d, r_eq = (31.5e3 * omega_b / theta**4 / z for z in (z_d, z_eq))
    s = (2 / (3 * k_eq) * jnp.sqrt(6 / r_eq)) * jnp.log(
        (jnp.sqrt(1 + r_d) + jnp.sqrt(r_d + r_eq)) / (1 + jnp.sqrt(r_eq))
    )
    k_silk = 1.6 * omega_b**0.52 * omega_m**0.73 * (1 + (10.4 * omega_m) ** -0.95)
    q, ks = k / (13.41 * k_eq), k * s

    def pressureless(alpha: Parameter, beta: Parameter) -> Array:
        logarithm = jnp.log(math.e + 1.8 * beta * q)
        return logarithm / (logarithm + (14.2 / alpha + 386 / (1 + 69.9 * q**1.08)) * q**2)

    # Cold dark matter, suppressed and shifted inside the sound horizon.
    a1 = (46.9 * omega_m) ** 0.670 * (1 + (32.1 * omega_m) ** -0.532)
    a2 = (12.0 * omega_m) ** 0.424 * (1 + (45.0 * omega_m) ** -0.582)
    alpha_c = a1**-f_b * a2 ** -(f_b**3)
    c1 = 0.944 / (1 + (458 * omega_m) ** -0.708)
    c2 = (0.395 * omega_m) ** -0.0266
    beta_c = 1 / (1 + c1 * (f_c**c2 - 1))
    outside = 1 / (1 + (ks / 5.4) ** 4)
    cold = outside * pressureless(1.0, beta_c) + (1 - outside) * pressureless(alpha_c, beta_c)

    # Baryons: sound waves, damped, with their first nodes moved.
    y = (1 + z_eq) / (1 + z_d)
    root = jnp.sqrt(1 + y)
    g = y * (-6 * root + (2 + 3 * y) * jnp.log((root + 1) / (root - 1)))
    alpha_b = 2.07 * k_eq * s * (1 + r_d) ** -0.75 * g
    beta_b = 0.5 + f_b + (3 - 2 * f_b) * jnp.sqrt((17.2 * omega_m) ** 2 + 1)
    beta_node = 8.41 * omega_m**0.435
    phase = ks**2 / jnp.cbrt(ks**3 + beta_node**3)
    waves = alpha_b * ks**3 / (ks**3 + beta_b**3) * jnp.exp(-((k / k_silk) ** 1.4))
    baryons = (pressureless(1.0, 1.0) / (1 + (ks / 5.2) ** 2) + waves) * jnp.sinc(phase / math.pi)

    return f_b * baryons + f_c * cold
