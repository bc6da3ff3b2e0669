import numpy as np
import pytest

from urfield.fields import Grid
from urfield.report.colours import Scale
from urfield.report.maps import data_panels, density_panels
from urfield.report.slices import Stack
from urfield.runs.results import FieldPosterior
from urfield.survey import CellCounts

GRID = Grid((4, 6, 8), (40, 60, 80))
STACKS = [Stack(GRID, 2, [3], 0, [""], None)]


def test_unclustered_galaxies_have_the_mean_density_whatever_the_selection():
    counts = np.random.default_rng(0).integers(0, 9, GRID.shape)
    ratio = data_panels(CellCounts(counts, counts / 8, 1, {}), STACKS, None)[1].cuts[0][0]
    np.testing.assert_allclose(ratio, np.where(counts[..., 3] > 0, 1, np.nan))


def test_an_unobserved_cell_is_clear_and_an_empty_one_is_not(pixels):
    selection = np.ones(GRID.shape)
    selection[0] = 0
    for panel in data_panels(CellCounts(np.zeros(GRID.shape, int), selection, 0, {}), STACKS, None):
        opacity = pixels(panel.scale.paint(panel.cuts[0][0]))[..., 3]
        assert (opacity[:, 0] == 0).all()
        assert (opacity[:, 1:] == 255).all()


@pytest.mark.parametrize("name", ["initial", "final"])
def test_truth_sample_and_mean_share_a_scale(name):
    mean, sd, sample, truth = np.random.default_rng(0).uniform(0, 1, (4, *GRID.shape))
    *fields, spread = density_panels(name, FieldPosterior(mean, sd, sample), truth, STACKS)
    assert len(fields) == 3
    assert len({panel.scale for panel in fields}) == 1
    np.testing.assert_array_equal(spread.cuts[0][0], sd[..., 3])


@pytest.mark.parametrize(
    "scale", [Scale("", "RdBu_r", -2.3, 2.3), Scale("", "magma", 0.07, 40, log=True)]
)
def test_a_value_has_the_colour_of_the_bar_at_its_tick(scale, pixels):
    stops = np.array([list(bytes.fromhex(stop[1:])) for stop in scale.gradient.split(",")])
    assert len(scale.ticks) >= 3
    for percent, label in scale.ticks:
        value = float(label.replace("\N{MINUS SIGN}", "-"))
        bar = [np.interp(percent, np.linspace(0, 100, len(stops)), hue) for hue in stops.T]
        np.testing.assert_allclose(pixels(scale.paint(np.array([[value]])))[0, 0, :3], bar, atol=8)
