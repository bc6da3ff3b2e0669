"""A shape that does not separate, as modes that do (Fergusson, Liguori & Shellard 2010)."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import eval_legendre
from scipy.stats import qmc

from urfield.cmb.fnl.shapes import GeneralShape, Power, SeparableShape
from urfield.cmb.fnl.triangles import fit_products
from urfield.cmb.theory import Theory
from urfield.errors import InputError

_DEGREES, _TOLERANCE, _LOOSEST = (4, 6, 8, 11), 1e-4, 0.02
# Polynomials cannot diverge as the local and folded shapes do, so those products are added.
_DIVERGENT = [Power(1), Power(1 / 3), Power(0)]


class _Mode(NamedTuple):
    """P^(2/3) times a Legendre polynomial, in a variable that stays bounded as k grows."""

    degree: int
    scale: float

    def __call__(self, k: NDArray[np.float64], power: NDArray[np.float64]) -> NDArray[np.float64]:
        return power ** (2 / 3) * eval_legendre(self.degree, (k - self.scale) / (k + self.scale))


def expanded(shape: GeneralShape, theory: Theory) -> SeparableShape:
    """The least-squares fit, over the triangles of k that the CMB sees up to the theory's lmax."""
    reach = (theory.lmax + 20) / theory.last_scattering
    u = qmc.Sobol(3, rng=np.random.default_rng(0)).random_base2(13).T
    # The half perimeter is shared among three lengths, and each side is the sum of two.
    half = np.geomspace(3 / theory.last_scattering, 6 * reach, 1001)[(1001 * u[0]).astype(int)]
    k = half * (1 - np.diff(np.sort(u[1:], axis=0), axis=0, prepend=0, append=1))
    weight = half**2 / (1 + (half / reach) ** 4) * (k.min(axis=0) > 1 / theory.last_scattering)
    target = np.broadcast_to(shape.function(*k), half.shape)
    if not np.isfinite(target).all() or not target.any():
        raise InputError(f"The shape '{shape.name}' must be finite, and not zero everywhere.")
    power = theory.potential_power(k)
    for degree in _DEGREES:
        factors = _DIVERGENT + [_Mode(n, reach / 2) for n in range(degree + 1)]
        smooth = itertools.combinations_with_replacement(range(degree + 1), 3)
        triples = (
            np.array([(-3, -3, -1), (-3, -2, 0), *(t for t in smooth if sum(t) <= degree)]) + 3
        )
        legs = np.array([factor(k, power) for factor in factors]) / power ** (2 / 3)
        (found,) = fit_products(legs, triples, target[None], weight, 1e-7)
        terms = zip(6 * found, triples, strict=True)
        fit = SeparableShape(
            shape.name, [(t, factors[a], factors[b], factors[c]) for t, (a, b, c) in terms]
        )
        misses = fit.at(k, power) / (6 * power.prod(axis=0) ** (2 / 3)) - target
        if (
            weight @ misses**2
            < (_LOOSEST if degree == _DEGREES[-1] else _TOLERANCE) * weight @ target**2
        ):
            return fit
    raise InputError(
        f"The modes cannot follow the shape '{shape.name}'. Check that it is symmetric in k1, k2 "
        "and k3. If it oscillates, write it as a SeparableShape."
    )
