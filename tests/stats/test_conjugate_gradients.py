import jax.numpy as jnp
import numpy as np
import pytest

from urfield.stats.conjugate_gradients import conjugate_gradients


@pytest.fixture
def system():
    random = np.random.default_rng(0)
    root, scales = random.normal(size=(30, 60)), np.geomspace(1, 1000, 30)
    return scales[:, None] * (root @ root.T) * scales, random.normal(size=30) * scales


def test_matches_a_dense_solution_and_a_preconditioner_shortens_the_way(system):
    matrix, b = system
    plain = conjugate_gradients(matrix.dot, b, tolerance=1e-11)
    scaled = conjugate_gradients(
        matrix.dot, b, preconditioner=lambda r: r / matrix.diagonal(), tolerance=1e-11
    )
    for found in (plain, scaled):
        assert found.converged
        np.testing.assert_allclose(found.x, np.linalg.solve(matrix, b), rtol=1e-6)
    assert scaled.iterations < plain.iterations / 3


def test_takes_one_step_for_each_distinct_eigenvalue_on_jax_arrays_of_any_shape():
    eigenvalues = np.array([[1.0, 2.0, 2.0], [5.0, 1.0, 5.0]])
    found = conjugate_gradients(
        lambda x: jnp.asarray(eigenvalues * x), np.ones((2, 3)), tolerance=1e-5
    )
    assert found.iterations == 3
    np.testing.assert_allclose(found.x, 1 / eigenvalues, rtol=1e-5)


def test_a_limit_on_the_error_itself_overrides_a_loose_tolerance(system):
    matrix, b = system
    found = conjugate_gradients(matrix.dot, b, tolerance=0.5, largest_error=1e-4)
    assert np.linalg.norm(b - matrix @ found.x) < 1e-4


def test_a_solved_system_takes_no_step(system):
    matrix, b = system
    assert conjugate_gradients(matrix.dot, b, start=np.linalg.solve(matrix, b))[1:3] == (True, 0)
    nothing = conjugate_gradients(matrix.dot, 0 * b, start=b)
    assert nothing.converged
    assert not nothing.x.any()


def test_says_when_it_has_not_converged(system):
    matrix, b = system
    assert conjugate_gradients(matrix.dot, b, max_iterations=2)[1:3] == (False, 2)
    assert not conjugate_gradients(lambda x: -x, b).converged
    assert not conjugate_gradients(lambda x: np.nan * x, b).converged
    assert not conjugate_gradients(matrix.dot, b, preconditioner=lambda r: -r).converged
