import numpy as np
import pytest

from urfield import cmb
from urfield.cmb import harmonics
from urfield.cmb.survey_patterns import latitude_cut, scanning_noise
from urfield.stats.diagnostics import estimate


def observe(nside, lmax, fields, noise, edges):
    instrument = cmb.Instrument(
        nside, fields, noise=noise * scanning_noise(nside), mask=latitude_cut(nside, 12)
    )
    model = cmb.SkyModel(cmb.Theory(lmax, lensed=False), instrument, lmax)
    random = np.random.default_rng(0)
    data = model.draw_data(model.draw_signal(random), random)
    return cmb.SpectrumSampler(cmb.WienerFilter(model, 0.1), data, edges), data


def chain(sampler, draws):
    random = np.random.default_rng(1)
    state, amplitudes = sampler.start(random), []
    for iteration in range(30 + draws):
        state, _ = sampler.sweep(state, random, iteration if iteration < 30 else None)
        amplitudes.append(state.amplitudes.ravel())
    return np.array(amplitudes[30:])


def exact_moments(sampler, data, ranges):
    """The posterior of the amplitudes on a grid, from the Gaussian likelihood of the pixels."""
    model, bands = sampler.wiener.model, sampler.bands
    seen, shape = model.instrument.mask, (len(model.response), harmonics.size(model.band))
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    response = np.array([model.observe(unit)[seen] for unit in units])
    noise = np.diag(1 / model.inverse_noise[seen]) + 1e10 * response[:4].T @ response[:4]
    parts = response.reshape(*shape, -1)
    grid = np.stack(np.meshgrid(*ranges, indexing="ij"), -1).reshape(-1, len(ranges))
    logs = []
    for point in grid:
        spectra = bands.spectra(amplitudes := point.reshape(bands.shape))
        each = np.repeat(spectra, harmonics.multiplicity(model.band), axis=0)
        total = noise + response.T @ np.einsum("mij,jmp->imp", each, parts).reshape(response.shape)
        misfit = data[seen] @ np.linalg.solve(total, data[seen]) + np.linalg.slogdet(total)[1]
        logs.append(amplitudes[: bands.free].sum() - misfit / 2)
    weights = np.exp(logs - np.max(logs))
    mean = np.average(grid, axis=0, weights=weights)
    return mean, np.average((grid - mean) ** 2, axis=0, weights=weights)


@pytest.mark.parametrize(
    ("fields", "noise", "edges", "ranges"),
    [
        ("T", 80.0, [2, 4, 6], [np.arange(-8, 8, 0.4)] * 2),
        (
            "TE",
            np.array([[10], [0.2], [0.2]]),
            [2, 6],
            [np.arange(-2, 3, 0.4), np.arange(-7, 4, 0.6), np.arange(-2.5, 2.5, 0.3)],
        ),
    ],
)
def test_the_draws_follow_the_exact_posterior_of_a_masked_noisy_sky(fields, noise, edges, ranges):
    sampler, data = observe(2, 5, fields, noise, edges)
    mean, variance = exact_moments(sampler, data, ranges)
    draws = chain(sampler, 700)
    for values, expected in zip(
        [*draws.T, *((draws - mean) ** 2).T], [*mean, *variance], strict=True
    ):
        found = estimate(values[None])
        assert found.ess > 100
        assert abs(found.mean - expected) < 3.5 * found.sd / np.sqrt(found.ess)


def test_it_mixes_where_noise_hides_the_signal_and_plain_gibbs_does_not(monkeypatch):
    sampler, _ = observe(16, 32, "T", 600.0, [2, 10, 20, 33])
    ours = estimate(chain(sampler, 200)[None, :, -1]).ess
    monkeypatch.setattr(sampler, "carry", lambda state, *_: (state.amplitudes, 0, 0.8))
    assert ours > 50
    assert ours > 8 * estimate(chain(sampler, 200)[None, :, -1]).ess
