import pytest
import yaml

import urfield
from urfield.cosmology import Potential, linear_power
from urfield.errors import InputError
from urfield.runs.config import as_data, load_config


def load(cosmology, **options):
    config = yaml.safe_load(urfield.template("counts")) | {"cosmology": cosmology}
    return load_config(config, **options).cosmology


def test_inflation_sets_the_tilt_and_the_amplitude_and_the_result_reads_back():
    section = load({"name": "wmap9", "inflation": "starobinsky"})
    assert section.n_s == 0.9649
    assert section.primordial()(0.05) == pytest.approx(2.1e-9, abs=1e-14)
    power = linear_power(section.build(), section.primordial())
    assert power.sigma8 == pytest.approx(section.sigma8, rel=1e-4)
    assert load(as_data(section)) == section
    assert load("wmap9").primordial() is None


def test_a_stated_sigma8_sets_the_amplitude_instead():
    section = load(
        {"Omega_m": 0.3, "Omega_b": 0.05, "h": 0.7, "sigma8": 0.6, "inflation": "starobinsky"}
    )
    assert linear_power(section.build(), section.primordial()).sigma8 == pytest.approx(0.6, 1e-4)
    assert load(as_data(section)) == section


def test_a_run_with_the_users_own_potential_opens_without_it():
    section = load({"name": "wmap9", "inflation": Potential(lambda phi: phi**2, 15.0)})
    assert section.n_s == 0.96338
    assert load(as_data(section), stored=True).build() == section.build()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n_s": 0.96}, "n_s = 0.96 conflicts"),
        ({"sigma8": 0.7, "inflation": {"potential": "starobinsky", "A_s": 2.1e-9}}, "sigma8 = 0.7"),
        ({"power_spectrum": "pk.txt"}, "both set"),
        ({"inflation": "starobinski"}, "Did you mean 'starobinsky'"),
        ({"inflation": "phi**2"}, "not known"),
        ({"inflation": {"potential": "natural", "parameters": {"g": 1}}}, "no parameter 'g'"),
    ],
)
def test_a_conflict_is_an_error(changes, message):
    with pytest.raises(InputError, match=message):
        load({"name": "wmap9", "inflation": "starobinsky"} | changes)
