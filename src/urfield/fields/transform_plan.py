"""What a transform does, whatever the device: to the points, a polynomial there, and back.

The gradient of such a plan is another one, so nothing at the points need be kept for it.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from urfield.fields.grid import Shape, Vector

Monomials = tuple[tuple[tuple[int, ...], float], ...]
"""For each term of a polynomial, the inputs that it multiplies and its coefficient."""


def shared_modes(old: int, new: int) -> int:
    """How many modes survive a change of size: all, or those below both Nyquist frequencies."""
    return old if old == new else (min(old, new) - 1) // 2 * 2 + 1


class Polynomial:
    """Stands in for a field, to record the arithmetic that a function does with it."""

    def __init__(self, terms: Any) -> None:
        total: Any = Counter()
        for factors, coefficient in terms:
            total[tuple(sorted(factors))] += float(coefficient)
        self.terms: Monomials = tuple(sorted(term for term in total.items() if term[1]))

    def __add__(self, other: Any) -> Polynomial:
        return Polynomial(self.terms + _terms(other))

    def __mul__(self, other: Any) -> Polynomial:
        return Polynomial((f + g, c * d) for f, c in self.terms for g, d in _terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Any) -> Polynomial:
        return self + -other

    def __rsub__(self, other: float) -> Polynomial:
        return -self + other

    def __truediv__(self, other: float) -> Polynomial:
        return self * (1 / other)

    def __pow__(self, power: int) -> Any:
        return math.prod([self] * power)


def _terms(value: Any) -> Monomials:
    return value.terms if isinstance(value, Polynomial) else (((), value),)


def evaluated(polynomial: Monomials, values: Sequence[Any], zero: Any) -> Any:
    return sum((math.prod((values[i] for i in f), start=c) for f, c in polynomial), zero)


class Port(NamedTuple):
    """A field at the points, and the array that it comes from or goes to.

    An output takes the transpose of the way that an input comes. Those to one array are summed.
    """

    array: int
    modes: Shape | None = None
    """The array's shape if it holds modes; None if it holds the field itself."""
    derivative: tuple[int, ...] = (0, 0, 0)
    """Its order along each axis."""


class Plan(NamedTuple):
    points: Shape
    box: Vector
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    polynomials: tuple[Monomials, ...]
    """One for each output."""

    @property
    def shapes(self) -> list[Shape]:
        """Of the results."""
        shapes = {port.array: port.modes or self.points for port in self.outputs}
        return [shapes[i] for i in range(len(shapes))]

    @property
    def is_linear(self) -> bool:
        return all(len(factors) <= 1 for terms in self.polynomials for factors, _ in terms)

    def gradient(self) -> Plan:
        """Its arrays are the results' cotangents and then, unless it is linear, the inputs."""
        slopes = tuple(
            Polynomial(
                ((k, *(j + len(self.outputs) for j in factors[:n] + factors[n + 1 :])), coefficient)
                for k, terms in enumerate(self.polynomials)
                for factors, coefficient in terms
                for n, factor in enumerate(factors)
                if factor == i
            ).terms
            for i in range(len(self.inputs))
        )
        again = (port._replace(array=port.array + len(self.shapes)) for port in self.inputs)
        inputs = self.outputs + (() if self.is_linear else tuple(again))
        return Plan(self.points, self.box, inputs, self.inputs, slopes)
