"""Transfer functions and lensed spectra from CAMB, in our units and with our sign."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.cmb.cache import Arrays, cached
from urfield.cmb.extra import camb
from urfield.cmb.parameters import Universe
from urfield.cosmology.primordial import PrimordialSpectrum
from urfield.errors import InputError

WAVENUMBERS = np.geomspace(1e-6, 1e2, 4001)
"""Where a primordial spectrum is asked for, in 1/Mpc."""

EVERY_ELL_UP_TO = 64
_NEUTRINO_MASS_PER_DENSITY = 93.038  # eV, as CAMB has it for 3.046 species
_NEUTRINOS = 3.046


class Transfer(NamedTuple):
    """a_lm = 4 pi i^l int d^3k / (2 pi)^3 Phi(k) g_l(k) Y_lm*(k)."""

    k: NDArray[np.float64]
    """In 1/Mpc."""
    dk: NDArray[np.float64]
    """The weights of an integral over k."""
    ell: NDArray[np.int64]
    """The multipoles that were computed. Interpolate integrals of g over l, but never g."""
    g: NDArray[np.float32]
    """For T and E, of shape (2, ell, k), in microkelvin."""
    last_scattering: float
    """The distance to the peak of the visibility function, in Mpc."""
    horizon: float


def transfer_functions(universe: Universe, lmax: int, *, every_ell: bool = False) -> Transfer:
    """The transfer functions up to `lmax` at least. They do not depend on the primordial power."""
    # Rounding up lets analyses share a file.
    small = lmax <= EVERY_ELL_UP_TO
    top = EVERY_ELL_UP_TO if small else lmax if every_ell else 400 * math.ceil(lmax / 400)
    key = (camb.__version__, universe, top, every_ell or small)
    found = cached("transfer", key, lambda: _transfer(*key[1:]))
    k = found["k"]
    distances = found["distances"].tolist()
    return Transfer(k, np.gradient(k), found["ell"], found["g"], *distances)


def _transfer(universe: Universe, lmax: int, every_ell: bool) -> Arrays:
    with _explained():
        settings = _settings(universe)
        settings.DoLensing = False
        # CAMB samples k finely enough for radial integrals only up to k tau0 = 2 lmax, or 3000.
        reach = max(3000, round(2.6 * lmax))
        asked = lmax if reach == 3000 else reach // 2
        settings.set_for_lmax(asked, max_eta_k=reach, lens_potential_accuracy=0)
        accuracy = settings.Accuracy
        accuracy.lSampleBoost = 50 if every_ell else 3
        accuracy.AccuracyBoost, accuracy.lAccuracyBoost, accuracy.IntkAccuracyBoost = 1.5, 2, 2
        # Otherwise CAMB cuts each g_l off where it stops mattering to C_l.
        accuracy.BessIntBoost = 30
        results = camb.get_transfer_functions(settings)
        data = results.get_cmb_transfer_data()
    kept = slice(0, int(np.searchsorted(data.L, lmax)) + 1)
    ell = np.array(data.L[kept], np.int64)
    # CAMB's functions are for zeta.
    g = 5 / 3 * 1e6 * universe.T_cmb * data.delta_p_l_k[:2, kept]
    g[1] *= np.sqrt((ell - 1.0) * ell * (ell + 1) * (ell + 2))[:, None]
    distances = np.array([results.tau0 - results.tau_maxvis, results.tau0])
    return {"k": np.array(data.q), "ell": ell, "g": g.astype(np.float32), "distances": distances}


def spectra(universe: Universe, primordial: PrimordialSpectrum, lmax: int) -> Arrays:
    """CAMB's own C_l up to `lmax` at least, and 3000 at least, each of shape (l, columns).

    `unlensed` and `lensed` have TT, EE, BB and TE in microK^2. `lensing` has the lensing
    potential's spectrum, and its cross spectra with T and E in microK.
    """
    top, power = max(3000, 1000 * math.ceil(lmax / 1000)), primordial(WAVENUMBERS)

    def compute() -> Arrays:
        with _explained():
            settings = _settings(universe, power)
            settings.set_for_lmax(top + 500, lens_potential_accuracy=1 if top == 3000 else 4)
            results = camb.get_results(settings)
            options = {"lmax": top, "CMB_unit": "muK", "raw_cl": True}
            return {
                "unlensed": results.get_unlensed_scalar_cls(**options),
                "lensed": results.get_lensed_scalar_cls(**options),
                "lensing": results.get_lens_potential_cls(**options),
            }

    return cached("spectra", (camb.__version__, universe, top, power.tolist()), compute)


def sigma8(universe: Universe, primordial: PrimordialSpectrum) -> float:
    """The linear rms of the matter in spheres of 8 Mpc/h today."""
    power = primordial(WAVENUMBERS)

    def compute() -> Arrays:
        with _explained():
            settings = _settings(universe, power)
            settings.WantCls = False
            settings.set_matter_power(kmax=2.0)
            return {"sigma8": camb.get_results(settings).get_sigma8()}

    key = (camb.__version__, universe, power.tolist())
    return cached("sigma8", key, compute)["sigma8"].item()


def _settings(universe: Universe, power: NDArray[np.float64] | None = None) -> Any:
    h2 = universe.h**2
    neutrinos = universe.neutrino_mass / _NEUTRINO_MASS_PER_DENSITY
    settings = camb.set_params(
        H0=100 * universe.h,
        ombh2=universe.Omega_b * h2,
        omch2=(universe.Omega_m - universe.Omega_b) * h2 - neutrinos,
        mnu=universe.neutrino_mass,
        nnu=_NEUTRINOS,
        tau=universe.tau,
        TCMB=universe.T_cmb,
        w=universe.w0,
        wa=universe.wa,
        dark_energy_model="ppf",
    )
    if power is not None:
        # The slope is for the non-linear correction to the lensing potential.
        tilt = np.polyfit(np.log(WAVENUMBERS[2000:3000]), np.log(power[2000:3000]), 1)[0]
        settings.set_initial_power_table(WAVENUMBERS, power, effective_ns_for_nonlinear=1 + tilt)
    return settings


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (camb.CAMBError, camb.CAMBValueError, camb.baseconfig.CAMBFortranError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"CAMB cannot compute this cosmology ({cause}). Check it.") from None
