"""A band-limited analysis, from its inputs to its draws."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

import urfield
from urfield.errors import InputError
from urfield.runs.config import load_config
from urfield.runs.inputs import read_inputs
from urfield.stats.priors import Uniform

EXAMPLE = Path(__file__).parents[2] / "examples/box.yaml"


@pytest.fixture
def box():
    """The example on 8^3 cells, with linear gravity, which compiles soonest."""
    config = yaml.safe_load(EXAMPLE.read_text(encoding="utf-8"))
    config["cosmology"]["power_spectrum"] = EXAMPLE.with_name("box_power.txt")
    config["grid"]["box"], config["model"]["gravity"] = 250, "linear"
    config["tracers"]["halos"] = {"bias": "linear"}
    config["truth"]["halos"] = {"b_delta": 2.0, "P_eps": 1000}
    config["sampler"] = {"chains": 2, "warmup": 40, "draws": 60, "max_gradients": 9}
    return config


def overdensity(config, **tracer):
    config = config | {"tracers": {"halos": tracer}}
    return read_inputs(load_config(config)).tracers["halos"]


def wave(n, waves=(1, -2, 3)):
    return 0.1 * np.cos(2 * np.pi / n * np.tensordot(waves, np.indices((n, n, n)), 1) + 0.4)


@pytest.mark.parametrize(
    ("side", "cutoff", "size"), [(2000, 0.1, 64), (2000, 0.14, 90), (250, 0.1, 8)]
)
def test_the_cutoff_sets_the_grid(box, side, cutoff, size):
    box["grid"] = {"box": side, "cutoff": cutoff}
    assert read_inputs(load_config(box), need_data=False).grid.shape == (size,) * 3


def test_a_field_reads_the_same_however_it_was_saved_unless_its_axes_are_reversed(box, tmp_path):
    box["grid"] = {"box": [600, 500, 400], "cutoff": 0.03}
    field = np.random.default_rng(0).normal(0, 0.1, (12, 10, 8)).astype(np.float32)
    expected = overdensity(box, field=field).field
    for saved in (field.astype(">f8"), np.asfortranarray(field), field.astype("f2"), 1 + field):
        np.save(tmp_path / "f.npy", saved)
        np.testing.assert_allclose(
            overdensity(box, field=tmp_path / "f.npy").field, expected, atol=1e-4
        )
    with pytest.raises(InputError, match="axes look reversed"):
        overdensity(box, field=field.T)


def test_a_finer_field_in_any_format_is_cut_down_in_fourier_space(box, tmp_path):
    fine = wave(15) + wave(15, (6, 0, 0))
    np.save(tmp_path / "f.npy", np.asfortranarray(1 + fine).astype(">f4"))
    with h5py.File(tmp_path / "f.hdf5", "w") as file:
        file["fields/delta"], file["redshift"] = fine, 0.5
    for source in (fine, tmp_path / "f.npy", tmp_path / "f.hdf5"):
        np.testing.assert_allclose(overdensity(box, field=source).field, wave(8), atol=1e-6)


def test_a_catalogue_gives_its_overdensity_and_its_shot_noise(box):
    points = np.random.default_rng(0).uniform(0, 250, (3, 4000))
    weights = 1 + 0.5 * np.cos(2 * np.pi * points[1] / 250)
    table = dict(zip("xyz", points, strict=True)) | {"weight": weights}
    found = overdensity(
        box, likelihood="eft", catalog={"path": table, "columns": {k: k for k in table}}
    )
    exact = np.sum(weights * np.exp(-2j * np.pi * points[1] / 250)) / weights.sum()
    assert np.fft.fftn(found.field)[0, 1, 0] / 8**3 == pytest.approx(exact, rel=1e-3)
    assert found.number_density == pytest.approx(4000 / 250**3 / 1.125, rel=0.02)
    assert found.kept == 4000


@pytest.mark.parametrize(
    ("tracer", "message"),
    [
        ({"field": 30 * (1 + wave(8))}, "divide it by its mean"),
        ({"field": wave(6)}, "coarser"),
        ({"field": wave(8)[0]}, r"shape \(8, 8\)"),
        ({"field": np.where(wave(8) > 0.09, np.nan, 0)}, "not finite"),
        ({"field": "missing.npy"}, "missing.npy: cannot be read"),
        ({"field": EXAMPLE}, "not HDF5"),
        ({"field": wave(8), "bias": "power_law"}, "takes as its bias: linear, quadratic"),
        ({"field": wave(8), "likelihood": "poisson"}, "takes no `field`"),
        ({}, "no data"),
    ],
)
def test_data_that_cannot_be_meant_are_refused(box, tracer, message):
    with pytest.raises(InputError, match=message):
        overdensity(box, **tracer)


def test_initial_conditions_keep_unit_variance_from_a_finer_grid_and_must_have_it(box):
    white = np.random.default_rng(0).normal(size=(20, 20, 20))
    box["model"]["initial_conditions"] = white
    found = read_inputs(load_config(box), need_data=False).white_noise
    assert np.fft.fftn(found, norm="ortho")[1, -2, 3] == pytest.approx(
        np.fft.fftn(white, norm="ortho")[1, -2, 3], rel=1e-4
    )
    box["model"]["initial_conditions"] = 0.4 * white
    with pytest.raises(InputError, match="white noise and not the linear density"):
        read_inputs(load_config(box), need_data=False)


def test_a_mock_with_a_higher_cutoff_has_the_same_linear_relation_below_it(box):
    box["truth"] |= {"cutoff": 0.14, "halos": {"b_delta": 2.0, "P_eps": 1e-3}}
    dataset = urfield.draw_mock(box).dataset
    np.testing.assert_allclose(
        dataset.tracers["halos"].field, 2 * dataset.truth["initial"], atol=1e-3
    )
    box["model"]["initial_conditions"] = dataset.truth["white_noise"]
    del box["truth"]["cutoff"]
    again = urfield.draw_mock(box, seed=1).dataset
    np.testing.assert_allclose(again.truth["initial"], dataset.truth["initial"], atol=1e-5)


def test_a_written_mock_runs_with_held_initial_conditions_and_reports_its_bias(box, tmp_path):
    box["parameters"], box["tracers"]["halos"]["likelihood"] = {}, "eft_marginalized"
    file = urfield.mock(box, tmp_path / "mock")
    config = yaml.safe_load(file.read_text())
    config["model"]["initial_conditions"] = "white_noise.npy"
    config["sampler"]["draws"] = 500
    file.write_text(yaml.safe_dump(config))
    run = urfield.run(file, tmp_path / "run", progress=False)
    data, linear = run.dataset.tracers["halos"].field, run.dataset.truth["initial"]
    summary, norm = run.summary(), np.sum(linear**2)
    bias, noise = (summary.parameters[f"halos.{name}"] for name in ("b_delta", "P_eps"))
    assert summary.converged
    assert bias.mean == pytest.approx(np.sum(data * linear) / norm, abs=4 * bias.sd / bias.ess**0.5)
    assert bias.sd == pytest.approx((noise.mean / run.grid.cell_volume / norm) ** 0.5, rel=0.15)
    assert abs(noise.mean - 1000) < 3 * noise.sd
    assert urfield.write_report(run).exists()


def test_langevin_resumes_to_the_same_draws_and_reports_its_bias(box, tmp_path):
    box["sampler"]["method"] = "langevin"
    config = yaml.safe_load(urfield.mock(box, tmp_path / "mock").read_text())
    config["cosmology"], config["truth"] = box["cosmology"], box["truth"]
    config["tracers"]["halos"]["field"] = tmp_path / "mock/overdensity-1.npy"
    whole = urfield.run(config, tmp_path / "whole", progress=False)
    urfield.run(
        config | {"sampler": config["sampler"] | {"draws": 10}}, tmp_path / "cut", progress=False
    )
    resumed = urfield.run(config, tmp_path / "cut", progress=False)
    np.testing.assert_array_equal(resumed.parameters["alpha"], whole.parameters["alpha"])
    summary = resumed.summary()
    assert summary.bias == whole.summary().bias and summary.bias.keys() == summary.parameters.keys()
    assert "bias" in summary.as_json()["parameters"]["alpha"]


def test_the_template_makes_its_own_data():
    dataset = urfield.draw_mock(yaml.safe_load(urfield.template("box"))).dataset
    data, matter = dataset.tracers["halos"].field, dataset.truth["final"]
    assert np.sum(data * matter) / np.sum(matter**2) == pytest.approx(0.87, abs=0.1)


@pytest.mark.parametrize(
    ("changes", "gravity", "bias"),
    [
        ({}, "3lpt", "lagrangian3"),
        ({"parameters": {"Omega_m": {"uniform": [0.2, 0.4]}}}, "3lpt", "lagrangian3"),
        ({"parameters": {}, "model": {"power_bands": 2}}, "3lpt", "lagrangian3"),
        ({"parameters": {"alpha": 0.9}}, "2lpt", "lagrangian2"),
        ({"model": {"initial_conditions": np.zeros((8, 8, 8))}}, "2lpt", "lagrangian2"),
        ({"model": {"gravity": "2lpt"}}, "2lpt", "lagrangian3"),
        ({"tracers": {"halos": {"bias": "eulerian2"}}}, "2lpt", "eulerian2"),
    ],
)
def test_measuring_the_cosmology_with_a_free_field_defaults_to_third_order(
    box, changes, gravity, bias
):
    config = load_config(box | {"model": {}, "tracers": {"halos": {}}, "truth": {}} | changes)
    assert (config.model.gravity, config.tracers["halos"].bias) == (gravity, bias)


def test_a_scaled_prior_is_stored_and_is_not_taken_for_the_coefficients_own(box, tmp_path):
    prior = {"uniform": [0.5, 4], "scaled": True}
    box["tracers"]["halos"]["parameters"] = {"b_delta": prior}
    run = urfield.run(urfield.mock(box, tmp_path / "mock"), tmp_path / "run", progress=False)
    assert urfield.open_run(run.path).priors["halos.b_delta"] == Uniform(0.5, 4, scaled=True)
    assert not any("pull" in caution for caution in run.summary().cautions)
    urfield.export(run, "getdist", tmp_path / "chain")
    ranges = (tmp_path / "chain.ranges").read_text()
    assert "alpha 0.5 1.5" in ranges and "b_delta" not in ranges
    with pytest.raises(InputError, match="scaled by the amplitude"):
        urfield.compare(run, {"halos.b_delta": 2})
