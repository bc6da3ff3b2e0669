"""The B-spline assignment kernels (Hockney & Eastwood 1988), defined once for every device."""

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError, suggestion

Polynomials = tuple[tuple[float, ...], ...]

# Row j gives the weight of the j-th cell that a particle touches, as a polynomial in the
# particle's fraction f (see `lattice_sites`), highest power first.
KERNELS: dict[str, Polynomials] = {
    "ngp": ((1.0,),),
    "cic": ((-1.0, 1.0), (1.0, 0.0)),
    "tsc": ((1 / 2, -1.0, 1 / 2), (-1.0, 1.0, 1 / 2), (1 / 2, 0.0, 0.0)),
    "cubic": (
        (-1 / 6, 1 / 2, -1 / 2, 1 / 6),
        (1 / 2, -1.0, 0.0, 2 / 3),
        (-1 / 2, 1 / 2, 1 / 2, 1 / 6),
        (1 / 6, 0.0, 0.0, 0.0),
    ),
}


def kernel_polynomials(name: str) -> Polynomials:
    """The polynomials of the kernel called `name`."""
    if name not in KERNELS:
        raise InputError(f"There is no assignment kernel '{name}'. {suggestion(name, KERNELS)}")
    return KERNELS[name]


def slopes(polynomials: Polynomials) -> Polynomials:
    """The derivatives of a kernel's polynomials, padded to the same length."""
    return tuple((0.0, *np.polyder(row).tolist()) for row in polynomials)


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
