import math

import numpy as np
import pytest
from astropy.cosmology import w0waCDM
from scipy.integrate import quad

from urfield.cosmology import CausalStructure, Horizons, named_potential, solve_inflation
from urfield.errors import InputError

Z = np.array([0, 0.5, 3, 1089, 1e5])


def test_conformal_time_and_the_hubble_radius_are_cambs(cosmology, camb_twin, deviation):
    ours, h = Horizons(cosmology), cosmology.h
    assert deviation("time", ours.particle_horizon(Z), camb_twin.conformal_time(Z) * h) < 1e-4
    assert deviation("radius", ours.hubble_radius(Z), (1 + Z) * h / camb_twin.h_of_z(Z)) < 1e-4
    assert deviation("age", ours.age, camb_twin.physical_time(0)) < 1e-4


@pytest.mark.parametrize(("w0", "wa"), [(-1, 0), (-0.6, 0), (-1.2, 0.15)])
def test_the_event_horizon_is_astropys_distance_to_the_end_of_time(make, w0, wa, deviation):
    c = make(w0=w0, wa=wa)
    twin = w0waCDM(100, c.Omega_m, c.Omega_de, w0=w0, wa=wa, Tcmb0=c.T_cmb / c.h**0.5, Neff=3.044)
    with np.errstate(all="ignore"):
        ahead = quad(twin.inv_efunc, -1, 0)[0] * twin.hubble_distance.value
    expected = ahead + twin.comoving_distance(Z).value
    assert deviation("event", Horizons(c).event_horizon(Z), expected) < 1e-4


@pytest.mark.parametrize("changes", [{"w0": -0.85, "wa": -0.5}, {"w0": -0.33}])
def test_without_lasting_acceleration_there_is_no_event_horizon(make, changes):
    assert Horizons(make(**changes)).event_horizon(0) == math.inf


def test_light_goes_once_round_a_closed_universe_of_dust_before_it_ends(make):
    closed = Horizons(make(Omega_m=2 - 1e-15, Omega_k=-1, T_cmb=1e-4))
    assert closed.final_time == pytest.approx(2 * math.pi * 2997.92458, rel=1e-5)


@pytest.mark.parametrize(("efolds", "w"), [(50, 0), (60, 1)])
def test_inflation_and_reheating_join_the_hot_big_bang(make, efolds, w):
    model = solve_inflation(named_potential("starobinsky"), efolds)
    found = CausalStructure(make(), model)
    assert found.reheating_w == w
    for z in found.inflation_redshift, found.reheating_redshift:
        assert found.hubble_radius(z * 1.00001) / found.hubble_radius(z) == pytest.approx(1, 1e-3)
    z = found.inflation_redshift * math.exp(efolds)
    assert found.hubble_radius(z) == pytest.approx(0.7 / 0.05, rel=1e-4)
    # The tensor spectrum measures H at that crossing, and so the redshift: k = aH.
    hubble = math.pi * math.sqrt(model.r * model.A_s / 2) * 3.8082e56
    assert z == pytest.approx(hubble / 0.05, rel=1e-3)
    # In de Sitter space the horizon is the Hubble radius.
    contact = found.hubble_radius(found.inflation_redshift * math.exp(found.horizon_efolds))
    assert contact == pytest.approx(found.conformal_time(0) - 2 * found.conformal_time(1089), 1e-3)


def test_too_few_efolds_for_nucleosynthesis_are_refused(make):
    with pytest.raises(InputError, match="nearer to 56"):
        CausalStructure(make(), solve_inflation(named_potential("starobinsky"), 35))
