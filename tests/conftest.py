import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def outside_data():
    """The folder of other people's files, which the project does not ship."""
    folder = os.environ.get("URFIELD_DATA")
    if not folder:
        pytest.skip("URFIELD_DATA is not set")
    return Path(folder).resolve()
