import jax
import numpy as np
import pytest

from urfield.cosmology import PowerTable, eisenstein_hu_power, growth, power_table_from_columns
from urfield.errors import InputError

K = np.geomspace(1e-4, 10, 501)


@pytest.fixture
def columns(make):
    return np.column_stack([K, eisenstein_hu_power(make(), K)])


def test_a_power_law_is_exact_between_and_beyond_the_rows(call):
    table = PowerTable([0.01, 0.1, 1], [1e4, 1e2, 1])
    k = np.array([[1e-4, 0.01, 0.03], [0.5, 1, 40]])
    np.testing.assert_allclose(call(PowerTable.__call__, table, k), k**-2, rtol=1e-5)


def test_a_table_follows_the_spectrum_it_came_from(make, columns):
    k = np.geomspace(2e-4, 9, 501)
    table = power_table_from_columns(columns, make())
    np.testing.assert_allclose(table(k), eisenstein_hu_power(make(), k), rtol=2e-3)
    assert table.sigma8 == pytest.approx(0.85, rel=1e-4)


def test_the_mean_has_no_power_and_gradients_stay_finite(columns):
    def total(power, k):
        return PowerTable(K, power)(k).sum()

    power, k = columns[:, 1], np.array([0, 0.1])
    assert PowerTable(K, power)(k)[0] == 0
    by_power, by_k = jax.jit(jax.grad(total, argnums=(0, 1)))(power, k)
    assert by_k[0] == 0
    assert by_power @ power == pytest.approx(float(total(power, k)), rel=1e-5)


@pytest.mark.parametrize("bad", [0, -1, np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 1])
def test_a_bad_row_is_named_with_the_usable_range(columns, column, bad):
    columns[[0, 401], column] = bad
    with pytest.raises(InputError, match=r"row 1 .*usable range is k = 0.00010233 to 1 h/Mpc"):
        PowerTable(*columns.T)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c[::-1], "Sort the rows.*No range is usable"),
        (lambda c: np.vstack([c, c[-1]]), "row 502 .*each k once.*0.0001 to 10 h/Mpc"),
        (lambda c: c[:, 0], "two columns"),
        (lambda c: c[:, :1], "two columns"),
        (lambda c: c[:1], "two or more rows"),
        (lambda c: c[:0], "two or more rows"),
        (lambda c: c[:301], "covers k = 0.0001 to 0.1 h/Mpc.*sigma8 needs 0.01 to 0.5"),
        (lambda c: c[300:], "covers k = 0.1 to 10 h/Mpc.*sigma8 needs 0.01 to 0.5"),
    ],
)
def test_malformed_tables_are_refused(make, columns, spoil, message):
    with pytest.raises(InputError, match=message):
        power_table_from_columns(spoil(columns), make())


def test_the_needed_range_is_set_beside_the_given_one(columns):
    table = PowerTable(*columns.T)
    table.require_range(1e-4, 10.0001)
    with pytest.raises(InputError, match=r"covers k = 0.0001 to 10 h/Mpc.*needs 0.01 to 12 h/Mpc"):
        table.require_range(0.01, 12)
    with pytest.raises(InputError, match="needs 1e-05 to 1 h/Mpc"):
        table.require_range(1e-5, 1)


def test_the_shortest_accepted_table_still_gives_sigma8(columns, deviation):
    short = PowerTable(*columns[200:371].T)
    assert deviation("short-table", short.sigma8, 0.85) < 1e-3


def test_wrong_units_are_refused_with_the_sigma8_of_the_remedy(make, columns):
    with pytest.raises(InputError, match=r"1/Mpc.*would give sigma8 = 0.85\."):
        power_table_from_columns(columns * [0.7, 0.7**-3], make())


def test_even_a_small_redshift_is_refused(make, columns):
    columns[:, 1] *= float(growth(make(), 0.03).d1) ** 2
    with pytest.raises(InputError, match=r"(?s)sigma8 = 0.83.*sigma8 = 0.85.*wrong redshift"):
        power_table_from_columns(columns, make())


def test_an_accepted_table_is_not_rescaled(make, columns):
    table = power_table_from_columns(columns, make(sigma8=0.855))
    np.testing.assert_array_equal(table.power, columns[:, 1])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("benchmark_pk.txt", 0.85),
        ("explanatory00_pk.dat", 0.825),
        ("lcdm_nu0.0_matterpower_z0.000.dat", 0.851),
    ],
)
def test_class_and_camb_files_are_accepted(outside_data, make, name, expected):
    columns = np.loadtxt(outside_data / "power" / name)
    table = power_table_from_columns(columns, make(sigma8=expected))
    assert table.sigma8 == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("class_pk_99.dat", r"sigma8 = 0\.01[01].*wrong redshift"),
        ("CosmicEmu_spectrum_Planck18.dat", r"sigma8 = 1\.27.*1/Mpc"),
        ("planck_2018_transfer_out.dat", r"sigma8 = 1[89]\..*transfer table"),
    ],
)
def test_easy_mistakes_are_stopped(outside_data, make, name, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        power_table_from_columns(np.loadtxt(outside_data / "power" / name), make())
