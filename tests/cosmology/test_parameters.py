import math

import jax
import pytest

from urfield.cosmology import comoving_distance
from urfield.errors import InputError

KEYS = ["Omega_m", "Omega_b", "h", "n_s", "sigma8", "Omega_k", "w0", "wa", "T_cmb"]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("value", [math.nan, math.inf, -20, 70, "much", None, [0.1, 0.2]])
def test_nonsense_is_refused_by_name(make, key, value):
    with pytest.raises(InputError, match=f"^{key} "):
        make(**{key: value})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Omega_b": 0.4}, "Omega_b = 0.4 exceeds Omega_m = 0.3"),
        ({"Omega_m": -0.3}, "Omega_m = -0.3"),
        ({"sigma8": 0}, "sigma8 = 0"),
        ({"Omega_k": -1.2}, "Omega_k = -1.2.*no big bang"),
        ({"w0": -1, "wa": 1.2}, "wa = 1.2.*early"),
        ({"w0": -0.05}, "w0 = -0.05.*early"),
    ],
)
def test_unphysical_universes_are_refused(make, changes, message):
    with pytest.raises(InputError, match=message):
        make(**changes)


def test_the_big_bang_is_lost_where_the_cubic_has_a_double_root(make):
    # For Omega_m = 0.3, 27 Omega_m^2 Omega_Lambda = -4 Omega_k^3 at Omega_k = -1.0135.
    make(Omega_k=-1.01)
    with pytest.raises(InputError, match="no big bang"):
        make(Omega_k=-1.02)


def test_tracers_pass_while_concrete_values_beside_them_are_checked(make):
    assert jax.grad(lambda x: comoving_distance(make(Omega_m=x), 1.0))(0.3) < 0
    with pytest.raises(InputError, match="h = 70"):
        jax.jit(lambda x: make(Omega_m=x, h=70))(0.3)


def test_the_densities_are_astropys(cosmology, astropy_twin):
    radiation = astropy_twin.Ogamma0 + astropy_twin.Onu0
    assert cosmology.Omega_r == pytest.approx(radiation, rel=1e-6)
    assert cosmology.Omega_k == pytest.approx(astropy_twin.Ok0, abs=1e-9)
