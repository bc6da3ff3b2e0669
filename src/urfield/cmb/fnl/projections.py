"""The binned and modal estimators: a bispectrum's projection on a fixed basis.

Both bases are functions of l on whitened legs. Blocks of l are those of Bucher, van Tent &
Carvalho (2010), and polynomials those of Fergusson, Liguori & Shellard (2010).
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from urfield.cmb import harmonics
from urfield.cmb.fnl.cubic import Block, Cubic
from urfield.cmb.fnl.radial import whitening
from urfield.cmb.fnl.triangles import Triangles, fit_products

# An acoustic peak spans 300 in l.
_WIDEST_BIN, _HIGHEST_DEGREE = 45, {1: 32, 2: 22}


def bin_edges(lmax: int) -> NDArray[np.int64]:
    """Narrow at low l, where squeezed shapes change fast. The last edge is lmax + 1."""
    edges, widest = [2], np.clip(lmax // 15, 1, _WIDEST_BIN)
    while edges[-1] <= lmax:
        edges.append(edges[-1] + min(max(2, edges[-1] // 2), widest))
    return np.minimum(edges, lmax + 1)


def top_hats(edges: NDArray[np.int64]) -> NDArray[np.float64]:
    """Of shape (bins, lmax + 1)."""
    ell = np.arange(edges[-1])
    return 1.0 * ((edges[:-1, None] <= ell) & (ell < edges[1:, None]))


def _for_each_field(functions: NDArray, fields: int) -> NDArray[np.float64]:
    """Function p on field f is the filter p * fields + f."""
    return (functions[:, None, None] * np.eye(fields)[..., None]).reshape(
        -1, fields, functions.shape[1]
    )


def binned_cubic(exact: Cubic, covariance: NDArray[np.float64]) -> Cubic:
    """Each bispectrum's weighted mean in each triple of bins."""
    edges, fields = bin_edges(exact.lmax), covariance.shape[-1]
    filters = _for_each_field(top_hats(edges), fields)
    triangles = Triangles.sample(
        exact.lmax, fields, min(20, math.ceil(math.log2(8 * len(filters) ** 3)))
    )
    legs = (np.searchsorted(edges, triangles.ell, "right") - 1) * fields + triangles.field
    cells, which = np.unique(
        np.ravel_multi_index(tuple(np.sort(legs, axis=0)), (len(filters),) * 3), return_inverse=True
    )
    values = exact.mixed(whitening(covariance)).at(triangles) * triangles.weight
    means = np.array([np.bincount(which, row) for row in values]) / np.bincount(
        which, triangles.weight
    )
    tensor = np.zeros((exact.count, *[len(filters)] * 3))
    for order in itertools.permutations(np.unravel_index(cells, tensor.shape[1:])):
        tensor[:, *order] = means
    return Cubic([Block(filters, tensor).mixed(harmonics.root(covariance))])


def modal_cubic(exact: Cubic, covariance: NDArray[np.float64]) -> Cubic:
    """The least-squares fit by Legendre polynomials in l, and 1 / l for the squeezed limit."""
    lmax, fields, ell = exact.lmax, covariance.shape[-1], np.arange(exact.lmax + 1)
    degree = min(8 + lmax // 70, _HIGHEST_DEGREE[fields])
    polynomials = np.polynomial.legendre.legvander(2 * ell / lmax - 1, degree).T
    filters = _for_each_field(np.vstack([1 / (ell + 0.5), polynomials]) * (ell > 1), fields)
    degrees = np.repeat([0, *range(degree + 1)], fields)
    triples = np.array(list(itertools.combinations_with_replacement(range(len(filters)), 3)))
    triples = triples[degrees[triples].sum(axis=1) <= degree]
    triangles = Triangles.sample(lmax, fields, math.ceil(math.log2(max(2**14, 24 * len(triples)))))
    legs, values = triangles.legs(filters), exact.mixed(whitening(covariance)).at(triangles)
    found = fit_products(legs, triples, values, triangles.weight, 1e-6)
    return Cubic([Block.of_terms(filters, triples, found).mixed(harmonics.root(covariance))])
