import healpy
import numpy as np
import pytest
from astropy.io import fits

from urfield import cmb
from urfield.cmb import harmonics


def test_synthesis_is_healpix_synthesis_with_its_polarisation_signs():
    alm = np.random.default_rng(0).normal(size=(3, harmonics.size(20)))
    alm[:, :4] = 0
    expected = healpy.alm2map(harmonics.to_complex(alm), 8)
    np.testing.assert_allclose(cmb.Sphere.healpix(8).synthesis(alm), expected, atol=1e-11)
    np.testing.assert_allclose(harmonics.power(alm[0]), healpy.alm2cl(harmonics.to_complex(alm[0])))


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_adjoint_is_the_exact_transpose(rows):
    sphere, random = cmb.Sphere.healpix(4), np.random.default_rng(1)
    alm, maps = random.normal(size=(rows, 225)), random.normal(size=(rows, sphere.pixels))
    assert np.vdot(sphere.synthesis(alm), maps) == pytest.approx(
        np.vdot(alm, sphere.adjoint(maps, 14)), rel=1e-12
    )


def test_a_gauss_legendre_grid_squares_a_field_without_aliasing():
    alm = np.random.default_rng(2).normal(size=harmonics.size(15))
    grids = map(cmb.Sphere.gauss_legendre, (45, 200))
    least, ample = (grid.analysis(grid.synthesis(alm) ** 2, 15) for grid in grids)
    np.testing.assert_allclose(least, ample, atol=1e-10)
    assert least[0] * np.sqrt(4 * np.pi) == pytest.approx(alm @ alm)


def test_the_gaussian_beam_is_healpys():
    expected = healpy.gauss_beam(np.radians(2), 200, pol=True).T[:2]
    np.testing.assert_allclose(cmb.gaussian_beam(120, 200)[:, 2:], expected[:, 2:])


@pytest.mark.parametrize("nside", [16, 32, 256, 2048])
def test_pixel_windows_match_the_published_ones(nside, outside_data):
    table = fits.getdata(outside_data / f"cmb/healpix_pixel_windows/pixel_window_n{nside:04d}.fits")
    expected = np.array([table.field(0), table.field(1)])
    np.testing.assert_allclose(
        cmb.pixel_window(nside, 4 * nside)[:, 2:], expected[:, 2:], rtol=5e-4
    )
