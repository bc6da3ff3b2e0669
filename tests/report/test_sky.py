import healpy
import numpy as np
import pytest
from astropy.coordinates import SkyCoord

from urfield.fields import Grid
from urfield.report.shells import sky_shells
from urfield.report.supergalactic import supergalactic_planes
from urfield.runs.dataset import Dataset
from urfield.runs.results import FieldPosterior
from urfield.survey import CellCounts

GRID = Grid((40, 40, 40), (200, 200, 200), (-100, -100, -100))
SELECTION = 1.0 * (sum(x**2 for x in GRID.coordinates()) < 80**2)
SURVEY = Dataset(GRID, True, {"galaxies": CellCounts(SELECTION, SELECTION, 1, {})})


def blob(place):
    centre = place.icrs.cartesian.xyz.value
    return np.exp(-sum((x - c) ** 2 for x, c in zip(GRID.coordinates(), centre, strict=True)) / 200)


@pytest.mark.parametrize("axis", range(3))
def test_a_cluster_is_drawn_at_its_supergalactic_coordinates(axis):
    place = np.insert([-20.0, 55.0], axis, 0)
    field = blob(SkyCoord(*place, frame="supergalactic", representation_type="cartesian"))
    plane = supergalactic_planes(SURVEY)[axis]
    (cut,) = plane.cut(field)
    assert (plane.name, plane.positions) == (f"SG{'XYZ'[axis]}", [pytest.approx(0, abs=1e-9)])
    for other, side, expected in zip((1, 0), plane.sides, (-20, 55), strict=True):
        middles = side.low + side.length * (np.arange(side.cells) + 0.5) / side.cells
        found = np.average(middles, weights=np.nansum(cut, axis=other))
        assert found == pytest.approx(expected, abs=0.2)


def test_a_cluster_is_drawn_where_healpy_draws_it():
    field = blob(SkyCoord(l=60, b=35, distance=70, unit=("deg", "deg", ""), frame="galactic"))
    sky = sky_shells(SURVEY, FieldPosterior(field, field, field))
    counts, mean, _ = (np.array(panel.cuts) for panel in sky.panels)
    shell, across, up = np.unravel_index(np.nanargmax(mean), mean.shape)
    assert sky.distances[shell] == pytest.approx(70, abs=1)
    x, y = healpy.projector.MollweideProj().ang2xy(60, 35, lonlat=True)
    shares = np.divide([across + 0.5, up + 0.5], mean.shape[1:])
    np.testing.assert_allclose(shares, [0.5 + x / 4, 0.5 + y / 2], atol=0.015)
    np.testing.assert_allclose(counts[np.isfinite(counts)], 1)
