"""Preconditioned conjugate gradients (Hestenes & Stiefel 1952) for A x = b.

SciPy's solver stops on the plain residual, which the stiffest directions dominate. This one stops
on r^T M r, which for a good preconditioner M is the error's energy, (x - x*)^T A (x - x*). When A
is a posterior's precision, that is the error in units of the posterior's own width.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Operator = Callable[[NDArray[np.float64]], ArrayLike]
"""A symmetric positive-definite map between real arrays of one shape. It may call JAX."""


class Solution(NamedTuple):
    x: NDArray[np.float64]
    converged: bool
    iterations: int
    residual: float
    """sqrt(r^T M r / b^T M b), with r = b - A x."""


def iterates(
    operator: Operator,
    b: ArrayLike,
    *,
    preconditioner: Operator | None = None,
    start: ArrayLike | None = None,
    tolerance: float = 1e-6,
    largest_error: float = math.inf,
) -> Iterator[Solution]:
    """The starting point, then the solution after each step.

    It ends on convergence, or unconverged at a direction whose curvature is not positive.
    """

    def apply(function: Operator | None, vector: NDArray[np.float64]) -> NDArray[np.float64]:
        return vector if function is None else np.asarray(function(vector), np.float64)

    residual = np.asarray(b, np.float64)
    x, direction = np.zeros_like(residual), apply(preconditioner, residual)
    scale = size = float(np.vdot(residual, direction))
    if scale > 0:
        tolerance = min(tolerance, largest_error / math.sqrt(scale))
    if start is not None and scale != 0:
        x = np.array(start, np.float64)
        residual = residual - apply(operator, x)
        direction = apply(preconditioner, residual)
        size = float(np.vdot(residual, direction))
    steps = 0
    while True:
        relative = 0.0 if size == 0 else math.sqrt(size / scale) if size > 0 < scale else math.nan
        yield Solution(x, relative <= tolerance, steps, relative)
        if not relative > tolerance:
            return
        image = apply(operator, direction)
        curvature = float(np.vdot(direction, image))
        if not curvature > 0:
            return
        x = x + size / curvature * direction
        residual = residual - size / curvature * image
        preconditioned = apply(preconditioner, residual)
        previous, size = size, float(np.vdot(residual, preconditioned))
        direction = preconditioned + size / previous * direction
        steps += 1


def conjugate_gradients(
    operator: Operator,
    b: ArrayLike,
    *,
    preconditioner: Operator | None = None,
    start: ArrayLike | None = None,
    tolerance: float = 1e-6,
    largest_error: float = math.inf,
    max_iterations: int = 1000,
) -> Solution:
    """Solve `operator(x) = b` for an array of any shape; `preconditioner` approximates the inverse.

    It has converged once the relative `residual` is below `tolerance` and sqrt(r^T M r) is below
    `largest_error`. Check `converged`: the last iterate is returned either way.
    """
    limits = {"tolerance": tolerance, "largest_error": largest_error}
    steps = iterates(operator, b, preconditioner=preconditioner, start=start, **limits)
    solution = next(steps)
    while solution.iterations < max_iterations and (later := next(steps, None)):
        solution = later
    return solution
