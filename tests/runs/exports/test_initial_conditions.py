"""Each file is read as its program's source reads it, with NumPy's FFT for the physics."""

import configparser
import dataclasses

import h5py
import numpy as np
import pytest
from scipy.io import FortranFile

import urfield
from urfield import InputError
from urfield.cosmology import PowerTable, eisenstein_hu_power, growth, sigma8
from urfield.fields import Grid
from urfield.runs.assemble import build_matter
from urfield.runs.config import load_config
from urfield.runs.results import Draw
from urfield.survey import CellCounts

BOX, PEAK = 500.0, (1, 3, 6)
VALUES = {"alpha": np.array(1.3), "Omega_m": np.array(0.36), "n_s": np.array(0.9)}
VALUES |= {"power_1": np.array(1.7), "f_NL": np.array(300.0)}


def pose(unbroken, white, values, **dataset):
    """The run, with another draw and perhaps another grid."""
    run = urfield.open_run(unbroken.path)
    run.dataset = dataclasses.replace(run.dataset, **dataset)
    run.draw = lambda number: Draw(np.asarray(white(run), np.float32), values, 0, number or 0)
    return run


def from_prior(run):
    return np.random.default_rng(0).normal(size=matter_of(run).packing.dimension)


def matter_of(run):
    return build_matter(run.config, run.dataset)


@pytest.fixture(scope="module")
def sampled(unbroken):
    """A band-limited run at z = 1, with a P(k) table, and everything about its field sampled."""
    k = np.geomspace(1e-3, 10, 300)
    power = np.asarray(eisenstein_hu_power(unbroken.config.cosmology.build(), k))
    table = PowerTable(k, power * (1 + 0.3 * np.exp(-((k / 0.03) ** 2))))
    run = pose(unbroken, from_prior, VALUES, power=table)
    given = {"cosmology": run.config.cosmology, "sampler": run.config.sampler}
    given |= {
        "grid": {"box": BOX, "cutoff": 0.045},
        "model": {"redshift": 1, "power_bands": [0.01, 0.025]},
    }
    run.config = load_config(given | {"tracers": {"halos": {}}})
    return run


@pytest.fixture(scope="module")
def today(sampled):
    """That draw's linear overdensity at z = 0, and its cosmology."""
    cosmology = dataclasses.replace(sampled.config.cosmology.build(), Omega_m=0.36, n_s=0.9)
    field = matter_of(sampled).at(VALUES).linear_overdensity(sampled.draw(0).white)
    return np.asarray(field) / float(growth(cosmology, 1.0).d1), cosmology


def wavevectors(size, box=BOX):
    return np.stack(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(size, box / size)] * 3, indexing="ij"))


def long_waves(field, below=0.045):
    """Fourier amplitudes, in an order that is the same on any grid."""
    k = np.linalg.norm(wavevectors(len(field)), axis=0)
    return (np.fft.fftn(field) / field.size)[(k > 0) & (k < below)]


def read_noise(format, path):
    conf = configparser.ConfigParser()
    conf.read(f"{path}.conf")
    if format == "monofonic":
        with h5py.File(path.parent / conf["random"]["ConstraintFieldFile"]) as file:
            noise = file[conf["random"]["ConstraintFieldName"]][()]
        return noise / noise.std(), conf
    level = conf["setup"].getint("levelmin")
    with FortranFile(path.parent / conf["random"][f"seed[{level}]"]) as file:
        nx, ny, nz, _ = file.read_ints("<i4")
        planes = [file.read_reals("<f4").reshape(ny, nx) for _ in range(nz)]
    assert nx == ny == nz == 2**level
    return np.transpose(planes) * (1 if conf["random"].getboolean("grafic_sign") else -1), conf


def read_particles(format, path):
    """Positions in Mpc/h, peculiar velocities in km/s, the mass in 1e10 Msun/h, and the header."""
    with h5py.File(path) as file:
        header, h = dict(file["Header"].attrs), file["urfield"].attrs["h"]
        x, v, ids = (
            file[f"PartType1/{k}"][()] for k in ("Coordinates", "Velocities", "ParticleIDs")
        )
        assert x.min() >= 0 and x.max() < header["BoxSize"]
        assert ids.min() == 1 and np.unique(ids).size == len(x) == header["NumPart_Total"][1]
        if format == "gadget":
            return x, v * header["Time"] ** 0.5, header["MassTable"][1], header
        assert file["Units"].attrs["Unit length in cgs (U_L)"] == pytest.approx(3.0857e24, rel=1e-4)
        return x * h, v, file["PartType1/Masses"][0] * h, header


def gridded(positions, size=8):
    """The overdensity of points, by a direct Fourier sum."""
    k = 2 * np.pi * np.fft.fftfreq(size, BOX / size)
    phases = [np.exp(-1j * np.outer(x.astype(float), k)) for x in positions.T]
    return np.fft.ifftn(np.einsum("pi,pj,pk->ijk", *phases) * size**3 / len(positions)).real - 1


@pytest.mark.parametrize("format", ["music", "monofonic"])
def test_the_noise_and_its_configuration_give_the_draws_linear_field(
    sampled, today, format, tmp_path
):
    urfield.export(sampled, format, tmp_path / "noise", resolution=16)
    noise, conf = read_noise(format, tmp_path / "noise")
    given = conf["cosmology"]
    k, transfer = np.loadtxt(tmp_path / given["transfer_file"], usecols=(0, 6), unpack=True)
    shape = PowerTable(k, k ** given.getfloat("nspec") * transfer**2)
    power = np.asarray(shape(np.linalg.norm(wavevectors(16), axis=0)))
    power = power * (given.getfloat("sigma_8") / float(sigma8(shape))) ** 2
    field = np.fft.ifftn(np.fft.fftn(noise) * np.sqrt(power / (BOX / 16) ** 3)).real
    np.testing.assert_allclose(long_waves(field), long_waves(today[0]), rtol=1e-3)
    assert given.getfloat("Omega_m") == 0.36
    # The modes beyond the cutoff, on the run's grid and beyond it, have the prior's power.
    k, squares = np.linalg.norm(wavevectors(16), axis=0), abs(np.fft.fftn(noise)) ** 2 / noise.size
    for new in ((k > 0.045) & (k < 0.06), k >= 0.06):
        assert abs(squares[new].mean() - 1) < 4 * (2 / new.sum()) ** 0.5


@pytest.mark.parametrize("format", ["gadget", "swift"])
def test_particles_gridded_again_are_the_draw(sampled, today, format, tmp_path):
    urfield.export(sampled, format, tmp_path / "ics", resolution=16)
    x, v, mass, header = read_particles(format, tmp_path / "ics")
    grown = growth(dataclasses.replace(today[1], T_cmb=1e-2), header["Redshift"])
    found, expected = long_waves(gridded(x)), long_waves(today[0]) * float(grown.d1)
    cross, sizes = np.vdot(found, expected).real, np.linalg.norm([found, expected], axis=1)
    assert cross / sizes.prod() > 0.9999
    assert cross / sizes[1] ** 2 == pytest.approx(1, abs=0.002)
    shift = (x - np.indices((16,) * 3).reshape(3, -1).T * BOX / 16 + BOX / 2) % BOX - BOX / 2
    rate = 100 * (0.36 * 51) ** 0.5  # a H f in the matter era
    assert np.std(v - rate * shift) < 0.01 * np.std(v)
    assert mass == pytest.approx(27.7537 * 0.36 * BOX**3 / 16**3, rel=1e-5)


@pytest.mark.parametrize("format", ["music", "monofonic", "gadget", "swift"])
def test_an_off_centre_peak_stays_where_it_is(unbroken, format, tmp_path):
    peak = np.zeros(unbroken.grid.shape)
    peak[PEAK] = 100
    run = pose(
        unbroken, lambda run: matter_of(run).packing.from_field(peak), {"alpha": np.array(1.0)}
    )
    urfield.export(run, format, tmp_path / "ics", resolution=16)
    if format in ("gadget", "swift"):
        field = gridded(read_particles(format, tmp_path / "ics")[0])
    else:
        field = read_noise(format, tmp_path / "ics")[0][::2, ::2, ::2]
    assert np.unravel_index(field.argmax(), field.shape) == PEAK


def test_new_modes_follow_the_seed_and_the_draw_but_not_the_resolution(sampled, tmp_path):
    def modes(name, **options):
        urfield.export(sampled, "music", tmp_path / name, **{"resolution": 16} | options)
        noise = read_noise("music", tmp_path / name)[0]
        return long_waves(noise, 0.09) * noise.size**0.5

    first = modes("first")
    np.testing.assert_allclose(modes("finer", resolution=32), first, atol=1e-4)
    for other in (modes("seed", seed=1), modes("draw", draw=1)):
        assert np.isclose(other, first, atol=1e-4).sum() == long_waves(np.ones((8,) * 3)).size


def test_a_surveys_oblong_box_is_set_in_a_cube_that_keeps_its_field(unbroken, tmp_path):
    grid = Grid((12, 16, 10), (375, 500, 312.5), (-100, -200, -30))
    seen = np.pad(np.ones((8, 12, 6)), 2)
    tracers = {"halos": CellCounts(seen, seen, 1, {})}
    run = pose(unbroken, from_prior, {"alpha": np.array(1.0)}, grid=grid, sky=True, tracers=tracers)
    notes = urfield.export(run, "music", tmp_path / "noise").notes
    assert "observer is at (178.125, 215.625, 139.375)" in notes[0]
    noise = read_noise("music", tmp_path / "noise")[0]
    assert abs(noise.var() - 1) < 4 * (2 / noise.size) ** 0.5

    def linear(white):
        """The density and the displacement, smoothed over a cell to hide the Nyquist planes."""
        k = (2 * np.pi * np.fft.fftfreq(n, BOX / 16) for n in white.shape)
        k = np.stack(np.meshgrid(*k, indexing="ij"))
        size = np.linalg.norm(k, axis=0)
        power = np.asarray(eisenstein_hu_power(run.config.cosmology.build(), size))
        modes = np.fft.fftn(white) * np.sqrt(power) * np.exp(-((size * BOX / 16) ** 2) / 2)
        shift = 1j * k * modes / np.maximum(size, 1e-9) ** 2
        return np.fft.ifftn(modes).real, np.fft.ifftn(shift, axes=(1, 2, 3)).real

    drawn = linear(np.asarray(matter_of(run).packing.field(run.draw(0).white)))
    # That smoothing would bring the outermost cells what lies beyond the survey.
    for found, expected in zip(linear(noise), drawn, strict=True):
        error = (found[..., 2:14, :, 3:13] - expected)[..., 3:-3, 3:-3, 3:-3]
        assert np.sqrt(np.mean(error**2)) < 0.03 * expected.std()
    with pytest.raises(InputError, match="need a cube"):
        urfield.export(pose(run, from_prior, {}, grid=grid, sky=False), "swift", tmp_path / "ics")


def test_particles_match_those_of_monofonic(unbroken, outside_data, tmp_path):
    with h5py.File(outside_data / "simulations" / "test_1lpt_sc_generic.hdf5") as file:
        delta = file["DM_delta"][()]
    with h5py.File(outside_data / "simulations" / "test_2lpt_sc_gadget.hdf5") as file:
        header = dict(file["Header"].attrs)
        theirs = [file[f"PartType1/{name}"][()] for name in ("Coordinates", "Velocities")]
    cosmology = {"Omega_m": 0.3099, "h": 0.67742}

    def white(run):
        matter = matter_of(run)
        grown = growth(dataclasses.replace(matter.cosmology, T_cmb=1e-2), 50.0).d1
        return matter.packing.from_field(delta) / (grown * matter.amplitude)

    run = pose(unbroken, white, {"alpha": np.array(1.0)}, grid=Grid((32,) * 3, (100,) * 3))
    cosmology = run.config.cosmology.model_copy(update=cosmology)
    run.config = run.config.model_copy(update={"cosmology": cosmology})
    urfield.export(run, "gadget", tmp_path / "ics")
    x, v, mass, ours = read_particles("gadget", tmp_path / "ics")
    assert mass == pytest.approx(header["MassTable"][1], rel=1e-4)
    assert set(header) <= set(ours)
    sites = np.indices((32,) * 3).reshape(3, -1).T * 100 / 32
    inside = np.all(abs(wavevectors(32, 2 * np.pi)) < 15.5, axis=0)
    pairs = [(y - sites + 50) % 100 - 50 for y in (x, theirs[0])], [v * 51**0.5, theirs[1]]
    # Their background has radiation, which lowers a H f by 0.25% at this redshift.
    for pair, tolerance in zip(pairs, (1e-4, 3e-3), strict=True):
        a, b = (np.fft.fftn(y.reshape(32, 32, 32, 3), axes=(0, 1, 2))[inside] for y in pair)
        assert np.linalg.norm(a - b) < tolerance * np.linalg.norm(b)


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        *((name, {"draw": "mean"}, "mean lacks power") for name in ("music", "gadget")),
        ("music", {"resolution": 24}, "power of two, such as 32"),
        ("monofonic", {"resolution": 15}, "even size"),
        ("swift", {"resolution": 100_000}, "would fit"),
        ("swift", {"resolution": 0}, "4 or more"),
        ("gadget", {"redshift": np.nan}, "from 0 to 1000"),
        ("gadget", {"seed": -1}, "zero or more"),
        ("gadget", {"smooth": 3}, "takes no `smooth`"),
        ("gadjet", {}, "Did you mean 'gadget'"),
    ],
)
def test_what_cannot_be_written_is_refused(unbroken, format, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        urfield.export(unbroken, format, tmp_path / "ics", **options)
    assert not list(tmp_path.iterdir())
