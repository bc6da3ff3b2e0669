"""The scale-dependent bias of local non-Gaussianity (Dalal et al. 2008).

A tracer's overdensity gains `f_NL (b_phi phi + b_phi_delta phi delta)`, for the primordial
potential phi. Unless they are given, both coefficients follow from the Gaussian ones, as they would
for a universal mass function (Slosar et al. 2008; Giannantonio & Porciani 2010).
"""

from collections.abc import Collection, Iterable

from jaxtyping import Array

from urfield.stats.parameters import Parameter, Values

COLLAPSE_THRESHOLD = 1.686


def primordial_names(chosen: Collection[str], order: int = 1) -> tuple[str, ...]:
    """A tracer's extra parameters, given the names that the user chose priors or values for."""
    if "f_NL" not in chosen:
        return ()
    second = ("b_phi_delta",) if order > 1 and "b_phi_delta" in chosen else ()
    return ("b_phi" if "b_phi" in chosen else "p", *second)


def primordial_parameters(names: Iterable[str]) -> dict[str, Parameter]:
    return dict.fromkeys(names, Parameter(1.0, typical=1.0))


def b_phi(b1: Array, values: Values) -> Array:
    """`2 delta_c (b1 - p)`, for the linear bias b1."""
    return values.get("b_phi", 2 * COLLAPSE_THRESHOLD * (b1 - values.get("p", 1.0)))


def b_phi_delta(b1: Array, b2: Array, values: Values) -> Array:
    """The Lagrangian `2 (delta_c b2_L - b1_L)`, for an Eulerian `b1 delta + b2 delta^2 / 2`."""
    universal = 2 * (COLLAPSE_THRESHOLD * (b2 - 8 / 21 * (b1 - 1)) - (b1 - 1))
    return values.get("b_phi_delta", universal)
