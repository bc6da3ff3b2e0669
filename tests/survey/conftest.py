import healpy
import numpy as np
import pytest
from astropy.table import Table

from urfield.cosmology import named_cosmology
from urfield.runs.config import load_config
from urfield.runs.inputs import read_inputs
from urfield.survey import SkyRegion


@pytest.fixture(scope="session")
def cosmology():
    return named_cosmology("planck2018")


@pytest.fixture(scope="session")
def zone_of_avoidance():
    return SkyRegion({"b": [-5, 5]}), SkyRegion({"l": [-30, 30], "b": [-8, 8]})


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def directions(rng):
    """A function that draws n isotropic unit vectors."""

    def draw(n):
        vectors = rng.normal(size=(n, 3))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return draw


@pytest.fixture
def write(tmp_path):
    """A function that saves text exactly as given, and returns the file's path."""

    def save(text, name="galaxies.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def patchy():
    """A RING map of Nside 16 in Galactic axes: a disc cut out, and stripes of 60% completeness."""
    longitude, latitude = healpy.pix2ang(16, np.arange(12 * 16**2), lonlat=True)
    return np.where(abs(latitude) < 12, 0, np.where(longitude % 120 < 50, 0.6, 1))


@pytest.fixture
def draw(rng, directions):
    """A function that draws a Poisson sample of a selection, from n points in its sphere."""

    def positions(selection, n, far):
        points = directions(n) * far * rng.uniform(size=(n, 1)) ** (1 / 3)
        return points[rng.uniform(size=n) < selection(points)]

    return positions


@pytest.fixture(scope="session")
def as_table():
    """A function from ICRS positions, and any other columns, to a table on the sky."""

    def table(positions, **others):
        ra, dec = healpy.vec2ang(positions, lonlat=True)
        return Table(
            {"ra": ra, "dec": dec, "distance": np.linalg.norm(positions, axis=1), **others}
        )

    return table


@pytest.fixture(scope="session")
def survey_config():
    """A function that makes a configuration, with a catalogue whose columns are named by role."""

    def config(table, selection, cell=10, box=None, catalog=None, **tracer):
        if catalog is None:
            catalog = {"columns": {name: name for name in table.colnames}}
        tracer = {"catalog": {"path": table, **catalog}, "selection": selection, **tracer}
        grid = {"cell": cell, "box": box}
        return {"cosmology": "planck2018", "grid": grid, "tracers": {"g": tracer}}

    return config


@pytest.fixture(scope="session")
def gridded(survey_config):
    """A function with the same arguments, which returns the dataset."""
    return lambda *args, **keys: read_inputs(load_config(survey_config(*args, **keys)))
