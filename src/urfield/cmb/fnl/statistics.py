"""What is measured on each weighted map, whether of the data or of a simulation."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from urfield.cmb import harmonics
from urfield.cmb.cache import Arrays
from urfield.cmb.fnl.cubic import Cubic, triple_integrals
from urfield.cmb.fnl.lensing import lensing_cubic
from urfield.cmb.fnl.minkowski import Minkowski
from urfield.cmb.fnl.options import ESTIMATORS
from urfield.cmb.fnl.projections import binned_cubic, modal_cubic, top_hats
from urfield.cmb.fnl.radial import primordial_cubic
from urfield.cmb.fnl.shapes import LENSING, Shape
from urfield.cmb.fnl.store import Store
from urfield.cmb.fnl.weights import AbstractWeights
from urfield.cmb.harmonics import Alm

BINS = 12
"""Of the skew spectra and of the bispectrum's slices."""
_PROJECTIONS = {"binned": binned_cubic, "modal": modal_cubic}


class Statistics:
    """Every cubic has a row for each shape, and the lensing template has one.

    KSW's rows and the lensing's come first. They are also the true signals, to which every
    estimator's response is measured. `cuts` are lower lmax at which KSW is repeated.
    """

    def __init__(
        self,
        weights: AbstractWeights,
        shapes: Sequence[Shape],
        estimators: Iterable[str],
        cuts: Iterable[int],
        store: Store,
    ) -> None:
        model, covariance, asked = weights.model, weights.covariance, {"ksw", *estimators}
        theory, fields = model.theory, model.instrument.fields
        self.shapes, self.cuts = [shape.name for shape in shapes], sorted(set(cuts) - {model.lmax})
        self.estimators = [name for name in ESTIMATORS if name in asked]
        described = repr((shapes, self.estimators, self.cuts)).encode()
        self.name = f"statistics-{hashlib.sha256(described).hexdigest()[:12]}"

        def kept(name: str, build: Callable[[], Cubic]) -> Cubic:
            # Rounding could lead two machines to different radii, so the first choice is stored.
            store.complete(
                {f"{self.name}/{name}": lambda: build().as_arrays()}, f"{name} templates"
            )
            return Cubic.from_arrays(store[f"{self.name}/{name}"])

        ksw = kept("ksw", partial(primordial_cubic, theory, fields, shapes, covariance))
        self.cubics: dict[str | int, Cubic] = {"ksw": ksw, LENSING: lensing_cubic(theory, fields)}
        for name in filter(_PROJECTIONS.get, self.estimators):
            self.cubics[name] = kept(name, partial(_PROJECTIONS[name], ksw, covariance))
        self.cubics |= {lmax: ksw.up_to(lmax) for lmax in self.cuts}
        ends = np.cumsum([0] + [cubic.count for cubic in self.cubics.values()]).tolist()
        self.rows = dict(
            zip(self.cubics, map(slice, ends[:-1], ends[1:], strict=True), strict=True)
        )
        self.minkowski = Minkowski(model) if "minkowski" in asked else None

        self.edges = np.unique(
            np.linspace(2, model.lmax + 1, min(BINS, model.lmax // 2) + 1).astype(int)
        )
        cells = np.array(
            list(itertools.combinations_with_replacement(range(len(self.edges) - 1), 3))
        )
        self.cells = cells[self.edges[cells[:, 2]] < (self.edges[cells[:, :2] + 1] - 1).sum(axis=1)]
        """The triples of bins that hold triangles."""
        # They pick out the Wiener filter's T, or E, whitened.
        self._slices = top_hats(self.edges)[:, None] * harmonics.root(covariance)[:, 0].T

    def by_bin(self, gradients: NDArray, maps: NDArray) -> NDArray[np.float64]:
        """Dot products (gradients, bins, maps) in each bin of l, of stacks of (fields, modes)."""
        spans = [slice(*ends) for ends in itertools.pairwise(self.edges**2)]
        fields = range(maps.shape[1])
        dots = [sum(gradients[:, f, span] @ maps[:, f, span].T for f in fields) for span in spans]
        return np.stack(dots, axis=1, dtype=float)

    def gradients(self, x: Alm, cubics: int | None = None) -> NDArray[np.float32]:
        """Of every row, or of those of the first few cubics: (rows, fields, modes)."""
        chosen = list(self.cubics.values())[:cubics]
        return np.concatenate([cubic.gradient(x).astype(np.float32) for cubic in chosen])

    def measure(self, x: Alm, gradients: NDArray | None = None) -> Arrays:
        """The statistics of one map, without their linear terms.

        `gradients` are those of its first rows, if they are known. They give those rows for free.
        """
        if gradients is None:
            gradients = self.gradients(x, 1) if "skew_cl" in self.estimators else x[None][:0]
        dots = self.by_bin(gradients, x[None])[..., 0]
        rest = (self.cubics[name](x) for name, rows in self.rows.items() if rows.start >= len(dots))
        found = {
            "cubic": np.concatenate([dots.sum(axis=1) / 3, *rest]),
            "by_bin": dots,
            "slices": triple_integrals(self._slices, self.cells, x),
        }
        return found | ({"minkowski": self.minkowski(x)} if self.minkowski else {})
