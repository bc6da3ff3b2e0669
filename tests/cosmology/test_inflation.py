import json
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import gamma

from urfield.cosmology import (
    POTENTIALS,
    Potential,
    PowerLawSpectrum,
    linear_power,
    named_potential,
    solve_inflation,
)
from urfield.errors import InputError


@pytest.mark.parametrize("name", ["quadratic", "starobinsky"])
def test_the_spectra_match_an_independent_solver(name, outside_data):
    file = outside_data.parent / "reference" / "inflation.json"
    if not file.exists():
        pytest.skip("There is no reference file")
    (cases,) = (v for key, v in json.loads(file.read_text()).items() if key.startswith(name))
    for efolds, case in cases.items():
        model = solve_inflation(named_potential(name), float(efolds))
        slow, exact = model.slow_roll, case["mukhanov_sasaki"]
        assert [slow.n_s, slow.r, slow.phi] == pytest.approx(list(case["slow_roll"].values()))
        assert [model.n_s, model.n_t] == pytest.approx([exact["ns"], exact["nt"]], abs=1e-5)
        assert [model.r, model.normalisation**0.5] == pytest.approx([exact["r"], exact["m"]], 1e-4)


def test_power_law_inflation_has_its_exact_spectrum(deviation):
    """Lucchin & Matarrese's solution, where slow roll is off by 4e-3 in n_s."""
    epsilon, start = 0.045, -15.0
    slope = math.sqrt(2 * epsilon)
    potential = Potential(lambda phi: 1e-12 * jnp.exp(-slope * phi), start, end=0.0)
    model = solve_inflation(potential, 50, A_s=None)
    tilt = -2 * epsilon / (1 - epsilon)
    nu, hubble_squared = 1.5 - tilt / 2, 1e-12 * math.exp(2 * epsilon * 50) / (3 - epsilon)
    hankel = 2 ** (nu - 1.5) * gamma(nu) / gamma(1.5) * (1 - epsilon) ** (nu - 0.5)
    exact = PowerLawSpectrum(hankel**2 * hubble_squared / (8 * math.pi**2 * epsilon), 1 + tilt)
    k = np.geomspace(1e-8, 1e5, 50)
    assert deviation("spectrum", model.scalar(k), exact(k)) < 5e-5
    assert deviation("r", model.r, 16 * epsilon) < 1e-6
    assert [model.n_s - 1, model.n_t] == pytest.approx([tilt, tilt], abs=1e-6)


@pytest.mark.parametrize("name", sorted(set(POTENTIALS) - {"e_model", "linear", "quadratic"}))
def test_named_potentials_are_close_to_slow_roll_and_obey_the_consistency_relation(name):
    model = solve_inflation(named_potential(name))
    assert model.n_s == pytest.approx(model.slow_roll.n_s, abs=2e-3)
    assert model.r == pytest.approx(model.slow_roll.r, rel=0.05)
    # To second order in slow roll (Lidsey et al. 1997).
    assert model.n_t == pytest.approx(-model.r / 8 * (2 - model.r / 16 - model.n_s), rel=5e-3)
    assert model.A_s == pytest.approx(2.1e-9, rel=1e-9, abs=0)


def test_a_mirrored_potential_from_any_start_gives_the_same_track():
    own = solve_inflation(Potential(lambda phi: 7 * (phi - 3) ** 2, start=-1.0), 50)
    named = solve_inflation(named_potential("quadratic"), 57)
    assert named.track(50) == pytest.approx((own.n_s, own.r), rel=1e-5)
    assert named.slow_roll.epsilon == pytest.approx(1 / 115)


def test_a_step_in_the_potential_rings_in_the_spectrum_and_not_before_it():
    def stepped(phi):
        return phi**2 * (1 + 1e-3 * jnp.tanh((phi - 14.8) / 0.03))

    model = solve_inflation(Potential(stepped, start=10.0))
    k = model.scalar.k
    tilt = model.scalar.slope(k)
    assert abs(tilt[k < 1e-4] + 0.032).max() < 0.005
    assert np.count_nonzero(np.diff(tilt[(k > 1e-3) & (k < 1)] > -0.036)) >= 4


@pytest.mark.parametrize(
    ("potential", "options", "message"),
    [
        (Potential(lambda phi: np.exp(phi), 1.0), {}, "jax.numpy"),
        (Potential(lambda phi: phi**2, 0.5), {}, "does not inflate at start"),
        (Potential(lambda phi: 9 + phi**2, 5.0), {}, "never ends"),
        (Potential(lambda phi: 9 + phi**2, 5.0, end=6.0), {}, "rolls away"),
        (Potential(lambda phi: phi**2 * (1 + jnp.exp(3 * phi - 20)), 4.0), {}, "inflate for 55"),
        (named_potential("quadratic"), {"efolds": math.nan}, "efolds"),
        (named_potential("quadratic"), {"A_s": 3.04}, "not ln"),
    ],
)
def test_a_model_that_cannot_work_is_explained(potential, options, message):
    with pytest.raises(InputError, match=message):
        solve_inflation(potential, **options)


def test_the_matter_spectrum_has_cambs_amplitude(cosmology, camb_twin, deviation):
    initial = camb_twin.Params.InitPower
    table = linear_power(cosmology, PowerLawSpectrum(initial.As, initial.ns))
    assert deviation("sigma8", table.sigma8, camb_twin.get_sigma8_0()) < 0.015
