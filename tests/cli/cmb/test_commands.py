import os
import signal
import subprocess
import sys
from pathlib import Path

import healpy
import numpy as np
import yaml
from astropy.table import Table

import urfield
from urfield.cmb import harmonics
from urfield.runs.cmb.schema import load_cmb_config
from urfield.runs.cmb.sky import load_sky
from urfield.runs.cmb.spectrum import GibbsChain
from urfield.runs.cmb.spectrum_run import SpectrumRun


def save(settings):
    Path("sky.yaml").write_text(yaml.safe_dump(settings))
    return "sky.yaml"


def test_the_template_simulates_and_its_potential_is_recovered_within_the_errors(cli):
    settings = yaml.safe_load(cli("init", "cmb").out)
    settings["reconstruct"]["error_samples"] = 6
    assert cli("cmb", "simulate", save(settings), "-o", "sim").out.strip() == "sim/config.yaml"
    assert cli("cmb", "reconstruct", "sim/config.yaml", "-o", "<b>x").status == 0
    truth = healpy.read_map("sim/potential.fits", None)
    mean, sd = healpy.read_map("<b>x/potential.fits", None).reshape(2, 2, -1)
    drawn = healpy.read_map("<b>x/realisation-1.fits", None)
    for field in (truth, drawn):
        np.testing.assert_allclose(((field - mean) / sd).std(axis=1), 1, atol=0.1)
    assert np.corrcoef(truth[0], mean[0])[0, 1] > 0.7
    assert sd[0, 6000:6300].mean() > 1.4 * sd[0, :300].mean()
    page = Path("<b>x/report.html").read_text()
    assert page.count("data:image/png") == 14
    assert "<b>x" not in page
    assert str(Path.cwd()) not in page
    assert "The TE spectrum" in Path("sim/report.html").read_text()


def test_a_configuration_with_no_map_analyses_the_sky_that_simulate_writes(settings, tmp_path):
    direct = urfield.reconstruct_cmb(settings, tmp_path / "a", progress=False)
    written = urfield.simulate_cmb(settings, tmp_path / "sim")
    (tmp_path / "sim").rename(tmp_path / "moved")
    read = urfield.reconstruct_cmb(
        tmp_path / "moved" / written.name, tmp_path / "b", progress=False
    )
    np.testing.assert_allclose(read.mean, direct.mean, atol=1e-3 * direct.mean.std())


def test_opposite_f_nl_on_one_seed_straddle_the_gaussian_sky(settings):
    def sky(f_nl):
        changes = {"simulate": {"f_nl": f_nl}} | ({} if f_nl else {"lensed": False})
        return load_sky(load_cmb_config(settings | changes))

    plus, minus, gaussian = sky(1000), sky(-1000), sky(0)
    np.testing.assert_allclose(plus.maps + minus.maps, 2 * gaussian.maps, atol=1e-9)
    assert 0.02 < (plus.maps - gaussian.maps).std() / gaussian.maps.std() < 0.3
    assert np.mean(plus.model.sphere.synthesis(plus.truth.potential[0]) ** 3) > np.mean(
        minus.model.sphere.synthesis(minus.truth.potential[0]) ** 3
    )


def test_a_stopped_moved_and_extended_spectrum_is_the_unbroken_one(cli, settings, monkeypatch):
    unbroken = urfield.sample_cmb_spectrum(settings, "whole", progress=False)
    advance = GibbsChain.advance

    def signalled(chain):
        advance(chain)
        if chain.iteration == 4 and chain._number == 0:
            os.kill(os.getpid(), signal.SIGTERM)

    settings["sampler"]["draws"] = 5
    with monkeypatch.context() as patch:
        patch.setattr(GibbsChain, "advance", signalled)
        assert cli("cmb", "spectrum", save(settings), "-o", "run").status == 128 + signal.SIGTERM
    assert "Not converged" in urfield.write_cmb_report("run").read_text()
    Path("run").rename("moved")
    settings["sampler"]["draws"], settings["fnl"] = 20, {"simulations": 25}
    assert "TT_8-12" in cli("cmb", "spectrum", save(settings), "-o", "moved").out
    np.testing.assert_array_equal(SpectrumRun("moved").powers["TT"], unbroken.powers["TT"])
    assert Table.read("moved/spectrum.csv")["l_max"].tolist() == [7, 12]

    assert "lmax was 12" in cli("cmb", "spectrum", save(settings | {"lmax": 10}), "-o", "moved").err
    assert "`urfield cmb spectrum`" in cli("cmb", "reconstruct", "sky.yaml", "-o", "moved").err
    assert "holds other files" in cli("cmb", "simulate", "sky.yaml", "-o", ".").err


def test_wmap_is_cold_where_the_potential_is_high_and_v_agrees_with_w(outside_data, tmp_path):
    example = (Path(__file__).parents[3] / "examples/wmap.yaml").read_text()
    example = example.replace("wmap_", f"{outside_data}/cmb/wmap7_nside32/wmap_")
    found = {}
    for band in "VW":
        settings = yaml.safe_load(example.replace("_V_", f"_{band}_"))
        settings["reconstruct"]["error_samples"] = 4
        found[band] = urfield.reconstruct_cmb(settings, tmp_path / band, progress=False)
    seen = healpy.read_map(settings["map"]["mask"]) > 0
    temperature = np.where(seen, healpy.read_map(settings["map"]["path"]), healpy.UNSEEN)
    pair = healpy.remove_dipole(temperature), found["V"].mean[0]
    large = [harmonics.from_complex(healpy.map2alm(each * seen, lmax=10)) for each in pair]
    assert np.corrcoef(large)[0, 1] < -0.9
    assert np.abs((found["V"].mean - found["W"].mean) / found["V"].sd).mean() < 0.2


def test_without_the_extra_the_commands_say_how_to_get_it(tmp_path):
    script = """
import sys
sys.modules["camb"] = sys.modules["ducc0"] = None
import urfield
from urfield.cli.app import main
urfield.write_cmb_report, urfield.run, urfield.template("cmb")
for command in ("simulate", "reconstruct", "spectrum"):
    sys.argv = ["urfield", "cmb", command, "sky.yaml", "-o", "out"]
    try:
        main()
    except SystemExit as stop:
        assert stop.code == 2
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("pip install 'urfield[cmb]'") == 3
