import json

import numpy as np
import pytest
from scipy.special import gammaln, spherical_jn

from urfield import InputError, cmb
from urfield.cmb import boltzmann
from urfield.cmb.bessel import bessel_sums
from urfield.cmb.cache import cached
from urfield.cmb.potential import ShellCovariance
from urfield.cosmology.primordial import PowerLawSpectrum


def test_bessel_functions_match_scipys():
    ell, x = np.array([2, 3, 50, 400]), np.linspace(0, 900, 2000)
    found = bessel_sums(ell, np.ones(1), np.ones((1, 4, 1)), x)[0]
    np.testing.assert_allclose(found, spherical_jn(ell[:, None], x), atol=5e-6)


def test_the_default_is_plancks_lensed_best_fit(outside_data):
    name = "cmb/planck2018_spectra/base_plikHM_TTTEEE_lowl_lowE.minimum.theory_cl"
    ell, tt, te, ee, bb, _ = np.loadtxt(outside_data / name)[:2000].T
    found = cmb.Theory(300).spectra[2:2002] * (ell * (ell + 1) / (2 * np.pi))[:, None, None]
    # The file is from a CAMB of 2018 at its default accuracy, which is 0.3% off at l < 10.
    np.testing.assert_allclose(found[:, 0, 0], tt, rtol=0.005)
    np.testing.assert_allclose(found[30:, 1, 1], ee[30:], rtol=0.005)
    np.testing.assert_allclose(found[:1000, 2, 2], bb[:1000], rtol=0.015)
    assert np.abs((found[:, 0, 1] - te) / np.sqrt(tt * ee)).max() < 0.01


def test_radial_functions_give_the_reference_bispectrum_in_size_and_sign(outside_data):
    reference = json.loads((outside_data.parent / "reference/cmb_fisher.json").read_text())
    theory, radii = cmb.Theory(300), np.arange(10.0, 28000, 10)
    weights = np.array([np.ones_like(k := theory.transfer.k), theory.potential_power(k)])
    alpha, beta = theory.radial(radii, weights)[:, 0] / 2.7255e6
    for triangle, (local, *_) in reference["reduced_bispectrum_TTT_dimensionless"].items():
        ell = list(map(int, triangle.split(",")))
        terms = sum(alpha[ell[i]] * beta[ell[i - 1]] * beta[ell[i - 2]] for i in range(3))
        assert 2 * 10 * terms @ radii**2 / local == pytest.approx(1, abs=1e-3)


def test_large_scales_are_cold_where_the_potential_is_high(unlensed):
    shell = cmb.Shells(unlensed, unlensed.last_scattering)
    slope = shell.cross[2:10, 0, 0] / shell.prior[2:10, 0, 0] / 2.7255e6
    np.testing.assert_allclose(slope, -1 / 3, rtol=0.15)


@pytest.mark.parametrize("n_s", [0.9, 1.0, 1.1])
def test_the_potentials_spectrum_on_a_shell_is_the_analytic_one(n_s):
    ell, theory = (
        np.array([2, 10, 300, 2000]),
        cmb.Theory(2, primordial=PowerLawSpectrum(2e-9, n_s)),
    )
    for radius in (50.0, 14000.0):
        # The integral of x^(n - 2) j_l(x)^2, in Gradshteyn & Ryzhik 6.574.2.
        logs = gammaln(3 - n_s) + gammaln(ell + (n_s - 1) / 2)
        logs -= 2 * gammaln((4 - n_s) / 2) + gammaln(ell + (5 - n_s) / 2)
        amplitude = 9 / 25 * 2e-9 * (0.05 * radius) ** (1 - n_s)
        expected = 4 * np.pi**2 * 2 ** (n_s - 4) * amplitude * np.exp(logs)
        found = ShellCovariance(theory, ell).between(radius, radius)[:, 0]
        np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_two_shells_covary_as_the_integral_over_k_says_also_with_a_feature():
    def bumpy(k):
        return 2e-9 * (1 + 0.5 * np.exp(-(np.log(k / 1e-3) ** 2) / 0.1))

    theory, ell = cmb.Theory(2, primordial=bumpy), np.array([2, 12])
    k = np.arange(1, 40000) * 1e-5
    near, far = (spherical_jn(ell[:, None], k * radius) for radius in (12000, 13000))
    expected = 2 / np.pi * 1e-5 * (near * far) @ (k**2 * theory.potential_power(k))
    found = ShellCovariance(theory, ell).between(12000, 13000)[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_another_primordial_spectrum_reuses_the_transfer_functions(unlensed, monkeypatch):
    before = unlensed.unlensed
    monkeypatch.setattr(boltzmann, "_transfer", None)
    doubled = cmb.Theory(32, primordial=lambda k: 2 * unlensed.primordial(k))
    np.testing.assert_allclose(doubled.unlensed, 2 * before)


def test_a_spectrum_with_dimensions_is_refused(unlensed):
    with pytest.raises(InputError, match="dimensionless"):
        cmb.Theory(32, primordial=unlensed.potential_power)


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    monkeypatch.setenv("URFIELD_CACHE", str(tmp_path))
    assert cached("x", 1, lambda: {"a": np.ones(99)})["a"][0] == 1
    assert cached("x", 1, None)["a"][0] == 1
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:500])
    assert cached("x", 1, lambda: {"a": np.zeros(99)})["a"][0] == 0
    monkeypatch.setenv("URFIELD_CACHE", str(file / "below-a-file"))
    assert cached("x", 1, lambda: {"a": np.ones(99)})["a"][0] == 1
