"""Separable bispectra, and their cubic statistic (Komatsu, Spergel & Wandelt 2005).

For b = sum of t_abc F_a(l1) F_b(l2) F_c(l3), and maps M_a = sum of F_a(l) x_lm Y_lm,

    T[x] = (1/6) sum of t_abc times the integral of M_a M_b M_c over the sphere.

The KSW, binned and modal estimators and the lensing template differ only in F and t.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from urfield.cmb import harmonics
from urfield.cmb.cache import Arrays
from urfield.cmb.fnl.triangles import Triangles
from urfield.cmb.harmonics import Alm
from urfield.cmb.sphere import Maps, Sphere

# The sphere is cut into belts until the maps of one hold no more numbers than this.
_MOST_NUMBERS = 2e8
_CACHED_NUMBERS = 100_000


class Block(NamedTuple):
    filters: NDArray[np.float64]
    """F, of shape (n, fields, lmax + 1)."""
    tensor: NDArray[np.float64]
    """t, of shape (bispectra, n, n, n), and symmetric."""

    @classmethod
    def of_terms(cls, filters: NDArray, triples: NDArray, coefficients: NDArray) -> Block:
        """From coefficients (bispectra, triples) of products averaged over the six orders."""
        tensor = np.zeros((len(coefficients), *[len(filters)] * 3))
        for order in itertools.permutations(triples.T):
            np.add.at(np.moveaxis(tensor, 0, -1), order, coefficients.T / 6)
        return cls(filters, tensor)

    def terms(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The inverse of `of_terms`, for the triples a <= b <= c that take part."""
        triples = np.argwhere(self.tensor.any(axis=0))
        steps = np.diff(triples, axis=1)
        rising = (steps >= 0).all(axis=1)
        orders = np.array([1, 3, 6])[(steps[rising] > 0).sum(axis=1)]
        return triples[rising], self.tensor[:, *triples[rising].T] * orders

    def mixed(self, matrices: NDArray[np.float64]) -> Block:
        """With matrices of shape (l, fields, fields) applied to each leg."""
        return Block(np.einsum("lij,njl->nil", matrices, self.filters), self.tensor)

    def at(self, triangles: Triangles) -> NDArray[np.float64]:
        """b, of shape (bispectra, triangles)."""
        places = np.argwhere(self.tensor.any(axis=0))
        coefficients = np.ascontiguousarray(self.tensor[:, *places.T])
        return coefficients @ _leg_products(triangles.legs(self.filters), places)


@dataclass(frozen=True)
class Cubic:
    """Some bispectra, each the sum of its blocks. Inputs x have the shape (fields, modes)."""

    blocks: Sequence[Block]

    @property
    def count(self) -> int:
        return len(self.blocks[0].tensor)

    @property
    def lmax(self) -> int:
        return self.blocks[0].filters.shape[-1] - 1

    def up_to(self, lmax: int) -> Cubic:
        return Cubic([Block(filters[..., : lmax + 1], tensor) for filters, tensor in self.blocks])

    def mixed(self, matrices: NDArray[np.float64]) -> Cubic:
        return Cubic([block.mixed(matrices) for block in self.blocks])

    def at(self, triangles: Triangles) -> NDArray[np.float64]:
        """The reduced bispectra, of shape (bispectra, triangles)."""
        total = np.zeros((self.count, len(triangles.weight)))
        for block in self.blocks:
            total += block.at(triangles)
        return total

    def __call__(self, x: Alm) -> NDArray[np.float64]:
        """T[x] for each bispectrum."""
        total = np.zeros(self.count)
        for block in self.blocks:
            triples, coefficients = block.terms()
            total += coefficients @ triple_integrals(block.filters, triples, x) / 6
        return total

    def gradient(self, x: Alm) -> Alm:
        """dT / dx, of shape (bispectra, fields, modes). Its dot product with x is 3 T."""
        total = np.zeros((self.count, *x.shape))
        for block in self.blocks:
            _add_gradient(block, x, total)
        return total

    def as_arrays(self) -> Arrays:
        return {
            f"{number:04d}-{name}": array
            for number, block in enumerate(self.blocks)
            for name, array in block._asdict().items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Cubic:
        numbers = sorted({name.split("-")[0] for name in arrays})
        return cls([Block(*(arrays[f"{n}-{name}"] for name in Block._fields)) for n in numbers])


def joined(cubics: Sequence[Cubic], places: Sequence[Sequence[int]]) -> Cubic:
    """One cubic, with each one's bispectra at its `places`."""
    blocks, count = [], sum(map(len, places))
    for cubic, own in zip(cubics, places, strict=True):
        for filters, tensor in cubic.blocks:
            blocks.append(Block(filters, np.zeros((count, *tensor.shape[1:]))))
            blocks[-1].tensor[list(own)] = tensor
    return Cubic(blocks)


def triple_integrals(filters: NDArray, triples: NDArray[np.int64], x: Alm) -> NDArray[np.float64]:
    """The integral of M_a M_b M_c for each row of `triples`."""
    pairs, which = np.unique(triples[:, :2], axis=0, return_inverse=True)
    sums = np.zeros((len(pairs), len(filters)))
    for belt, maps in _belts(filters, x, len(filters)):
        areas = belt.areas
        for span, products in _products(maps, pairs):
            sums += products @ (maps[:, span] * areas[span]).T
    return sums[which, triples[:, 2]]


def _add_gradient(block: Block, x: Alm, total: Alm) -> None:
    filters, tensor = block
    pairs = np.argwhere(np.triu(tensor.any(axis=(0, 1))))
    legs = np.argwhere(tensor.any(axis=(2, 3)))
    mixing = tensor[*legs.T][:, *pairs.T] / (1 + (pairs[:, 0] == pairs[:, 1]))
    # Transform either each product, or each sum of them that a leg needs: whichever are fewer.
    by_pair = len(pairs) <= len(legs)
    if by_pair:
        windows = np.zeros((len(pairs), len(tensor), *filters.shape[1:]))
        for (output, leg), shares in zip(legs, mixing, strict=True):
            windows[:, output] += shares[:, None, None] * filters[leg]
    else:
        windows = np.zeros((len(legs), len(tensor), *filters.shape[1:]))
        windows[np.arange(len(legs)), legs[:, 0]] = filters[legs[:, 1]]
    for belt, maps in _belts(filters, x, len(filters) + len(windows)):
        sources, areas = np.empty((len(windows), belt.pixels)), belt.areas
        for span, products in _products(maps, pairs):
            np.multiply(products if by_pair else mixing @ products, areas[span], sources[:, span])
        for source, window in zip(sources, windows, strict=True):
            modes = belt.adjoint(source, _top(window))
            for output in np.flatnonzero(window.any(axis=(1, 2))):
                total[output, :, : len(modes)] += harmonics.scale(window[output], modes)


def _top(window: NDArray[np.float64]) -> int:
    """The last l that it passes."""
    return int(np.flatnonzero(window.reshape(-1, window.shape[-1]).any(axis=0)).max(initial=1))


def _belts(filters: NDArray, x: Alm, held: int) -> Iterator[tuple[Sphere, Maps]]:
    """The filtered maps, on the parts of a grid that integrates their cubes exactly."""
    grid = Sphere.gauss_legendre(3 * (filters.shape[-1] - 1))
    for belt in grid.belts(math.ceil(held * grid.pixels / _MOST_NUMBERS)):
        maps = np.empty((len(filters), belt.pixels))
        for row, window in enumerate(filters):
            modes = harmonics.scale(window, harmonics.resize(x, _top(window)))
            belt.synthesis(modes.sum(axis=0, keepdims=True), maps[row : row + 1])
        yield belt, maps


def _products(maps: Maps, pairs: NDArray[np.int64]) -> Iterator[tuple[slice, Maps]]:
    """M_a M_b, on spans of pixels short enough to stay in the processor's cache."""
    step, pairs = max(256, _CACHED_NUMBERS // len(pairs)), np.ascontiguousarray(pairs)
    for start in range(0, maps.shape[1], step):
        stop = min(start + step, maps.shape[1])
        yield slice(start, stop), _pair_products(maps, pairs, start, stop)


@numba.njit(nogil=True, cache=True)
def _pair_products(maps: Maps, pairs: NDArray[np.int64], start: int, stop: int) -> Maps:
    products = np.empty((len(pairs), stop - start))
    for p in range(len(pairs)):
        first, second, row = (
            maps[pairs[p, 0], start:stop],
            maps[pairs[p, 1], start:stop],
            products[p],
        )
        for i in range(len(row)):
            row[i] = first[i] * second[i]
    return products


def _leg_products(legs: NDArray[np.float64], places: NDArray[np.int64]) -> NDArray[np.float64]:
    products = np.empty((len(places), legs.shape[-1]))
    for row, (a, b, c) in zip(products, places, strict=True):
        np.multiply(legs[a, 0], legs[b, 1], row)
        row *= legs[c, 2]
    return products
