import jax
import numpy as np
import pytest

from urfield.fields import Grid, to_modes
from urfield.lss.products import collapsing_axes
from urfield.lss.refinement import prior_modes


@pytest.mark.parametrize("threshold", [0.0, 0.2])
def test_the_web_counts_the_eigenvalues_of_the_tidal_tensor(threshold):
    grid = Grid((9, 11, 7), (90, 100, 80))
    delta = np.random.default_rng(0).normal(size=grid.shape)
    k = np.stack(
        np.meshgrid(*map(np.fft.fftfreq, grid.shape, grid.cell, strict=True), indexing="ij")
    )
    phi = np.fft.fftn(delta) / np.maximum(np.sum(k**2, axis=0), 1e-30)
    tidal = np.fft.ifftn(k[:, None] * k[None] * phi, axes=(2, 3, 4)).real
    expected = np.sum(np.linalg.eigvalsh(np.moveaxis(tidal, (0, 1), (3, 4))) > threshold, axis=-1)
    found = jax.jit(lambda x, t: collapsing_axes(to_modes(x), grid, t))(delta, threshold)
    assert set(expected.ravel()) == {0, 1, 2, 3}
    np.testing.assert_array_equal(found, expected)


def test_a_finer_grid_adds_independent_modes_and_changes_none():
    coarse, fine = prior_modes((6, 8, 5), [1]), prior_modes((20,) * 3, [1])
    np.testing.assert_array_equal(coarse, fine[:6, :8, :5])
    assert np.unique(fine).size > 0.999 * fine.size
    assert abs(fine.var() - 1) < 4 * (2 / fine.size) ** 0.5
    assert abs(np.mean(fine * prior_modes(fine.shape, [2]))) < 4 / fine.size**0.5
