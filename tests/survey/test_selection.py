import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from urfield.errors import InputError
from urfield.survey import RadialTable, Selection, SkyRegion


@pytest.mark.parametrize(
    ("ranges", "inside"),
    [
        ({"b": [-5, 5]}, lambda c: abs(c.b.deg) < 5),
        ({"l": [-30, 30], "b": [-8, 8]}, lambda c: (np.cos(c.l) > 0.75**0.5) & (abs(c.b.deg) < 8)),
        ({"ra": [330, 30]}, lambda c: (c.ra.deg > 330) | (c.ra.deg < 30)),
        ({"ra": [30, 330]}, lambda c: (c.ra.deg > 30) & (c.ra.deg < 330)),
        ({"ra": [0, 360], "dec": [60, 90]}, lambda c: c.dec.deg > 60),
        ({"dec": [-90, 70]}, lambda c: c.dec.deg < 70),
    ],
)
def test_regions_match_astropy(directions, ranges, inside):
    positions = 50 * directions(20_000)
    coordinates = SkyCoord(*positions.T, representation_type="cartesian")
    coordinates.representation_type = "spherical"
    expected = inside(coordinates.galactic if "b" in ranges else coordinates)
    np.testing.assert_array_equal(SkyRegion(ranges).contains(positions), expected)


@pytest.mark.parametrize(
    "ranges",
    [
        {},
        {"lat": [0, 1]},
        {"l": [0, 10], "dec": [0, 10]},
        {"b": 5},
        {"b": "15"},
        {"b": [1, 2, 3]},
        {"b": [5, -5]},
        {"b": [0, 100]},
        {"l": [10, 10]},
        {"l": [-200, 200]},
        {"ra": [0, np.nan]},
    ],
)
def test_bad_regions(ranges):
    with pytest.raises(InputError):
        SkyRegion(ranges)


def test_the_profile_peaks_at_one_inside_the_range():
    selection = Selection((10, 30), radial=RadialTable([0, 20, 40], [8, 4, 0]))
    positions = np.outer([5, 10, 20, 30, 35, np.nan], [0, 0, 1])
    np.testing.assert_allclose(selection(positions), [0, 1, 4 / 6, 2 / 6, 0, 0])


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (lambda: Selection((150, 5)), "min < max"),
        (lambda: Selection((0, np.inf)), "min < max"),
        (lambda: Selection((5, 150), radial=RadialTable([5, 100], [1, 1])), "covers 5 to 100"),
        (lambda: Selection((5, 10), radial=RadialTable([0, 10, 20], [0, 0, 1])), "is zero"),
        (lambda: Selection((5, 10), (SkyRegion({"b": [-90, 90]}),)).bounds(), "whole sky"),
        (lambda: RadialTable([0, 1], [1]), "a density for each"),
        (lambda: RadialTable([1, 0], [1, 1]), "increasing"),
        (lambda: RadialTable([0, 1], [1, -1]), "not negative"),
    ],
)
def test_bad_selections(build, advice):
    with pytest.raises(InputError, match=advice):
        build()


def test_bounds_hug_a_cone():
    selection = Selection((100, 200), (SkyRegion({"dec": [-90, 60]}),))
    low, high = selection.bounds()
    slack = np.r_[[-100, -100, 100 * np.sin(np.pi / 3)] - low, high - [100, 100, 200]]
    assert ((slack >= 0) & (slack < 0.01 * 200)).all()
    assert selection.sky_fraction == pytest.approx((1 - np.sin(np.pi / 3)) / 2, rel=1e-4)


def test_no_edge_is_nearer_than_the_clearance(rng, directions, zone_of_avoidance):
    selection = Selection(
        (5, 50), (*zone_of_avoidance, SkyRegion({"ra": [20, 300], "dec": [30, 90]}))
    )
    positions = rng.uniform(-50, 50, (50_000, 3))
    clearance = selection.clearance(positions)
    moved = positions + 0.999 * clearance[:, None] * directions(len(positions))
    np.testing.assert_array_equal(selection(moved) > 0, clearance > 0)
