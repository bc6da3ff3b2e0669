import json
import shutil

import h5py
import numpy as np
import pytest

import urfield
from urfield import InputError
from urfield.fields.packing import ModePacking


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def assert_refused(config, folder, message):
    before = snapshot(folder)
    with pytest.raises(InputError, match=message):
        urfield.run(config, folder, progress=False)
    assert snapshot(folder) == before


def test_a_changed_cell_is_refused(config, copied):
    config["grid"]["cell"] = 50
    assert_refused(config, copied, r"grid\.cell was 62\.5 and is now 50")


def test_data_may_move_but_not_change(config, copied, tmp_path):
    tracer = config["tracers"]["halos"]
    tracer["counts"] = shutil.copy(tracer["counts"], tmp_path / "moved.h5")
    assert urfield.run(config, copied, progress=False).draws == 24
    with h5py.File(tracer["counts"], "r+") as file:
        file["counts"][0, 0, 0] += 1
    assert_refused(config, copied, r"contents of tracers\.halos\.counts changed")


@pytest.mark.parametrize(
    ("name", "text"), [("thesis.tex", "x"), ("config.yaml", "x"), ("run.json", '{"mine": 1}')]
)
def test_a_folder_with_other_contents_is_refused(config, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert_refused(config, tmp_path, "no run")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_mistake_in_the_input_creates_no_folder(config, tmp_path):
    config["parameters"] = {"alfa": 1}
    with pytest.raises(InputError, match="Did you mean 'alpha'"):
        urfield.run(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_newer_format_is_refused(config, copied):
    manifest = json.loads((copied / "run.json").read_text())
    (copied / "run.json").write_text(json.dumps(manifest | {"format": 99}))
    assert_refused(config, copied, "Upgrade urfield")


@pytest.mark.parametrize("name", ["segment-00000000.h5", "checkpoint.h5"])
def test_a_truncated_file_is_named_before_any_sampling_and_its_remedy_works(
    config, copied, unbroken, assert_same, name
):
    file = copied / "chain-2" / name
    file.write_bytes(file.read_bytes()[:-100])
    message = rf"chain-2.{name}: cannot be read \(it is cut short.*delete .*chain-2"
    with pytest.raises(InputError, match=message):
        urfield.summarize(copied)
    longer = config | {"sampler": config["sampler"] | {"draws": 30}}
    with pytest.raises(InputError, match=message):
        urfield.run(longer, copied, progress=False)
    shutil.rmtree(file.parent)
    assert_same(urfield.run(config, copied, progress=False), unbroken)


def test_the_stored_configuration_carries_the_run_on(copied, unbroken, assert_same):
    assert_same(urfield.run(copied / "config.yaml", copied, progress=False), unbroken)


def test_running_moments_are_those_of_the_draws(config, tmp_path):
    from_draws = []
    config["sampler"] |= {"thin": 1, "draws": 6}
    run = urfield.run(config, tmp_path, progress=False)
    for white, _ in run.kept_draws():
        from_draws.append(ModePacking(run.grid).field(white))
    field = run.field("white_noise")
    assert len(from_draws) == 12
    np.testing.assert_allclose(field.mean, np.mean(from_draws, axis=0), atol=1e-5)
    np.testing.assert_allclose(field.sd, np.std(from_draws, axis=0, ddof=1), atol=1e-5)
    np.testing.assert_allclose(field.sample, from_draws[5], atol=1e-5)
