"""The forward model of the matter: white noise, then the linear field, then gravity."""

import dataclasses
from collections.abc import Callable, Collection
from functools import partial
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.cosmology import Cosmology, Growth, eisenstein_hu_power, growth
from urfield.errors import InputError
from urfield.fields.assignment import interpolate
from urfield.fields.fourier import Field, Modes, smooth, to_field
from urfield.fields.grid import Grid
from urfield.fields.packing import ModePacking, Packed
from urfield.lss.gravity import AbstractGravity, LagrangianWeights
from urfield.stats.parameters import Parameter, Values

# The cosmological parameters that can be sampled, and the least that each may be.
_LOWEST = {"Omega_m": 0.0, "h": 0.1, "n_s": 0.0, "sigma8": 0.0}
_WALL = 0.06
_SPECTRUM_NODES = 256


class MatterModel(eqx.Module):
    """`delta_lin(k) = alpha sqrt(P(k) / V_cell) w(k)`, evolved by `gravity` to `redshift`.

    `power` is the linear spectrum at z = 0; by default, Eisenstein & Hu's. With a `cutoff` in
    h/Mpc, the model is band-limited: w has no modes beyond it, nor has the final density. Methods
    take w packed by `packing`. The model is at alpha = 1; `at` gives it at other parameters.
    """

    packing: ModePacking
    amplitude: Packed
    growth: Growth
    gravity: AbstractGravity
    cosmology: Cosmology
    redshift: float = eqx.field(static=True)
    cutoff: float | None = eqx.field(static=True)
    nodes: Float[Array, " nodes"]
    """Wavenumbers at which a change of the spectrum is worked out."""
    node_of_mode: Float[Array, " dimension"]
    """Each mode's place among them."""

    def __init__(
        self,
        grid: Grid,
        cosmology: Cosmology,
        gravity: AbstractGravity,
        redshift: float = 0.0,
        power: Callable[[Array], Array] | None = None,
        cutoff: float | None = None,
    ) -> None:
        power = power or partial(eisenstein_hu_power, cosmology)
        self.packing = ModePacking(grid, np.inf if cutoff is None else cutoff)
        k = self.packing.wavenumber()
        if k.size == 0:
            raise InputError(f"The box holds no mode below the cutoff, {cutoff:g} h/Mpc.")
        self.growth = growth(cosmology, redshift)
        self.amplitude = self.growth.d1 * jnp.sqrt(power(jnp.asarray(k)) / grid.cell_volume)
        self.gravity, self.cosmology = gravity, cosmology
        self.redshift, self.cutoff = redshift, cutoff
        nodes = np.linspace(k.min() ** 0.5, 1.001 * k.max() ** 0.5, _SPECTRUM_NODES) ** 2
        self.nodes = jnp.asarray(nodes)
        self.node_of_mode = jnp.asarray(np.interp(k, nodes, np.arange(nodes.size)))

    @property
    def grid(self) -> Grid:
        return self.packing.grid

    def parameters(self, chosen: Collection[str] = ()) -> dict[str, Parameter]:
        """`alpha`, and those cosmological parameters whose names are among `chosen`."""
        declared = {"alpha": Parameter(1.0, typical=1.0, lowest=0.0, wall=_WALL)}
        for name in (name for name in _LOWEST if name in chosen):
            value = float(getattr(self.cosmology, name))
            lowest = float(self.cosmology.Omega_b) if name == "Omega_m" else _LOWEST[name]
            declared[name] = Parameter(value, typical=value, lowest=lowest, wall=_WALL)
        return declared

    def at(self, values: Values) -> Self:
        """The model at `alpha`, and at any of `Omega_m`, `h`, `n_s` and `sigma8` in `values`.

        A change of cosmology multiplies the spectrum by the ratio of two Eisenstein & Hu fits.
        """
        amplitude, grown = self.amplitude * self.scale(values), self.growth
        if changes := {name: values[name] for name in ("Omega_m", "h", "n_s") if name in values}:
            changed = dataclasses.replace(self.cosmology, **changes)
            if "Omega_m" in changes:
                grown = growth(changed, self.redshift)
            new, old = (eisenstein_hu_power(c, self.nodes) for c in (changed, self.cosmology))
            ratio = jnp.sqrt(new / old) * grown.d1 / self.growth.d1
            below = self.node_of_mode.astype(jnp.int32)
            amplitude *= ratio[below] + (self.node_of_mode - below) * jnp.diff(ratio)[below]
        return eqx.tree_at(lambda model: (model.amplitude, model.growth), self, (amplitude, grown))

    def scale(self, values: Values) -> ArrayLike:
        """The factor on the linear field that `alpha` and `sigma8` make together."""
        sigma8 = self.cosmology.sigma8
        return values.get("alpha", 1.0) * (values.get("sigma8", sigma8) / sigma8)

    def linear_modes(self, white: Packed) -> Modes:
        return self.packing.unpack(white * self.amplitude)

    def linear_overdensity(self, white: Packed) -> Field:
        """The initial overdensity, grown linearly to the model's redshift."""
        return to_field(self.linear_modes(white), self.grid)

    def density(self, white: Packed, redshift_space: bool = False) -> Field:
        """The final matter density in units of its mean."""
        if self.cutoff is not None:
            return 1 + self.packing.field(self.carry(white)[0])
        evolve = self.gravity.redshift_space_density if redshift_space else self.gravity.density
        return evolve(self.linear_modes(white), self.grid, self.growth)

    def carry(
        self, white: Packed, weights: LagrangianWeights = lambda _: (), order: int = 1
    ) -> list[Packed]:
        """Below the cutoff: the final overdensity, then each weight that the matter carries."""
        modes = self.gravity.carry(self.linear_modes(white), self.grid, self.growth, weights, order)
        return [self.packing.pack(field) for field in modes]

    def smoothed(
        self, white: Packed, radius: float | None, positions: Float[Array, "n 3"]
    ) -> tuple[Float[Array, " n"], Float[Array, "n 3"]]:
        """The overdensity, and the peculiar velocity in km/s, at `positions` (Mpc/h).

        Both are averaged by volume over a Gaussian of standard deviation `radius`. The flow is
        followed on a grid twice as fine as the model's, whose own blur, `finest_radius`, counts
        toward the radius and is all the smoothing if that is None.
        """
        fine = self.grid.refined(2)
        density, velocity = self.gravity.flow(
            self.linear_modes(white), self.grid, self.growth, fine
        )
        rest = max((radius or 0.0) ** 2 - self.finest_radius**2, 0.0) ** 0.5
        delta, *components = (
            interpolate(smooth(field, fine, rest), fine, positions)
            for field in (density - 1, *velocity)
        )
        return delta, jnp.stack(components, axis=1)

    @property
    def finest_radius(self) -> float:
        """The least smoothing that `smoothed` can give, in Mpc/h."""
        # Linear interpolation adds a variance of 1/6 of a cell squared.
        return float(self.grid.cell.mean()) / 2 * (self.gravity.kernel_variance + 1 / 6) ** 0.5


class Universe:
    """One draw of the white noise. Its density is computed once, however many tracers look."""

    def __init__(self, matter: MatterModel, white: Packed) -> None:
        self.matter, self.white = matter, white
        self._densities: dict[bool, Field] = {}
        self._overdensity: Packed | None = None

    def carry(self, weights: LagrangianWeights = lambda _: (), order: int = 1) -> list[Packed]:
        """See `MatterModel.carry`."""
        carried = self.matter.carry(self.white, weights, order)
        self._overdensity = carried[0]
        return carried

    @property
    def overdensity(self) -> Packed:
        """The final overdensity of a band-limited model."""
        return self.carry()[0] if self._overdensity is None else self._overdensity

    def density(self, redshift_space: bool = False) -> Field:
        """See `MatterModel.density`."""
        if self.matter.cutoff is not None:
            return 1 + self.matter.packing.field(self.overdensity)
        if redshift_space not in self._densities:
            self._densities[redshift_space] = self.matter.density(self.white, redshift_space)
        return self._densities[redshift_space]
