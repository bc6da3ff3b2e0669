"""Third-order LPT and the bias operators, against plane waves and another code."""

import itertools

import h5py
import jax
import numpy as np
import pytest

from urfield import lss
from urfield.cosmology import Growth, named_cosmology
from urfield.fields import Grid, resize, to_field, to_modes
from urfield.lss.distortion import Distortion, third_order
from urfield.lss.lpt import combined

pytestmark = pytest.mark.usefixtures("float64")
MATTER_ERA = Growth(*map(np.float64, (1.0, -3 / 7, 1.0, 2.0, 100.0)))
GRID = Grid((12, 12, 14), (120.0, 150.0, 140.0))
WAVES = [
    (2 * np.pi * sign * np.array(n) / GRID.box, amplitude * np.exp(1j * sign * phase))
    for n, amplitude, phase in [
        ((1, 1, 0), 0.1, 0.3),
        ((0, -1, 1), 0.15, 1.1),
        ((1, 0, -1), 0.12, 2),
    ]
    for sign in (1, -1)
]


def superposed(order, kernel, grid=GRID):
    """The sum over all `order`-tuples of waves of `kernel(*wavevectors)` times their product."""
    points, total = np.array(np.broadcast_arrays(*grid.coordinates())), 0
    for waves in itertools.product(WAVES, repeat=order):
        ks, amplitudes = zip(*waves, strict=True)
        if np.linalg.norm(sum(ks)) > 1e-9:
            wave = np.prod(amplitudes) * np.exp(1j * np.tensordot(sum(ks), points, 1))
            total = total + np.multiply.outer(kernel(*ks), wave)
    return total.real


def cosine(a, b):
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return a @ b / lengths if lengths > 1e-12 else 0.0


def spread(a, b):
    return 1 - cosine(a, b) ** 2


def third_displacement(a, b, c):
    """The kernel of third-order LPT (Matsubara 2015), times i."""
    k, volume = a + b + c, np.linalg.det([x / np.linalg.norm(x) for x in (a, b, c)]) ** 2
    along = k * (5 / 7 * spread(a, b + c) * spread(b, c) - volume / 3)
    lengths = (a @ a) * ((b + c) @ (b + c))
    turn = 3 / 7 * spread(b, c) * np.cross(a, b + c) * (a @ (b + c)) / max(lengths, 1e-30)
    return 1j * (along + np.cross(k, turn)) / (k @ k) / 6


def test_three_plane_waves_give_the_analytic_third_order():
    linear = to_modes(superposed(1, lambda k: 1.0))
    second, third = (
        np.array(jax.jit(lambda x, n=n: lss.LPT(n).motion(x, GRID, MATTER_ERA, GRID)[0])(linear))
        for n in (2, 3)
    )
    expected = superposed(3, third_displacement)
    np.testing.assert_allclose(third - second, expected, atol=1e-10 * np.abs(expected).max())


def test_3lpt_matches_monofonic_when_truncated_as_it_is(outside_data):
    grid, fine = Grid(32, 100.0), (48, 48, 48)
    with h5py.File(outside_data / "simulations/test_1lpt_sc_generic.hdf5") as file:
        delta = file["DM_delta"][()]
    with h5py.File(outside_data / "simulations/test_3lpt_bcc_swift.hdf5") as file:
        positions = 0.67742 * file["PartType1/Coordinates"][: 32**3].T.reshape(3, *grid.shape)
    moved = (positions - np.broadcast_arrays(*grid.coordinates()) + 50) % 100 - 50

    def inside(field):
        return resize(to_modes(field, (31, 31, 31)), grid.shape)

    def cut(field):
        return to_field(inside(field), grid, fine)

    @jax.jit
    def third_orders(delta, moved):
        distortion = Distortion(inside(delta), grid, MATTER_ERA, fine)
        lower, first = distortion.terms(2, grid.shape), distortion.first
        xx, yy, zz, xy, xz, yz = first
        determinant = cut(xx * yy) * zz + 2 * cut(xy * xz) * yz
        determinant -= cut(yz**2) * xx + cut(xz**2) * yy + cut(xy**2) * zz
        third = third_order(first, first.of(lower[1].source, grid, fine), determinant, grid.shape)
        known = combined(lower, (1, 1), grid)
        theirs = [to_field(inside(x - low), grid) for x, low in zip(moved, known, strict=True)]
        return combined([third], (1,), grid), theirs

    ours, theirs = map(np.array, third_orders(delta, moved))
    error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    print(f"\ndeviation from monofonIC's third-order displacement: {error:.1e}")
    assert error < 1e-6


def tide(a, b):
    return cosine(a, b) ** 2 - 1 / 3


def loop(a, b, c):
    return cosine(a, b) * cosine(b, c) * cosine(c, a)


OPERATORS = {
    "b_delta": (1, lambda a: 1.0),
    "b_laplacian": (1, lambda a: -a @ a),
    "b_sigma2": (2, lambda a, b: 1.0),
    "b_trM2": (2, lambda a, b: cosine(a, b) ** 2),
    "b_sigma3": (3, lambda a, b, c: -1.0),
    "b_sigma_trM2": (3, lambda a, b, c: -(cosine(b, c) ** 2)),
    "b_trM3": (3, lambda a, b, c: -loop(a, b, c)),
    "b_trM1M2": (3, lambda a, b, c: 3 / 14 * cosine(a, b + c) ** 2 * spread(b, c)),
    "b_delta2": (2, lambda a, b: 1.0),
    "b_K2": (2, tide),
    "b_delta3": (3, lambda a, b, c: 1.0),
    "b_deltaK2": (3, lambda a, b, c: tide(b, c)),
    "b_K3": (3, lambda a, b, c: loop(a, b, c) - (tide(a, b) + tide(b, c) + tide(c, a)) / 3 - 1 / 9),
    "b_td": (3, lambda a, b, c: 4 / 7 * tide(a, b + c) * spread(b, c) * (abs(b + c).max() > 1e-9)),
}


@pytest.mark.parametrize("bias", [lss.Lagrangian(3), lss.Eulerian(3), lss.PowerSeries(2)], ids=repr)
def test_each_operator_matches_its_kernel_for_three_plane_waves(bias):
    cosmology = named_cosmology("planck2018")
    matter = lss.MatterModel(GRID, cosmology, lss.Linear(), redshift=20.0, cutoff=np.inf)
    object.__setattr__(matter, "growth", MATTER_ERA)
    white = matter.packing.from_field(superposed(1, lambda k: 1.0)) / matter.amplitude
    operators = jax.jit(lambda white: bias.operators(lss.Universe(matter, white)))(white)
    assert operators.keys() == bias.parameters().keys()
    for name, found in operators.items():
        expected = superposed(*OPERATORS[name])
        np.testing.assert_allclose(
            matter.packing.field(found), expected, atol=1e-9 * np.abs(expected).max(), err_msg=name
        )
