"""The forward model of the matter: white noise, then the linear field, then gravity."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.cosmology import Cosmology, Growth, eisenstein_hu_power, growth
from urfield.errors import InputError
from urfield.fields.assignment import interpolate
from urfield.fields.fourier import Field, Modes, smooth, to_field, to_modes
from urfield.fields.grid import Grid
from urfield.fields.packing import ModePacking, Packed
from urfield.fields.subsets import look_up
from urfield.lss.bands import Bands
from urfield.lss.gravity import AbstractGravity, Evolved, LagrangianWeights
from urfield.lss.poisson import poisson_factor, transfer_correction
from urfield.lss.sight import (
    LightCone,
    Profile,
    RedshiftSpace,
    Sight,
    VectorField,
    axis_of,
    distance_stretch,
    line_of_sight,
)
from urfield.stats.parameters import Parameter, Values

# The cosmological parameters that can be sampled, and the least that each may be.
_LOWEST = {"Omega_m": 0.0, "h": 0.1, "n_s": 0.0, "sigma8": 0.0}
_WIDTH = 0.24
_SPECTRUM_NODES = 256
_SMALL_GRID = 100**3


class MatterModel(eqx.Module):
    """`delta_lin(k) = alpha sqrt(P(k) / V_cell) w(k)`, evolved by `gravity` to `redshift`.

    `power` is the linear spectrum at z = 0; by default, Eisenstein & Hu's. With a `cutoff` in
    h/Mpc, the model is band-limited: w has no modes beyond it, nor has the final density. Methods
    take w packed by `packing`. The model is at alpha = 1; `at` gives it at other parameters.

    With `light_cone`, each place is evolved to the time at which position zero sees it.
    `power_bands` are the edges, in h/Mpc, of bands whose power is free; or how many there are.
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
    transfer_ratio: Float[Array, " nodes"] | float
    """The transfer function of `power`, over Eisenstein & Hu's."""
    changes: dict[str, Array]
    """The cosmological parameters that differ from those of `cosmology`, which is the fiducial."""
    bands: Bands | None
    light_cone: LightCone | None
    f_NL: ArrayLike
    gaussian: bool = eqx.field(static=True)

    def __init__(
        self,
        grid: Grid,
        cosmology: Cosmology,
        gravity: AbstractGravity,
        redshift: float = 0.0,
        power: Callable[[Array], Array] | None = None,
        cutoff: float | None = None,
        light_cone: bool = False,
        power_bands: int | Sequence[float] | None = None,
    ) -> None:
        self.packing = ModePacking(grid, np.inf if cutoff is None else cutoff)
        k = self.packing.wavenumber()
        if k.size == 0:
            raise InputError(f"The box holds no mode below the cutoff, {cutoff:g} h/Mpc.")
        nodes = np.linspace(k.min() ** 0.5, 1.001 * k.max() ** 0.5, _SPECTRUM_NODES) ** 2
        self.nodes = jnp.asarray(nodes)
        self.node_of_mode = jnp.asarray(np.interp(k, nodes, np.arange(nodes.size)))
        self.transfer_ratio = transfer_correction(power, cosmology, nodes) if power else 1.0
        power = power or partial(eisenstein_hu_power, cosmology)
        self.growth = growth(cosmology, redshift)
        self.amplitude = self.growth.d1 * jnp.sqrt(power(jnp.asarray(k)) / grid.cell_volume)
        self.gravity, self.cosmology, self.changes = gravity, cosmology, {}
        self.redshift, self.cutoff, self.f_NL, self.gaussian = redshift, cutoff, 0.0, True
        self.bands = None if power_bands is None else Bands(k, power_bands)
        self.light_cone = LightCone.of(cosmology, grid, self.growth) if light_cone else None

    @property
    def grid(self) -> Grid:
        return self.packing.grid

    def parameters(self, chosen: Collection[str] = ()) -> dict[str, Parameter]:
        """`alpha`, any band powers, and `f_NL` and the cosmology's if they are among `chosen`."""
        declared = {"alpha": Parameter(1.0, typical=1.0, lowest=0.0, width=_WIDTH)}
        for name in (name for name in _LOWEST if name in chosen):
            value = float(getattr(self.cosmology, name))
            lowest = float(self.cosmology.Omega_b) if name == "Omega_m" else _LOWEST[name]
            declared[name] = Parameter(value, typical=value, lowest=lowest, width=_WIDTH)
        if "f_NL" in chosen:
            declared["f_NL"] = Parameter(0.0, typical=0.0, order=1)
        return declared | (self.bands.parameters() if self.bands else {})

    def at(self, values: Values) -> Self:
        """The model at any of its parameters that are in `values`.

        A change of cosmology multiplies the spectrum by the ratio of two Eisenstein & Hu fits.
        """
        changes = {name: values[name] for name in ("Omega_m", "h", "n_s") if name in values}
        amplitude, grown, cone = self.amplitude * self.scale(values), self.growth, self.light_cone
        if self.bands:
            amplitude *= self.bands.factor(values)
        if changes:
            changed = dataclasses.replace(self.cosmology, **changes)
            if "Omega_m" in changes:
                grown = growth(changed, self.redshift)
                cone = cone and LightCone.of(changed, self.grid, grown)
            new, old = (eisenstein_hu_power(c, self.nodes) for c in (changed, self.cosmology))
            amplitude *= self._at_modes(jnp.sqrt(new / old) * grown.d1 / self.growth.d1)
        model = copy.copy(self)
        vars(model).update(amplitude=amplitude, growth=grown, light_cone=cone, changes=changes)
        if "f_NL" in values:
            vars(model).update(f_NL=values["f_NL"], gaussian=False)
        return model

    def scale(self, values: Values) -> ArrayLike:
        """The factor on the linear field that `alpha` and `sigma8` make together."""
        sigma8 = self.cosmology.sigma8
        return values.get("alpha", 1.0) * (values.get("sigma8", sigma8) / sigma8)

    def _at_modes(self, at_nodes: Float[Array, " nodes"]) -> Packed:
        below = self.node_of_mode.astype(jnp.int32)
        value, slope = look_up(at_nodes, below), look_up(jnp.diff(at_nodes), below)
        return value + (self.node_of_mode - below) * slope

    @property
    def stretch(self) -> Profile | None:
        """True distances over fiducial ones, less one; None if they are the same."""
        if "Omega_m" not in self.changes:
            return None
        changed = dataclasses.replace(self.cosmology, **self.changes)
        return distance_stretch(changed, self.cosmology, self.grid)

    def sight(self, redshift_space: RedshiftSpace) -> Sight | None:
        return Sight(axis_of(redshift_space), self.light_cone) if redshift_space else None

    def poisson(self) -> Packed:
        """Each mode's linear overdensity for a unit primordial potential."""
        changed = dataclasses.replace(self.cosmology, **self.changes)
        today = poisson_factor(changed, self.nodes) * self.transfer_ratio
        return self._at_modes(today * self.growth.d1)

    def potential(self, white: Packed) -> Modes:
        """The modes of Phi_G, the Gaussian part of the potential in the matter era."""
        return self.packing.unpack(white * self.amplitude / self.poisson())

    def linear_modes(self, white: Packed) -> Modes:
        """With `f_NL`, they come from `Phi = Phi_G + f_NL (Phi_G^2 - <Phi_G^2>)`."""
        linear = white * self.amplitude
        if not self.gaussian:
            phi = to_field(self.potential(white), self.grid, self.grid.refined(1.5).shape)
            squared = self.packing.pack(to_modes(phi**2, self.grid.shape))
            linear += self.f_NL * self.poisson() * squared
        return self.packing.unpack(linear)

    def linear_overdensity(self, white: Packed) -> Field:
        """The initial overdensity, grown linearly to the model's redshift."""
        return to_field(self.linear_modes(white), self.grid)

    def grown_modes(self, white: Packed) -> Modes:
        """What gravity acts on: `linear_modes`, or on the light cone those grown to each time.

        Gravity depends on time almost only through the growth factor, so this evolves each place
        to its own time. The error in a wave's velocity is of order `a H / (c k)`.
        """
        if self.light_cone is None:
            return self.linear_modes(white)
        grown = self.light_cone.growth(line_of_sight(self.grid)[1]) * self.linear_overdensity(white)
        return self.packing.unpack(self.packing.from_field(grown))

    def density(self, white: Packed, redshift_space: RedshiftSpace = False) -> Field:
        """The final matter density in units of its mean."""
        return Universe(self, white).density(redshift_space)

    def carry(
        self,
        white: Packed,
        weights: LagrangianWeights = lambda _: (),
        order: int = 1,
        redshift_space: RedshiftSpace = False,
    ) -> list[Packed]:
        """Below the cutoff: the final overdensity, then each weight that the matter carries."""
        linear, sight = self.grown_modes(white), self.sight(redshift_space)
        modes = self.gravity.carry(linear, self.grid, self.growth, weights, order, sight)
        return [self.packing.pack(field) for field in modes]

    def flow(self, white: Packed, onto: Grid) -> tuple[Field, VectorField]:
        """The density and the peculiar velocity in km/s, on the finer grid `onto`."""
        density, velocity = self.gravity.flow(self.grown_modes(white), self.grid, self.growth, onto)
        if self.light_cone is None:
            return density, velocity
        speed = self.light_cone.speed(line_of_sight(onto)[1])
        return density, [speed * component for component in velocity]

    def smoothed(
        self, white: Packed, radius: float | None, positions: Float[Array, "n 3"]
    ) -> tuple[Float[Array, " n"], Float[Array, "n 3"]]:
        """The overdensity, and the peculiar velocity in km/s, at `positions` (Mpc/h).

        Both are averaged by volume over a Gaussian of standard deviation `radius`. The flow is
        followed on a grid twice as fine as the model's, whose own blur, `finest_radius`, counts
        toward the radius and is all the smoothing if that is None. Within its cells the average is
        by mass. If they exceed half the radius, a small grid is refined three times instead.
        """
        coarse = 0 < (radius or 0) < self.grid.cell.max() and self.grid.size <= _SMALL_GRID
        times = 3 if coarse else 2
        fine, blur = self.grid.refined(times), self.finest_radius * 2 / times
        density, velocity = self.flow(white, fine)
        rest = max((radius or 0.0) ** 2 - blur**2, 0.0) ** 0.5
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
    """One draw of the white noise. Its density is computed once, however many tracers look.

    `relative_amplitude` is the part of `matter`'s that is sampled, which scales some priors.
    """

    def __init__(
        self, matter: MatterModel, white: Packed, relative_amplitude: ArrayLike = 1.0
    ) -> None:
        self.matter, self.white, self.relative_amplitude = matter, white, relative_amplitude
        self._densities: dict[RedshiftSpace, Field] = {}
        self._overdensities: dict[RedshiftSpace, Packed] = {}

    @cached_property
    def evolved(self) -> Evolved:
        """The matter of a model without a cutoff."""
        matter = self.matter
        return matter.gravity.evolve(matter.grown_modes(self.white), matter.grid, matter.growth)

    @cached_property
    def potential(self) -> Field:
        """See `MatterModel.potential`."""
        return to_field(self.matter.potential(self.white), self.matter.grid)

    def carry(
        self,
        weights: LagrangianWeights = lambda _: (),
        order: int = 1,
        redshift_space: RedshiftSpace = False,
    ) -> list[Packed]:
        """See `MatterModel.carry`."""
        carried = self.matter.carry(self.white, weights, order, redshift_space)
        self._overdensities[redshift_space] = carried[0]
        return carried

    @property
    def overdensity(self) -> Packed:
        """The final overdensity of a band-limited model."""
        return self.seen_overdensity(False)

    def seen_overdensity(self, redshift_space: RedshiftSpace) -> Packed:
        """The same, in real or in redshift space."""
        if redshift_space not in self._overdensities:
            self.carry(redshift_space=redshift_space)
        return self._overdensities[redshift_space]

    def density(self, redshift_space: RedshiftSpace = False) -> Field:
        """See `MatterModel.density`."""
        if self.matter.cutoff is not None:
            return 1 + self.matter.packing.field(self.seen_overdensity(redshift_space))
        if (sight := self.matter.sight(redshift_space)) is None:
            return self.evolved.density
        if redshift_space not in self._densities:
            self._densities[redshift_space] = self.evolved.in_redshift_space(sight, None)
        return self._densities[redshift_space]
