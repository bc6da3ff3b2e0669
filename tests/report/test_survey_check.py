import numpy as np
import pytest
import yaml
from PIL import Image

import urfield


def test_the_figure_shows_the_galaxies_and_their_density(tmp_path):
    rng, n, name = np.random.default_rng(1), 20_000, r"$\bad{<b>$"
    table = {
        "ra": rng.uniform(0, 90, n),
        "dec": np.degrees(np.arcsin(rng.uniform(0, 1, n))),
        "distance": 100 * rng.uniform(size=n) ** (1 / 3),
    }
    octant = [{"ra": [90, 360]}, {"dec": [-90, 0]}]
    selection = {"distance": [20, 100], "radial": "uniform", "exclude": octant}
    catalog = {"path": table, "columns": {role: role for role in table}}
    tracers = {name: {"catalog": catalog, "selection": selection}, "none": {"selection": selection}}
    config = {"cosmology": "planck2018", "grid": {"cell": 20}, "tracers": tracers}
    figure = urfield.plot_survey(config, tmp_path / "check.png")
    assert Image.open(tmp_path / "check.png").width > 1000

    sky, _, density, ratio = figure.axes[:4]
    assert sky.get_title().startswith(name)
    # RA grows to the left from 180 degrees in the middle.
    assert (np.degrees(sky.collections[1].get_offsets()) >= (90, 0)).all()
    np.testing.assert_allclose(density.lines[0].get_ydata(), n / (np.pi / 6 * 100**3), rtol=0.01)
    np.testing.assert_allclose(ratio.containers[0].lines[0].get_ydata(), 1, atol=0.15)


def test_a_small_field_across_ra_zero_fills_its_panel():
    rng = np.random.default_rng(1)
    table = {"ra": (-8, 8), "dec": (40, 50), "distance": (100, 200)}
    table = {role: rng.uniform(*ends, 3000) for role, ends in table.items()}
    catalog = {"path": table, "columns": {role: role for role in table}}
    tracer = {"catalog": catalog, "selection": {"distance": [100, 200], "footprint": "estimate"}}
    config = {"cosmology": "planck2018", "grid": {"cell": 20}, "tracers": {"g": tracer}}
    sky = urfield.plot_survey(config).axes[0]
    np.testing.assert_allclose(np.degrees(sky.get_xlim()), (-9.6, 9.6), atol=0.5)
    np.testing.assert_allclose(np.degrees(sky.get_ylim()), (39, 51), atol=0.2)


def test_a_periodic_box_is_refused():
    with pytest.raises(urfield.InputError, match="periodic box"):
        urfield.plot_survey(yaml.safe_load(urfield.template("counts")))
