import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import urfield
from urfield import InputError, lss
from urfield.cosmology import growth
from urfield.runs.assemble import build_matter


def xyz(positions):
    return dict(zip("xyz", np.transpose(positions), strict=True))


def test_rows_keep_their_order_and_are_empty_outside_the_box(unbroken):
    positions = np.array([[400, 10, 20], [-5, 10, 20], [30, 200, 90], [9, 501, 9], [np.nan, 1, 1]])
    table = urfield.query(unbroken, {"name": list("edcba")} | xyz(positions))
    assert list(table["name"]) == list("edcba")
    for name in ("delta", "delta_sd", "radial_velocity", "radial_velocity_sd"):
        assert list(table[name].mask) == [False, True, False, True, True]
    swapped = urfield.query(unbroken, xyz(positions[[2, 0]]))
    assert list(swapped["delta"]) == list(table["delta"][[2, 0]])
    assert table.meta["converged"] is False
    assert urfield.query(unbroken, xyz(positions[[1, 3]]))["delta"].mask.all()


def test_the_density_is_the_final_field_smoothed(config, tmp_path):
    config["sampler"]["thin"] = 1
    run = urfield.run(config, tmp_path, progress=False)
    nodes = np.stack(np.broadcast_arrays(*run.grid.coordinates()), axis=-1).reshape(-1, 3)
    found = np.array(urfield.query(run, xyz(nodes), smooth=93.75)["delta"])
    # Of those 1.5 cells, the final field's TSC kernel has already supplied a variance of 1/4.
    expected = gaussian_filter(run.field("final").mean, (1.5**2 - 0.25) ** 0.5, mode="wrap").ravel()
    assert np.std(found - expected) < 0.05 * np.std(expected)


def test_a_plane_wave_has_the_radial_velocity_of_linear_theory(unbroken):
    run = urfield.open_run(unbroken.path)
    matter, k, height, radius = build_matter(run.config, run.dataset), 2 * np.pi / 500, 0.02, 40.0
    wave = np.broadcast_to(np.cos(k * run.grid.coordinates()[1]), run.grid.shape)
    white = matter.packing.from_field(wave)
    white *= height / matter.linear_overdensity(white).max()
    run.kept_draws = lambda: [(white, {"alpha": np.array(alpha)}) for alpha in (0.5, 1.5)]
    positions = np.random.default_rng(0).uniform(0, 500, (512, 3))
    table = urfield.query(run, xyz(positions), smooth=radius)

    y, size = positions[:, 1], height * np.exp(-((k * radius) ** 2) / 2)
    speed = 100 * float(growth(run.config.cosmology.build(), 0.0).f1) * size / k
    radial = -speed * np.sin(k * y) * y / np.linalg.norm(positions, axis=1)
    # Second-order terms and interpolation between 16 points a wave are each about 2%.
    np.testing.assert_allclose(table["delta"], size * np.cos(k * y), atol=0.04 * size)
    np.testing.assert_allclose(table["radial_velocity"], radial, atol=0.04 * speed)
    np.testing.assert_allclose(table["radial_velocity_sd"], abs(radial) / 2**0.5, atol=0.04 * speed)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ({"ra": [10.0], "dec": [40.0], "distance": [50.0]}, {}, "no sky"),
        (xyz([[1, 2, 3]]) | {"delta": [0]}, {}, "already have a column 'delta'"),
        (xyz([[1, 2, 3]]), {"smooth": 1}, "Give a larger radius"),
        (xyz([[1, 2, 3]]), {"smooth": np.nan}, "Give a larger radius"),
        (xyz([[1, 2, 3]]), {"gravity": lss.Linear()}, "the run's own model, which is 2lpt"),
    ],
)
def test_a_query_that_cannot_be_answered_is_refused(unbroken, points, options, message):
    with pytest.raises(InputError, match=message):
        urfield.query(unbroken, points, **options)
