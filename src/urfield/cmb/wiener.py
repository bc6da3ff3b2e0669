"""The Wiener filter of a masked, noisy sky, and realisations constrained by it.

The signal's posterior is Gaussian. With A = S^-1 + B Y^T N^-1 Y B, its mean is A^-1 B Y^T N^-1 d
and its covariance is A^-1.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb import harmonics
from urfield.cmb.harmonics import Alm
from urfield.cmb.model import SkyModel
from urfield.cmb.preconditioner import Preconditioner
from urfield.errors import InputError
from urfield.stats.conjugate_gradients import Solution, conjugate_gradients

_MOST_ITERATIONS = 3000


class WienerFilter:
    """Signals have the shape (rows, modes), up to the model's band limit, and are free of the beam.

    A solution is within about `accuracy` posterior standard deviations of the exact one, over all
    modes together.
    """

    def __init__(self, model: SkyModel, accuracy: float = 0.01) -> None:
        self.model, self.accuracy = model, accuracy
        self._preconditioner = Preconditioner(model)
        self._mimics = self._template_mimics() if model.instrument.templates else None

    def operator(self, spectra: NDArray[np.float64]) -> Callable[[Alm], Alm]:
        """A, for a signal covariance of shape (band + 1, rows, rows)."""
        prior = harmonics.inverse(spectra)
        return lambda signal: self.model.precision(signal) + harmonics.mix(prior, signal)

    def preconditioner(self, spectra: NDArray[np.float64]) -> Callable[[Alm], Alm]:
        def apply(residual: Alm) -> Alm:
            result = self._preconditioner.apply(residual, spectra)
            if self._mimics is not None:
                result += np.tensordot(np.tensordot(self._mimics, residual, 2), self._mimics, 1)
            return result

        return apply

    def _template_mimics(self) -> NDArray[np.float64]:
        """The signals that look most like templates, as an A-orthonormal set.

        The data say nothing of them, which the preconditioner cannot know. Left out of it, they
        would stall the solver and hide from its test of convergence.
        """
        model = self.model
        prior, operator = harmonics.inverse(model.spectra), self.operator(model.spectra)
        mimics = np.array(
            [
                conjugate_gradients(
                    lambda s: model.precision(s, templates=False) + harmonics.mix(prior, s),
                    projected,
                    preconditioner=lambda r: self._preconditioner.apply(r, model.spectra),
                    tolerance=1e-8,
                ).x
                for projected in model.projected_templates()
            ]
        )
        mimics /= np.maximum(np.linalg.norm(mimics, axis=(1, 2), keepdims=True), 1e-300)
        energies, mixtures = np.linalg.eigh([np.tensordot(mimics, operator(m), 2) for m in mimics])
        kept = energies > 1e-10 * energies.max()
        return np.einsum("ij,irm->jrm", mixtures[:, kept] / np.sqrt(energies[kept]), mimics)

    def solve(self, projected: Alm, spectra: NDArray[np.float64] | None = None) -> Solution:
        """A^-1 times `projected`, by default with the model's spectra."""
        spectra = self.model.spectra if spectra is None else spectra
        solution = conjugate_gradients(
            self.operator(spectra),
            projected,
            preconditioner=self.preconditioner(spectra),
            tolerance=1e-4 * self.accuracy,
            largest_error=self.accuracy,
            max_iterations=_MOST_ITERATIONS,
        )
        if not solution.converged:
            raise InputError(
                f"The filter did not converge in {solution.iterations} iterations. That happens "
                "when the noise is given as far lower than it is: check it and its unit."
            )
        return solution

    def mean(self, maps: ArrayLike) -> Alm:
        """The Wiener-filtered signal."""
        return self.solve(self.model.project(maps)).x

    def inverse_weighted(self, maps: ArrayLike) -> Alm:
        """(S + N)^-1 d in harmonic space and free of the beam, which is S^-1 times the mean."""
        return harmonics.mix(harmonics.inverse(self.model.spectra), self.mean(maps))

    def realisation(
        self,
        projected: Alm,
        random: np.random.Generator,
        spectra: NDArray[np.float64] | None = None,
    ) -> Solution:
        """A draw of the signal given `model.project(d)` (Hoffman & Ribak 1991).

        Given zeros, it is a draw of the mean's error.
        """
        model = self.model
        signal = harmonics.draw(model.spectra if spectra is None else spectra, random)
        solution = self.solve(projected - model.project(model.draw_data(signal, random)), spectra)
        return solution._replace(x=signal + solution.x)
