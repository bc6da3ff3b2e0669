import tracemalloc

import numpy as np
import pytest
import xarray as xr

import urfield
from urfield import InputError
from urfield.cosmology import growth
from urfield.runs.assemble import build_matter

K, HEIGHT, RADII = 2 * np.pi / 500, 0.02, np.array([80.0, 150.0, 240.0])


@pytest.fixture(scope="module")
def wave(unbroken):
    """A run whose draws are a weak plane wave along y, at alpha = 0.5 and 1.5."""
    run = urfield.open_run(unbroken.path)
    matter = build_matter(run.config, run.dataset)
    shape = np.broadcast_to(np.cos(K * run.grid.coordinates()[1]), run.grid.shape)
    white = matter.packing.from_field(shape)
    white = np.asarray(white * HEIGHT / matter.linear_overdensity(white).max())
    draws = [(white, run.draw().values | {"alpha": np.float32(a)[...]}) for a in (0.5, 1.5)]
    latest = run.draw()._replace(white=white, values=draws[1][1])
    run.kept_draws, run.draw = lambda most: draws, lambda number: latest
    return run


def top_hat(x):
    return 3 * (np.sin(x) - x * np.cos(x)) / x**3


def test_a_plane_wave_has_the_flow_and_mass_of_linear_theory(wave):
    found = urfield.products(wave, radii=RADII, centre=[30, 60, 400])
    speed = 100 * float(growth(wave.config.cosmology.build(), 0.0).f1) * HEIGHT / K
    # The fine grid's TSC kernel takes 2% from this wave, and second order is about as large.
    close = {"atol": 0.04 * speed}
    along = np.broadcast_to(-speed * np.sin(K * found.y.values)[:, None], (8, 8, 8))
    np.testing.assert_allclose(found.velocity.sel(component="y"), along, **close)
    np.testing.assert_allclose(found.velocity_sd.sel(component="y"), abs(along) / 2**0.5, **close)
    flow = -speed * np.sin(K * 60) * top_hat(K * RADII)
    np.testing.assert_allclose(found.bulk_flow, np.outer(flow, [0, 1, 0]), **close)
    np.testing.assert_allclose(found.bulk_speed_sd, abs(flow) / 2**0.5, **close)
    enclosed = HEIGHT * np.cos(K * 60) * top_hat(K * RADII)
    np.testing.assert_allclose(found.enclosed_density, enclosed, atol=0.04 * HEIGHT)
    # 3 H0^2 / (8 pi G), with G in Mpc (km/s)^2 / Msun.
    mean = 3e4 / (8 * np.pi * 4.30092e-9) * wave.config.cosmology.Omega_m
    expected = mean * 4 / 3 * np.pi * RADII**3 * (1 + enclosed)
    np.testing.assert_allclose(found.mass, expected, rtol=0.04 * HEIGHT)


def test_the_history_of_a_weak_wave_follows_the_growth_factor(wave):
    found = urfield.products(wave, radii=RADII, redshifts=[0, 3])
    then, now = (growth(wave.config.cosmology.build(), z) for z in (3.0, 0.0))
    np.testing.assert_array_equal(found.density_history[0], found.final_density_sample)
    density, velocity = (
        float(x.sel(redshift=3).std() / x.sel(redshift=0).std())
        for x in (found.density_history, found.velocity_history)
    )
    rates = [float(g.d1 * g.f1 * g.conformal_hubble) for g in (then, now)]
    assert density == pytest.approx(float(then.d1), rel=0.005)
    assert velocity == pytest.approx(rates[0] / rates[1], rel=0.005)


def test_the_maps_are_those_of_the_kept_draws_and_say_what_they_are(unbroken, tmp_path):
    path = urfield.export(unbroken, "maps", tmp_path / "maps.nc", radii=RADII).files[0]
    found = xr.load_dataset(path)
    matter = build_matter(unbroken.config, unbroken.dataset)
    initial = [matter.at(v).linear_overdensity(w) for w, v in unbroken.kept_draws()]
    assert len(initial) == found.sizes["draw"] == 16
    np.testing.assert_allclose(found.initial_density, np.mean(initial, axis=0), atol=1e-5)
    np.testing.assert_allclose(found.initial_density_sd, np.std(initial, 0, ddof=1), atol=1e-5)
    np.testing.assert_allclose(
        found.final_density_sample, unbroken.field("final").sample, atol=1e-5
    )
    np.testing.assert_allclose(found.web_probability.sum("structure"), 1)
    densest, emptiest = found.final_density.argmax(...), found.final_density.argmin(...)
    assert found.web_probability[densest].sel(structure="void") == 0
    assert found.web_probability[emptiest].sel(structure="cluster") == 0
    assert all({"units", "long_name"} <= set(found[name].attrs) for name in [*found, "x", "radius"])
    assert (found.mass.units, found.velocity.units, found.x.units) == ("Msun/h", "km/s", "Mpc/h")
    assert found.attrs["Omega_m"] == unbroken.config.cosmology.Omega_m
    assert (found.attrs["axes"], found.attrs["converged"]) == ("periodic box", 0)
    assert "CMB" in found.attrs["frame"]


def test_memory_is_flat_in_the_number_of_draws(wave):
    run, peaks = urfield.open_run(wave.path), []
    urfield.products(wave, radii=RADII)  # compiles
    for count in (2, 50):
        run.kept_draws = lambda most, count=count: wave.kept_draws(most)[:1] * count
        tracemalloc.start()
        urfield.products(run, radii=RADII)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    one_draws_fields = 6 * 4 * run.grid.size
    assert peaks[1] - peaks[0] < 50 * one_draws_fields / 5


def test_a_kept_draw_has_its_own_parameters_and_a_number_that_goes_round_the_chains(unbroken):
    kept, draw = list(unbroken.kept_draws()), unbroken.draw(5)
    assert (draw.chain, draw.index) == (1, 6)
    np.testing.assert_array_equal(draw.white, kept[8 + 2][0])
    for name, chains in unbroken.parameters.items():
        assert [values[name] for _, values in kept] == chains[:, ::3].ravel().tolist()
        assert unbroken.draw().values[name] == chains[0, -1]
    spread = [white[0] for white, _ in unbroken.kept_draws(4)]
    assert spread == [kept[i][0][0] for i in (0, 5, 10, 15)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radii": [100, 251]}, "to the 250 Mpc/h"),
        ({"radii": [5]}, "half a cell"),
        ({"radii": [np.nan]}, "Radii must"),
        ({"centre": [1, 2]}, "x, y and z"),
        ({"smooth": -1}, "zero or more"),
        ({"redshifts": [-0.5]}, "from 0 to"),
        ({"draw": 16}, "from 0 to 15"),
        ({"max_draws": 1}, "two or more"),
    ],
)
def test_what_cannot_be_measured_is_refused(unbroken, options, message):
    with pytest.raises(InputError, match=message):
        urfield.products(unbroken, **options)
