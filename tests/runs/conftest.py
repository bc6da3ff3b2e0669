"""One small 2LPT model serves most tests, so that it compiles once."""

import shutil

import numpy as np
import pytest
import yaml

import urfield
from urfield.runs.folder import RunFolder


@pytest.fixture(scope="session")
def mock_file(tmp_path_factory):
    """The counts template's mock, on 8^3 cells."""
    config = yaml.safe_load(urfield.template("counts"))
    config["grid"]["cell"] = 62.5
    config["sampler"] = {"chains": 2, "warmup": 20, "draws": 24, "max_gradients": 8, "thin": 3}
    return urfield.mock(config, tmp_path_factory.mktemp("mock"), seed=3)


@pytest.fixture
def config(mock_file):
    """That configuration as a mapping that a test may change."""
    config = yaml.safe_load(mock_file.read_text())
    config["tracers"]["halos"]["counts"] = mock_file.with_name("counts-1.h5")
    config["truth"]["fields"] = mock_file.with_name("truth.h5")
    return config


@pytest.fixture(scope="session")
def unbroken(mock_file, tmp_path_factory):
    return urfield.run(mock_file, tmp_path_factory.mktemp("unbroken"), progress=False)


@pytest.fixture
def copied(unbroken, tmp_path):
    return shutil.copytree(unbroken.path, tmp_path / "copy")


@pytest.fixture(scope="session")
def assert_same():
    """Two runs agree to the bit in every draw, kept field, running moment and sampler state."""

    def contents(run):
        arrays = {}
        for number in range(run.config.sampler.chains):
            chain = RunFolder(run.path).chain(number)
            saved = chain.checkpoint()
            del saved["seconds"]
            saved |= chain.columns(saved.pop("segments"))
            assert {"parameters", "kept/white_noise", "mean/final", "squares/initial"} < set(saved)
            arrays |= {(number, name): array for name, array in saved.items()}
        return arrays

    def compare(run, other):
        found, expected = contents(run), contents(other)
        assert found.keys() == expected.keys()
        for key, array in found.items():
            np.testing.assert_array_equal(array, expected[key], err_msg=str(key), strict=True)

    return compare
