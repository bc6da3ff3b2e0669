"""Primordial bispectra, <Phi Phi Phi> = (2 pi)^3 delta(k1 + k2 + k3) f_NL B(k1, k2, k3)."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError, suggestion

Factor = Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.float64]]
"""A function of k in 1/Mpc and of P_Phi(k) in Mpc^3."""

LENSING = "isw_lensing"
PIVOT = 0.05
_PROBES = np.outer([1, 1.7, 2.3], np.geomspace(1e-4, 0.2, 50))


class Power(NamedTuple):
    """The factor P_Phi^of_spectrum (k / 0.05 per Mpc)^of_k."""

    of_spectrum: float
    of_k: float = 0.0

    def __call__(self, k: NDArray[np.float64], power: NDArray[np.float64]) -> NDArray[np.float64]:
        return power**self.of_spectrum * (k / PIVOT) ** self.of_k


@dataclass(frozen=True, eq=False, repr=False)
class SeparableShape:
    """B is the sum of c f(k1) g(k2) h(k3) over `terms` (c, f, g, h), averaged over the six orders.

    The local shape is the one term (6, Power(0), Power(1), Power(1)).
    """

    name: str
    terms: Sequence[tuple[float, Factor, Factor, Factor]]

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for _, *factors in self.terms for factor in factors))

    def tensor(self, factors: Sequence[Factor]) -> NDArray[np.float64]:
        """The symmetric t, with B = sum of t_abc f_a(k1) f_b(k2) f_c(k3)."""
        tensor = np.zeros((len(factors),) * 3)
        for coefficient, *legs in self.terms:
            for order in itertools.permutations(map(factors.index, legs)):
                tensor[order] += coefficient / 6
        return tensor

    def at(self, k: NDArray[np.float64], power: NDArray[np.float64]) -> NDArray[np.float64]:
        """B, given k and P_Phi(k) of shape (3, triangles)."""
        legs, total = {f: f(k, power) + 0 * k for f in self.factors}, np.zeros(k.shape[1])
        for coefficient, *factors in self.terms:
            for f, g, h in itertools.permutations(factors):
                total += coefficient / 6 * legs[f][0] * legs[g][1] * legs[h][2]
        return total

    def __repr__(self) -> str:
        return _described(self)


@dataclass(frozen=True, eq=False, repr=False)
class GeneralShape:
    """B = 6 (P1 P2 P3)^(2/3) S, for any smooth and symmetric `function` S(k1, k2, k3) of arrays."""

    name: str
    function: Callable[[NDArray, NDArray, NDArray], NDArray]

    def at(self, k: NDArray[np.float64], power: NDArray[np.float64]) -> NDArray[np.float64]:
        """B, given k and P_Phi(k) of shape (3, triangles)."""
        return 6 * power.prod(axis=0) ** (2 / 3) * self.function(*k)

    def __repr__(self) -> str:
        return _described(self)


Shape = SeparableShape | GeneralShape


def _described(shape: Shape) -> str:
    """Stands for the shape in a stored configuration, and changes when the shape does."""
    text = " ".join(f"{value:.8g}" for value in shape.at(_PROBES, 1e-8 / _PROBES**3))
    return f"{shape.name} from Python, digest {hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _standard(name: str, *coefficients: float) -> SeparableShape:
    powers = [(0, 1, 1), (2 / 3, 2 / 3, 2 / 3), (1 / 3, 2 / 3, 1)]
    terms = zip(coefficients, powers, strict=True)
    return SeparableShape(name, [(c, Power(p), Power(q), Power(r)) for c, (p, q, r) in terms if c])


def _dbi(*k: NDArray) -> NDArray:
    """Alishahiha, Silverstein & Tong (2004). It is one for equal sides."""
    total = sum(
        a**5 / 2 + 2 * a**4 * b - 3 * a**3 * b**2 + a**3 * b * c - 4 * a**2 * b**2 * c
        for a, b, c in itertools.permutations(k)
    )
    return -3 / 7 * total / (k[0] * k[1] * k[2] * sum(k) ** 2)


SHAPES: dict[str, Shape] = {
    shape.name: shape
    for shape in (
        _standard("local", 6, 0, 0),
        _standard("equilateral", -18, -12, 36),
        _standard("orthogonal", -54, -48, 108),
        _standard("folded", 18, 18, -36),
        GeneralShape("dbi", _dbi),
    )
}
USUAL_SHAPES = ("local", "equilateral", "orthogonal")
STANDARD_FACTORS = {Power(n / 3) for n in range(4)}


def named_shapes(shapes: Iterable[str | Shape]) -> list[Shape]:
    """The shapes, with names looked up."""
    found = []
    for shape in [shapes] if isinstance(shapes, str) else shapes:
        if isinstance(shape, str) and shape not in SHAPES:
            raise InputError(f"The shape '{shape}' is not known. {suggestion(shape, SHAPES)}")
        found.append(SHAPES[shape] if isinstance(shape, str) else shape)
    names = [shape.name for shape in found]
    if not names or len({*names, LENSING}) != len(names) + 1:
        raise InputError(f"Give one shape or more, each with a name of its own, not {names}.")
    return found
