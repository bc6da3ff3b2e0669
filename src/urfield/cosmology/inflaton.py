"""The homogeneous inflaton: its slow roll, and its exact path. Time is N = ln a."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import solve_ivp
from scipy.optimize import bisect

from urfield.cosmology.potentials import Potential
from urfield.errors import InputError

# |V' / V| where epsilon_V = 1, and |dphi / dN| where epsilon_H = 1.
_ENDING = math.sqrt(2)
_TOLERANCES = {"method": "DOP853", "rtol": 1e-10, "atol": 1e-30, "dense_output": True}
_PATH_STEP = 0.004
_LONGEST = 1000.0
# Room for the longest mode to start deep inside the horizon, after the field has settled.
_EXTRA_EFOLDS = 28.0


class SlowRoll(NamedTuple):
    """The first-order predictions, with inflation ending at epsilon = 1."""

    phi: float
    epsilon: float
    """(V' / V)^2 / 2."""
    eta: float
    """V'' / V."""
    n_s: float
    n_t: float
    r: float


class Trajectory(NamedTuple):
    """The exact solution at rising N, which is zero at the end of inflation."""

    efolds: NDArray[np.float64]
    phi: NDArray[np.float64]
    velocity: NDArray[np.float64]
    """dphi / dN."""
    acceleration: NDArray[np.float64]
    hubble: NDArray[np.float64]
    """H in reduced Planck units."""

    @property
    def epsilon(self) -> NDArray[np.float64]:
        """epsilon_H = -dln H / dN."""
        return self.velocity**2 / 2


class _Shape:
    """V, V' / V and V'' / V in float64, at a field value or an array of them."""

    def __init__(self, potential: Potential) -> None:
        def derivatives(phi: Array) -> Array:
            value, slope = jax.value_and_grad(potential.function)(phi)
            curvature = jax.grad(jax.grad(potential.function))(phi)
            return jnp.stack([value, slope / value, curvature / value], axis=-1)

        self._compiled = jax.jit(jnp.vectorize(derivatives, signature="()->(3)"))

    def __call__(self, phi: ArrayLike) -> NDArray[np.float64]:
        with jax.enable_x64(True):
            return np.asarray(self._compiled(np.asarray(phi, float))).T


def roll(potential: Potential, efolds: float) -> tuple[SlowRoll, Trajectory]:
    """Slow roll at `efolds` before the end, and the exact path from well before that.

    phi'' + (3 - epsilon) (phi' + V' / V) = 0 and H^2 = V / (3 - epsilon), with ' = d/dN.
    """
    shape = _Shape(potential)
    end = _slow_roll_end(shape, potential)
    climb = solve_ivp(
        lambda _, phi: [shape(phi[0])[1]], (0, efolds + _EXTRA_EFOLDS), [end], **_TOLERANCES
    )
    first = climb.y[0, -1]
    value, slope, _ = shape(first)
    if not (climb.success and value > 0 and 0 < abs(slope) < _ENDING):
        raise InputError(
            f"The potential does not inflate for {efolds:g} e-folds and the {_EXTRA_EFOLDS:g} "
            f"before them, which the longest waves need: it stops near phi = {first:.4g}."
        )
    phi = climb.sol(efolds)[0]
    _, slope, eta = shape(phi).tolist()
    epsilon = slope**2 / 2
    slow = SlowRoll(float(phi), epsilon, eta, 1 - 6 * epsilon + 2 * eta, -2 * epsilon, 16 * epsilon)
    return slow, _exact_path(shape, first, potential.end)


def _slow_roll_end(shape: _Shape, potential: Potential) -> float:
    start = potential.start
    try:
        value, slope, _ = shape(start)
    except TypeError as error:
        raise InputError(
            "The potential must take one number and return one, using `jax.numpy` in place of "
            f"`numpy` or `math`, and `jnp.where` in place of `if` ({str(error).splitlines()[0]})."
        ) from error
    if not (value > 0 and 0 < abs(slope) < _ENDING):
        raise InputError(
            f"The potential does not inflate at start = {start:g}, where V = {value:.3g} and "
            f"V'/V = {slope:.3g}. Choose a start with V > 0 and 0 < |V'/V| < 1.41."
        )
    uphill = math.copysign(1, slope)
    if potential.end is not None and not uphill * (start - potential.end) > 0:
        raise InputError(
            f"The field rolls away from end = {potential.end:g}. Put `end` downhill from `start`."
        )

    def rolling(phi: ArrayLike) -> NDArray[np.bool_]:
        value, slope, _ = shape(phi)
        return (value > 0) & (uphill * slope > 0) & (uphill * slope < _ENDING)

    reach = 1e3 if potential.end is None else abs(start - potential.end)
    path = start - uphill * reach * np.geomspace(1e-9, 1, 30_000)
    stopped = path[~rolling(path)]
    if stopped.size:
        end: Any = bisect(lambda phi: rolling(phi) - 0.5, start, stopped[0], xtol=1e-15)
        if abs(shape(end)[1]) > _ENDING / 2:
            return end
    elif potential.end is not None:
        return potential.end
    where = f"comes to rest near phi = {stopped[0]:.4g}" if stopped.size else "rolls on for ever"
    raise InputError(
        f"Inflation never ends: the field {where}. Make V vanish at its minimum, or give the "
        "field value `end` at which something else stops inflation."
    )


def _exact_path(shape: _Shape, first: float, end: float | None) -> Trajectory:
    def rates(_: float, state: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        phi, velocity = state
        return [velocity, -(3 - velocity**2 / 2) * (velocity + shape(phi)[1])]

    def inflating(_: float, state: NDArray[np.float64]) -> float:
        remaining = math.inf if end is None else (state[0] - end) / (first - end)
        return min(_ENDING - abs(state[1]), remaining)

    inflating.terminal = True  # pyright: ignore[reportFunctionMemberAccess]
    solution = solve_ivp(
        rates, (0, _LONGEST), [first, -shape(first)[1]], events=inflating, **_TOLERANCES
    )
    if solution.status != 1:
        raise InputError(
            f"Inflation does not end: after {solution.t[-1]:.0f} e-folds the field is at "
            f"phi = {solution.y[0, -1]:.4g}. Check that the potential is smooth and steepens."
        )
    total = solution.t[-1]
    efolds = np.linspace(0, total, math.ceil(total / _PATH_STEP))
    phi, velocity = state = solution.sol(efolds)
    hubble = np.sqrt(shape(phi)[0] / (3 - velocity**2 / 2))
    return Trajectory(efolds - total, phi, velocity, rates(0, state)[1], hubble)
