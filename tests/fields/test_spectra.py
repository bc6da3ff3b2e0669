import numpy as np

from urfield.fields import Grid, cross_correlation, power_spectrum

GRID = Grid((24, 20, 31), (240.0, 160.0, 310.0))


def test_white_noise_has_the_power_of_one_cell():
    spectrum = power_spectrum(5 + np.random.default_rng(0).normal(size=GRID.shape), GRID)
    errors = (spectrum.power / GRID.cell_volume - 1) / np.sqrt(2 / spectrum.modes)
    assert np.abs(errors).max() < 4


def test_the_cross_spectrum_matches_numpys_complex_transform():
    one, two = np.random.default_rng(1).normal(size=(2, *GRID.shape))
    two += np.roll(one, 2, axis=1)
    axes = [
        2 * np.pi * np.fft.fftfreq(n, cell) for n, cell in zip(GRID.shape, GRID.cell, strict=True)
    ]
    k = np.linalg.norm(np.meshgrid(*axes, indexing="ij"), axis=0)
    cross = (np.fft.fftn(one) * np.fft.fftn(two).conj()).real * GRID.cell_volume / GRID.size
    edges = np.array([0.01, 0.1, 0.2, 0.5])
    modes = np.histogram(k, edges)[0]
    spectrum = power_spectrum(one, GRID, two, edges)
    np.testing.assert_array_equal(spectrum.modes, modes)
    np.testing.assert_allclose(
        spectrum.power, np.histogram(k, edges, weights=cross)[0] / modes, rtol=1e-4
    )


def test_adding_equal_noise_lowers_the_correlation_to_root_half():
    signal, noise = np.random.default_rng(2).normal(size=(2, *GRID.shape))
    found = cross_correlation(signal, signal + noise, GRID, np.array([0.05, 0.15, 0.3]))
    assert np.all(np.abs(found.power - 0.5**0.5) < 4 * 0.5 / np.sqrt(found.modes))
