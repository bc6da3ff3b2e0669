import healpy
import numpy as np
import pytest
from astropy.table import vstack

from urfield.errors import InputError
from urfield.survey import RadialTable, Selection, SkyMap, SkyRegion, cell_selection

RANGE = [10, 80]
FALLING = RadialTable(np.arange(81), np.exp(-np.arange(81) / 50))


@pytest.fixture(scope="module")
def truth(patchy):
    return Selection(RANGE, (), FALLING, SkyMap(healpy.reorder(patchy, r2n=True), "galactic"))


@pytest.fixture
def from_randoms(gridded, as_table, draw, truth):
    """A function that gives the dataset for a `randoms` section and any other keys."""
    galaxies = as_table(draw(truth, 2000, 80))

    def dataset(randoms, galaxies=galaxies, **keys):
        return gridded(galaxies, {"distance": RANGE, "randoms": randoms, **keys}, 10, 180)

    return dataset


def chi2(dataset, expected, randoms):
    """The error of the selection, over the shot noise of that many randoms counted in cells."""
    found, expected = (x * randoms / x.sum() for x in (dataset.tracers["g"].selection, expected))
    judged = expected > 0.05 * np.median(expected[expected > 0])
    assert found[~judged].sum() < 0.005 * randoms
    return np.mean((found - expected)[judged] ** 2 / expected[judged])


@pytest.mark.parametrize("points", [20_000, 600_000])
def test_randoms_give_the_mask_within_less_than_their_noise(
    from_randoms, as_table, draw, truth, points
):
    randoms = as_table(draw(truth, points, 80))
    dataset = from_randoms(randoms)
    assert chi2(dataset, cell_selection(truth, dataset.grid), len(randoms)) < 0.5
    # The sparser set has two randoms a cell, so counting them would lose a seventh of the cells.
    assert sum(dataset.tracers["g"].dropped.values()) <= 2


def test_weights_can_carry_the_completeness(from_randoms, as_table, draw, truth):
    positions = draw(lambda x: truth(x) > 0, 100_000, 80)
    randoms = as_table(positions, w=7 * truth(positions))
    roles = {"ra": "ra", "dec": "dec", "distance": "distance", "weight": "w"}
    dataset = from_randoms({"path": randoms, "columns": roles})
    assert chi2(dataset, cell_selection(truth, dataset.grid), len(randoms)) < 0.5


def test_a_depth_that_varies_over_the_sky_is_followed(from_randoms, as_table, draw):
    def selection(x):
        r = np.linalg.norm(x, axis=-1)
        return (r > 10) * np.exp(-r / np.where(x[..., 2] > -5, 100, 25))

    randoms = as_table(draw(selection, 400_000, 80))
    dataset = from_randoms(randoms, as_table(draw(selection, 2000, 80)))
    north = dataset.grid.coordinates()[2] > -5
    deep, shallow = (
        cell_selection(
            Selection(RANGE, (), RadialTable(r := np.arange(81), np.exp(-r / s))), dataset.grid
        )
        * np.exp(-10 / s)
        for s in (100, 25)
    )
    assert chi2(dataset, np.where(north, deep, shallow), len(randoms)) < 1


def test_several_files_are_one_joined_file(from_randoms, as_table, draw, truth, tmp_path):
    randoms, beyond = as_table(draw(truth, 20_000, 80)), as_table(draw(Selection((90, 99)), 99, 99))
    parts = [randoms[:1500], beyond, randoms[:0], randoms[1500:]]
    names = [tmp_path / name for name in ("r0.fits", "r1.fits", "r2.csv", "r3.ecsv")]
    for part, name in zip(parts, names, strict=True):
        part.write(name)
    joined = from_randoms(vstack(parts)).tracers["g"].selection
    for given in names, tmp_path / "r*":
        np.testing.assert_array_equal(from_randoms(given).tracers["g"].selection, joined)


def test_directions_alone_give_the_sky_and_exclude_cuts_it(from_randoms, as_table, draw, truth):
    randoms, south = as_table(draw(truth, 100_000, 80)), [{"dec": [-90, 0]}]
    section = {"path": randoms["ra", "dec"], "columns": {"ra": 0, "dec": 1}}
    radial = {"distance": FALLING.distance, "density": FALLING.density}
    for dataset in (
        from_randoms(section, radial=radial, exclude=south),
        from_randoms(randoms, exclude=south),
    ):
        northern = Selection(RANGE, (SkyRegion(south[0]),), FALLING, truth.sky)
        assert chi2(dataset, cell_selection(northern, dataset.grid), len(randoms) / 2) < 0.5


def test_where_the_randoms_stop_the_survey_does(from_randoms, as_table, draw, truth):
    randoms = as_table(draw(truth, 40_000, 80))
    dataset = from_randoms(randoms[randoms["distance"] < 60])
    r = np.sqrt(sum(x**2 for x in dataset.grid.coordinates()))
    assert not dataset.tracers["g"].selection[r > 69].any()
    assert dataset.tracers["g"].dropped["too far"] > 100


def test_mistakes(from_randoms, as_table, draw, truth, tmp_path):
    randoms = as_table(draw(truth, 20_000, 80))
    angles = {"path": randoms, "columns": {"ra": 0, "dec": 1}}
    for given, keys, advice in [
        (randoms[randoms["dec"] > 0], {}, "outside the randoms"),
        (randoms[:100], {}, "100 randoms are left"),
        (randoms["ra", "dec"], {}, "its own `columns`.*no column 'distance'"),
        (angles, {"radial": "randoms"}, "with redshifts or distances"),
        (randoms, {"footprint": "estimate"}, "Keep one"),
        (tmp_path / "none*.fits", {}, "No file matches"),
        (["a.fits", "a.fits"], {}, "given twice"),
        ([], {}, "must not be empty"),
    ]:
        with pytest.raises(InputError, match=advice):
            from_randoms(given, **keys)
