import numpy as np
import pytest

from urfield.cosmology import sigma8


def test_a_power_law_has_its_closed_form(precision):
    # The integral of x W(x)^2 over all x is 9/4.
    assert sigma8(lambda k: 1 / k) ** 2 == pytest.approx(9 / 4 / (2 * np.pi**2 * 8**2), rel=1e-5)


def test_sigma8_is_cambs(camb_twin, deviation):
    power = camb_twin.get_matter_power_interpolator(nonlinear=False, extrap_kmax=200, silent=True)
    ours = sigma8(lambda k: power.P(0, np.asarray(k)))
    assert deviation("camb-sigma8", ours, camb_twin.get_sigma8_0()) < 1e-3
