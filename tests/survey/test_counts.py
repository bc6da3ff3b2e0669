from dataclasses import replace

import numpy as np
import pytest

from urfield.errors import InputError
from urfield.fields.grid import Grid
from urfield.survey import (
    Catalog,
    RadialTable,
    Selection,
    SkyRegion,
    count_galaxies,
    fit_radial,
    read_catalog,
    survey_grid,
)


def test_a_periodic_box_wraps_and_conserves_the_count(cosmology):
    table = {"x": np.float32([0, 100, -0.3, 99.9999999]), "y": [14.9] * 4, "z": [25.1] * 4}
    catalog = read_catalog(table, {"x": "x", "y": "y", "z": "z"}, cosmology)
    result = count_galaxies(catalog, Grid(10, 100), None)
    assert result.counts[0, 1, 3] == result.counts.sum() == result.kept == 4
    assert result.dropped == {}
    assert (result.selection == 1).all()


@pytest.mark.parametrize("side", [100_000, 147, 68, 1])
def test_positions_for_another_box_are_refused(rng, side):
    with pytest.raises(InputError, match=r"grid\.box"):
        count_galaxies(Catalog(rng.uniform(0, side, (2000, 3)), sky=False), Grid(10, 100), None)


def test_a_survey_accounts_for_every_row():
    selection = Selection(
        (5, 100),
        (SkyRegion({"dec": [-90, -60]}),),
        RadialTable([0, 20, 21, 49, 50, 100], [1, 1, 0, 0, 1, 1]),
    )
    positions = np.array(
        [
            [11, 0, 0],
            [-64, 0, 0],
            [1, 0, 0],
            [0, 120, 0],
            [0, 0, -10],
            [56, 0, 0],
            [-66, 0, 0],
            [0, 31, 0],
        ],
        dtype=float,
    )
    catalog = Catalog(positions, sky=True, dropped={"missing value": 3})
    result = count_galaxies(catalog, Grid(12, 120, -60), selection)
    assert result.dropped == {
        "missing value": 3,
        "too near": 1,
        "too far": 1,
        "excluded region": 1,
        "outside the box": 2,
        "cell with zero selection": 1,
    }
    assert result.counts[7, 6, 6] == result.counts[0, 6, 6] == 1
    assert result.kept == result.counts.sum() == 2
    assert catalog.dropped == {"missing value": 3}


def test_counts_are_poisson_about_the_cell_selection(rng, zone_of_avoidance):
    selection = Selection((5, 40), zone_of_avoidance, RadialTable([0, 40], [1, 0.3]))
    grid, _ = survey_grid(selection.bounds(), 6, 90)
    positions = rng.uniform(-50, 50, (rng.poisson(0.3 * 100**3), 3))
    observed = positions[rng.uniform(size=len(positions)) < selection(positions)]
    result = count_galaxies(Catalog(observed, sky=True), grid, selection)
    expected = 0.3 * grid.cell_volume * result.selection
    judged = expected > 1
    chi2 = (result.counts - expected)[judged] ** 2 / expected[judged]
    assert abs(chi2.mean() - 1) < 4 * np.sqrt(np.mean(2 + 1 / expected[judged]) / judged.sum())
    assert not result.counts[result.selection == 0].any()


@pytest.mark.parametrize(
    ("rows", "sky", "selection", "advice"),
    [
        (1, True, Selection((50, 60)), "No galaxy is left .too near: 1"),
        (0, False, None, "no rows"),
        (1, True, None, "needs a `selection`"),
        (1, False, Selection((0, 60)), "Remove its `selection`"),
    ],
)
def test_refusals(rows, sky, selection, advice):
    with pytest.raises(InputError, match=advice):
        count_galaxies(Catalog(np.ones((rows, 3)), sky), Grid(4, 100), selection)


def test_2mrs(outside_data, cosmology, zone_of_avoidance):
    catalog = read_catalog(
        outside_data / "galaxies" / "2MRS_group_member_catalog.dat",
        {"l": "longGroup[deg]", "b": "latGroup[deg]", "cz": "czGroupHelio[km/s]"},
        cosmology,
        rest_frame="heliocentric",
    )
    selection = Selection((5, 150), zone_of_avoidance)
    selection = replace(selection, radial=fit_radial(catalog, selection))
    grid, _ = survey_grid(selection.bounds(), 6.25, 400)
    result = count_galaxies(catalog, grid, selection)
    assert result.kept + sum(result.dropped.values()) == 44_572
    assert (np.diff(selection.radial.density) < 0).all()

    clusters = {"ra": [187.697, 49.947, 194.929], "dec": [12.337, 41.513, 27.939]}
    clusters["z"] = [0.0036, 0.0179, 0.0231]  # Virgo, Perseus and Coma
    places = read_catalog(clusters, {k: k for k in clusters}, cosmology, rest_frame="heliocentric")
    expected = result.selection * result.kept / result.selection.sum()
    for cell in np.rint((places.positions - grid.origin) / grid.cell).astype(int):
        around = tuple(slice(i - 1, i + 2) for i in cell)
        assert result.counts[around].sum() > 1.5 * expected[around].sum()
