import re
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import yaml

import urfield
from urfield import InputError
from urfield.cosmology import eisenstein_hu_power, named_cosmology
from urfield.runs import inputs, resources, survey_inputs
from urfield.runs.config import as_data, as_yaml, fingerprint, load_config

BOX = urfield.template("counts")


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "c.yaml")

    return from_text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_means_the_same(load, encoding):
    assert load(BOX.replace("\n", "\r\n"), encoding) == load(BOX)


def test_exponents_need_no_dot(load):
    short = BOX.replace("0.0005", "5e-4").replace("box: 500", "box: 5E2")
    assert load(short.replace("target_ess: 100", "target_ess: 1e2")) == load(BOX)


@pytest.mark.parametrize("name", ["2", "007", "no", "1e3", "fields", "alpha", "a.b"])
def test_a_tracers_name_stays_as_typed_through_saving(load, name):
    config = load(BOX.replace("halos:", f"{name}:"))
    assert list(config.tracers) == [name]
    assert config.truth.parameters()[f"{name}.beta"] == 1.3
    assert fingerprint(load(as_yaml(as_data(config)))) == fingerprint(config)


def test_tracers_can_share_settings_through_an_anchor(load):
    head = "cosmology: wmap9\ngrid: {cell: 10}\ntracers:\n"
    config = load(head + "  a: &a {bias: linear}\n  b: {<<: *a, likelihood: poisson}\n")
    assert (config.tracers["b"].bias, config.tracers["b"].likelihood) == ("linear", "poisson")


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"header": "k/h P"},
        {"header": "Matter power spectrum at z=0\nfor k=1e-4 to 10 h/Mpc\n1:k (h/Mpc)  2:P"},
        {"header": "k,P", "comments": "\ufeff", "delimiter": ",", "newline": "\r\n"},
    ],
)
def test_a_power_table_is_read_whole_beside_its_configuration(load, tmp_path, layout):
    k = np.geomspace(1e-4, 10, 300)
    power = eisenstein_hu_power(named_cosmology("planck2018"), k)
    np.savetxt(tmp_path / "pk.txt", np.c_[k, power], encoding="utf-8", **layout)
    config = load(BOX.replace("# power_spectrum", "power_spectrum"))
    table = inputs.read_inputs(config, need_data=False).power
    np.testing.assert_allclose([table.k, table.power], [k, power], rtol=1e-14)


@pytest.mark.parametrize(("kind", "cell"), [("counts", 0.125), ("survey", 0.1)])
def test_a_grid_that_cannot_fit_is_refused_at_once_with_a_cell_that_can(monkeypatch, kind, cell):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * 2**30))
    config, began = yaml.safe_load(urfield.template(kind)), time.process_time()
    config["grid"]["cell"] = cell
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GiB.* has 16\.0 GiB") as caught:
        urfield.check(config)
    assert time.process_time() - began < 5
    config["grid"]["cell"] = float(re.search(r"cell` of (\S+)", str(caught.value))[1])
    config = load_config(config)
    surveys = [
        survey_inputs._selection(t.selection) for t in config.tracers.values() if t.selection
    ]
    assert 4 < resources.memory_bytes(config, survey_inputs._grid(config, surveys)[0]) / 2**30 < 16
