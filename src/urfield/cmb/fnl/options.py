"""The choices of an f_NL analysis, checked before anything is computed."""

from collections.abc import Iterable, Sequence

import numpy as np

from urfield.cmb.fnl.shapes import Shape
from urfield.errors import InputError, suggestion

FEWEST_SIMULATIONS = {"ksw": 20, "binned": 20, "modal": 20, "skew_cl": 40, "minkowski": 60}
"""The last two learn their weights from the simulations."""
ESTIMATORS = tuple(FEWEST_SIMULATIONS)
LOWEST_LMAX, HIGHEST_BAYESIAN_LMAX = 4, 64
PRIOR_RANGE = (-5000.0, 5000.0)


def require_estimators(estimators: Iterable[str], simulations: int) -> None:
    for name in ("ksw", *estimators):
        if name not in ESTIMATORS:
            raise InputError(f"The estimator '{name}' is not known. {suggestion(name, ESTIMATORS)}")
        if simulations < (fewest := FEWEST_SIMULATIONS[name]):
            raise InputError(f"{name} needs {fewest} simulations or more, not {simulations}.")


def require_cuts(cuts: Iterable[int], lmax: int) -> None:
    if not all(LOWEST_LMAX <= cut <= lmax for cut in (*cuts, lmax)):
        raise InputError(
            f"For f_NL, lmax must be {LOWEST_LMAX} or more, and each cut between that and lmax."
        )


def require_independent(shapes: Sequence[Shape]) -> None:
    """Refuse shapes of which one is a sum of the others."""
    parts = 0.01 * np.exp(np.random.default_rng(0).normal(size=(3, 200 + 2 * len(shapes))))
    k = parts.sum(axis=0) - parts
    values = np.array([shape.at(k, 1e-8 / k**3) * k.prod(axis=0) ** 2 for shape in shapes])
    sizes = np.linalg.norm(values, axis=1, keepdims=True)
    for shape, size in zip(shapes, sizes, strict=True):
        if not 0 < size < np.inf:
            raise InputError(f"The shape '{shape.name}' must be finite, and not zero everywhere.")
    if np.linalg.matrix_rank(values / sizes, 1e-8) < len(shapes):
        raise InputError(
            f"The shapes {', '.join(shape.name for shape in shapes)} cannot be fitted together, "
            "since one is a sum of others, as folded is (equilateral - orthogonal) / 2. Drop one, "
            "or set `joint` to false."
        )
