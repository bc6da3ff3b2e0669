import re

import numpy as np
import pytest

from urfield.runs.cautions import cautions
from urfield.stats.priors import Normal, Uniform

ORDERS = {"alpha": 0, "t.b_delta": 1, "t.b_sigma2": 2, "t.b_trM2": 2, "t.b_laplacian": 1}


def sampled(sd, prior):
    """The data measure alpha as 1 +- sd, and each coefficient times its power of alpha."""
    random = np.random.default_rng(0)
    alpha = random.normal(1, sd, 100_000)
    bias = {n: random.normal(0, 0.1, alpha.size) / alpha**o for n, o in ORDERS.items() if o}
    logs = sum(np.asarray(prior.log_pdf(b)) - ORDERS[n] * np.log(alpha) for n, b in bias.items())
    weights = np.exp(logs - logs.max())
    kept = random.choice(alpha.size, (2, 5000), p=weights / weights.sum())
    draws = {name: values[kept] for name, values in ({"alpha": alpha} | bias).items()}
    return draws, list(cautions(draws, dict.fromkeys(ORDERS, prior), ORDERS))


def test_the_pull_of_flat_priors_is_the_shift_of_the_mean():
    draws, (message,) = sampled(0.1, Uniform(-25, 25))
    pull = float(re.search(r"alpha down by about ([\d.]+),", message)[1])
    assert pull == pytest.approx(1 - draws["alpha"].mean(), rel=0.15)


@pytest.mark.parametrize(("sd", "prior"), [(0.02, Uniform(-25, 25)), (0.1, Normal(0, 0.05))])
def test_strong_data_or_narrow_priors_need_no_caution(sd, prior):
    draws, messages = sampled(sd, prior)
    assert 1 - draws["alpha"].mean() < 0.3 * sd and not messages
