"""The far probes, against a function whose second-order terms are known."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from urfield.stats.coordinates import Frame
from urfield.stats.metric import Position
from urfield.stats.sites import far_probes

pytestmark = pytest.mark.usefixtures("float64")
CENTRE, SIZES = np.array([0.2, 0.0, -0.1]), np.array([0.05, 0.002, 0.1])
ROOT = np.array([[0.1, 0, 0], [0.002, 0.003, 0], [0.08, 0.02, 0.1]])


class Toy(eqx.Module):
    """The last parameter is a noise level, which has a wall just below the centre."""

    broad = (True, False, True)

    @property
    def ranks(self):
        return jnp.linspace(-1, 1, 4)

    def natural(self, parameters):
        return jnp.exp(parameters)

    def margins(self, parameters):
        return parameters[2:] + 0.4

    def linear_response(self, parameters):
        return [(jnp.ones(4), jnp.exp(-parameters[2]) * jnp.ones(4))]


@pytest.fixture
def trials():
    random = np.random.default_rng(0)
    frame = Frame.at(Toy(), Position(jnp.zeros(4), jnp.asarray(CENTRE)))
    found = []
    for _ in range(150):
        far, shares = far_probes(random, Toy(), frame, ROOT, SIZES)
        shifts = np.exp(np.vstack([CENTRE + np.diag(SIZES), far])) - np.exp(CENTRE)
        found.append((far[0], shares, shifts))
    return found


def test_sites_lie_within_the_walls_and_toward_low_noise(trials):
    noise = np.array([site[2] for site, *_ in trials])
    assert noise.min() >= -0.4 and noise.max() <= CENTRE[2]
    assert noise.mean() < CENTRE[2] - 0.1


def test_a_linear_response_does_not_leak_into_the_second_order(trials):
    for _, shares, shifts in trials:
        np.testing.assert_allclose(shares @ shifts, 0, atol=1e-6)


def test_a_descent_on_the_shares_finds_the_second_order(trials):
    truth, fitted = np.array([1.0, -30, 2, 20, -1.5]), np.zeros(5)
    for _, shares, shifts in trials:
        a, b, c = shifts.T
        products = np.stack([a * a, a * b, a * c, b * c, c * c], axis=1)
        fitted += 0.2 * shares @ (products @ (truth - fitted))
    np.testing.assert_allclose(fitted, truth, rtol=1e-3)
