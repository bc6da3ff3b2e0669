"""The CMB bispectra of primordial shapes, from few radii (Smith & Zaldarriaga 2011).

    b = int r^2 dr sum of t_abc F_a(l1, r) F_b(l2, r) F_c(l3, r)

The integral is done once on a fine grid, for a sample of triangles. Radii are then taken one at a
time, each where it helps most, and the weights of all are fitted to it by least squares.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid

from urfield.cmb import harmonics
from urfield.cmb.fnl.cubic import Block, Cubic, joined
from urfield.cmb.fnl.expansion import expanded
from urfield.cmb.fnl.shapes import STANDARD_FACTORS, SeparableShape, Shape
from urfield.cmb.fnl.triangles import Triangles
from urfield.cmb.parameters import Fields, measured_rows
from urfield.cmb.theory import Theory
from urfield.errors import InputError

TOLERANCE = 1e-3
"""The share of a shape's Fisher information that may be lost. Its error bar loses half as much."""

# Steps in Mpc: at last scattering, their growth with the distance from it, and the longest beyond
# it. On our side of it the longest is half that.
_FINEST, _GROWTH, _COARSEST = 4.0, 0.03, 100.0
_MOST_REFINEMENT, _CONVERGED, _RIDGE, _TAPER = 8, 0.01, 1e-11, 0.25


def radial_grid(theory: Theory, refinement: float = 1) -> tuple[NDArray, NDArray]:
    """Radii, and the weights r^2 dr. Shapes other than the local reach well past the horizon."""
    r = np.arange(0, 2 * theory.transfer.horizon, 1.0)
    offset = r - theory.last_scattering
    inside = 1 / (1 + np.exp(np.clip(offset / 500, -50, 50)))
    density = refinement * np.hypot(
        1 / np.hypot(_FINEST, _GROWTH * offset), (1 + inside) / _COARSEST
    )
    count = cumulative_trapezoid(density, r, initial=0)
    radii = np.interp(np.arange(1, count[-1]), count, r)
    return radii, radii**2 / np.interp(radii, r, density)


def whitening(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """C^(-1/2), for signal plus noise of shape (l, fields, fields); zero below l = 2."""
    return np.pad(harmonics.root(np.linalg.inv(covariance[2:])), [(2, 0), (0, 0), (0, 0)])


def on_radii(
    theory: Theory,
    fields: Fields,
    shapes: Sequence[SeparableShape],
    radii: NDArray,
    weights: NDArray,
) -> Cubic:
    """The plain sum over `radii`, with the `weights` r^2 dr. Each radius is a block."""
    factors = list(dict.fromkeys(factor for shape in shapes for factor in shape.factors))
    k = theory.transfer.k
    values = np.array([factor(k, theory.potential_power(k)) + 0 * k for factor in factors])
    if not np.isfinite(values).all():
        raise InputError(f"The shape '{shapes[0].name}' is not finite at every k.")
    # A sharp end in k would ring at every radius, faster than the grid can follow.
    values *= np.sin(np.pi / 2 * np.minimum((1 - k / k[-1]) / _TAPER, 1)) ** 2
    filters = np.moveaxis(theory.radial(radii, values)[:, measured_rows(fields)], -1, 0)
    tensor = np.array([shape.tensor(factors) for shape in shapes])
    return Cubic([Block(f.copy(), w * tensor) for f, w in zip(filters, weights, strict=True)])


def primordial_cubic(
    theory: Theory,
    fields: Fields,
    shapes: Sequence[Shape],
    covariance: NDArray[np.float64],
    tolerance: float = TOLERANCE,
) -> Cubic:
    """The shapes' bispectra in microK^3, for data with this `covariance` (lmax + 1, n, n)."""
    separable = [s if isinstance(s, SeparableShape) else expanded(s, theory) for s in shapes]
    # The standard shapes share their maps, and so their radii.
    shared = [i for i, shape in enumerate(separable) if set(shape.factors) <= STANDARD_FACTORS]
    groups = [shared] * bool(shared) + [[i] for i in range(len(shapes)) if i not in shared]
    cubics = [
        _compressed(theory, fields, [separable[i] for i in group], whitening(covariance), tolerance)
        for group in groups
    ]
    return joined(cubics, groups)


def _compressed(
    theory: Theory, fields: Fields, shapes: list[SeparableShape], white: NDArray, tolerance: float
) -> Cubic:
    triangles, refinement = Triangles.sample(theory.lmax, len(fields), 13 + len(fields)), 1
    root, names = np.sqrt(triangles.weight), ", ".join(shape.name for shape in shapes)
    while True:
        fine = on_radii(theory, fields, shapes, *radial_grid(theory, refinement))
        parts = (block.mixed(white).at(triangles) * root for block in fine.blocks)
        exact, columns = np.zeros((len(shapes), len(root))), []
        halved = np.zeros_like(exact)
        for number, part in enumerate(parts):
            exact += part
            halved += 2 * part * (number % 2)
            columns += [part] * (number % 2 == 0)
        sizes = np.linalg.norm(exact, axis=1, keepdims=True)
        if not sizes.all():
            raise InputError(f"One of the shapes {names} is zero. Check its terms.")
        if (np.linalg.norm((halved - exact) / sizes, axis=1) ** 2).max() < _CONVERGED:
            break
        if (refinement := 2 * refinement) > _MOST_REFINEMENT:
            raise InputError(
                f"The radial integral of {names} does not converge. A shape must not diverge "
                "faster than the local one, nor oscillate faster than the CMB resolves."
            )
    chosen, weights = _choose(np.array(columns), exact / sizes, tolerance)
    blocks = [fine.blocks[2 * radius] for radius in chosen]
    return Cubic(
        [
            Block(block.filters, np.einsum("st,tabc->sabc", sizes * mixing.T, block.tensor))
            for block, mixing in zip(blocks, weights, strict=True)
        ]
    )


def _choose(columns: NDArray, targets: NDArray, tolerance: float) -> tuple[list[int], NDArray]:
    """Radii, and weights (radii, columns, targets), for columns (radii, shapes, triangles).

    It is a Cholesky factorisation of their Gram matrix, with a radius as each pivot.
    """
    count, width, _ = columns.shape
    flat = columns.reshape(count * width, -1)
    norms = np.maximum(np.linalg.norm(flat, axis=1), 1e-150)
    flat /= norms[:, None]
    gram, overlaps = flat @ flat.T + _RIDGE * np.eye(len(flat)), flat @ targets.T
    left, unfitted, missed = gram.copy(), overlaps.copy(), np.ones(len(targets))
    places, chosen = np.arange(len(flat)).reshape(count, width), []
    while missed.max() > tolerance and len(chosen) < count:
        blocks, own = left[places[:, :, None], places[:, None]], unfitted[places]
        gains = (own * np.linalg.solve(blocks + _RIDGE * np.eye(width), own)).sum(axis=1)
        gains[chosen] = -1
        chosen.append(best := int((gains @ missed.clip(tolerance / 10)).argmax()))
        step = np.linalg.solve(blocks[best], left[places[best]]).T
        missed -= gains[best]
        unfitted -= step @ own[best]
        left -= step @ left[places[best]]
    kept = places[chosen].ravel()
    weights = np.linalg.solve(gram[np.ix_(kept, kept)], overlaps[kept]) / norms[kept, None]
    return chosen, weights.reshape(len(chosen), width, -1)
