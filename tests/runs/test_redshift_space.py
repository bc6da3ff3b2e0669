import numpy as np
import pytest

import urfield
from urfield.runs.config import load_config

SELECTION = {"distance": [20, 140], "radial": "uniform"}


def config(**tracer):
    return {
        "cosmology": "planck2018",
        "grid": {"cell": 20, "box": 400},
        "model": {"gravity": "linear"},
        "tracers": {"g": tracer},
    }


def catalog(*roles):
    return {"path": "galaxies.csv", "columns": {role: role for role in roles}, "rest_frame": "cmb"}


@pytest.mark.parametrize(
    ("tracer", "expected"),
    [
        ({"catalog": catalog("ra", "dec", "z"), "selection": SELECTION}, True),
        ({"catalog": catalog("l", "b", "cz"), "selection": SELECTION}, True),
        (
            {"catalog": catalog("l", "b", "cz"), "selection": SELECTION, "redshift_space": False},
            False,
        ),
        ({"catalog": catalog("ra", "dec", "distance"), "selection": SELECTION}, False),
        ({"catalog": catalog("x", "y", "z")}, False),
    ],
)
def test_redshifts_are_modelled_as_redshifts_by_default(tracer, expected):
    assert load_config(config(**tracer)).tracers["g"].redshift_space is expected


@pytest.mark.parametrize(
    ("tracer", "space"),
    [
        ({"redshift_space": True}, "z"),
        ({"line_of_sight": "x"}, "x"),
        ({"redshift_space": True, "selection": SELECTION}, True),
        ({}, False),
    ],
)
def test_a_box_is_seen_along_an_axis(tracer, space):
    assert load_config(config(**tracer)).tracers["g"].space == space


def test_a_survey_has_no_one_line_of_sight():
    with pytest.raises(urfield.InputError, match="periodic box"):
        load_config(config(line_of_sight="z", selection=SELECTION))


def test_a_mock_in_redshift_space_has_kaisers_mean_boost_and_a_real_space_truth():
    given = config(selection=SELECTION, redshift_space=True, bias="linear", likelihood="gaussian")
    given["truth"] = {"g": {"mean_density": 100.0, "b_delta": 1.0, "noise": 1.0}}
    mock = urfield.draw_mock(given)
    cells = mock.dataset.tracers["g"]
    whole = cells.selection == 1
    seen = cells.counts[whole] / (100 * 20**3) - 1
    real = mock.dataset.truth["final"][whole]
    slope = seen @ real / (real @ real)
    error = np.std(seen - slope * real) / np.linalg.norm(real)
    assert abs(slope - (1 + 0.3111**0.55 / 3)) < 4 * error < 0.05
    assert mock.config.tracers["g"].redshift_space
