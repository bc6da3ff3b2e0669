"""The rms of the linear density field in spheres."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

_RADIUS = 8.0  # Mpc/h
_LOG_K, _LOG_STEP = np.linspace(np.log(1e-4), np.log(1e2), 2048, retstep=True)
_K = np.exp(_LOG_K)
# In NumPy's float64, because the window cancels to nothing in float32 at small k R.
_X = _K * _RADIUS
_WEIGHTS = _LOG_STEP * _K**3 / (2 * np.pi**2) * (3 * (np.sin(_X) - _X * np.cos(_X)) / _X**3) ** 2


def sigma8(power: Callable[[Array], ArrayLike]) -> Array:
    """The rms in spheres of R = 8 Mpc/h, for a function from k in h/Mpc to P in (Mpc/h)^3.

    sigma8^2 = int dln k  k^3 P(k) W(k R)^2 / (2 pi^2), with W(x) = 3 (sin x - x cos x) / x^3
    (Peebles 1980). `power` is called once, on an array that spans 1e-4 to 100 h/Mpc.
    """
    return _rms(power(jnp.asarray(_K)))


@jax.jit
def _rms(power: Array) -> Array:
    return jnp.sqrt(jnp.sum(_WEIGHTS * power))
