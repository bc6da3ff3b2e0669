"""First- and second-order growth of cold matter, well inside the horizon."""

import math
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from urfield.cosmology.background import HUBBLE_CONSTANT, expansion_rate
from urfield.cosmology.history import NODES, STEP, History
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.precompute import precomputed, scan

_MATTER_ERA_RATIO = -3 / 7


class Growth(NamedTuple):
    """Growth factors and rates, each with the shape of z.

    With x = q + d1 psi1 + d2 psi2, the peculiar velocity in km/s is
    conformal_hubble (f1 d1 psi1 + f2 d2 psi2).
    """

    d1: Array  # 1 at z = 0
    d2: Array  # about -3/7 d1^2
    f1: Array  # dln d1 / dln a
    f2: Array  # dln d2 / dln a
    conformal_hubble: Array  # a H, in km/s per Mpc/h


def growth(cosmology: Cosmology, z: ArrayLike) -> Growth:
    """Solve the growth equations (Bouchet et al. 1995), with ' = d/dln a:

        D1'' + (2 + H'/H) D1' = (3/2) Omega_m(a) D1
        D2'' + (2 + H'/H) D2' = (3/2) Omega_m(a) (D2 - D1^2)

    Radiation and dark energy are smooth: they enter only through H. D1 starts on the growing mode
    a + (2/3) a_eq (Meszaros 1974), and D2 / D1^2 tends to -3/7 as a -> 0.
    `z` has any shape. Factors and rates are NaN outside -0.1 < z < 1e5.
    """
    return _look_up(cosmology, _solve(cosmology), jnp.asarray(z, float))


def matter_era_growth(cosmology: Cosmology) -> Array:
    """Today's growth factor, normalised to a in the matter era: about 0.78."""
    log_d1_over_a = _solve(cosmology)[0].values[-1]
    # The earliest node is on the growing mode a + (2/3) a_eq.
    equality = cosmology.Omega_r / cosmology.Omega_m
    return jnp.asarray((1 + 2 / 3 * equality * math.exp(NODES[-1])) * math.e**-log_d1_over_a)


@jax.jit
def _look_up(cosmology: Cosmology, histories: list[History], z: Array) -> Growth:
    log_d1_over_a, f1, ratio, ratio_rate = (history.at(jnp.log1p(z)) for history in histories)
    d1 = jnp.exp(log_d1_over_a) / (1 + z)
    conformal_hubble = HUBBLE_CONSTANT * expansion_rate(cosmology, z) / (1 + z)
    return Growth(d1, ratio * d1**2, f1, ratio_rate / ratio, conformal_hubble)


@precomputed
def _solve(cosmology: Cosmology, xp: ModuleType) -> list[History]:
    """Runge-Kutta steps for ln(D1 / a), f1, D2 / D1^2 and D2' / D1^2.

    All four are constant in the matter era, so long steps and float32 lose little.
    """

    def rates(state: Float[Array, "4 *n"], coefficients: Float[Array, "2 *n"]) -> Array:
        _, f1, ratio, ratio_rate = state
        friction, gravity = coefficients
        return xp.asarray(
            [
                f1 - 1,
                gravity - (friction + f1) * f1,
                ratio_rate - 2 * f1 * ratio,
                gravity * (ratio - 1) - (friction + 2 * f1) * ratio_rate,
            ]
        )

    def step(state: Float[Array, " 4"], coefficients: Float[Array, "3 2"]) -> Array:
        start, middle, end = coefficients
        k1 = rates(state, start)
        k2 = rates(state + STEP / 2 * k1, middle)
        k3 = rates(state + STEP / 2 * k2, middle)
        k4 = rates(state + STEP * k3, end)
        return state + STEP / 6 * (k1 + 2 * (k2 + k3) + k4)

    log_a = xp.asarray(-NODES[::-1])
    nodes = _coefficients(cosmology, log_a, xp)
    middles = _coefficients(cosmology, log_a[1:] - STEP / 2, xp)
    steps = xp.stack([nodes[:-1], middles, nodes[1:]], axis=1)
    states = scan(step, _growing_mode(cosmology, log_a[0], xp), steps, xp).T
    normalised = [states[0] - states[0, -1], *states[1:]]
    return [
        History(values[::-1], -slopes[::-1])
        for values, slopes in zip(normalised, rates(states, nodes.T), strict=True)
    ]


def _coefficients(
    cosmology: Cosmology, log_a: Float[Array, " n"], xp: ModuleType
) -> Float[Array, "n 2"]:
    """The friction 2 + H'/H = (1 - 3 pressure / density) / 2 and the gravity (3/2) Omega_m(a)."""
    parts = cosmology.densities(log_a, xp)
    w = cosmology.w0 - cosmology.wa * xp.expm1(log_a)
    pressure = (parts.radiation - parts.curvature) / 3 + w * parts.dark_energy
    friction = (1 - 3 * pressure / parts.total) / 2
    return xp.stack([friction, 1.5 * parts.matter / parts.total], axis=-1)


def _growing_mode(cosmology: Cosmology, log_a: Array, xp: ModuleType) -> Float[Array, " 4"]:
    parts = cosmology.densities(log_a, xp)
    f1 = parts.matter / (parts.matter + 2 / 3 * parts.radiation)
    # Both lines are right to first order in a / a_eq, and exact in a universe without radiation.
    ratio = _MATTER_ERA_RATIO - 4 / 7 * f1 * (1 - f1)
    ratio_rate = f1 * (ratio - 1) / (1 + 2 / 3 * f1)
    return xp.asarray([0.0, f1, ratio, ratio_rate])
