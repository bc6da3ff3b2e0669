import json

import numpy as np
import pytest
from PIL import Image

from urfield.cosmology import POTENTIALS


def test_inflation_prints_its_numbers_and_draws_them(cli, tmp_path):
    status, out, _ = cli("inflation", "quadratic", "--efolds", 60, "--json", "-o", "plane.png")
    assert status == 0
    found = json.loads(out)
    assert [found["n_s"], found["n_t"], found["r"]] == pytest.approx(
        [0.9664, -0.0169, 0.1322], abs=1e-4
    )
    assert Image.open(tmp_path / "plane.png").width > 1000
    assert all(name in cli("inflation", "--help").out for name in POTENTIALS)


def test_causal_takes_the_cosmology_from_any_configuration(cli, tmp_path):
    (tmp_path / "c.yaml").write_text(
        "cosmology: {name: wmap9, w0: -0.8, wa: -0.7, tau: 0.06, inflation: quadratic}\n"
        "map: {nside: 16}"
    )
    status, out, _ = cli("causal", "--cosmology", "c.yaml", "-o", "causal.svg")
    assert status == 0
    assert "quadratic" in out
    assert "Neutrino background" in (tmp_path / "causal.svg").read_text()
    assert "Event horizon" not in (tmp_path / "causal.svg").read_text()
    assert json.loads(cli("causal", "--json").out)["age_Gyr"] == pytest.approx(13.787, abs=0.005)


def test_compare_names_the_direction_and_gives_no_number_for_a_bound(cli, tmp_path):
    rows = np.stack([np.ones(2000), np.random.default_rng(0).normal(size=2000)], axis=1)
    np.savetxt(tmp_path / "chain.txt", rows, header="weight w")
    options = ("compare", "chain.txt", "--prior", "uniform:-20,20", "--at")
    assert "ln B(w free : w = 0) = -2.7" in cli(*options, "w=0").out
    found = json.loads(cli(*options, "w=-19", "--json").out)
    assert (found["ln_bayes_factor"], found["probability"]) == (None, None)
    assert found["lower_bound"] > 2.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inflation phi**2", "no potential named"),
        ("inflation natural --set f=-1", "positive f"),
        ("inflation natural --set f", "NAME=NUMBER"),
        ("inflation quadratic --efolds 5", "efolds = 5"),
        ("causal --cosmology plank2018", "Did you mean"),
        ("causal --cosmology none.yaml", "none.yaml"),
        ("causal --efolds 50", "--potential"),
        ("causal -o config.yaml", "suffix"),
        ("compare nowhere --at x=1", "no such run folder"),
        ("compare . --at x=1", "run"),
        ("compare c --at x=1 --at y=2", "exactly one"),
        ("compare c --at x=1 --prior flat:0,1", "not a prior"),
        ("compare c --at x=1 --prior uniform:0", "uniform:LOW,HIGH"),
        ("compare c --at x=1 --burn-in 30", "share"),
    ],
)
def test_a_mistake_exits_with_a_message(cli, arguments, message):
    status, _, err = cli(*arguments.split())
    assert status == 2
    assert message in err
