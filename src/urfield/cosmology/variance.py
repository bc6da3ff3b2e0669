"""The rms of the linear density field in spheres."""

from collections.abc import Callable
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from urfield.cosmology.precompute import precomputed

_RADIUS = 8.0  # Mpc/h
_LOG_K, _LOG_STEP = np.linspace(np.log(1e-4), np.log(1e2), 2048, retstep=True)
WAVENUMBERS = np.exp(_LOG_K)
# In NumPy's float64, because the window cancels to nothing in float32 at small k R.
_X = WAVENUMBERS * _RADIUS
_WINDOW = 3 * (np.sin(_X) - _X * np.cos(_X)) / _X**3
_WEIGHTS = _LOG_STEP * WAVENUMBERS**3 * _WINDOW**2 / (2 * np.pi**2)


def sigma8(power: Callable[[Array], ArrayLike]) -> Array:
    """The rms in spheres of R = 8 Mpc/h, for a function from k in h/Mpc to P in (Mpc/h)^3.

    sigma8^2 = int dln k  k^3 P(k) W(k R)^2 / (2 pi^2), with W(x) = 3 (sin x - x cos x) / x^3
    (Peebles 1980). `power` is called once, on an array that spans 1e-4 to 100 h/Mpc.
    """
    return jnp.asarray(rms_in_spheres(power(jnp.asarray(WAVENUMBERS, float))))


@precomputed
def rms_in_spheres(power: Array, xp: ModuleType) -> Array:
    """sigma8 from the power at `WAVENUMBERS`."""
    # Without the cast, JAX can reuse a float32 copy of the weights in a float64 trace.
    return xp.sqrt(xp.sum(power * xp.asarray(_WEIGHTS, float)))
