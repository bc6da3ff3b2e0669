import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.special import hyp2f1

from urfield.cosmology import growth

Z = np.array([0, 1e-5, 0.01, 0.3, 1, 3, 10, 50, 1100])
COLD = 1e-3  # kelvin: a universe with no radiation to speak of


def test_einstein_de_sitter(make):
    a = 1 / (1 + Z)
    exact = [a, -3 / 7 * a**2, a**0, 2 * a**0, 100 / np.sqrt(a)]
    np.testing.assert_allclose(growth(make(Omega_m=1, T_cmb=COLD), Z), exact, rtol=1e-6)


def test_flat_lcdm_has_its_hypergeometric_solution_and_bouchets_fits(make, float64):
    a = 1 / (1 + Z)
    exact = a * hyp2f1(1 / 3, 1, 11 / 6, -(a**3) * 0.7 / 0.3)
    g = growth(make(T_cmb=COLD), Z)
    np.testing.assert_allclose(g.d1, exact / exact[0], rtol=1e-6)
    assert g.d2[0] == pytest.approx(-3 / 7 * 0.3 ** (-1 / 143), rel=1e-3)
    assert g.f2[0] == pytest.approx(2 * 0.3 ** (6 / 11), rel=1e-2)


def test_matter_and_radiation_have_the_meszaros_solution(make, float64):
    radiation = make().Omega_r
    mode = 1 / (1 + Z) + 2 / 3 * radiation / (1 - radiation)
    np.testing.assert_allclose(growth(make(Omega_m=1 - radiation), Z).d1, mode / mode[0], rtol=1e-6)


@pytest.fixture(scope="module")
def direct_solution(astropy_twin):
    """D and the momentum a^2 E D', integrated adaptively on astropy's background."""
    twin = astropy_twin

    def inertia(log_a):
        return np.exp(2 * log_a) * twin.efunc(np.expm1(-log_a))

    def rates(log_a, y):
        d1, d2, p1, p2 = y
        force = 1.5 * twin.Om0 * np.exp(log_a)
        return np.array([p1, p2, force * d1, force * (d2 - d1**2)]) / inertia(log_a)

    log_a = -np.log1p(Z)
    y = solve_ivp(
        rates, (-25, 0), [1, -3 / 7, 0, 0], "DOP853", log_a[::-1], rtol=1e-10, atol=1e-14
    ).y[:, ::-1]
    f1, f2 = y[2:] / y[:2] / inertia(log_a)
    return y[0] / y[0, 0], y[1] / y[0, 0] ** 2, f1, f2, 100 * inertia(log_a) * (1 + Z)


def test_growth_solves_its_equations(cosmology, direct_solution, precision, call, deviation):
    g = call(growth, cosmology, Z)
    assert g.d1[0] == 1
    assert g.d1.dtype == precision
    assert deviation("ode-first-order", g[::2], direct_solution[::2]) < 1e-5
    assert deviation("ode-second-order", g[1::2], direct_solution[1::2]) < 1e-4


def test_growth_is_cambs_inside_the_horizon(cosmology, camb_twin, deviation):
    z = np.array(camb_twin.transfer_redshifts)
    transfers = camb_twin.get_matter_transfer_data()
    mode = np.searchsorted(transfers.transfer_z("k/h"), 0.2)
    density, cdm, baryons = (
        np.array([transfers.transfer_z(name, i)[mode] for i in range(z.size)], float)
        for name in ("delta_tot", "v_newtonian_cdm", "v_newtonian_baryon")
    )
    share = cosmology.Omega_b / cosmology.Omega_m
    rate = (share * baryons + (1 - share) * cdm) / density
    g = growth(cosmology, z)
    late = z <= 10
    assert deviation("camb-d1", g.d1[late], density[late] / density[-1]) < 1e-3
    assert deviation("camb-f1", g.f1[late], rate[late]) < 1e-3
    assert deviation("camb-d1-z50", g.d1[0], density[0] / density[-1]) < 1e-3
    assert deviation("camb-f1-z50", g.f1[0], rate[0]) < 1e-3


def test_the_rates_are_the_logarithmic_slopes(cosmology):
    z = Z.astype("float32")
    g, slope = jax.jvp(lambda z: growth(cosmology, z), (z,), (-(1 + z),))
    np.testing.assert_allclose(slope.d1 / g.d1, g.f1, rtol=1e-4)
    np.testing.assert_allclose(slope.d2 / g.d2, g.f2, rtol=1e-4)


def test_a_fixed_cosmology_leaves_no_loop_in_a_compiled_model(make):
    assert "while" not in jax.jit(lambda z: growth(make(), z)).lower(1.0).as_text()
