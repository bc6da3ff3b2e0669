"""The assignment kernels (Hockney & Eastwood 1988), defined once for every device."""

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError, suggestion

Polynomials = tuple[tuple[float, ...], ...]


def mitchell(b: float, c: float) -> Polynomials:
    """Mitchell & Netravali's (1988) smooth cubics. With B = 1 and C = 0 this is the spline."""
    outer, inner = b / 6 + c, 2 - 1.5 * b - c
    return (
        (-outer, b / 2 + 2 * c, -b / 2 - c, b / 6),
        (inner, 2 * b + c - 3, 0.0, 1 - b / 3),
        (-inner, 3 - 2.5 * b - 2 * c, b / 2 + c, b / 6),
        (outer, -c, 0.0, 0.0),
    )


# Row j gives the weight of the j-th cell that a particle touches, as a polynomial in the
# particle's fraction f (see `lattice_sites`), highest power first.
KERNELS: dict[str, Polynomials] = {
    "ngp": ((1.0,),),
    "cic": ((-1.0, 1.0), (1.0, 0.0)),
    "tsc": ((1 / 2, -1.0, 1 / 2), (-1.0, 1.0, 1 / 2), (1 / 2, 0.0, 0.0)),
    "cubic": mitchell(1.0, 0.0),
    # These put a zero of the window among the first aliases of a mesh 3/2 as fine as the modes
    # need, and leave 40% of the cubic spline's error there.
    "mitchell": mitchell(7 / 6, -0.09),
}


def kernel_polynomials(name: str) -> Polynomials:
    """The polynomials of the kernel called `name`."""
    if name not in KERNELS:
        raise InputError(f"There is no assignment kernel '{name}'. {suggestion(name, KERNELS)}")
    return KERNELS[name]


def slopes(polynomials: Polynomials) -> Polynomials:
    """The derivatives of a kernel's polynomials, padded to the same length."""
    return tuple((0.0, *np.polyder(row).tolist()) for row in polynomials)


def _samples(polynomials: Polynomials) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Offsets in cells, and the weights that integrate a function of them against the kernel."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    fraction, width = (nodes + 1) / 2, len(polynomials)
    offsets = [j + 1 - width / 2 - fraction for j in range(width)]
    return np.ravel(offsets), np.ravel([weights / 2 * np.polyval(p, fraction) for p in polynomials])


def window(polynomials: Polynomials, phase: NDArray[np.floating]) -> NDArray[np.float64]:
    """The kernel's Fourier transform along one axis, at `phase` radians a cell."""
    offsets, weights = _samples(polynomials)
    return np.cos(np.outer(phase, offsets)) @ weights


def variance(polynomials: Polynomials) -> float:
    """The kernel's variance along one axis, in cells squared."""
    offsets, weights = _samples(polynomials)
    return float(offsets**2 @ weights)


def lattice_sites(
    particles: int, cells: int, width: int
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Whole and fractional parts of the undisplaced particles' places along one axis.

    With `t = fractional + displacement`, a particle first touches cell `whole + floor(t)`, and
    its fraction is `f = t - floor(t)`. Keeping the whole part out of the floating-point sum
    keeps float32 accurate on any size of mesh.
    """
    whole, remainder = np.divmod(np.arange(particles) * cells, particles)
    return whole.astype(np.int32), remainder / particles + 1 - width / 2
