import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from urfield.cosmology import growth, named_cosmology
from urfield.fields import Grid, read_channels, to_modes
from urfield.lss import LPT, MatterModel, ParticleMesh

pytestmark = pytest.mark.usefixtures("float64")
PLANCK = named_cosmology("planck2018")
SMALL = Grid((6, 8, 5), (60.0, 80.0, 50.0))


def test_the_read_out_is_scipys_spline():
    random = np.random.default_rng(0)
    fields, shift = random.normal(size=(3, *SMALL.shape)), 30 * random.normal(size=(3, 4, 9, 7))
    sites = np.broadcast_arrays(*SMALL.resized(shift.shape[1:]).coordinates())
    expected = [
        map_coordinates(field, (sites + shift) / 10, mode="grid-wrap", prefilter=False)
        for field in fields
    ]
    found = jax.jit(lambda f, x: read_channels(f, x, SMALL, "cubic"))(fields, shift)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_one_step_from_the_zeldovich_start_finds_the_second_order():
    """Its force knows nothing of LPT's kernels. Only the second order is even in the field."""
    grid, today = Grid((24, 24, 4), 100.0), growth(PLANCK, 0.0)
    x, y, _ = np.broadcast_arrays(*grid.coordinates())
    linear = to_modes(0.1 * (np.cos(2 * np.pi * x / 100) + np.cos(2 * np.pi * y / 100)))

    def orders(gravity):
        move = jax.jit(lambda modes: jnp.array(gravity.motion(modes, grid, today, grid)))
        up, down = np.array(move(linear)), np.array(move(-linear))
        return [*(up - down), *(up + down)]

    found = orders(ParticleMesh(steps=1, start=0.0, order=1))
    for ours, exact, slack in zip(found, orders(LPT()), (0.002, 0.002, 0.03, 0.03), strict=True):
        assert np.vdot(ours, exact) / np.vdot(exact, exact) == pytest.approx(1, abs=slack)


def test_a_pancake_follows_its_sheets_past_shell_crossing():
    """In one dimension a sheet's pull is set by the mass on either side, which NumPy can count."""
    grid, amplitude = Grid((128, 4, 4), (100.0, 3.125, 3.125)), 2.0
    matter_era = dataclasses.replace(PLANCK, Omega_m=1.0, T_cmb=1e-3)
    q = grid.coordinates()[0].ravel()
    zeldovich = -amplitude * 100 / (2 * np.pi) * np.sin(2 * np.pi * q / 100)
    a = np.linspace(0.1, 1, 2001)
    x, momentum = q + a[0] * zeldovich, a[0] ** 1.5 * zeldovich
    for middle in (a[1:] + a[:-1]) / 2:
        x = x + (a[1] - a[0]) / 2 * momentum / middle**1.5
        pull = x - (np.argsort(np.argsort((x + 50 + q[1] / 2) % 100)) - 64) * q[1]
        momentum = momentum + (a[1] - a[0]) * 1.5 * ((pull + 50) % 100 - 50) / middle**0.5
        x = x + (a[1] - a[0]) / 2 * momentum / middle**1.5
    linear = to_modes(amplitude * np.cos(2 * np.pi * q / 100)[:, None, None] * np.ones(grid.shape))
    move = eqx.filter_jit(ParticleMesh(steps=40).motion)
    found = np.array(move(linear, grid, growth(matter_era, 0.0), grid)[0][0][:, 0, 0])
    assert np.std(found - (x - q)) < 0.05 * np.std(zeldovich - (x - q))


def test_the_adjoint_in_reverse_time_matches_finite_differences():
    model, random = MatterModel(SMALL, PLANCK, ParticleMesh(steps=4)), np.random.default_rng(1)

    @jax.jit
    @jax.value_and_grad
    def contrast(point):
        # The second-order growth reaches the result through the steps' coefficients.
        changed = eqx.tree_at(lambda m: m.growth.d2, model, model.growth.d2 * point[0])
        return jnp.sum(changed.density(point[1:], "z") ** 2)

    point = np.r_[1, 2 * random.normal(size=model.packing.dimension)]
    for direction in (np.eye(point.size)[0], random.normal(size=point.size)):
        after, before = (contrast(point + h * direction)[0] for h in (1e-6, -1e-6))
        assert contrast(point)[1] @ direction == pytest.approx(
            float(after - before) / 2e-6, rel=1e-6
        )


def test_the_gradient_stores_nothing_for_each_step():
    def stored(steps):
        model = MatterModel(SMALL, PLANCK, ParticleMesh(steps=steps))
        saved = jax.eval_shape(lambda w: jax.vjp(model.density, w)[1], model.amplitude)
        return sum(leaf.size for leaf in jax.tree.leaves(saved))

    assert stored(22) - stored(2) < SMALL.size
