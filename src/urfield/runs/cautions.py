"""Where the draws show that a prior, and not the data, has set a result."""

from collections.abc import Iterator, Mapping

from numpy.typing import NDArray

from urfield.stats.diagnostics import against_bound
from urfield.stats.priors import AbstractPrior

_NOTABLE_PULL = 0.5  # in standard deviations


def cautions(
    draws: Mapping[str, NDArray], priors: Mapping[str, AbstractPrior], orders: Mapping[str, int]
) -> Iterator[str]:
    """The data fix each parameter times the amplitude to the power of its order."""
    for name, values in draws.items():
        if name.endswith(".P_eps") and against_bound(values, priors[name]):
            yield (
                f"{name} lies against its prior's lower bound, {priors[name].low:g}. So the bound "
                "sets the noise, and with it the other errors. If the noise is not Gaussian, the "
                "amplitude is biased: see the manual's page on the EFT."
            )
        if name in ("alpha", "sigma8"):
            powers = _volume_powers(draws, priors, orders)
            pull = sum(powers.values()) * values.var() / values.mean()
            if pull > _NOTABLE_PULL * values.std():
                yield (
                    f"The priors on {', '.join(powers)} pull {name} down by about {pull:.2g}, or "
                    f"{pull / values.std():.1f} sd, since a lower amplitude leaves them more room. "
                    "Give them `scaled: true`: see the manual's page on the EFT."
                )


def _volume_powers(
    draws: Mapping[str, NDArray], priors: Mapping[str, AbstractPrior], orders: Mapping[str, int]
) -> dict[str, float]:
    """Each coefficient counts as far as the data, and not its prior, confine it."""
    return {
        name: order * max(0.0, 1 - float(draws[name].var() / priors[name].distribution().var()))
        for name, order in orders.items()
        if order and not priors[name].scaled
    }
