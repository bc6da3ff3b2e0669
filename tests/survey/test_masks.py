import healpy
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table

from urfield.errors import InputError
from urfield.fields import Grid
from urfield.survey import RadialTable, Selection, SkyMap, SkyRegion, cell_selection, read_mask


@pytest.fixture
def save(tmp_path):
    def write(values, **options):
        healpy.write_map(
            tmp_path / "mask.fits", values, overwrite=True, dtype=np.float32, **options
        )
        return tmp_path / "mask.fits"

    return write


@pytest.mark.parametrize("nest", [False, True])
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("blank", [0, healpy.UNSEEN, np.nan])
def test_every_layout_of_one_mask_is_the_same_map(save, patchy, nest, partial, blank):
    values = np.where(patchy > 0, patchy, blank)
    values = healpy.reorder(values, r2n=True) if nest else values
    mask = read_mask(save(values, nest=nest, partial=partial, coord="G"))
    np.testing.assert_allclose(mask.values, healpy.reorder(patchy, r2n=True), rtol=1e-7)
    assert mask.frame == "galactic"


@pytest.mark.parametrize(
    ("coord", "frame"), [("C", "icrs"), ("G", "galactic"), ("E", "barycentricmeanecliptic")]
)
def test_a_map_is_looked_up_in_its_own_frame(save, rng, directions, coord, frame):
    values, positions = rng.uniform(size=12 * 8**2).astype("f4"), 30 * directions(2000)
    turned = SkyCoord(*healpy.vec2ang(positions, lonlat=True), unit="deg").transform_to(frame)
    expected = values[healpy.vec2pix(8, *turned.cartesian.xyz.value)]
    np.testing.assert_array_equal(read_mask(save(values, coord=coord))(positions), expected)


@pytest.mark.parametrize(
    ("spoil", "written", "given", "advice"),
    [
        (lambda m: m, {}, {}, "no COORDSYS.*frame: "),
        (lambda m: m, {"coord": "G"}, {"frame": "equatorial"}, "COORDSYS = G"),
        (lambda m: m, {"coord": "G"}, {"ordering": "nested"}, "ORDERING = RING"),
        (lambda m: 100 * m, {"coord": "G"}, {}, "0 to 100"),
        (lambda m: m - 1, {"coord": "G"}, {}, "-1 to 0"),
        (lambda m: 0 * m, {"coord": "G"}, {}, "not all zero"),
        (lambda m: np.array([m, m]), {"coord": "G"}, {}, "with `column`"),
        (lambda m: np.ones(12 * 3**2), {"coord": "G"}, {}, "power of two"),
    ],
)
def test_a_doubtful_mask_is_refused(save, patchy, spoil, written, given, advice):
    with pytest.raises(InputError, match=f"mask.fits.*{advice}"):
        read_mask(save(spoil(patchy), **written), **given)


def test_a_bare_table_needs_its_ordering_and_every_pixel(patchy):
    with pytest.raises(InputError, match="no ORDERING"):
        read_mask({"T": patchy}, frame="galactic")
    with pytest.raises(InputError, match="PIXEL column"):
        read_mask({"T": patchy[:-5]}, frame="galactic", ordering="ring")
    for pixels in [3, 3], [3, 48], [-1, 3]:
        listed = Table({"PIXEL": pixels, "T": [1, 1]}, meta={"NSIDE": 2})
        with pytest.raises(InputError, match="0 to 47, each listed once"):
            read_mask(listed, frame="galactic", ordering="ring")


@pytest.mark.parametrize("origin", [(-95, -97, -102), (40, -20, -150)])
def test_cell_means_match_monte_carlo(rng, patchy, origin):
    sky = SkyMap(healpy.reorder(patchy, r2n=True), "galactic")
    radial = RadialTable(np.arange(121), np.exp(-np.arange(121) / 60))
    selection = Selection((5, 110), (SkyRegion({"dec": [20, 40]}),), radial, sky)
    grid, draws = Grid((20, 19, 18), (200, 190, 198), origin), 2000
    average = cell_selection(selection, grid)
    cells = np.argwhere(np.sqrt(sum(x**2 for x in grid.coordinates())) < 118)
    cells = cells[rng.permutation(len(cells))[:500]]
    centres = cells * grid.cell + grid.origin
    values = selection(centres[:, None] + grid.cell * rng.uniform(-0.5, 0.5, (500, draws, 3)))
    unmasked = selection.profile(np.linalg.norm(centres, axis=1))
    error = (average[tuple(cells.T)] - values.mean(axis=1)) / unmasked
    # Monte Carlo's own error is up to 0.011.
    assert error.std() < 0.01
    assert np.abs(error).max() < 0.05
    assert abs(error.mean()) < 4 * error.std() / np.sqrt(500)


def test_galaxies_outside_are_counted_and_many_stop_the_run(save, patchy, draw, as_table, gridded):
    selection = Selection((5, 50), sky=read_mask(save(patchy, coord="G")))
    pole = 20 * SkyCoord(0, 0, unit="deg", frame="galactic").icrs.cartesian.xyz.value
    table = as_table(np.vstack([draw(selection, 3000, 50), pole]))

    def cells(frame, **keys):
        mask = {"path": save(patchy), "frame": frame}
        described = {"distance": [5, 50], "radial": "uniform", "mask": mask, **keys}
        return gridded(table, described, 20, 160).tracers["g"]

    assert cells("galactic").dropped == {"outside the footprint": 1}
    with pytest.raises(InputError, match=r"outside the mask.*frame: galactic.*max_outside"):
        cells("equatorial")
    cut = cells("equatorial", max_outside=0.5)
    assert cut.dropped["outside the footprint"] > 300
    assert cut.kept + sum(cut.dropped.values()) == len(table)


@pytest.mark.parametrize(
    ("name", "frame", "seen", "unseen"),
    [
        ("DR12v5_CMASS_North_mask.fits", "equatorial", (185, 30), (0, -60)),
        ("TMASK_32_R2.01_full.fits", "galactic", (0, -30), (266.4, -28.9)),
    ],
)
def test_published_masks(outside_data, name, frame, seen, unseen):
    path = outside_data / "masks" / name
    with pytest.raises(InputError, match="no COORDSYS"):
        read_mask(path)
    mask, expected = read_mask(path, frame=frame), healpy.read_map(path, nest=True)
    np.testing.assert_array_equal(mask.values, expected)
    assert Selection((0, 1), sky=mask).sky_fraction == pytest.approx(expected.mean())
    found = mask(np.array([healpy.ang2vec(*place, lonlat=True) for place in (seen, unseen)]))
    assert found[0] > 0.9
    assert found[1] == 0
