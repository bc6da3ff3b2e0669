import numpy as np
import pytest
from astropy import cosmology as astropy

from urfield.cosmology import comoving_distance, named_cosmology
from urfield.errors import InputError


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("planck2018", "Planck18"),
        ("planck2015", "Planck15"),
        ("planck2013", "Planck13"),
        ("wmap9", "WMAP9"),
        ("WMAP7", "WMAP7"),
    ],
)
def test_values_and_distances_are_the_published_ones(name, source, deviation):
    ours, theirs = named_cosmology(name), getattr(astropy, source)
    massive_neutrinos = theirs.m_nu.value.sum() / 93.14 / theirs.h**2
    assert ours.Omega_m == pytest.approx(theirs.Om0 + massive_neutrinos, abs=5e-5)
    assert (ours.Omega_b, ours.h, ours.T_cmb) == pytest.approx(
        (theirs.Ob0, theirs.h, theirs.Tcmb0.value)
    )
    assert (ours.n_s, ours.sigma8) == (theirs.meta["n"], theirs.meta["sigma8"])
    z = np.geomspace(0.01, 1100, 12)
    expected = theirs.comoving_distance(z).value * theirs.h
    assert deviation("astropy", comoving_distance(ours, z), expected) < 1e-3


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'planck2018'"):
        named_cosmology("plank2018")
