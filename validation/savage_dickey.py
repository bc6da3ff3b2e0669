"""Are the Savage-Dickey ratio's error bar and bound honest?

Draws autocorrelated chains from posteriors whose density is known, and compares ln B with the
exact value. A pull is the miss over the stated error.
"""

import numpy as np
from scipy import signal, stats

from urfield.stats import Uniform, savage_dickey

CHAINS, DRAWS, CORRELATION = 100, 8000, 0.6
MODES = stats.Mixture([stats.Normal(mu=-2), stats.Normal(mu=2, sigma=0.7)], weights=[0.6, 0.4])
GRID = np.linspace(-9, 9, 20_001)
WIDE, POSITIVE = Uniform(-1e4, 1e4), Uniform(0, 1e4)
CASES = {
    "normal, at the peak": (stats.norm(), WIDE, 0),
    "normal, at 2.5 sd": (stats.norm(), WIDE, 2.5),
    "normal, at 3.3 sd": (stats.norm(), WIDE, 3.3),
    "normal, at 4.2 sd": (stats.norm(), WIDE, 4.2),
    "half-normal, at the edge": (stats.halfnorm(), POSITIVE, 0),
    "exponential, at the edge": (stats.expon(), POSITIVE, 0),
    "log-normal, on the steep side": (stats.lognorm(0.6), POSITIVE, 0.35),
    "Student's t (3), at the peak": (stats.t(3), WIDE, 0),
    "Student's t (3), at 5": (stats.t(3), WIDE, 5),
    "two modes, between them": (MODES, WIDE, 0.3),
}

random = np.random.default_rng(0)
print("| Posterior | Numbers | Mean error | Mean pull | Rms pull | Bounds | Bounds that hold |")
for name, (posterior, prior, at) in CASES.items():
    exact = prior.distribution().logpdf(at) - posterior.logpdf(at)
    found = []
    for _ in range(CHAINS):
        noise = np.sqrt(1 - CORRELATION**2) * random.normal(size=DRAWS + 100)
        shares = stats.norm.cdf(signal.lfilter([1], [1, -CORRELATION], noise)[100:])
        tabulated = posterior is MODES
        draws = np.interp(shares, MODES.cdf(GRID), GRID) if tabulated else posterior.ppf(shares)
        found.append(savage_dickey(draws, prior, at))
    numbers = [b for b in found if b.log is not None]
    holds = [b.lower_bound <= exact for b in found if b.log is None]
    cells = ["", "", ""]
    if numbers:
        errors = np.array([b.error for b in numbers])
        pulls = (np.array([b.log for b in numbers]) - exact) / errors
        cells = [f"{x:.2f}" for x in (errors.mean(), pulls.mean(), np.sqrt(np.mean(pulls**2)))]
    print(f"| {name}", len(numbers), *cells, len(holds), f"{sum(holds)} |", sep=" | ", flush=True)
