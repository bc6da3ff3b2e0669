"""Named parameters, each fixed or given a prior, and the vector of the free ones."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from urfield.errors import InputError, suggestion
from urfield.stats.level import Level
from urfield.stats.priors import AbstractPrior, Normal

Values = Mapping[str, Array]
_WIDTH = 0.24


@dataclass(frozen=True)
class Parameter:
    """What a model says about one of its parameters."""

    default: AbstractPrior | float
    """Its prior, or the value that it is held at, unless the user gives another."""
    typical: float
    """Chains start near this value."""
    lowest: float = -math.inf
    """Priors are cut off below this, and values refused."""
    reaches_lowest: bool = False
    """Whether it may be held at `lowest` itself."""
    unit: str = ""
    order: int = 0
    """The data fix this parameter times this power of the field's amplitude."""
    share: float = 0.0
    """For one that scales part of the field: the power of it that counts in that amplitude."""
    logarithmic: bool = False
    """Whether the field's posterior mean is more nearly linear in its logarithm."""
    knee: float = 0.0
    """That logarithm is of the value plus this, and so is a `Level`'s."""
    width: float = 0.0
    """If not zero, it is sampled between walls, in this share of its typical value."""


class ParameterSpace(eqx.Module):
    """Maps a vector to the named values of all parameters, free and fixed.

    If the free parameter `amplitude` scales the field, the vector holds each of the others times
    the power of it that the data fix. That straightens their degeneracies, and keeps the priors.
    A prior that is `scaled` is on the parameter times that power of `relative_amplitude`.
    """

    names: tuple[str, ...] = eqx.field(static=True)
    """The free parameters, in the vector's order."""
    units: tuple[str, ...] = eqx.field(static=True)
    priors: tuple[AbstractPrior, ...]
    charts: tuple[AbstractPrior | Level, ...]
    """Each one's coordinate, which is unbounded unless it is a `Level`."""
    typical: Float[Array, " free"]
    knees: Float[Array, " free"]
    fixed: dict[str, Array]
    amplitude: int | None = eqx.field(static=True)
    orders: tuple[int, ...] = eqx.field(static=True)
    shares: tuple[float, ...] = eqx.field(static=True)
    logarithmic: tuple[bool, ...] = eqx.field(static=True)

    def __init__(
        self,
        declared: Mapping[str, Parameter],
        chosen: Mapping[str, AbstractPrior | float],
        amplitude: str | None = None,
    ) -> None:
        for name in chosen:
            if name not in declared:
                raise InputError(
                    f"The model has no parameter '{name}'. {suggestion(name, declared)}"
                )
        settings = {
            name: _within_support(name, chosen.get(name, parameter.default), parameter)
            for name, parameter in declared.items()
        }
        free = {name: s for name, s in settings.items() if isinstance(s, AbstractPrior)}
        self.names = tuple(free)
        self.units = tuple(declared[name].unit for name in free)
        self.priors = tuple(free.values())
        self.charts = tuple(
            _chart(prior, declared[name], bool(amplitude)) for name, prior in free.items()
        )
        self.typical = jnp.array([declared[name].typical for name in free], float)
        self.knees = jnp.array([declared[name].knee for name in free], float)
        self.amplitude = self.names.index(amplitude) if amplitude else None
        self.orders = tuple(declared[name].order for name in free)
        self.shares = tuple(1.0 if name == amplitude else declared[name].share for name in free)
        self.logarithmic = tuple(declared[name].logarithmic for name in free)
        self.fixed = {
            name: jnp.asarray(float(s))
            for name, s in settings.items()
            if not isinstance(s, AbstractPrior)
        }

    def values(self, vector: Float[Array, " free"]) -> dict[str, Array]:
        """Every parameter by name."""
        free = zip(self.names, self.charts, self._unscaled(vector)[0], strict=True)
        values = {name: chart.constrain(x) for name, chart, x in free}
        for name, prior, order in zip(self.names, self.priors, self.orders, strict=True):
            if prior.scaled:
                values[name] /= self.relative_amplitude(values) ** order
        return self.fixed | values

    def relative_amplitude(self, values: Values) -> ArrayLike:
        """The sampled part of the field's amplitude, over its typical value."""
        rows = zip(self.names, self.typical, self.shares, strict=True)
        return math.prod((values[name] / usual) ** share for name, usual, share in rows if share)

    def natural(self, vector: Float[Array, " free"]) -> Float[Array, " free"]:
        """Each value times the power of the amplitude that the data fix, or its logarithm."""
        values = (chart.constrain(x) for chart, x in zip(self.charts, vector, strict=True))
        rows = zip(values, self.knees, self.logarithmic, strict=True)
        return jnp.array([jnp.log(v + knee) if log else v for v, knee, log in rows], vector.dtype)

    def margins(self, vector: Float[Array, " free"]) -> Float[Array, " walls"]:
        """The distance to each wall of a `Level`, which is negative beyond it."""
        levels = zip(self.charts, self._unscaled(vector)[0], strict=True)
        each = [m for chart, x in levels if isinstance(chart, Level) for m in chart.margins(x)]
        # An amplitude beyond its own wall may leave the others undefined.
        return jnp.nan_to_num(jnp.array(each, vector.dtype), nan=1e30)

    def start(self, random: np.random.Generator) -> Float[np.ndarray, " free"]:
        """A vector whose values are scattered by a few per cent about the typical ones."""
        scatter = 0.03 * random.normal(size=len(self.names))
        near = np.array(
            [
                _near(*three)
                for three in zip(self.charts, np.asarray(self.typical), scatter, strict=True)
            ]
        )
        # This parts chains that a prior moved to one place. A normal prior's unit is its sd.
        units = [max(1, prior.sd) if isinstance(prior, Normal) else 1 for prior in self.priors]
        entries = jnp.asarray(near + 1e-3 * random.normal(size=near.size) / units)
        return np.array(_rescaled(self, entries, 1)[0], float)

    def log_prior(self, vector: Float[Array, " free"]) -> Array:
        """The prior's log density in the vector's coordinates."""
        entries, jacobian = self._unscaled(vector)
        terms = (chart.log_density(x) for chart, x in zip(self.charts, entries, strict=True))
        return sum(terms, jacobian)

    def _unscaled(self, vector: Float[Array, " free"], sign: int = -1) -> tuple[list[Array], Array]:
        """Each chart's own coordinate, and the map's log Jacobian. A `sign` of 1 inverts it."""
        entries, jacobian = list(vector), jnp.zeros((), vector.dtype)
        if self.amplitude is None:
            return entries, jacobian
        amplitude = self.charts[self.amplitude].constrain
        log_scale = sign * jnp.log(amplitude(vector[self.amplitude]) / amplitude(0.0))
        for i, (chart, order) in enumerate(zip(self.charts, self.orders, strict=True)):
            if order and not self.priors[i].scaled:
                zero = chart.unconstrain(0.0)
                entries[i] = zero + (entries[i] - zero) * jnp.exp(order * log_scale)
                jacobian += order * log_scale
        return entries, jacobian


_rescaled = eqx.filter_jit(ParameterSpace._unscaled)


def _chart(prior: AbstractPrior, parameter: Parameter, scaled: bool) -> AbstractPrior | Level:
    """Whatever is to be scaled with the amplitude needs a coordinate that is linear in it."""
    if math.isinf(prior.low) or not (parameter.width or (scaled and parameter.order)):
        return prior
    start = float(prior.constrain(_nearest(prior, parameter.typical)))
    unit = (parameter.width or _WIDTH) * start if prior.low >= 0 else math.inf
    return Level(prior, start, unit, parameter.knee)


def _near(chart: AbstractPrior | Level, typical: float, scatter: float) -> float:
    if isinstance(chart, Level):
        room = min(float(margin) for margin in chart.margins(0.0)) / 2
        return float(np.clip(scatter * np.clip(chart.origin / chart.unit, -5, 5), -room, room))
    return _nearest(chart, typical * math.exp(scatter))


def _within_support(
    name: str, setting: AbstractPrior | float, parameter: Parameter
) -> AbstractPrior | float:
    if isinstance(setting, AbstractPrior) and setting.scaled and not parameter.order:
        raise InputError(f"'{name}' does not scale with the amplitude. Remove `scaled`.")
    if isinstance(setting, Normal):
        low = max(setting.low, parameter.lowest)
        return Normal(setting.mean, setting.sd, low, scaled=setting.scaled)
    if (setting.low if isinstance(setting, AbstractPrior) else setting) < parameter.lowest:
        raise InputError(
            f"'{name}' cannot be below {parameter.lowest:g}. Raise its value or its prior's bound."
        )
    if setting == parameter.lowest and not parameter.reaches_lowest:
        raise InputError(f"'{name}' must be above {parameter.lowest:g}.")
    return setting


def _nearest(prior: AbstractPrior, typical: float) -> float:
    """The unbounded coordinate of `typical`, or of the nearest value that the prior favours."""
    if isinstance(prior, Normal):
        highest = max(prior.mean, prior.low) + prior.sd
        return prior.unconstrain(float(np.clip(typical, prior.mean - prior.sd, highest)))
    if prior.low < typical < prior.high:
        return float(np.clip(prior.unconstrain(typical), -15, 15))
    return math.copysign(2.0, typical - prior.high)
