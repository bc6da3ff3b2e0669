from pathlib import Path

import healpy
import numpy as np
import pytest
from astropy.io import fits

from urfield import InputError, cmb
from urfield.cmb import boltzmann
from urfield.runs.cmb.schema import load_cmb_config
from urfield.runs.cmb.sky import load_sky


@pytest.fixture
def load(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(top=(), **changes):
        section = settings["map"] | {"fields": "TE", "latitude_cut": 0} | changes
        return load_sky(load_cmb_config(settings | {"map": section} | dict(top)))

    return call


@pytest.fixture
def maps(load):
    return load().maps


def write(name, maps, **options):
    healpy.write_map(name, maps, dtype=np.float64, overwrite=True, **options)
    return name


@pytest.mark.parametrize(("unit", "size"), [("K", 1e6), ("mK", 1e3), ("microK", 1), ("µK", 1)])
def test_a_unit_comes_from_the_configuration_or_the_header(load, maps, unit, size):
    np.testing.assert_allclose(load(path=write("a.fits", maps / size), unit=unit).maps, maps)
    stated = unit.replace("µ", "u") + "_CMB"
    np.testing.assert_allclose(
        load(path=write("b.fits", maps / size, column_units=stated)).maps, maps
    )


@pytest.mark.parametrize(
    ("header", "given", "message"),
    [
        (None, None, r"a\.fits: Its header gives no unit\. Set `map\.unit`"),
        (None, "K", r"a\.fits: Outside the mask T has an rms of .* Check the unit"),
        (None, "microK", "Check the unit"),
        ("K_CMB", None, "Check the unit"),
        ("K_CMB", "mK", "header gives the unit K_CMB"),
        ("MJy/sr", None, "the unit 'MJy/sr'"),
        (None, "Jy", "must be K, mK or microK"),
    ],
)
def test_a_missing_or_wrong_unit_stops_the_run(load, maps, header, given, message):
    with pytest.raises(InputError, match=message):
        load(path=write("a.fits", maps / 1e3, column_units=header), unit=given)


def test_nested_iau_and_compressed_files_give_the_same_sky(load, maps):
    iau, nested = maps * [[1], [1], [-1]], healpy.reorder(maps, r2n=True)
    for options in (
        {"path": write("a.fits", nested, nest=True)},
        {"path": write("b.fits.gz", iau, extra_header=[("POLCCONV", "IAU")])},
        {"path": write("c.fits", iau), "convention": "IAU"},
        {"path": write("d.fits", maps[::-1], column_names=list("UQT")), "columns": ["t", "Q", 0]},
    ):
        np.testing.assert_array_equal(load(unit="uK", **options).maps, maps)
    np.testing.assert_array_equal(load(path="a.fits", unit="uK", fields="E").maps, maps[1:])
    fits.delval("a.fits", "ORDERING", ext=1)
    with pytest.raises(InputError, match="no ORDERING"):
        load(path="a.fits", unit="uK")
    np.testing.assert_array_equal(load(path="a.fits", unit="uK", ordering="nested").maps, maps)


def test_every_way_to_mark_a_gap_gives_the_same_mask(load, maps):
    seen = np.random.default_rng(0).random(768) > 0.3
    fine, whole = healpy.ud_grade(seen * 1.0, 16), write("whole.fits", maps)
    gaps, noise = np.where(seen, maps, healpy.UNSEEN), np.array([[3], [0.05], [0.05]])
    for options in (
        {"path": whole, "mask": write("a.fits", seen * 1.0)},
        {"path": whole, "mask": write("b.fits", healpy.reorder(fine, r2n=True), nest=True)},
        {"path": whole, "mask": write("c.fits", np.where(seen, 1, healpy.UNSEEN), partial=True)},
        {"path": whole, "mask": write("d.fits", np.where(seen, 0.95, 0.6))},
        {"path": write("e.fits", gaps)},
        {"path": write("f.fits", np.where(seen, maps, np.nan))},
        {"path": write("g.fits", healpy.reorder(gaps, r2n=True), nest=True, partial=True)},
        {"path": whole, "noise": {"map": write("h.fits", seen * noise), "unit": "uK"}},
    ):
        sky = load(unit="uK", **options)
        np.testing.assert_array_equal(sky.model.inverse_noise > 0, [seen] * 3)
        np.testing.assert_array_equal(sky.maps, maps * seen)


def test_every_way_to_give_the_noise_gives_the_same_noise(load):
    rms = np.linspace(1, 3, 768) * [[1], [2**0.5], [2**0.5]]
    for noise in (
        write("a.fits", rms, column_units="uK"),
        {"map": write("b.fits", rms[0] / 1e3), "unit": "mK"},
        {"map": write("c.fits", rms**2 / 1e12, column_units="K_CMB^2"), "holds": "variance"},
        {"map": write("d.fits", 100 / rms[0] ** 2), "holds": "hits", "per_hit": 10},
    ):
        np.testing.assert_allclose(load(noise=noise).model.instrument.noise, rms)
    even = load(noise={"microk_arcmin": 3 * healpy.nside2resol(8, arcmin=True)})
    np.testing.assert_allclose(even.model.instrument.noise[:, 0], 3 * rms[:, 0])
    with pytest.raises(InputError, match="Correct `holds`"):
        load(noise="c.fits")


def test_every_form_of_a_beam_gives_the_same_beam(load):
    beam, expected = healpy.gauss_beam(np.radians(10), 20, pol=True), load().model.response
    np.savetxt("a.txt", beam[:, 0])
    np.savetxt("b.txt", np.c_[np.arange(21), beam[:, 0], 0.01 * beam[:, 0]][2:])
    np.savetxt(
        "c.csv", np.c_[np.arange(21), beam[:, :2]], delimiter=",", header="l,T,E", comments=""
    )
    healpy.write_cl("d.fits", beam.T)
    rows = [f"{e},x,{t},{ell}," for ell, (t, e) in enumerate(beam[:, :2])]
    Path("e.csv").write_text("\r\n".join(["E,note,T,ell,more", *rows, ",,,,"]), "utf-8-sig")
    for name, rows in {"a.txt": 1, "b.txt": 1, "c.csv": 3, "d.fits": 3, "e.csv": 3}.items():
        found = load(beam=name).model.response
        np.testing.assert_allclose(found[:rows, 2:21], expected[:rows, 2:21])
        np.testing.assert_allclose(found[0, 2:], expected[0, 2:])
    np.savetxt("short.txt", beam[:9, 0])
    with pytest.raises(InputError, match=r"short\.txt: It covers l = 0 to 8, and 2 to lmax = 12"):
        load(beam="short.txt")


def test_a_template_is_marginalised_whatever_its_unit(load, maps):
    dust = np.random.default_rng(1).exponential(size=768)
    dirty = write("a.fits", maps + 500 * dust * [[1], [0], [0]], column_units="uK")
    sky = load(path=dirty, templates=[write("b.fits", 1e-9 * dust), write("c.fits", dust)])
    wiener = cmb.WienerFilter(sky.model)
    np.testing.assert_allclose(wiener.mean(sky.maps), wiener.mean(maps), atol=1e-3)


@pytest.mark.filterwarnings("ignore:File may have been truncated")
def test_bad_files_are_named_with_their_fault(load, maps, tmp_path):
    good = write("a.fits", maps, coord="G", column_units="uK")
    (tmp_path / "text.fits").write_text("not a map")
    (tmp_path / "cut.fits").write_bytes((tmp_path / good).read_bytes()[:9000])
    for changes, message in [
        ({"path": "none.fits"}, r"none\.fits: cannot be opened"),
        ({"path": "text.fits"}, "not a whole FITS table"),
        ({"path": "cut.fits"}, "not a whole FITS table"),
        ({"path": write("t.fits", maps[0], column_units="uK")}, "needs T, Q, U"),
        ({"mask": write("b.fits", np.ones(768), coord="C")}, "equatorial.*Galactic"),
        ({"mask": write("c.fits", np.zeros(768))}, "leaves no pixel"),
        ({"mask": good}, "run from 0 to 1"),
        ({"templates": write("d.fits", np.ones(192))}, "Nside is 4"),
        ({"noise": good}, "negative values"),
    ]:
        with pytest.raises(InputError, match=message):
            load(**{"path": good} | changes)


@pytest.mark.parametrize(
    ("top", "changes", "message"),
    [
        ({"lmax": 40}, {}, "Lower it to 24"),
        ({"lmx": 4}, {}, "Did you mean 'lmax'"),
        ({"reconstruct": {"shells": [-20000]}}, {}, r"reconstruct\.shells: A shell must lie"),
        ({"spectrum": {"bins": [2, 50]}}, {}, "spectrum.bins"),
        ({"cosmology": {"name": "planck2018", "Omega_k": 0.1}}, {}, "flat"),
        ({"cosmology": {"name": "planck2018", "A_s": 2e-9, "sigma8": 0.8}}, {}, "either `A_s`"),
        ({"cosmology": {"name": "planck2018", "h": 67}}, {}, "H0 over 100"),
        ({"lensed": True, "simulate": {"f_nl": 5}}, {}, "not lensed"),
        ({}, {"noise": 3.6}, "Say what 3.6 is"),
        ({}, {"nside": 12}, "power of two"),
    ],
)
def test_mistakes_in_the_configuration_are_explained(load, top, changes, message):
    with pytest.raises(InputError, match=message):
        load(top, **changes)


def test_a_map_that_cannot_fit_is_refused_before_any_work(load, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2**33}))
    with pytest.raises(InputError, match=r"needs about \d+\.\d GiB"):
        load({"lmax": 4000}, nside=4096)


def test_inflation_and_sigma8_set_the_primordial_spectrum(load):
    cosmology = {"name": "planck2018", "inflation": "quadratic", "sigma8": 0.9}
    theory = load({"cosmology": cosmology}).model.theory
    low, high = theory.primordial(np.array([0.04, 0.06]))
    assert np.log(high / low) / np.log(1.5) == pytest.approx(-2 / 55, abs=0.004)
    assert boltzmann.sigma8(theory.universe, theory.primordial) == pytest.approx(0.9, rel=1e-3)
    assert low == pytest.approx(2.1e-9 * (0.9 / 0.812) ** 2, rel=0.03)
