import re

import numpy as np
import pytest

from urfield.fields import Grid
from urfield.report.slices import choose_stacks, outline
from urfield.runs.dataset import Dataset
from urfield.survey import CellCounts

GRID = Grid((20, 30, 40), (200, 300, 400), (-32, -148, -300))


def stacks_of(selection, grid=GRID, sky=True):
    selection = np.broadcast_to(selection, grid.shape)
    return choose_stacks(Dataset(grid, sky, {"a": CellCounts(selection, selection, 1, {})}))


def test_a_survey_opens_on_the_cells_that_hold_the_observer():
    stacks = stacks_of(1)
    assert [stack.positions[stack.start] for stack in stacks] == [-2, 2, 0]
    assert all(stack.observer == stack.start for stack in stacks)


def test_a_periodic_box_opens_on_its_centre_with_no_outline_or_observer():
    for stack in stacks_of(1, Grid((20, 30, 40), (200, 300, 400)), sky=False):
        assert stack.positions[stack.start] == stack.grid.box[stack.axis] / 2
        assert stack.observer is None
        assert not any(stack.outlines)


def test_every_slice_of_a_distant_survey_passes_through_it():
    stack = stacks_of(GRID.coordinates()[2] < -100)[2]
    assert max(stack.positions) < -100
    assert stack.positions[stack.start] == -200
    assert stack.observer is None


@pytest.mark.parametrize(("side", "slices"), [(4, 4), (32, 9), (128, 8), (256, 3)])
def test_finer_grids_get_fewer_slices(side, slices):
    assert len(stacks_of(True, Grid((side,) * 3, (100,) * 3), sky=False)[0].indices) == slices


def test_the_outline_of_one_cell_is_its_four_faces():
    observed = np.zeros((5, 7), bool)
    observed[1, 4] = True  # two rows below the top
    assert set(re.findall("M[^M]+", outline(observed))) == {"M1 2H2", "M1 3H2", "M1 2V3", "M2 2V3"}
