import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.cosmology import FlatLambdaCDM

from urfield.cosmology import Cosmology
from urfield.errors import InputError
from urfield.survey import read_catalog

RA, DEC = np.array([187.7, 49.9]), np.array([12.3, -41.5])


@pytest.fixture
def read(cosmology):
    """Read arrays that are named for their roles."""

    def read_arrays(rest_frame="cmb", angle_unit="deg", **arrays):
        columns = {role: role for role in arrays}
        return read_catalog(
            arrays, columns, cosmology, rest_frame=rest_frame, angle_unit=angle_unit
        )

    return read_arrays


def test_distances_are_in_mpc_over_h():
    cosmology = Cosmology(Omega_m=0.316, Omega_b=0.049, h=0.6726, n_s=0.96, sigma8=0.8)
    columns = {"ra": 0, "dec": 1, "z": 2}
    catalog = read_catalog({"a": [0], "d": [0], "z": [1]}, columns, cosmology, rest_frame="cmb")
    expected = 0.6726 * FlatLambdaCDM(67.26, 0.316, Tcmb0=2.7255).comoving_distance(1).value
    assert round(expected) == 2291
    np.testing.assert_allclose(catalog.positions, [[expected, 0, 0]], rtol=1e-5)
    assert catalog.sky
    assert catalog.positions.dtype == np.float64


def test_every_description_of_a_galaxy_gives_one_position(read):
    z = np.array([0.01, 0.05])
    expected = read(ra=RA, dec=DEC, z=z).positions
    galactic = SkyCoord(RA, DEC, unit="deg").galactic
    for catalog in (
        read(l=galactic.l, b=galactic.b, z=z),
        read(ra=RA - 360, dec=DEC, cz=299792.458 * z * u.km / u.s),
        read(ra=np.radians(RA), dec=np.radians(DEC), z=z, angle_unit="rad"),
        read(ra=RA / 15, dec=DEC, z=z, angle_unit="hourangle"),
        read(ra=RA, dec=DEC, distance=np.linalg.norm(expected, axis=1), rest_frame=None),
    ):
        np.testing.assert_allclose(catalog.positions, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("arrays", "advice"),
    [
        ({"ra": RA, "dec": DEC, "z": [4735, 3856]}, "role `cz`"),
        ({"ra": RA, "dec": DEC, "cz": [0.016, 0.013]}, "role `z`"),
        ({"ra": RA, "dec": DEC, "distance": [0.016, 0.013]}, "role `z`"),
        ({"ra": np.radians(RA), "dec": np.radians(DEC), "z": [1, 1]}, "angle_unit: rad"),
        ({"ra": [12.5, 3.3], "dec": [32.3, -41.5], "z": [1, 1]}, "angle_unit: hourangle"),
        ({"ra": RA, "dec": DEC, "z": [1, 1], "angle_unit": "rad"}, "Check `angle_unit`"),
        ({"ra": DEC, "dec": RA, "z": [1, 1]}, "swapped"),
        ({"ra": [100, 200, 300], "dec": [20, 100, 170], "z": [1, 1, 1]}, "off the sky"),
        ({"ra": RA, "dec": DEC, "z": [1, 1], "rest_frame": None}, "rest_frame"),
        ({"ra": RA, "dec": DEC, "z": [1, 1], "angle_unit": "degs"}, "Did you mean 'deg'"),
        ({"ra": RA, "dec": DEC, "z": [1, 1], "weights": [1, 2]}, "Did you mean 'weight'"),
        ({"ra": RA, "dec": DEC}, "one of z, cz"),
        ({"ra": RA, "decl": DEC, "z": [1, 1]}, "Did you mean 'dec'"),
        ({"ra": RA, "b": DEC, "z": [1, 1]}, "needs ra, dec or l, b"),
        ({"ra": RA, "dec": DEC, "z": [1, 1], "cz": [1, 1]}, "one of z, cz"),
        ({"ra": RA, "dec": DEC, "z": [1, 1, 1]}, "one length"),
        ({"ra": RA * u.rad, "dec": DEC, "z": [1, 1]}, "labelled rad"),
        ({"ra": RA, "dec": DEC, "z": [1, 1] * u.km / u.s}, "labelled km/s"),
        ({"ra": RA, "dec": DEC, "cz": [4e6, 5e6] * u.m / u.s}, "labelled m / s"),
        ({"ra": RA, "dec": DEC, "distance": [10, 20] * u.Mpc}, "labelled Mpc, .* needs Mpc/h"),
        ({"x": RA * u.deg, "y": RA, "z": RA}, "labelled deg"),
    ],
)
def test_likely_mistakes_stop_with_advice(read, arrays, advice):
    with pytest.raises(InputError, match=advice):
        read(**arrays)


def test_a_small_field_is_read_once_its_unit_is_stated(read):
    assert len(read(ra=[0.5, 3.2] * u.deg, dec=[-1.1, 1.2], z=[1, 1]).positions) == 2


def test_a_unit_in_the_name_is_obeyed_until_corrected(write, cosmology):
    path, columns = write("x[kpc/h],y,z\n1,2,3\n"), {"x": 0, "y": 1, "z": 2}
    with pytest.raises(InputError, match="labelled kpc/h"):
        read_catalog(path, columns, cosmology)
    catalog = read_catalog(path, columns, cosmology, read={"units": {"x[kpc/h]": "Mpc/h"}})
    np.testing.assert_array_equal(catalog.positions, [[1, 2, 3]])
    assert not catalog.sky


def test_one_column_cannot_play_two_roles(cosmology):
    with pytest.raises(InputError, match="different columns"):
        read_catalog({"a": [1], "b": [2]}, {"x": "a", "y": 0, "z": "b"}, cosmology)


@pytest.mark.parametrize(
    ("rest_frame", "direction", "kept"),
    [("cmb", "264,48", 1), ("heliocentric", "264,48", 3), ("heliocentric", "84,-48", 1)],
)
def test_the_frame_changes_before_rows_are_dropped(write, cosmology, rest_frame, direction, kept):
    """Toward the Sun's apex, z = -0.001 and 0 are receding in the CMB frame."""
    cells = ["0.02", "-0.001", "0", "-9", "nan", "", "NULL", "inf", "9999"]
    rows = "".join(f"{direction},{z}\n" for z in cells)
    path = write(f"l,b,z\n{rows}-999,-999,0.02\n")
    catalog = read_catalog(path, {"l": 0, "b": 1, "z": 2}, cosmology, rest_frame=rest_frame)
    assert catalog.dropped == {
        "missing value": 4,
        "angle out of range": 1,
        "redshift not positive": 4 - kept,
        "redshift above 20": 1,
    }
    assert len(catalog.positions) == kept
    assert (catalog.positions @ catalog.positions[0] > 0).all()
