import camb
import healpy
import numpy as np
import pytest

from urfield import cmb
from urfield.cmb import harmonics


def test_simulated_maps_have_cambs_spectra_within_cosmic_variance():
    lmax, random = 128, np.random.default_rng(0)
    instrument = cmb.Instrument(128, "TE", noise=1e-6, beam=150, pixel_window=False)
    model = cmb.SkyModel(cmb.Theory(lmax, lensed=False), instrument, 256)
    maps = model.draw_data(model.draw_signal(random), random)
    beam = healpy.gauss_beam(np.radians(2.5), lmax, pol=True).T[[0, 1, 3]]
    found = (healpy.anafast(maps, lmax=256)[[0, 1, 3], : lmax + 1] / beam**2)[:, 2:]
    settings = camb.set_params(
        H0=67.32117, ombh2=0.0223828, omch2=0.1201075, tau=0.0543, As=2.1005e-9, ns=0.96605
    )
    settings.DoLensing = False
    settings.set_for_lmax(500, lens_potential_accuracy=0)
    spectra = camb.get_results(settings).get_unlensed_scalar_cls(lmax, "muK", raw_cl=True)
    tt, ee, _, te = spectra[2:].T
    variance = np.array([2 * tt**2, 2 * ee**2, tt * ee + te**2]) / (2 * np.arange(2, lmax + 1) + 1)
    scores = (found - [tt, ee, te]) / np.sqrt(variance)
    assert np.abs(scores.mean(axis=1)).max() < 3 / np.sqrt(lmax - 1)
    assert np.abs((scores**2).mean(axis=1) - 1).max() < 3 * np.sqrt(2 / (lmax - 1))
    template = te / np.sqrt(variance[2])
    assert abs(scores[2] @ template) < 3 * np.linalg.norm(template) < template @ template / 5


@pytest.fixture(scope="module")
def simulator():
    return cmb.LocalSimulator(theory := cmb.Theory(12), [theory.last_scattering])


def test_the_potential_is_squared_on_the_shells(simulator):
    random = np.random.default_rng(1)
    sky = simulator.draw(harmonics.draw(simulator.theory.unlensed, random), random)
    field = healpy.alm2map(harmonics.to_complex(sky.gaussian_potential[0]), 32)
    expected = harmonics.from_complex(healpy.map2alm(field**2, lmax=24))[4:169]
    np.testing.assert_allclose(sky.squared_potential[0, 4:], expected, atol=1e-4 * expected.std())


def test_the_skewness_of_local_maps_is_that_of_the_local_bispectrum(simulator):
    theory, grid, skies = simulator.theory, cmb.Sphere.gauss_legendre(36), 150
    radii = np.arange(5.0, 28000, 10)
    alpha, beta = theory.alpha(radii), theory.beta(radii)
    cosine, weights = np.polynomial.legendre.leggauss(20)
    legendre = np.polynomial.legendre.legvander(cosine, 12) * harmonics.multiplicity(12) / 4 / np.pi
    # Weights that whiten each field, and the mean of T_NL T T and of E_NL E E over the sky.
    filters = np.pad(np.einsum("lii->il", theory.unlensed)[:2, 2:] ** -0.5, [(0, 0), (2, 0)])
    a, b = (legendre @ (filters[..., None] * radial) for radial in (alpha, beta))
    expected = 2 * 2 * np.pi * weights @ (a * b**2) @ (10 * radii**2)
    found = []
    for random in np.random.default_rng(2).spawn(skies):
        gaussian = harmonics.draw(theory.unlensed, random)
        parts = (gaussian, simulator.draw(gaussian, random).signal)
        linear, squared = (
            np.array([grid.synthesis(row) for row in harmonics.scale(filters, part[:2])])
            for part in parts
        )
        found.append(squared * linear**2 @ grid.areas / (4 * np.pi))
    error = np.std(found, axis=0) / np.sqrt(skies)
    assert expected[0] < 0
    assert (np.abs(np.mean(found, axis=0) - expected) < 3 * error).all()
    assert (error < 0.05 * np.abs(expected)).all()
    assert simulator.error < 0.003
