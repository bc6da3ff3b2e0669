"""A linear spectrum given as a table, and the checks that it is the one that was meant."""

import math
from types import ModuleType

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from urfield.cosmology import variance
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.precompute import precomputed
from urfield.errors import InputError

# All but a few per cent of sigma8^2 comes from these wavenumbers, in h/Mpc.
_SIGMA8_RANGE = (0.01, 0.5)
# Passes a sigma8 quoted to two digits, and catches a spectrum at z = 0.03.
_SIGMA8_TOLERANCE = 0.01
# Boltzmann codes print as few as five digits of k.
_RANGE_TOLERANCE = 1e-4


class PowerTable(eqx.Module):
    """P(k) at z = 0 in (Mpc/h)^3, tabulated at rising k in h/Mpc. Call it on k of any shape.

    Interpolation is linear in ln k and ln P, and P(0) = 0. Beyond either end the table goes on as
    a power law, so that modes a model discards stay finite: call `require_range` for those that
    it keeps.
    """

    k: NDArray[np.float64] | Array
    power: NDArray[np.float64] | Array

    def __init__(self, k: ArrayLike, power: ArrayLike) -> None:
        self.k, self.power = (
            column if isinstance(column, Tracer) else np.array(column, float)  # type: ignore[assignment]
            for column in (k, power)
        )
        if self.k.ndim != 1 or self.k.shape != self.power.shape or self.k.size < 2:
            raise InputError(
                f"A P(k) table needs two or more rows, each with one k and one P, "
                f"but k has shape {self.k.shape} and P has shape {self.power.shape}."
            )
        if isinstance(self.k, np.ndarray) and isinstance(self.power, np.ndarray):
            _check_rows(self.k, self.power)

    def __call__(self, k: ArrayLike) -> Array:
        return _interpolate(*_segments(self), jnp.asarray(k, float))

    def require_range(self, k_min: float, k_max: float, purpose: str = "the model") -> None:
        """Raise `InputError` unless the table covers k_min to k_max, in h/Mpc."""
        first, last = float(self.k[0]), float(self.k[-1])
        if not first * (1 - _RANGE_TOLERANCE) <= k_min <= k_max <= last * (1 + _RANGE_TOLERANCE):
            raise InputError(
                f"The P(k) table covers k = {first:.5g} to {last:.5g} h/Mpc, but {purpose} needs "
                f"{k_min:.5g} to {k_max:.5g} h/Mpc. Compute the table over a wider range."
            )

    @property
    def sigma8(self) -> float:
        """The table's rms in spheres of 8 Mpc/h. It must cover 0.01 to 0.5 h/Mpc."""
        self.require_range(*_SIGMA8_RANGE, purpose="measuring its sigma8")
        return float(variance.sigma8(self))


def power_table_from_columns(columns: ArrayLike, cosmology: Cosmology) -> PowerTable:
    """The table in the first two columns, k and P, of an array of shape (rows, columns).

    Raises `InputError` if its sigma8 is more than 1% from the cosmology's. Nothing is rescaled.
    """
    columns = np.asarray(columns, float)
    if columns.ndim != 2 or columns.shape[1] < 2:
        raise InputError(
            f"A P(k) table needs rows of two columns, k in h/Mpc and P in (Mpc/h)^3, "
            f"but this one has shape {columns.shape}."
        )
    table = PowerTable(columns[:, 0], columns[:, 1])
    if not math.isclose(table.sigma8, float(cosmology.sigma8), rel_tol=_SIGMA8_TOLERANCE):
        h = cosmology.h
        converted = float(variance.sigma8(PowerTable(table.k / h, table.power * h**3)))
        raise InputError(
            f"The P(k) table has sigma8 = {table.sigma8:.4g}, but the cosmology has "
            f"sigma8 = {cosmology.sigma8:.4g}. The likely causes:\n"
            f"- It is at the wrong redshift. It must be the linear spectrum at z = 0.\n"
            f"- It is in 1/Mpc and Mpc^3. Divide k by h and multiply P by h^3, which would give "
            f"sigma8 = {converted:.4g}.\n"
            f"- It is a transfer table, or its first two columns (of {columns.shape[1]}) are not "
            f"k and P.\n"
            f"- The table is right. Then set sigma8 to {table.sigma8:.4g} in the cosmology."
        )
    return table


@precomputed
def _segments(table: PowerTable, xp: ModuleType) -> tuple[Array, Array, Array]:
    """ln k and ln P for n rows, and the n + 1 slopes before, between and after them."""
    x, y = xp.log(table.k), xp.log(table.power)
    # The end slopes span an octave, since the last two rows may sit on a wiggle or be noisy.
    ends = np.array([0, -1])
    inner = xp.clip(x[ends] + math.log(2) * xp.asarray([1, -1]), x[0], x[-1])
    outer = (xp.interp(inner, x, y) - y[ends]) / (inner - x[ends])
    return x, y, xp.concatenate([outer[:1], xp.diff(y) / xp.diff(x), outer[1:]])


@jax.jit
def _interpolate(x: Array, y: Array, slopes: Array, k: Array) -> Array:
    log_k = jnp.log(jnp.where(k == 0, 1, k))
    segment = jnp.searchsorted(x, log_k)
    row = jnp.maximum(segment - 1, 0)
    return jnp.where(k == 0, 0, jnp.exp(y[row] + slopes[segment] * (log_k - x[row])))


def _check_rows(k: NDArray[np.float64], power: NDArray[np.float64]) -> None:
    valid = np.isfinite(k) & np.isfinite(power) & (k > 0) & (power > 0)
    usable = valid[:-1] & valid[1:] & (k[1:] > k[:-1])
    if usable.all():
        return
    if valid.all():
        row = np.argmin(usable) + 1
        fault = f"k = {k[row]:.5g} after {k[row - 1]:.5g}. Sort the rows by rising k, each k once"
    else:
        row = np.argmin(valid)
        fault = (
            f"k = {k[row]:.5g} and P = {power[row]:.5g}. Both must be finite and positive: "
            f"remove such rows or compute the table again"
        )
    starts, stops = np.flatnonzero(np.diff(usable, prepend=False, append=False)).reshape(-1, 2).T
    if starts.size:
        longest = np.argmax(stops - starts)
        extent = (
            f"The usable range is k = {k[starts[longest]]:.5g} to {k[stops[longest]]:.5g} h/Mpc"
        )
    else:
        extent = "No range is usable"
    raise InputError(
        f"Data row {row + 1} of the P(k) table has {fault}. {extent}; the table needs at least "
        f"{_SIGMA8_RANGE[0]:g} to {_SIGMA8_RANGE[1]:g} h/Mpc, and every k of the model."
    )
