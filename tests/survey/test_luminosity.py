import numpy as np
import pytest
import yaml
from astropy.cosmology import FlatLambdaCDM
from scipy.special import gammainc, gammaincinv

import urfield
from urfield.errors import InputError
from urfield.runs.config import as_data, as_yaml, fingerprint, load_config
from urfield.runs.inputs import read_inputs
from urfield.survey import Catalog, MagnitudeCuts, Schechter

TRUE, LIMIT, K = Schechter(-23.3, -0.7), 11.75, -2.9
BINS = {"bright": [-28, -23.5], "faint": [-23.5, -19]}
SELECTION = {"distance": [5, 150], "radial": {"flux_limit": LIMIT}, "k_correction": K}


@pytest.fixture(scope="module")
def modulus(cosmology):
    """m - M against comoving distance, from astropy with h = 1."""
    model, z = FlatLambdaCDM(100, float(cosmology.Omega_m)), np.linspace(1e-5, 0.1, 2000)
    r = model.comoving_distance(z).value
    return lambda d: np.interp(np.log(d), np.log(r), model.distmod(z).value + K * z)


@pytest.fixture
def observe(rng, modulus):
    """A function that gives galaxies Schechter luminosities, and keeps those above the limit."""

    def catalog(positions):
        x = gammaincinv(TRUE.alpha + 1, rng.uniform(0.1, 1, len(positions)))
        m = TRUE.M_star - 2.5 * np.log10(x) + modulus(np.linalg.norm(positions, axis=1))
        return Catalog(positions[m < LIMIT], True, magnitudes=m[m < LIMIT])

    return catalog


@pytest.fixture
def table(observe, draw, as_table):
    catalog = observe(draw(lambda x: 1, 100_000, 150))
    return as_table(catalog.positions, magnitude=catalog.magnitudes)


def test_the_profile_is_an_incomplete_gamma_function(cosmology, modulus):
    cuts, r = MagnitudeCuts(cosmology, (8, LIMIT), (-26, -20), [K]), np.linspace(5, 200, 14)
    bright, faint = (
        gammainc(TRUE.alpha + 1, 10 ** (0.4 * (TRUE.M_star - np.clip(m - modulus(r), -26, -20))))
        for m in (8, LIMIT)
    )
    ratio = cuts.radial(TRUE, (5, 200))(r) / (bright - faint)
    np.testing.assert_allclose(ratio, ratio[0], rtol=2e-3)


def test_the_fit_is_blind_to_density(cosmology, observe, draw):
    """A void inside 50 Mpc/h and a wall at 100, each by a factor of five."""

    def density(x):
        r = np.linalg.norm(x, axis=-1)
        return (r > 5) * np.select([r < 50, abs(r - 100) < 10], [0.04, 1], 0.2)

    cuts = MagnitudeCuts(cosmology, (-np.inf, LIMIT), (-30, -18), [K])
    fits = []
    for _ in range(8):
        catalog = observe(draw(density, 80_000, 150))
        fits.append(cuts.fit(catalog.without(cuts.cuts(catalog))))
    error = np.std(fits, axis=0, ddof=1) / np.sqrt(8)
    assert (np.abs(np.mean(fits, axis=0) - TRUE) < 4 * error).all()
    assert (error < 0.04).all()


@pytest.mark.parametrize("schechter", ["fit", TRUE._asdict()])
def test_bins_share_out_the_galaxies_and_each_follows_its_selection(table, gridded, schechter):
    selection = SELECTION | {"radial": {"flux_limit": LIMIT, "schechter": schechter}}
    whole = gridded(table, selection | {"absolute_magnitude": [-28, -19]}, 20, 340).tracers["g"]
    dataset = gridded(table, selection, 20, 340, luminosity_bins=BINS)
    assert list(dataset.tracers) == ["g_bright", "g_faint"]
    r = np.sqrt(sum(x**2 for x in dataset.grid.coordinates()))
    assert abs(sum(cells.counts for cells in dataset.tracers.values()) - whole.counts).sum() <= 1
    for cells in dataset.tracers.values():
        assert cells.kept + sum(cells.dropped.values()) == len(table)
        counts, share = (
            np.histogram(r, [0, 40, 60, 80, 170], weights=w)[0]
            for w in (cells.counts, cells.selection)
        )
        expected = share * cells.kept / share.sum()
        assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()


def test_the_resolved_configuration_gives_the_same_tracers(table, survey_config, tmp_path):
    table.write(tmp_path / "g.fits")
    catalog = {"columns": {name: name for name in table.colnames}}
    selection = SELECTION | {"footprint": "estimate"}
    given = survey_config("g.fits", selection, 40, None, catalog, luminosity_bins=[-19, -23.5, -28])
    (tmp_path / "given.yaml").write_text(yaml.safe_dump(given))
    config = load_config(tmp_path / "given.yaml")
    stored = load_config(yaml.safe_load(as_yaml(as_data(config))), stored=True)
    assert fingerprint(stored) == fingerprint(config)
    ranges = {name: t.selection.absolute_magnitude for name, t in stored.tracers.items()}
    assert ranges == {"g_1": (-28, -23.5), "g_2": (-23.5, -19)}


def test_a_mock_of_binned_tracers_reads_back(table, survey_config, tmp_path):
    """The mock has no catalogue, and must still find the grid of the estimated footprint."""
    table[table["dec"] > 0].write(tmp_path / "g.fits")
    catalog = {"columns": {name: name for name in table.colnames}}
    config = survey_config(
        tmp_path / "g.fits", SELECTION | {"footprint": "estimate"}, 60, None, catalog,
        luminosity_bins=BINS, likelihood="poisson",
    )  # fmt: skip
    config["model"] = {"gravity": "linear"}
    config["truth"] = {
        "g_bright": {"mean_density": 1e-3, "beta": 1.5},
        "g_faint": {"mean_density": 1e-2, "beta": 1},
    }
    real, mock = (
        read_inputs(load_config(c)) for c in (config, urfield.mock(config, tmp_path / "m"))
    )
    assert mock.grid == real.grid
    for name, cells in mock.tracers.items():
        np.testing.assert_array_equal(cells.selection, real.tracers[name].selection)
        assert cells.kept > 0


def test_placeholders_are_dropped_and_counted(table, gridded):
    table = table[table["distance"] > 5]
    table["magnitude"][:4] = np.nan, 99, -99, 0
    table["distance"][:4] = 100
    dropped = gridded(table, SELECTION, 40).tracers["g"].dropped
    assert dropped["missing magnitude"] == dropped["fainter than the flux limit"] == 1
    assert dropped["outside the range of luminosity"] == 2


def test_mistakes(table, gridded):
    absolute, bare = table.copy(), table["ra", "dec", "distance"]
    absolute["magnitude"] -= 34
    counted = {"distance": [5, 150], "radial": {"distance": [0, 200], "density": [1, 1]}}
    for rows, selection, bins, advice in [
        (absolute, SELECTION, None, "look absolute"),
        (bare, SELECTION, None, "role `magnitude`"),
        (table, SELECTION | {"radial": {"flux_limit": 12.5}}, None, "faintest galaxy has 11.7"),
        (table, SELECTION | {"radial": {"flux_limt": 12.5}}, None, "flux_limit"),
        (table, SELECTION, [-35, -30], "needs 50 galaxies"),
        (table, SELECTION, [9, 10, 11], "must be absolute magnitudes"),
        (table, SELECTION, 3, "must be absolute magnitudes"),
        (table, SELECTION, {"a": [-27, -23], "b": [-24, -20]}, "do not overlap"),
        (table, counted, BINS, "each bin has its own n"),
    ]:
        with pytest.raises(InputError, match=advice):
            gridded(rows, selection, 40, luminosity_bins=bins)
