import healpy
import jax
import numpy as np
import pytest
from scipy import stats

from urfield import cmb
from urfield.cmb import harmonics
from urfield.cmb.fnl import minkowski
from urfield.cmb.fnl.monte_carlo import non_gaussian_signal
from urfield.cmb.fnl.options import ESTIMATORS
from urfield.cmb.fnl.significance import holm
from urfield.cmb.fnl.weights import Inpainting
from urfield.cmb.survey_patterns import latitude_cut, scanning_noise
from urfield.stats.metric import Position

THEORY = cmb.Theory(12, lensed=False)


def masked(fields):
    noise = np.array([[30], [0.1], [0.1]])[cmb.parameters.ROWS[fields]] * scanning_noise(8)
    return cmb.SkyModel(
        THEORY, cmb.Instrument(8, fields, noise=noise, mask=latitude_cut(8, 15), beam=600), 16
    )


@pytest.fixture(scope="module")
def estimator():
    return cmb.FnlEstimator(masked("T"), estimators=ESTIMATORS, simulations=200, cuts=[8])


def responses(estimator, extra, count):
    """By estimator and shape, to paired injections."""
    model, found = estimator.skies.model, []
    for number in range(count):
        signal, maps = estimator.skies.draw(number, 9)
        x, step = estimator.weights(maps), estimator.weights(model.observe(extra(signal)))
        plus, minus = (estimator.of_weighted(x + sign * step).estimates for sign in (1, -1))
        found.append(
            {(n, s): (plus[n][s].value - minus[n][s].value) / 2 for n in plus for s in plus[n]}
        )
    return {key: np.array([row[key] for row in found]) for key in found[0]}


def assert_mean(values, expected, precision):
    """The normalisation has a Monte Carlo error of its own, of 3% at this lmax."""
    error = np.hypot(stats.sem(values), 0.03 * expected)
    assert abs(values.mean() - expected) < 3 * error < 3 * precision * abs(expected)


def test_every_estimator_responds_to_a_squared_potential(estimator):
    squaring, random = cmb.LocalSimulator(THEORY, fields="T"), np.random.default_rng(0)
    found = responses(estimator, lambda signal: 500 * squaring.draw(signal, random).signal[:1], 80)
    for name in ESTIMATORS:
        assert_mean(found[name, "local"], 500, 0.07)


def test_the_stated_lensing_bias_is_what_lensing_adds_and_is_subtracted(estimator):
    template, model = estimator.statistics.cubics["isw_lensing"], estimator.skies.model
    found = responses(
        estimator, lambda signal: non_gaussian_signal(template, model, signal[:1])[0], 40
    )
    maps = estimator.skies.draw(0, 9)[1]
    real, simulated = (estimator(maps, subtract_lensing=flag).estimates for flag in (True, False))
    for name in ("ksw", "binned", "modal"):
        bias = real[name]["local"].isw_lensing_bias
        assert_mean(found[name, "local"], bias, 0.15)
        assert simulated[name]["local"].value - real[name]["local"].value == pytest.approx(bias)


def test_the_errors_are_the_scatter_on_other_gaussian_skies(estimator):
    scores = []
    for number in range(150):
        found = estimator(estimator.skies.draw(number, 10)[1], subtract_lensing=False)
        rows = [each for own in found.estimates.values() for each in own.values()]
        rows += [*found.by_lmax[8].values(), found.isw_lensing]
        scores.append(
            [each.value / each.sigma for each in rows]
            + [each.joint_value / each.joint_sigma for each in rows[:3]]
        )
    scores = np.array(scores)
    assert holm(stats.ttest_1samp(scores, 0).pvalue).min() > 0.01
    assert (np.abs((scores**2).mean(axis=0) - 1) < 3.5 * stats.sem(scores**2)).all()
    alike = np.corrcoef(scores.T)
    assert min(alike.diagonal(3)[:3].min(), alike.diagonal(6)[:3].min()) > 0.95


def test_the_monte_carlos_fisher_matrix_is_the_forecast_on_a_whole_sky():
    pixel = 60 * np.degrees(np.sqrt(np.pi / 3) / 8)
    instrument = cmb.Instrument(
        8, "TE", noise=np.array([[30], [0.1], [0.1]]), beam=900, pixel_window=False
    )
    estimator = cmb.FnlEstimator(model := cmb.SkyModel(THEORY, instrument), simulations=100)
    expected = cmb.forecast(
        THEORY, "TE", beam=900, noise=30 * pixel, polarisation_noise=0.1 * pixel
    )
    found = estimator(np.zeros(model.instrument.shape)).estimates["ksw"]
    for shape, sigma in expected.sigma.items():
        assert found[shape].sigma == pytest.approx(sigma * 1.03**0.5, rel=0.06)


@pytest.mark.parametrize("fields", ["T", "E"])
def test_inpainted_weights_are_unbiased_too(fields):
    estimator = cmb.FnlEstimator(model := masked(fields), ["local"], weights="inpainted")
    squaring, random = cmb.LocalSimulator(THEORY), np.random.default_rng(1)
    found = responses(
        estimator,
        lambda signal: 500 * squaring.draw(signal, random).signal[model.instrument.rows],
        80,
    )
    assert_mean(found["ksw", "local"], 500, 0.1)
    own = estimator(np.zeros(model.instrument.shape)).estimates["ksw"]["local"]
    squares = (own.simulated / own.sigma) ** 2
    assert abs(squares.mean() - 1) < 3 * stats.sem(squares)


def test_inpainting_fills_a_hole_in_a_smooth_map():
    x, _, z = healpy.pix2vec(32, np.arange(12 * 32**2))
    mask = (np.abs(z) > 0.1) & (z < 0.98)
    np.testing.assert_allclose(Inpainting(mask)((x + z) * mask), x + z, atol=0.04)


def test_minkowski_functionals_of_a_cap_and_of_a_band():
    sphere, thresholds = cmb.Sphere.healpix(64), np.array([-0.5, 0.8])
    height = np.array([0.6, 0.48, 0.64]) @ healpy.pix2vec(64, np.arange(sphere.pixels))
    cap, band = (
        4
        * np.pi
        * minkowski.functionals(sphere.analysis(each, 2), sphere, height < 2, thresholds, 0.06)
        for each in (height, -(height**2))
    )
    z = thresholds / 3**0.5
    np.testing.assert_allclose(
        cap, [2 * np.pi * (1 - z), np.pi / 2 * np.sqrt(1 - z**2), z], atol=0.01
    )
    z = np.sqrt(1 / 3 - thresholds * (4 / 45) ** 0.5)
    np.testing.assert_allclose(band, [4 * np.pi * z, np.pi * np.sqrt(1 - z**2), -2 * z], atol=0.02)


def test_the_posterior_is_the_dense_one_in_sheared_coordinates(float64):
    theory, random = cmb.Theory(4, lensed=False), np.random.default_rng(0)
    model = cmb.SkyModel(theory, cmb.Instrument(4, noise=5, mask=latitude_cut(4, 40), beam=2000), 4)
    maps = model.draw_data(model.draw_signal(random), random)
    posterior, grid = cmb.LocalModel(model, 4).posterior(maps), cmb.Sphere.gauss_legendre(12)
    simulator = cmb.LocalSimulator(theory, tolerance=0.01, fields="T")
    shells, rms = cmb.Shells(theory, simulator.radii), np.sqrt(model.spectra[:, 0, 0])
    axes, mean, sd = map(np.asarray, (posterior.axes, posterior.mean, posterior.sd))
    assert sd.min() < 0.15 < sd.max()

    def sky(a, z, f):
        signal, z = (
            harmonics.scale(rms, np.pad(axes @ a, (4, 0)))[None],
            np.pad(z.reshape(21, -1).T, [(0, 0), (4, 0)]),
        )
        potential = shells.expected(signal) + harmonics.mix(harmonics.root(shells.unseen), z)
        squares = np.array([grid.analysis(grid.synthesis(shell) ** 2, 4) for shell in potential])
        return signal, f * harmonics.scale(simulator.weights[0], squares).sum(axis=0)

    gaps, log_density = [], jax.jit(lambda position: posterior.log_density(position).sum())
    for f in (0.0, 2000.0, -3000.0):
        field, free = np.array(posterior.start(random).field), posterior.prior.unconstrain(f)
        u, z = field[:21], field[21:]
        shift = harmonics.scale(
            harmonics.reciprocal(rms), sky(mean + sd * u * (sd > 0.15), z, f)[1]
        )
        a = mean + sd * u - (sd < 0.15) * (shift[4:] @ axes)
        misfit = model.inverse_noise * model.clean(maps - model.observe(sum(sky(a, z, f)))) ** 2
        expected = -(misfit.sum() + a @ a + z @ z) / 2 + posterior.prior.log_density(free)
        gaps.append(log_density(Position(field, np.array([free]))) - expected)
    assert np.ptp(gaps) < 1e-3


def test_the_look_elsewhere_correction_counts_independent_places():
    apart = cmb.look_elsewhere([0.3, -3, 1, 0, 0], np.eye(5))
    assert apart.where == 1
    assert apart.global_p == pytest.approx(1 - (1 - 0.0027) ** 5, rel=0.005)
    assert cmb.look_elsewhere([6, 6, 6], np.ones((3, 3))).global_p == pytest.approx(
        1.973e-9, rel=0.001
    )
    alike = 0.8 ** np.abs(np.subtract.outer(*[np.arange(6)] * 2))
    draws = np.random.default_rng(1).multivariate_normal(np.zeros(6), alike, 200_000)
    expected = (np.abs(draws).max(axis=1) > 2).mean()
    assert cmb.look_elsewhere([2, 0, 0, 0, 0, 0], alike).global_p == pytest.approx(
        expected, rel=0.02
    )
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03]), [0.06, 0.03, 0.06])


def test_plancks_values_give_its_limits():
    assert cmb.curvaton_limit(2.7, 5.8) == pytest.approx(0.15, abs=0.005)
    assert cmb.sound_speed_limit((-42, 75), (-25, 39)) == pytest.approx(0.02, abs=0.001)
