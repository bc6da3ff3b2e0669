"""When a run has enough draws, and how many it is likely to need."""

import math
from typing import NamedTuple, Protocol

from urfield.runs.summary import Summary
from urfield.stats.diagnostics import LEAST_ESS

# With a target ESS the verdict is asked for at fixed lengths, so that it stops a resumed run
# where it would have stopped an unbroken one. A run that never converges still ends.
_FIRST_LOOK, _LOOK_GROWTH, _MOST_DRAWS_PER_ESS = 100, 1.2, 100
# A short chain's ESS is noisy, and repeated looks pick its lucky highs. So the least ESS has a
# margin, which costs a well-mixed chain about this many more draws.
_MARGIN_DRAWS = 100


class Limits(Protocol):
    """What a `sampler` section says of a run's length."""

    @property
    def chains(self) -> int: ...
    @property
    def warmup(self) -> int: ...
    @property
    def draws(self) -> int | None: ...
    @property
    def target_ess(self) -> int | None: ...


def target_ess(options: Limits) -> int | None:
    """The ESS that ends the run, which is never less than the verdict asks for."""
    if options.draws and not options.target_ess:
        return None
    return max(options.target_ess or 0, LEAST_ESS)


def lengths(options: Limits, reached: int) -> list[int]:
    """The draws in each chain at which to stop and look, from `reached` to the run's limit."""
    target = target_ess(options)
    last = options.draws or math.ceil(_MOST_DRAWS_PER_ESS * (target or 0) / options.chains)
    looks, length = [], _FIRST_LOOK
    while target and length < last:
        looks.append(length)
        length = round(length * _LOOK_GROWTH)
    return [length for length in looks if length >= reached] + [max(last, reached)]


class Look(NamedTuple):
    """How far a run with a target has come."""

    draws: int
    ess: float
    target: int
    converged: bool
    distrust: float = 1.0
    """The factor by which a drift raises the least ESS."""

    @classmethod
    def at(cls, summary: Summary, target: int) -> Look:
        distrust = summary.worst_ess / summary.wary_ess if summary.wary_ess > 0 else 1.0
        return cls(summary.draws, summary.worst_ess, target, summary.converged, distrust)

    def _needed_at(self, draws: int) -> int:
        return max(self.target, round(LEAST_ESS * self.distrust * (1 + _MARGIN_DRAWS / draws)))

    @property
    def needed(self) -> int:
        """The ESS that ends the run at this length."""
        return self._needed_at(self.draws)

    @property
    def enough(self) -> bool:
        return self.converged and self.ess >= self.needed

    def likely_length(self, ahead: list[int]) -> int | None:
        """The first of `ahead` that should meet the target; None unless ESS is what lacks."""
        if not 0 < self.ess < self.needed:
            return None
        rate = self.ess / self.draws
        return next((n for n in ahead if rate * n >= self._needed_at(n)), ahead[-1])
