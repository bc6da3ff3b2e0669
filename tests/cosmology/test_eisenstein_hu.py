from functools import partial

import jax
import numpy as np
import pytest

from urfield.cosmology import eisenstein_hu_power, sigma8

K = np.geomspace(1e-8, 1e4, 200)


def test_the_spectrum_has_the_cosmologys_sigma8(make):
    assert sigma8(partial(eisenstein_hu_power, make(sigma8=0.7))) == pytest.approx(0.7, rel=1e-5)


def test_the_largest_scales_keep_the_primordial_slope(make):
    power = eisenstein_hu_power(make(), K)
    assert np.log(power[1] / power[0]) / np.log(K[1] / K[0]) == pytest.approx(0.967, rel=1e-4)


def test_float32_is_close_to_float64(make, call):
    single = call(eisenstein_hu_power, make(), K)
    with jax.enable_x64(True):
        np.testing.assert_allclose(single, eisenstein_hu_power(make(), K), rtol=1e-4)


def test_the_fit_follows_camb(cosmology, camb_twin, deviation):
    k, _, power = camb_twin.get_matter_power_spectrum(minkh=5e-3, maxkh=1, npoints=200)
    exact = power[0] * (cosmology.sigma8 / camb_twin.get_sigma8_0()) ** 2
    fit = np.asarray(eisenstein_hu_power(cosmology, k))
    assert deviation("camb-power", fit, exact) < 0.05


def test_the_transfer_function_is_that_of_an_independent_implementation(make, float64):
    # Output of Colossus 1.4.1 (Diemer 2018), modelEisenstein98(k, 0.7, 0.3, 0.049, 2.7255).
    k, transfer = np.transpose(
        [
            (1e-4, 9.99906880e-01),
            (0.01, 7.79947320e-01),
            (0.03, 4.31924714e-01),
            (0.05, 2.69069581e-01),
            (0.07, 2.02140344e-01),
            (0.1, 1.29377928e-01),
            (0.13, 9.71428260e-02),
            (0.2, 5.44412574e-02),
            (1, 4.62554844e-03),
            (10, 8.85472410e-05),
        ]
    )
    amplitude = eisenstein_hu_power(make(), k) / (k**0.967 * transfer**2)
    np.testing.assert_allclose(amplitude, amplitude[0], rtol=1e-7)


def test_the_mean_has_no_power_and_gradients_stay_finite(make):
    k = np.append(0, K)
    assert eisenstein_hu_power(make(), k)[0] == 0
    total = jax.grad(lambda c, k: eisenstein_hu_power(c, k).sum(), argnums=(0, 1))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.jit(total)(make(), k)))
