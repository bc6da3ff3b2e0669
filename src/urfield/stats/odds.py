"""Bayes factors, posterior odds and the Jeffreys scale."""

import bisect
import math
from dataclasses import dataclass
from typing import Any

from scipy.special import expit

from urfield.errors import InputError

CONFIDENCE = 0.95
"""Of a bound."""
# In |ln B|, as in Leclercq, Pisani & Wandelt (2014), section 3.6.
_THRESHOLDS = (1.0, 2.5, 5.0)
_STRENGTHS = ("inconclusive", "weak", "moderate", "strong")


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """B = p(data | `model`) / p(data | `against`): ln B with an error, or else a bound on it."""

    model: str
    against: str
    log: float | None = None
    error: float | None = None
    lower_bound: float | None = None

    @property
    def _least(self) -> float:
        least = self.lower_bound if self.log is None else self.log
        return -math.inf if least is None else least

    @property
    def strength(self) -> str:
        """On the Jeffreys scale. With a bound, the evidence is at least this."""
        size = max(self._least, 0) if self.log is None else abs(self.log)
        return _STRENGTHS[bisect.bisect(_THRESHOLDS, size)]

    @property
    def favoured(self) -> str | None:
        """The model that the data favour, unless they are inconclusive."""
        if self.strength == _STRENGTHS[0]:
            return None
        return self.model if self._least > 0 else self.against

    def log_odds(self, prior_odds: float = 1.0) -> float:
        """The log of the posterior odds on `model`, or a lower bound on it."""
        if not 0 < prior_odds < math.inf:
            raise InputError(f"Prior odds must be a positive number, not {prior_odds:g}.")
        return self._least + math.log(prior_odds)

    def probability(self, prior_odds: float = 1.0) -> float:
        """The posterior probability of `model` among the two, or a lower bound on it."""
        return float(expit(self.log_odds(prior_odds)))

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "against": self.against,
            "ln_bayes_factor": self.log,
            "error": self.error,
            "lower_bound": self.lower_bound,
            "strength": self.strength,
            "favoured": self.favoured,
        }

    def __repr__(self) -> str:
        subject = f"ln B({self.model} : {self.against})"
        reading = (
            f"{self.strength} evidence for {self.favoured}" if self.favoured else self.strength
        )
        if self.log is not None:
            return f"{subject} = {self.log:.2f} +- {self.error:.2f}: {reading}."
        reading = f"at least {reading}" if self.favoured else "too loose a bound to decide"
        return f"{subject} > {self._least:.2f} at {CONFIDENCE:.0%} confidence: {reading}."
