import jax
import jax.numpy as jnp
import numpy as np
import pytest

from urfield.fields import Grid, ModePacking, products, resize, smooth, to_field, to_modes
from urfield.fields.butterflies import Network
from urfield.fields.transform_xla import basis
from urfield.fields.wavelets import Wavelets

pytestmark = pytest.mark.usefixtures("float64")
GRID = Grid((8, 9, 12), (40.0, 50.0, 70.0))


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def wave(grid, derivative=()):
    """An oblique plane wave, differentiated by hand."""
    k = 2 * np.pi * np.array([2, -3, 1]) / grid.box
    phase = sum(k_i * x for k_i, x in zip(k, grid.coordinates(), strict=True)) + 0.7
    return (np.prod(1j * k[list(derivative)]) * np.exp(1j * phase)).real


@pytest.mark.parametrize("derivative", [(), (0,), (1,), (2,), (0, 2), (1, 1), (2, 2, 2)])
@pytest.mark.parametrize("onto", [GRID.shape, (12, 14, 19), (6, 7, 4)])
def test_a_plane_wave_is_differentiated_and_resampled_exactly(derivative, onto):
    result = to_field(to_modes(wave(GRID)), GRID, onto, derivative)
    np.testing.assert_allclose(result, wave(Grid(onto, GRID.box), derivative), atol=1e-12)


def test_the_transform_is_orthogonal():
    field = noise(GRID.shape)
    modes = to_modes(field)
    np.testing.assert_allclose(to_field(modes, GRID), field, atol=1e-12)
    assert np.sum(modes**2) == pytest.approx(np.mean(field**2))


def test_cutting_in_the_transform_equals_cutting_after_it():
    field = noise(GRID.shape)
    cut = to_modes(field, (6, 9, 5))
    np.testing.assert_allclose(cut, resize(to_modes(field), (6, 9, 5)), atol=1e-12)
    assert not cut[5].any(), "the new Nyquist plane is empty"


@pytest.mark.parametrize("onto", [GRID.shape, (12, 14, 19), (6, 7, 4)])
def test_the_gradient_is_the_transpose(onto):
    modes, field = jnp.asarray(noise(GRID.shape)), jnp.asarray(noise(onto, 1))
    result, pull_back = jax.vjp(lambda m: to_field(m, GRID, onto, (0, 2)), modes)
    assert np.vdot(result, field) == pytest.approx(np.vdot(modes, pull_back(field)[0]))


@pytest.mark.parametrize("size", [*range(1, 33), 48, 64, 90, 96, 135, 384])
def test_the_network_is_numpys_fft_and_runs_backwards_as_its_transpose(size):
    waves = np.fft.rfft(np.eye(size), axis=0)
    expected = np.delete(np.stack([waves.real, waves.imag], 1).reshape(-1, size), 1, 0)[:size]
    network, unit = Network(size, size), np.eye(size).__getitem__
    for found, matrix in ((network.forward(unit), expected), (network.backward(unit), expected.T)):
        rows = dict(found)
        np.testing.assert_allclose([rows[i] for i in range(size)], matrix, atol=1e-12)


@pytest.mark.parametrize("points", [(12, 14, 19), (6, 37, 4)], ids=["fft", "matrices"])
def test_products_and_their_gradient_match_dense_sums(points):
    inputs = jnp.asarray(noise(GRID.shape)), jnp.asarray(noise(points, 1))
    derivatives, kept = [(0,), (0, 1, 2), (1, 1)], (6, 10, 5)

    def function(a, b, c, field):
        return [a * b - 2 * c**2 * field, 1 - c / 3]

    def fused(modes, field):
        return products(function, [*((modes, d) for d in derivatives), field], GRID, points, kept)

    def dense(modes, field):
        def bases(shape, d):
            return map(basis, shape, points, GRID.box, map(d.count, range(3)), strict=True)

        fields = (jnp.einsum("abc,ia,jb,kc", modes, *bases(GRID.shape, d)) for d in derivatives)
        results = function(*fields, field)
        return [jnp.einsum("ijk,ia,jb,kc", x, *bases(kept, ())) / x.size for x in results]

    found, expected = (
        jax.jit(jax.value_and_grad(lambda x, f=f: jnp.sum(jnp.sin(jnp.stack(f(*x)) + 1))))(inputs)
        for f in (fused, dense)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-11), found, expected)


def test_smoothing_matches_numpy():
    grid = Grid((14, 20, 11), (30.0, 50.0, 40.0))
    field = noise(grid.shape)
    k = np.meshgrid(
        *(2 * np.pi * np.fft.fftfreq(n, d) for n, d in zip(grid.shape, grid.cell, strict=True)),
        indexing="ij",
    )
    expected = np.fft.ifftn(np.fft.fftn(field) * np.exp(-0.5 * 4.0**2 * np.sum(np.square(k), 0)))
    np.testing.assert_allclose(smooth(field, grid, 4.0), expected.real, atol=1e-12)


def test_packing_counts_the_wavevectors_inside_the_cutoff():
    assert ModePacking(Grid(32, 1000.0), cutoff=0.1).dimension == 16878
    assert ModePacking(GRID).dimension == 7 * 9 * 11 - 1


@pytest.mark.parametrize("cutoff", [np.inf, 0.4])
def test_packed_modes_are_an_orthonormal_basis(cutoff):
    packing = ModePacking(GRID, cutoff)
    packed = noise(packing.dimension)
    field = packing.field(packed)
    np.testing.assert_allclose(packing.from_field(field), packed, atol=1e-12)
    assert np.sum(field**2) == pytest.approx(np.sum(packed**2))
    assert field.mean() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("grid", [GRID, Grid(16, 100.0), Grid((32, 6, 8), (400.0, 75.0, 100.0))])
def test_wavelets_are_a_tight_frame(grid):
    wavelets = Wavelets(ModePacking(grid))
    packed = jnp.asarray(noise(wavelets.packing.dimension))
    bands = wavelets.split(packed)
    np.testing.assert_allclose(wavelets.combine(bands), packed, atol=1e-12)
    total = sum(v * band.size for v, band in zip(wavelets.variances, bands, strict=True))
    assert total == pytest.approx(packed.size)
