"""A metric for the white noise that follows the data's strength by scale and by place."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from urfield.fields.fourier import Field, roll
from urfield.fields.packing import ModePacking, Packed
from urfield.fields.wavelets import Wavelets
from urfield.lss.currents import QuadraticCurrents
from urfield.lss.eft import FieldTracer
from urfield.lss.gravity import Linear
from urfield.lss.posterior import Posterior
from urfield.stats.metric import AbstractFieldMetric, UnitMetric

# The stiffest bands are the longest waves. They are few, so they add little to the energy error,
# and they are slow, since they must carry the short waves along. So each band is sped up by this
# power of its mean curvature. Much more, and those few waves would limit the step size.
_HURRY = 0.2
_LONG_MODES = 256


class WaveletMetric(AbstractFieldMetric):
    """Each wavelet moves at a speed of `1 / sqrt(curvature)`.

    The curvature is the local variance of the gradient in that band, relative to the prior's. It
    is one where nothing is observed, and thousands for long waves where galaxies are dense.
    """

    wavelets: Wavelets
    speeds: list[Field]
    longest: Int[Array, " long"] | None
    couplings: QuadraticCurrents | None
    least: float = eqx.field(static=True)
    """The least curvature there can be: the prior's, unless the coordinates rescale the field."""

    def __init__(
        self,
        packing: ModePacking,
        even_noise: bool = False,
        couplings: QuadraticCurrents | None = None,
    ) -> None:
        self.couplings = couplings
        k, self.longest, lowest = packing.wavenumber(), None, 0.0
        if not even_noise and k.size >= 8:
            longest = np.argsort(k, kind="stable")[: min(_LONG_MODES, k.size // 8)]
            self.longest, lowest = jnp.asarray(np.sort(longest), jnp.int32), float(k[longest[-1]])
        self.wavelets, self.least = Wavelets(packing, lowest), 0.25 if even_noise else 1.0
        self.speeds = [jnp.ones(()) for _ in self.wavelets.grids]

    @property
    def long_modes(self) -> Int[Array, " long"] | None:
        return self.longest

    @property
    def source(self) -> QuadraticCurrents | None:
        return self.couplings

    def velocity(self, momentum: list[Field]) -> Packed:
        return self.wavelets.combine([s * u for s, u in zip(self.speeds, momentum, strict=True)])

    def force(self, gradient: Packed) -> list[Field]:
        return [s * g for s, g in zip(self.speeds, self.wavelets.split(gradient), strict=True)]

    def measure(self, gradient: Packed) -> list[Field]:
        bands = zip(self.wavelets.split(gradient), self.wavelets.variances, strict=True)
        return [_local_mean(band**2) / variance for band, variance in bands]

    def adapted(self, measured: list[Field]) -> WaveletMetric:
        curvatures = (jnp.maximum(band, self.least) for band in measured)
        speeds = [band**-0.5 * jnp.mean(band) ** _HURRY for band in curvatures]
        return eqx.tree_at(lambda metric: metric.speeds, self, speeds)

    def slowness(self) -> Array:
        return 1 / jnp.min(jnp.stack([jnp.mean(speed) for speed in self.speeds]))


def field_metric(posterior: Posterior) -> AbstractFieldMetric:
    """The metric that suits a posterior."""
    if posterior.white_noise is not None:
        return UnitMetric()
    matter, even_noise = posterior.matter, posterior.has_linear_response
    orders = (t.bias.order for t in posterior.tracers.values() if isinstance(t, FieldTracer))
    coupled = even_noise and (not isinstance(matter.gravity, Linear) or max(orders, default=1) > 1)
    couplings = QuadraticCurrents(matter.packing, matter.amplitude) if coupled else None
    return WaveletMetric(matter.packing, even_noise, couplings)


def _local_mean(field: Field) -> Field:
    for axis in range(3):
        field = (roll(field, 1, axis) + field + roll(field, -1, axis)) / 3
    return field
