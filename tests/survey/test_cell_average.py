import numpy as np
import pytest

from urfield.fields.grid import Grid
from urfield.survey import RadialTable, Selection, SkyRegion, cell_selection

FALLING = RadialTable(np.arange(61), np.exp(-np.arange(61) / 15))
STEPPED = RadialTable([0, 30, 30.01, 60], [1, 1, 0.2, 0.2])


def test_the_cells_add_up_to_the_volume(zone_of_avoidance):
    grid = Grid((25, 32, 20), (125, 128, 130), (-61, -64, -63))
    average = cell_selection(Selection((5, 55), zone_of_avoidance), grid)
    sin5, sin8 = np.sin(np.radians([5, 8]))
    volume = 4 / 3 * np.pi * (55**3 - 5**3) * (1 - sin5 - (sin8 - sin5) / 6)
    assert average.sum() * grid.cell_volume == pytest.approx(volume, rel=2e-4)
    assert (average.min(), average.max()) == (0, 1)


def test_cells_are_centred_on_the_grid_points():
    north = Selection((0, 100), (SkyRegion({"dec": [-90, 0]}),))
    average = cell_selection(north, Grid((2, 2, 3), (8, 8, 12), (10, 10, -3)))
    np.testing.assert_array_equal(average, np.broadcast_to([0, 0.75, 1], (2, 2, 3)))


def test_a_small_sphere_inside_the_observers_cell():
    average = cell_selection(Selection((4, 100)), Grid(3, 30, -10))
    assert average[1, 1, 1] == pytest.approx(1 - 4 / 3 * np.pi * 0.4**3, abs=0.01)


def test_regions_that_meet_leave_no_seam():
    halves = (
        SkyRegion({"ra": [0, 180], "dec": [-90, 0]}),
        SkyRegion({"ra": [180, 360], "dec": [-90, 0]}),
    )
    assert not cell_selection(Selection((0, 50), halves), Grid(8, 80, -40))[:, :, :4].any()


@pytest.mark.parametrize("radial", [None, FALLING, STEPPED])
def test_each_cell_matches_monte_carlo(rng, zone_of_avoidance, radial):

    selection, grid, draws = Selection((5, 60), zone_of_avoidance, radial), Grid(10, 80, -16), 1000
    centres = np.stack(np.broadcast_arrays(*grid.coordinates()), axis=-1)
    values = selection(
        centres[..., None, :] + grid.cell * rng.uniform(-0.5, 0.5, (*grid.shape, draws, 3))
    )
    error = cell_selection(selection, grid) - values.mean(axis=-1)
    # A sliver that the draws miss can hold a few parts in `draws` of the cell.
    standard_error = np.sqrt(values.var(axis=-1) / draws + draws**-2.0)
    varies = values.var(axis=-1) > 1e-12
    assert np.sqrt(np.mean((error / standard_error)[varies] ** 2)) < 1.5
    assert np.abs(error / standard_error).max() < 6
