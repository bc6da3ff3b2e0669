"""The ISW-lensing bispectrum (Lewis, Challinor & Hanson 2011).

With L = l (l + 1), it is the sum over the six orders of

    b(X1, X2, X3) = (L1 + L2 - L3) / 2  C(X1, phi; l1)  C(X2, X3; l2)

When X3 is E, it is multiplied by the ratio of the spin-2 to the spin-0 Wigner symbol,

    [(L2 + L3 - L1) (L2 + L3 - L1 - 2) - 2 L2 L3] / (2 sqrt(L2 (L2 - 2) L3 (L3 - 2)))
"""

import numpy as np
from scipy.signal import convolve

from urfield.cmb.fnl.cubic import Block, Cubic
from urfield.cmb.parameters import Fields, measured_rows
from urfield.cmb.theory import Theory


def _linear(constant: float, *slopes: float) -> np.ndarray:
    """A polynomial's coefficients, by the powers of L1, L2 and L3."""
    polynomial = np.zeros((2, 2, 2))
    polynomial[[0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]] = constant, *slopes
    return polynomial


def lensing_cubic(theory: Theory, fields: Fields) -> Cubic:
    """In microK^3. A lensed theory gives it the lensed spectra, which is the better prediction."""
    ell = np.arange(theory.lmax + 1.0)
    laplacian, present = ell * (ell + 1), ell > 1
    rows = measured_rows(fields)
    potential, spectra = (
        theory.lensing[1:, : len(ell)][rows],
        theory.spectra[: len(ell), rows, rows],
    )
    blocks = []
    for row, name in enumerate(fields):
        polynomial, spin = _linear(0, 1, 1, -1) / 2, 1.0 * present
        if name == "E":
            ratio = convolve(_linear(0, -1, 1, 1), _linear(-2, -1, 1, 1), method="direct")
            ratio[0, 1, 1] -= 2
            polynomial = convolve(polynomial, ratio / 2, method="direct")
            spin = present / np.sqrt(np.maximum(laplacian * (laplacian - 2), 1))
        legs = (
            potential * present,
            spectra[:, row].T * spin,
            np.eye(len(fields))[row, :, None] * spin,
        )
        filters = np.array([leg * laplacian**n for leg in legs for n in range(len(polynomial))])
        powers = np.argwhere(polynomial)
        triples = powers + len(polynomial) * np.arange(3)
        blocks.append(Block.of_terms(filters, triples, 6 * polynomial[*powers.T][None]))
    return Cubic(blocks)
