import numpy as np
import pytest

from urfield.errors import InputError
from urfield.fields.grid import Grid
from urfield.survey import Selection, survey_grid


def sphere(radius):
    return Selection((0, radius)).bounds()


def test_a_box_is_centred_on_the_survey(zone_of_avoidance):
    bounds = Selection((5, 150), zone_of_avoidance).bounds()
    assert survey_grid(bounds, 6.25, 400) == (Grid(64, 400, -200), [])


def test_an_automatic_box_is_padded_and_rounded_up_to_a_fast_size():
    grid, notes = survey_grid(sphere(202), 4)
    assert grid == Grid(128, 512, -256)  # 404 + 100 Mpc/h is 126 cells, which has a factor of 7
    assert "404" in notes[0]
    assert "512" in notes[0]


def test_an_automatic_box_follows_a_survey_far_from_the_observer():
    grid, _ = survey_grid(([1000, -50, 0], [1500, 50, 20]), 10)
    assert grid == Grid((60, 20, 12), (600, 200, 120), (950, -100, -50))


def test_explicit_sizes_may_be_odd_and_unequal():
    assert survey_grid(None, 4, (404, 100, 60)) == (Grid((101, 25, 15), (404, 100, 60)), [])
    assert survey_grid(None, 3.333333, 100)[0] == Grid(30, 100)


def test_the_smallest_box_offered_holds_the_whole_survey():
    with pytest.raises(InputError, match=r"smallest that does is 306\.25"):
        survey_grid(sphere(150), 6.25, 300)
    grid, notes = survey_grid(sphere(150), 6.25, 306.25)
    for points in grid.coordinates():
        assert points.min() - 6.25 / 2 <= -150
        assert points.max() + 6.25 / 2 >= 150
    assert "periodic image" in notes[0]


@pytest.mark.parametrize(
    ("bounds", "cell", "box", "advice"),
    [
        (None, 4, None, r"needs `grid\.box`"),
        (None, 4, 402, "`box` 400 or 404, or `cell` 4.02 or 3.98"),
        (sphere(150), 4, 402, "`box` 400 or 404"),
        (None, 100, 100, "`box` 200, or `cell` 50"),
        (None, 0, 100, r"grid\.cell"),
        (None, np.nan, 100, r"grid\.cell"),
        (None, 4, -100, r"grid\.box"),
        (None, 4, (100, 100), "or three"),
    ],
)
def test_refusals(bounds, cell, box, advice):
    with pytest.raises(InputError, match=advice):
        survey_grid(bounds, cell, box)


def test_a_grid_too_large_for_any_memory_can_still_be_sized():
    assert survey_grid(sphere(150), 0.001)[0].shape == (400_000,) * 3
