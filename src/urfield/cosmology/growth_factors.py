"""First- and second-order growth of cold matter, well inside the horizon."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from urfield.cosmology.background import HUBBLE_CONSTANT, expansion_rate
from urfield.cosmology.history import NODES, STEP, History
from urfield.cosmology.parameters import Cosmology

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

    Radiation and dark energy are smooth: they enter only through H. The solution starts in the
    radiation era on the growing mode D1 ~ a + (2/3) a_eq (Meszaros 1974), with D2 = -3/7 D1^2.
    `z` has any shape. Factors and rates are NaN outside -0.1 < z < 1e5.
    """
    return _look_up(cosmology, _solve(cosmology), jnp.asarray(z, float))


@jax.jit
def _look_up(cosmology: Cosmology, histories: list[History], z: Array) -> Growth:
    log_d1_over_a, f1, ratio, ratio_rate = (history.at(jnp.log1p(z)) for history in histories)
    d1 = jnp.exp(log_d1_over_a) / (1 + z)
    conformal_hubble = HUBBLE_CONSTANT * expansion_rate(cosmology, z) / (1 + z)
    return Growth(d1, ratio * d1**2, f1, ratio_rate / ratio, conformal_hubble)


@jax.jit
def _solve(cosmology: Cosmology) -> list[History]:
    """Runge-Kutta steps for ln(D1 / a), f1, D2 / D1^2 and D2' / D1^2.

    All four are constant in the matter era, so long steps and float32 lose little.
    """
    log_a = jnp.asarray(-NODES[::-1])
    at_nodes = _coefficients(cosmology, log_a)
    at_middles = _coefficients(cosmology, log_a[1:] - STEP / 2)

    def step(state: Array, coefficients: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        start, middle, end = coefficients
        k1 = _rates(state, start)
        k2 = _rates(state + STEP / 2 * k1, middle)
        k3 = _rates(state + STEP / 2 * k2, middle)
        k4 = _rates(state + STEP * k3, end)
        return state + STEP / 6 * (k1 + 2 * (k2 + k3) + k4), state

    first = _growing_mode(cosmology, log_a[0])
    last, earlier = jax.lax.scan(step, first, (at_nodes[:-1], at_middles, at_nodes[1:]))
    states = jnp.vstack([earlier, last]).T
    states = states.at[0].add(-last[0])
    rates = _rates(states, at_nodes.T)
    return [History(y[::-1], -rate[::-1]) for y, rate in zip(states, rates, strict=True)]


def _coefficients(cosmology: Cosmology, log_a: Float[Array, " n"]) -> Float[Array, "n 2"]:
    """The friction 2 + H'/H and the gravity (3/2) Omega_m(a)."""
    total, change = jax.jvp(
        lambda log_a: cosmology.densities(log_a).total, (log_a,), (jnp.ones_like(log_a),)
    )
    return jnp.stack([(1 + change / total) / 2, 1.5 * cosmology.Omega_m / total], axis=-1)


def _rates(state: Float[Array, "4 *n"], coefficients: Float[Array, "2 *n"]) -> Float[Array, "4 *n"]:
    _, f1, ratio, ratio_rate = state
    friction, gravity = coefficients
    return jnp.stack(
        [
            f1 - 1,
            gravity - (friction + f1) * f1,
            ratio_rate - 2 * f1 * ratio,
            gravity * (ratio - 1) - (friction + 2 * f1) * ratio_rate,
        ]
    )


def _growing_mode(cosmology: Cosmology, log_a: Array) -> Float[Array, " 4"]:
    densities = cosmology.densities(log_a)
    f1 = densities.matter / (densities.matter + 2 / 3 * densities.radiation)
    # Deep in the radiation era this rate is the one solution without a logarithm of a, and in a
    # universe without radiation it is the usual -6/7.
    ratio_rate = f1 * (_MATTER_ERA_RATIO - 1) / (1 + 2 / 3 * f1)
    return jnp.array([0.0, f1, _MATTER_ERA_RATIO, ratio_rate])
