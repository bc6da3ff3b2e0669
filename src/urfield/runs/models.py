"""The models that a configuration can name. A new one is one line here."""

from collections.abc import Callable
from functools import partial

from urfield import lss
from urfield.stats.blocks import BlockSampler
from urfield.stats.langevin import Langevin
from urfield.stats.sampler import Method, Sampler

GRAVITY: dict[str, Callable[..., lss.AbstractGravity]] = {
    "linear": lambda **_: lss.Linear(),
    "lognormal": lambda **_: lss.LogNormal(),
    "1lpt": partial(lss.LPT, order=1),
    "2lpt": partial(lss.LPT, order=2),
    "3lpt": partial(lss.LPT, order=3),
    "pm": lss.ParticleMesh,
}

# For counts in cells.
BIAS: dict[str, Callable[[], lss.AbstractBias]] = {
    "linear": lss.LinearBias,
    "power_law": lss.PowerLawBias,
    "broken_power_law": lss.BrokenPowerLawBias,
}
LIKELIHOOD: dict[str, Callable[[], lss.AbstractLikelihood]] = {
    "poisson": lss.Poisson,
    "negative_binomial": lss.NegativeBinomial,
    "gaussian": lss.Gaussian,
}

# For the modes of an overdensity below a cutoff.
EXPANSION: dict[str, Callable[[], lss.AbstractExpansion]] = {
    "linear": partial(lss.PowerSeries, 1),
    "quadratic": partial(lss.PowerSeries, 2),
    "lagrangian2": partial(lss.Lagrangian, 2),
    "lagrangian3": partial(lss.Lagrangian, 3),
    "eulerian2": partial(lss.Eulerian, 2),
    "eulerian3": partial(lss.Eulerian, 3),
}
EFT: dict[str, Callable[[], lss.EFT]] = {
    "eft": lss.EFT,
    "eft_marginalized": partial(lss.EFT, marginalize=True),
}

METHOD: dict[str, Callable[[Sampler], Method]] = {
    "hmc": lambda sampler: sampler,
    "langevin": Langevin,
    "slice": BlockSampler,
}
