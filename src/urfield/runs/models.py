"""The models that a configuration can name. A new one is one line here."""

from collections.abc import Callable
from functools import partial

from urfield import lss

GRAVITY: dict[str, Callable[..., lss.AbstractGravity]] = {
    "linear": lambda **_: lss.Linear(),
    "1lpt": partial(lss.LPT, order=1),
    "2lpt": partial(lss.LPT, order=2),
}
BIAS: dict[str, Callable[[], lss.AbstractBias]] = {
    "linear": lss.LinearBias,
    "power_law": lss.PowerLawBias,
}
LIKELIHOOD: dict[str, Callable[[], lss.AbstractLikelihood]] = {
    "poisson": lss.Poisson,
    "negative_binomial": lss.NegativeBinomial,
    "gaussian": lss.Gaussian,
}
