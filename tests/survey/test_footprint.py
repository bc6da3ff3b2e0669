import numpy as np
import pytest

from urfield.errors import InputError
from urfield.survey import Catalog, Selection, SkyRegion, estimate_footprint, read_catalog

# A strip across RA zero, with a hole.
CUTS = ({"dec": [-90, -10]}, {"dec": [30, 90]}, {"ra": [50, 320]}, {"ra": [0, 12], "dec": [5, 15]})
STRIP = Selection((0, 1), tuple(map(SkyRegion, CUTS)))


def test_edges_and_holes_are_found_without_bias(draw, directions):
    strays = -np.eye(3)
    sky, hole = estimate_footprint(Catalog(np.vstack([draw(STRIP, 200_000, 1), strays]), True))
    assert 1.5 < hole < 2.5
    assert sky.values.mean() == pytest.approx(STRIP.sky_fraction, rel=0.01)
    probes = 0.5 * directions(200_000)
    assert np.mean(sky(probes) != STRIP(probes)) < 0.02 * STRIP.sky_fraction
    assert sky.outside(strays).all()


def test_a_void_is_not_a_hole(draw):
    def selection(x):
        return np.where(x[..., 0] > 0.8 * np.linalg.norm(x, axis=-1), 0.35, 1)

    assert estimate_footprint(Catalog(draw(selection, 10_000, 1), True))[0].values.all()


def test_too_few_galaxies(directions):
    with pytest.raises(InputError, match="different directions, not 100"):
        estimate_footprint(Catalog(np.repeat(directions(100), 10, axis=0), True))


def test_2mrs_shows_its_zone_of_avoidance(outside_data, cosmology, zone_of_avoidance, directions):
    path = outside_data / "galaxies" / "2MRS_group_member_catalog.dat"
    catalog = read_catalog(path, {"l": 2, "b": 1, "cz": 3}, cosmology, rest_frame="heliocentric")
    sky, probes = estimate_footprint(catalog)[0], directions(100_000)
    assert np.mean(sky(probes) != Selection((0, 2), zone_of_avoidance)(probes)) < 0.015
