import jax
import numpy as np
import pytest

from urfield.cosmology import (
    SPEED_OF_LIGHT,
    angular_diameter_distance,
    comoving_distance,
    expansion_rate,
    luminosity_distance,
    redshift_at_distance,
    transverse_distance,
)

Z = np.geomspace(1e-5, 1100, 60)
TOLERANCE = {"float32": 3e-6, "float64": 1e-6}


def background(cosmology, z):
    functions = (transverse_distance, angular_diameter_distance, luminosity_distance)
    return [f(cosmology, z) for f in (expansion_rate, comoving_distance, *functions)]


def test_the_background_is_astropys(cosmology, astropy_twin, precision, call, deviation):
    twin = astropy_twin
    rate, *distances = call(background, cosmology, Z)
    expected = [
        twin.comoving_distance(Z).value,
        twin.comoving_transverse_distance(Z).value,
        twin.angular_diameter_distance(Z).value,
        twin.luminosity_distance(Z).value,
    ]
    assert rate.dtype == distances[0].dtype == precision
    assert deviation("astropy-rate", rate, twin.efunc(Z)) < TOLERANCE[precision]
    worst = deviation("astropy-distances", distances, np.array(expected) * twin.h)
    assert worst < TOLERANCE[precision]


def test_the_background_is_cambs(cosmology, camb_twin, deviation):
    rate = camb_twin.hubble_parameter(Z) / (100 * cosmology.h)
    assert deviation("camb-rate", expansion_rate(cosmology, Z), rate) < 1e-4
    distance = camb_twin.angular_diameter_distance(Z) * cosmology.h
    assert deviation("camb-distances", angular_diameter_distance(cosmology, Z), distance) < 1e-4


def test_einstein_de_sitter_distances_hold_for_blueshifts_too(make, float64):
    z = np.array([-0.09, -1e-3, 1e-9, 0.5, 9e4])
    exact = -2 * SPEED_OF_LIGHT / 100 * np.expm1(-np.log1p(z) / 2)
    np.testing.assert_allclose(comoving_distance(make(Omega_m=1, T_cmb=1e-3), z), exact, rtol=1e-5)


def test_distances_are_in_mpc_over_h(make):
    assert comoving_distance(make(Omega_m=0.316, h=0.6726), 1) == pytest.approx(2291, abs=0.5)


def test_redshift_at_distance_is_the_inverse(cosmology, precision, deviation):
    z = redshift_at_distance(cosmology, comoving_distance(cosmology, Z))
    # Near z = 1100 a relative error in the distance is 50 times larger in the redshift.
    assert deviation("round-trip", z, Z) < {"float32": 2e-5, "float64": 1e-6}[precision]


def test_the_observer_is_at_zero_and_the_unreachable_is_nan(make):
    assert comoving_distance(make(), 0) == redshift_at_distance(make(), 0) == 0
    assert np.isnan(comoving_distance(make(), [-9, -1, -0.5, 1e6, np.inf, np.nan])).all()
    assert np.isnan(redshift_at_distance(make(), [-1e5, -3e3, -400, 1.1e4, 1e9, np.nan])).all()


@pytest.mark.parametrize("z", [np.ones((2, 1, 3), int), np.ones(0), np.ones(2, ">f8")])
def test_any_array_keeps_its_shape(make, z):
    assert comoving_distance(make(), z).shape == z.shape


@pytest.mark.parametrize("function", [comoving_distance, redshift_at_distance])
def test_ten_million_rows_need_no_table_for_each_row(make, function):
    rows = jax.ShapeDtypeStruct((10_000_000,), "float32")
    memory = jax.jit(function).lower(make(), rows).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 8 * 4 * rows.size
