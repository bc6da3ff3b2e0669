import healpy
import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import chi2

from urfield import cmb
from urfield.cmb import harmonics
from urfield.cmb.survey_patterns import latitude_cut, scanning_noise
from urfield.stats.conjugate_gradients import conjugate_gradients

RADII = [13870.0, 13710.0, 11000.0]


def ragged_model(nside, lmax, band, fields):
    random, rows = np.random.default_rng(0), cmb.parameters.ROWS[fields]
    noise = np.array([[3], [0.1], [0.1]]) * scanning_noise(nside)
    mask = latitude_cut(nside, 10) & (random.random((3, 12 * nside**2)) > 0.1)
    template = random.normal(size=mask.shape)[rows]
    instrument = cmb.Instrument(
        nside, fields, noise=noise[rows], mask=mask[rows], beam=200, templates=[template]
    )
    return cmb.SkyModel(cmb.Theory(lmax), instrument, band)


def by_mode(blocks):
    """From (l, a, b) to the matrix between (a, modes) and (b, modes)."""
    each = np.repeat(blocks, harmonics.multiplicity(len(blocks) - 1), axis=0).transpose(1, 2, 0)
    return np.block([[np.diag(entry) for entry in row] for row in each])


def dense_posterior(model, shells, data):
    """Eqs. 21 and 22 in pixel space, by healpy's transforms, blind to the contaminants."""
    instrument, modes = model.instrument, harmonics.size(model.band)
    basis = np.eye(3 * modes).reshape(3, modes, 3, modes)[instrument.rows].reshape(-1, 3, modes)
    response = np.array(
        [healpy.alm2map(harmonics.to_complex(unit), instrument.nside) for unit in basis]
    )[:, instrument.rows][:, instrument.mask].T
    contaminants = [instrument.templates[0][instrument.mask]]
    contaminants += list(response[:, :4].T) if "T" in instrument.fields else []
    response = response * np.repeat(model.response, harmonics.multiplicity(model.band), 1).ravel()
    noise = np.diag((instrument.noise**2 + model.unresolved[:, None] ** 2)[instrument.mask])
    total = response @ by_mode(model.spectra) @ response.T + noise
    blind = np.linalg.svd(np.transpose(contaminants))[0][:, len(contaminants) :]
    weight = blind @ np.linalg.inv(blind.T @ total @ blind) @ blind.T
    cut = block_diag(*[np.eye(harmonics.size(model.lmax), modes)] * instrument.shape[0])
    cross = by_mode(shells.cross) @ cut @ response.T
    return cross @ weight @ data[instrument.mask], by_mode(shells.prior) - cross @ weight @ cross.T


@pytest.mark.parametrize("fields", ["T", "E", "TE"])
def test_the_mean_is_the_dense_solution(fields):
    model, random = ragged_model(4, 8, 13, fields), np.random.default_rng(1)
    shells = cmb.Shells(model.theory, RADII, fields)
    data = model.draw_data(model.draw_signal(random), random)
    expected, _ = dense_posterior(model, shells, data)
    found = shells.expected(cmb.WienerFilter(model, accuracy=1e-5).mean(data))
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-6 * expected.std())


class Impulse:
    """In place of a generator: every normal number is zero, but for the one at `place`."""

    def __init__(self, place):
        self.place, self.drawn = place, 0

    def standard_normal(self, shape):
        places = self.drawn + np.arange(np.prod(shape)).reshape(shape)
        self.drawn += places.size
        return (places == self.place).astype(float)


def test_realisations_have_the_dense_mean_and_covariance_within_and_between_shells():
    model, random = ragged_model(2, 3, 4, "TE"), np.random.default_rng(2)
    shells, wiener = cmb.Shells(model.theory, RADII, "TE"), cmb.WienerFilter(model, accuracy=1e-3)
    data = model.draw_data(model.draw_signal(random), random)
    mean, covariance = dense_posterior(model, shells, data)

    def realisation(numbers):
        return shells.draw(wiener.realisation(model.project(data), numbers).x, numbers).ravel()

    # A realisation is linear in its normal numbers, so impulses give its covariance exactly.
    centre = realisation(counter := Impulse(-1))
    responses = np.array([realisation(Impulse(place)) - centre for place in range(counter.drawn)])
    np.testing.assert_allclose(centre, mean, atol=1e-4 * mean.std())
    np.testing.assert_allclose(responses.T @ responses, covariance, atol=1e-4 * covariance.max())


def test_contaminants_and_masked_pixels_change_nothing():
    model, random = ragged_model(8, 16, 20, "T"), np.random.default_rng(3)
    data, wiener = model.draw_data(model.draw_signal(random), random), cmb.WienerFilter(model)
    dipole = 2.7e6 + 3e3 * healpy.pix2vec(8, np.arange(768))[0]
    dirty = np.where(
        model.instrument.mask, data + dipole + 1e3 * model.instrument.templates[0], np.nan
    )
    np.testing.assert_allclose(wiener.mean(dirty), wiener.mean(data), atol=1e-3)


def test_the_error_on_simulations_is_eq_22_at_each_l_and_e_lowers_it(unlensed):
    radii, skies, errors = unlensed.last_scattering + np.array([0, -160]), 30, {}
    truths = cmb.Shells(unlensed, radii, "TE")
    for fields, noise in (("T", 3.0), ("TE", [[3.0], [0.05], [0.05]])):
        model = cmb.SkyModel(unlensed, cmb.Instrument(32, fields, noise=noise, beam=300), 32)
        wiener, shells = cmb.WienerFilter(model), cmb.Shells(unlensed, radii, fields)
        measured = 0
        for random in np.random.default_rng(4).spawn(skies):
            signal = harmonics.draw(unlensed.spectra[:33], random)
            truth = truths.draw(signal, random)
            data = model.draw_data(signal[model.instrument.rows], random)
            measured += harmonics.power(shells.expected(wiener.mean(data)) - truth)[:, 2:] / skies
        predicted = np.einsum("lii->il", shells.error_spectra(model.noise_power))[:, 2:]
        freedom = skies * harmonics.multiplicity(32)[2:]
        chances = chi2.cdf(freedom * measured / predicted, freedom)
        assert np.minimum(chances, 1 - chances).min() > 0.005 / chances.size
        errors[fields] = measured
    assert (errors["TE"] / errors["T"]).mean() < 0.7


def test_the_preconditioner_beats_the_diagonal_one_tenfold_under_a_mask():
    noise, random = 0.5 * scanning_noise(32), np.random.default_rng(5)
    instrument = cmb.Instrument(32, noise=noise, mask=latitude_cut(32, 15), beam=240)
    model = cmb.SkyModel(cmb.Theory(64), instrument)
    wiener = cmb.WienerFilter(model)
    projected = model.project(model.draw_data(model.draw_signal(random), random))
    ours, signal = wiener.solve(projected), model.spectra[:, 0, 0]
    diagonal = signal / (1 + signal * instrument.sky_fraction / model.noise_power)
    plain = conjugate_gradients(
        wiener.operator(model.spectra),
        projected,
        preconditioner=lambda residual: harmonics.scale(diagonal, residual),
        tolerance=0,
        max_iterations=10 * ours.iterations,
    )
    exact = cmb.WienerFilter(model, accuracy=1e-4).solve(projected).x
    assert np.linalg.norm(ours.x - exact) < 1e-3 * np.linalg.norm(exact)
    assert np.linalg.norm(plain.x - exact) > 1e-2 * np.linalg.norm(exact)


def test_the_model_accounts_for_small_scales_in_a_map_that_was_averaged_down():
    theory, random, skies = cmb.Theory(32), np.random.default_rng(6), 12
    model = cmb.SkyModel(theory, cmb.Instrument(16, noise=1.0))
    assumed = actual = 0
    for _ in range(skies):
        signal = harmonics.draw(theory.spectra[:500, :1, :1], random)
        averaged = healpy.ud_grade(cmb.Sphere.healpix(128).synthesis(signal[0]), 16)
        modelled = model.draw_data(harmonics.resize(signal, model.band), random)[0]
        actual += harmonics.power(model.sphere.analysis(averaged, 32))
        assumed += harmonics.power(model.sphere.analysis(modelled, 32))
    # As white noise from lmax on, they would add a quarter to the power in this range.
    assert assumed[24:].sum() / actual[24:].sum() == pytest.approx(1, abs=0.05)
