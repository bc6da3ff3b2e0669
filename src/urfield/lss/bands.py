"""A linear spectrum that is free in bands of |k| (Jasche & Wandelt 2013)."""

from collections.abc import Sequence
from dataclasses import replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from urfield.errors import InputError
from urfield.fields.packing import Packed
from urfield.fields.subsets import look_up
from urfield.stats.parameters import Parameter, Values
from urfield.stats.priors import LogUniform

_MOST_BANDS = 64
_FIRST_BAND_MODES = 18


class Bands(eqx.Module):
    """`power_1`, `power_2`, ... multiply the spectrum between `edges`. Other modes keep theirs.

    Given a number of bands, they cover every mode. The first holds the longest 18 or so, and the
    others are even in log k.
    """

    edges: tuple[float, ...] = eqx.field(static=True)
    band_of_mode: Int[Array, " dimension"]
    """From one; zero or one past the last for a mode in no band."""
    shares: tuple[float, ...] = eqx.field(static=True)
    """Of all the modes."""
    cover_every_mode: bool = eqx.field(static=True)

    def __init__(self, k: np.ndarray, edges: int | Sequence[float]) -> None:
        count = edges if isinstance(edges, int) else len(edges) - 1
        if not 1 <= count <= _MOST_BANDS:
            raise InputError(f"`power_bands` must make 1 to {_MOST_BANDS} bands, not {count}.")
        if isinstance(edges, int):
            first = 1.001 * np.sort(k)[:_FIRST_BAND_MODES][-1]
            edges = [0.999 * k.min(), *np.geomspace(1.001 * k.max(), first, count)[::-1]]
        if np.any(np.diff(edges) <= 0):
            raise InputError("The edges of `power_bands` must rise. They are in h/Mpc.")
        band = np.digitize(k, edges)
        sizes = np.bincount(band, minlength=count + 2)[1:-1]
        if not sizes.all():
            low, high = edges[int(sizes.argmin()) :][:2]
            raise InputError(
                f"The band from {low:.3g} to {high:.3g} h/Mpc holds no mode; the model's run from "
                f"{k.min():.3g} to {k.max():.3g}. Give fewer or wider `power_bands`."
            )
        self.edges, self.band_of_mode = tuple(map(float, edges)), jnp.asarray(band, jnp.int32)
        self.shares = tuple((sizes / k.size).tolist())
        self.cover_every_mode = bool(sizes.sum() == k.size)

    def parameters(self) -> dict[str, Parameter]:
        free = Parameter(LogUniform(0.01, 100), typical=1.0, lowest=0.0, logarithmic=True)
        numbered = enumerate(self.shares, 1)
        return {f"power_{number}": replace(free, share=share / 2) for number, share in numbered}

    def factor(self, values: Values) -> Packed:
        """On each mode's amplitude."""
        powers = jnp.array([1.0, *(values.get(name, 1.0) for name in self.parameters()), 1.0])
        return look_up(jnp.sqrt(powers), self.band_of_mode)
