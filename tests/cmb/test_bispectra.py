import itertools
import json
import math

import healpy
import numpy as np
import pytest
from scipy.special import gammaln

from urfield import InputError, cmb
from urfield.cmb import harmonics
from urfield.cmb.fnl import cubic, radial
from urfield.cmb.fnl.cubic import Block, Cubic
from urfield.cmb.fnl.fisher import fisher_matrix
from urfield.cmb.fnl.lensing import lensing_cubic
from urfield.cmb.fnl.options import require_independent
from urfield.cmb.fnl.shapes import USUAL_SHAPES, named_shapes
from urfield.cmb.fnl.triangles import Triangles


@pytest.fixture(scope="module")
def reference(outside_data):
    return json.loads((outside_data.parent / "reference/cmb_fisher.json").read_text())


def wigner(a, b, c, m=0):
    """(a b c; 0 m -m), by Racah's formula."""
    f = math.factorial
    size = f(a + b - c) * f(a - b + c) * f(b + c - a) / f(a + b + c + 1)
    size *= f(a) ** 2 * f(b + m) * f(b - m) * f(c + m) * f(c - m)
    rows = ((t, c - b + t, c - a + t - m, a + b - c - t, a - t, b - t + m) for t in range(a + 1))
    total = sum((-1) ** row[0] / math.prod(map(f, row)) for row in rows if min(row) >= 0)
    return (-1) ** (a - b + m) * math.sqrt(size) * total


def every_triangle(lmax, fields):
    """In every order, so that each weighs h^2 / 6."""
    sides = itertools.product(range(2, lmax + 1), repeat=3)
    sides = [ell for ell in sides if sum(ell) % 2 == 0 and 2 * max(ell) <= sum(ell)]
    weight = [np.prod(2 * np.array(ell) + 1) * wigner(*ell) ** 2 / (24 * np.pi) for ell in sides]
    pairs = np.array(list(itertools.product(itertools.product(range(fields), repeat=3), sides)))
    return Triangles(*pairs.transpose(1, 2, 0), np.tile(weight, fields**3))


def random_cubic(lmax, filters, bispectra=2):
    random = np.random.default_rng(0)
    triples = np.array(list(itertools.combinations_with_replacement(range(filters), 3)))
    windows = random.normal(size=(filters, 2, lmax + 1)) * (np.arange(lmax + 1) > 1)
    windows[0, :, lmax // 2 :] = 0
    return Cubic([Block.of_terms(windows, triples, random.normal(size=(bispectra, len(triples))))])


@pytest.mark.parametrize(("fields", "lmax"), [("T", 32), ("T", 300), ("T+E", 64), ("E", 100)])
def test_forecasts_match_the_brute_force_reference(reference, fields, lmax):
    found = cmb.forecast(cmb.Theory(lmax, lensed=False), fields.replace("+", ""))
    expected = reference["reference"][fields][str(lmax)]
    np.testing.assert_allclose([*found.sigma.values()], expected["sigma"], rtol=0.002)
    np.testing.assert_allclose([*found.sigma_joint.values()], expected["sigma_joint"], rtol=0.005)
    np.testing.assert_allclose(
        found.correlation[[0, 0, 1], [1, 2, 2]], expected["corr_LE_LO_EO"], atol=0.001
    )
    if fields == "T":
        bias = [*found.isw_lensing_bias.values()]
        np.testing.assert_allclose(bias, expected["isw_lensing_bias"], rtol=0.015)
        assert found.isw_lensing_snr == pytest.approx(expected["isw_lensing_snr"], rel=0.002)


def test_a_lensed_forecast_at_high_l_matches_a_plain_sum_over_triangles():
    """The local shape on a plain grid of radii, and ISW-lensing in closed form."""
    theory, ell = cmb.Theory(1200), np.arange(2, 1201)
    found = cmb.forecast(theory, "T", ["local"], beam=10, noise=60)
    radii = theory.last_scattering + np.r_[-13_800:-500:50, -500:500:5, 500:2000:50]
    alpha, beta = theory.alpha(radii)[0] * radii**2 * np.gradient(radii), theory.beta(radii)[0]
    signal, cross, laplacian = theory.spectra[:, 0, 0], theory.lensing[1], lambda n: n * (n + 1.0)
    beam = np.exp(-laplacian(np.arange(1201)) * np.radians(10 / 60) ** 2 / (8 * np.log(2)))
    total, fisher = signal[:1201] + np.radians(1) ** 2 / beam, np.zeros((2, 2))
    # The shortest side takes some of its values, and the next every seventh.
    shortest = np.unique(np.geomspace(2, 1197, 60).round().astype(int))
    for a, step in zip(shortest, np.gradient(shortest), strict=True):
        middle = ell[ell >= a + 3][::7]
        local = 2 * (alpha[a] * beta[middle] + beta[a] * alpha[middle]) @ beta[ell].T
        local += 2 * (beta[a] * beta[middle]) @ alpha[ell].T
        b, c = np.meshgrid(middle, ell, indexing="ij")
        allowed = (c >= a) & (abs(b - c) <= a) & ((a + b + c) % 2 == 0)
        sides = np.array(np.broadcast_arrays(a, b[allowed], c[allowed]))
        lensing = sum(
            (laplacian(i) + laplacian(j) - laplacian(k)) / 2 * cross[i] * signal[j]
            for i, j, k in itertools.permutations(sides)
        )
        half = sides.sum(axis=0) // 2
        logs = (gammaln(2 * (half - sides) + 1) - 2 * gammaln(half - sides + 1)).sum(axis=0)
        squared = np.exp(logs + 2 * gammaln(half + 1) - gammaln(2 * half + 2))
        weight = 7 * step / 2 * squared * np.prod((2 * sides + 1) / total[sides], axis=0)
        both = np.array([local[allowed], lensing])
        fisher += both * weight @ both.T / (4 * np.pi)
    np.testing.assert_allclose(found.fisher, fisher, rtol=0.01)


def test_single_values_match_the_reference_in_size_and_sign(reference):
    values = reference["reduced_bispectrum_TTT_dimensionless"]
    theory, ell = cmb.Theory(300), np.array([key.split(",") for key in values], int).T
    plain = radial.on_radii(theory, "T", named_shapes(USUAL_SHAPES), *radial.radial_grid(theory))
    found = plain.at(Triangles(0 * ell, ell, np.ones(len(values)))).T / 2.7255e6**3
    expected = np.array([*values.values()])
    # In a squeezed triangle the equilateral shape is what is left of terms 2000 times larger.
    close = abs(found - expected) < np.maximum(0.01 * abs(expected), 1e-4 * abs(expected[:, :1]))
    # The reference's CAMB dropped the late ISW effect above k = 0.024 / Mpc. That moves one value,
    # the orthogonal shape of (2, 2, 2), by 7%.
    close[list(values).index("2,2,2"), 2] = True
    assert close.all()
    assert (np.sign(found) == np.sign(expected)).all()


def test_the_fisher_matrix_and_the_sample_of_triangles_give_the_plain_sum():
    bispectra, every = random_cubic(8, 3), every_triangle(8, 2)
    covariance = np.array([[2, 0.7], [0.7, 1]]) * np.arange(1, 10)[:, None, None]
    white = bispectra.mixed(radial.whitening(covariance))
    expected, sampled = (
        white.at(t) * t.weight @ white.at(t).T for t in (every, Triangles.sample(8, 2, 17))
    )
    np.testing.assert_allclose(fisher_matrix(bispectra, covariance), expected, rtol=1e-10)
    np.testing.assert_allclose(sampled, expected, atol=0.005 * expected.max())


@pytest.mark.parametrize(("filters", "bispectra"), [(2, 3), (5, 1)])
def test_the_cubic_is_the_integral_of_three_maps_and_has_its_gradient(
    filters, bispectra, monkeypatch
):
    monkeypatch.setattr(cubic, "_MOST_NUMBERS", 1000)
    found = random_cubic(9, filters, bispectra)
    (block,), (x, step) = found.blocks, np.random.default_rng(1).normal(size=(2, 2, 100))
    alms = [
        harmonics.to_complex(harmonics.scale(window, x).sum(axis=0)) for window in block.filters
    ]
    maps = np.array([healpy.alm2map(alm, 64) for alm in alms])
    expected = (
        np.einsum("sabc,abc->s", block.tensor, (maps[:, None] * maps) @ maps.T) / maps.shape[1]
    )
    np.testing.assert_allclose(found(x), 4 * np.pi / 6 * expected, rtol=0.01)
    slope = (found(x + 1e-5 * step) - found(x - 1e-5 * step)) / 2e-5
    np.testing.assert_allclose(np.tensordot(found.gradient(x), step, 2), slope, rtol=1e-6)


def test_the_polarised_lensing_template_has_the_spin_two_wigner_symbol():
    theory, triangles = cmb.Theory(7), every_triangle(7, 2)
    expected = []
    for fields, sides in zip(triangles.field.T, triangles.ell.T, strict=True):
        expected.append(0)
        for (i, a), (j, b), (k, c) in itertools.permutations(
            zip(fields, sides.tolist(), strict=True)
        ):
            coupling = (a * (a + 1) + b * (b + 1) - c * (c + 1)) / 2 * wigner(a, b, c, 2 * int(k))
            expected[-1] += (
                coupling / wigner(a, b, c) * theory.lensing[1 + i, a] * theory.spectra[b, j, k]
            )
    found = lensing_cubic(theory, "TE").at(triangles)[0]
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-12 * np.abs(expected).max())


def test_shapes_of_ones_own_agree_with_those_built_in():
    def equilateral(*k):
        a, b, c = np.array(k) ** ((4 - 0.9660499) / 3)
        return (a + b - c) * (b + c - a) * (c + a - b) / (a * b * c)

    twice = cmb.SeparableShape("twice", [(12, lambda k, p: 1, *[lambda k, p: p] * 2)])
    shapes = ["local", "equilateral", twice, cmb.GeneralShape("opaque", equilateral)]
    found = cmb.forecast(cmb.Theory(24), shapes=shapes)
    assert found.sigma["twice"] == pytest.approx(found.sigma["local"] / 2, rel=1e-3)
    assert found.sigma["opaque"] == pytest.approx(found.sigma["equilateral"], rel=0.005)
    assert min(found.correlation[0, 2], found.correlation[1, 3]) > 0.9995


def test_only_a_degenerate_set_of_shapes_is_refused():
    require_independent(named_shapes(["local", "equilateral", "folded", "dbi"]))
    with pytest.raises(InputError, match="cannot be fitted together"):
        require_independent(named_shapes(["equilateral", "orthogonal", "folded"]))
