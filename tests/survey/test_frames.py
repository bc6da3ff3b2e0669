import numpy as np
from astropy.coordinates import SkyCoord

from urfield.survey import read_table
from urfield.survey.frames import cmb_redshift, unit_vectors


def test_galactic_directions_match_astropy(rng):
    longitude, latitude = rng.uniform(0, 360, 50), rng.uniform(-90, 90, 50)
    expected = SkyCoord(longitude, latitude, unit="deg", frame="galactic").icrs.cartesian.xyz.T
    np.testing.assert_allclose(
        unit_vectors(longitude, latitude, galactic=True), expected, atol=1e-12
    )


def test_along_the_suns_motion_the_change_is_the_doppler_factor():
    beta, z = 369.82 / 299792.458, np.array([2.0, 2.0])
    directions = unit_vectors([264.021, 84.021], [48.253, -48.253], galactic=True)
    doppler = np.sqrt((1 + beta) / (1 - beta))
    np.testing.assert_allclose(1 + cmb_redshift(z, directions), [3 * doppler, 3 / doppler], 1e-12)


def test_pantheon_redshifts(outside_data):
    table = read_table(outside_data / "velocities" / "all_redshifts_PVs.csv")
    ra, dec, helio, cmb = (np.asarray(table[name]) for name in ("RA", "Dec", "zhel", "zcmb"))
    directions = unit_vectors(ra, dec)
    difference = (cmb_redshift(helio, directions) - cmb) / (1 + cmb)
    # The table's solar motion points 0.13 degrees away from Planck's, which leaves a dipole.
    dipole = np.linalg.lstsq(directions, difference)[0]
    assert 299792.458 * np.linalg.norm(dipole) < 1  # km/s
    # Both columns are rounded to 1e-6, and the transverse term beta^2 / 2 is 8e-7. Adding the
    # redshifts, instead of multiplying 1 + z, would be off by 7e-4.
    assert np.abs(difference - directions @ dipole).max() < 2e-6
