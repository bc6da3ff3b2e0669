"""One float64 run of the user's own models, on tables and arrays with awkward names."""

import jax
import numpy as np
import pytest
from astropy.table import Table

import urfield
from urfield import InputError, lss
from urfield.fields.fourier import to_field
from urfield.runs.config import load_config
from urfield.runs.inputs import read_inputs
from urfield.stats.parameters import Parameter
from urfield.stats.priors import Uniform

NAMES = ["<b>x</b>", "../x", "=1+1", "a.b", "2", "fields"]


class Damped(lss.AbstractGravity):
    factor: float

    def density(self, linear, grid, growth):
        return 1 + self.factor * to_field(linear, grid)

    def flow(self, linear, grid, growth, onto):
        return lss.Linear().flow(self.factor * linear, grid, growth, onto)


class Tilted(lss.AbstractBias):
    def parameters(self):
        return {"tilt": Parameter(Uniform(0.1, 3), typical=1.0)}

    def density(self, matter, values):
        return 1 + values["tilt"] * (matter - 1)


def configuration(factor=0.5, names=NAMES):
    tracers = {}
    for name in names:
        random = np.random.default_rng(NAMES.index(name))
        tracers[name] = {
            "counts": {"counts": random.poisson(1 + NAMES.index(name), (8, 8, 8))},
            "bias": Tilted(),
            "likelihood": "poisson",
            "parameters": {"tilt": 1.0} if name != "fields" else {},
        }
    table = Table(np.random.default_rng(9).uniform(0, 400, (512, 3)), names=("X", "Y", "Z"))
    tracers[NAMES[0]] |= {
        "counts": None,
        "catalog": {"path": table, "columns": {"x": "X", "y": "Y", "z": 2}},
    }
    return {
        "cosmology": "planck2018",
        "grid": {"cell": np.float32(50), "box": np.full(3, 400)},
        "model": {"gravity": Damped(factor)},
        "tracers": tracers,
        "truth": {name: {"mean_density": 1e-5, "tilt": 1.0} for name in names},
        "sampler": {"warmup": 20, "draws": 10, "max_gradients": 8, "precision": "float64"},
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return urfield.run(configuration(), tmp_path_factory.mktemp("own") / "run", progress=False)


def test_float64_reaches_the_chains_threads_and_no_further(run):
    assert {white.dtype for white, _ in run.kept_draws()} == {np.dtype("float64")}
    draws = run.parameters["fields.tilt"]
    assert (draws != draws.astype(np.float32)).all()
    assert not jax.config.jax_enable_x64


def test_each_name_stays_text_and_keeps_its_own_data(run):
    assert list(run.dataset.tracers) == NAMES
    assert [path.name for path in run.path.parent.iterdir()] == ["run"]
    summary = run.summary()
    for name, cells in run.dataset.tracers.items():
        key = f"{name}.mean_density"
        assert summary.parameters[key].mean == pytest.approx(cells.kept / 400**3, rel=0.15)
        assert summary.truth[key] == 1e-5 and key in str(summary)


def test_tracers_in_another_order_carry_on_the_same_run(run, assert_same, tmp_path):
    shorter = configuration()
    shorter["sampler"]["draws"] = 4
    urfield.run(shorter, tmp_path, progress=False)
    assert_same(urfield.run(configuration(names=NAMES[::-1]), tmp_path, progress=False), run)


def test_another_model_or_other_arrays_are_another_run(run):
    with pytest.raises(InputError, match=r"model\.gravity was .*0\.5.*0\.6"):
        urfield.run(configuration(0.6), run.path)
    changed = configuration()
    changed["tracers"]["2"]["counts"]["counts"][0, 0, 0] += 1
    with pytest.raises(InputError, match=r"contents of tracers\.2\.counts changed"):
        urfield.run(changed, run.path)


def test_a_query_needs_the_same_gravity_again(run):
    point = {"x": [10.0], "y": [20.0], "z": [30.0]}
    with pytest.raises(InputError, match="Pass the same object again"):
        urfield.query(run, point)
    with pytest.raises(InputError, match="the run's own model"):
        urfield.query(run, point, gravity=Damped(0.6))
    assert urfield.query(run, point, gravity=Damped(0.5))["delta_sd"][0] > 0


def test_a_mock_keeps_awkward_names_out_of_its_file_names(tmp_path):
    config = configuration()
    config["model"] = {"gravity": "linear"}
    for name in NAMES:
        config["tracers"][name] = {"bias": "linear", "likelihood": "gaussian"}
        config["truth"][name] = {"mean_density": 1e-5, "b_delta": 1, "noise": 1}
    file = urfield.mock(config, tmp_path / "mock")
    written = {path.name for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {
        "config.yaml",
        "truth.h5",
        "white_noise.npy",
        *(f"counts-{n}.h5" for n in range(1, 7)),
    }
    dataset = read_inputs(load_config(file))
    assert list(dataset.tracers) == NAMES and "final" in dataset.truth
