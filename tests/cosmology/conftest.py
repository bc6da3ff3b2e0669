import camb
import jax
import numpy as np
import pytest
from astropy.cosmology import w0waCDM

from urfield.cosmology import Cosmology

BASE = {"Omega_m": 0.3, "Omega_b": 0.049, "h": 0.7, "n_s": 0.967, "sigma8": 0.85}
MODELS = {
    "flat": {},
    "open": {"Omega_k": 0.2, "w0": -0.85, "wa": -0.5},
    "closed": {"Omega_k": -0.1, "w0": -1.2, "wa": 0.15},
}


@pytest.fixture
def make():
    """A flat LCDM cosmology, with any parameters changed."""
    return lambda **changes: Cosmology(**BASE | changes)


@pytest.fixture(scope="session", params=MODELS)
def cosmology(request):
    return Cosmology(**BASE | MODELS[request.param])


@pytest.fixture(params=["float32", "float64"])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture(params=["fixed", "traced"])
def call(request):
    """Call a function of a cosmology directly, or with its parameters traced."""
    if request.param == "fixed":
        return lambda function, *arguments: function(*arguments)
    return lambda function, *arguments: jax.jit(function)(*arguments)


@pytest.fixture
def deviation(request):
    """The largest relative deviation, which `pytest -s` also prints."""

    def measure(label, actual, expected):
        worst = np.max(np.abs(np.asarray(actual, float) / np.asarray(expected, float) - 1))
        print(f"\ndeviation {worst:.1e} {label} {request.node.name}")
        return worst

    return measure


@pytest.fixture(scope="session")
def astropy_twin(cosmology):
    c = cosmology
    return w0waCDM(
        100 * c.h, c.Omega_m, c.Omega_de, w0=c.w0, wa=c.wa, Tcmb0=c.T_cmb, Neff=3.044, m_nu=0
    )


@pytest.fixture(scope="session")
def camb_twin(cosmology):
    c = cosmology
    parameters = camb.set_params(
        H0=100 * c.h,
        ombh2=c.Omega_b * c.h**2,
        omch2=(c.Omega_m - c.Omega_b) * c.h**2,
        omk=c.Omega_k,
        w=c.w0,
        wa=c.wa,
        ns=c.n_s,
        TCMB=c.T_cmb,
        nnu=3.044,
        mnu=0,
        num_massive_neutrinos=0,
        dark_energy_model="ppf",
        WantCls=False,
    )
    parameters.set_matter_power(redshifts=[50, 10, 3, 1, 0.5, 0], kmax=1.5, silent=True)
    return camb.get_results(parameters)
