import numpy as np
import pytest
from astropy.cosmology import FlatLambdaCDM

from urfield.errors import InputError
from urfield.survey import Selection, read_radial

Z = np.arange(0.405, 0.7, 0.01)


def test_density_and_counts_in_bins_give_one_profile(cosmology, write):
    model, density = FlatLambdaCDM(100, float(cosmology.Omega_m)), np.exp(-(((Z - 0.5) / 0.1) ** 2))
    counts = density * (model.comoving_volume(Z + 0.005) - model.comoving_volume(Z - 0.005)).value
    rows = "".join(
        f"{z} {n} {c}\n" for z, n, c in zip(Z[::-1], density[::-1], counts[::-1], strict=True)
    )
    path, r = write(f"# zmid n(z) Nbin\n{rows}", "nz.txt"), model.comoving_distance(Z).value
    for columns in {"z": "zmid", "density": 1}, {"z": 0, "dn_dz": "Nbin"}:
        table = read_radial(path, columns, cosmology)
        np.testing.assert_allclose(table(r) / table(r[9]), density / density[9], rtol=5e-3)
        ends = model.comoving_distance([0.4, 0.7]).value
        np.testing.assert_allclose(np.array(table.distance)[[0, -1]], ends, rtol=1e-4)


@pytest.mark.parametrize(
    ("arrays", "advice"),
    [
        ({"z": [0.1, 0.2, 0.3], "density": [1, np.nan, 1]}, "row 2"),
        ({"z": [0.1, 0.2, 0.2], "density": [1, 1, 1]}, "different z"),
        ({"z": [300, 600, 900], "density": [1, 1, 1]}, "too large for the redshift"),
        ({"distance": [1, 2, 3], "dn_dz": [1, 1, 1]}, "`distance` with `density`"),
    ],
)
def test_bad_tables(cosmology, arrays, advice):
    with pytest.raises(InputError, match=advice):
        read_radial(arrays, {role: role for role in arrays}, cosmology)


def test_counts_taken_for_a_density_are_noticed(draw, as_table, gridded, write):
    table, z = as_table(draw(Selection((50, 400)), 20_000, 400)), np.linspace(0, 0.15, 16)
    path = write("".join(f"{x},{x**2}\n" for x in z))
    for role, noticed in ("dn_dz", False), ("density", True):
        inline = {"z": z.tolist(), role: (z**2).tolist()}
        datasets = [
            gridded(table, {"distance": [50, 400], "radial": radial}, 60)
            for radial in (inline, {"path": path, "columns": {"z": 0, role: 1}})
        ]
        np.testing.assert_allclose(*(dataset.tracers["g"].selection for dataset in datasets))
        assert any("too far off" in note for note in datasets[0].notes) == noticed
