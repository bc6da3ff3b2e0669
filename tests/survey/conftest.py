import numpy as np
import pytest

from urfield.cosmology import named_cosmology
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
