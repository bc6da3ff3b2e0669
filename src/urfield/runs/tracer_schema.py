"""One tracer's section of the configuration: its data, bias and likelihood."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import (
    Field,
    PositiveFloat,
    model_validator,
)

from urfield import lss
from urfield.runs import models
from urfield.runs.model_schema import Cube
from urfield.runs.sections import Priors, one_of
from urfield.runs.survey_schema import TracerData

_Bias = lss.AbstractBias | lss.AbstractExpansion
_Likelihood = lss.AbstractLikelihood | lss.EFT


class TracerConfig(TracerData):
    """The data are one of `catalog`, `counts` and `field`. `check` and `mock` need none."""

    field: Cube | None = None
    """An overdensity of shape (Nx, Ny, Nz), as `.npy` or the one cube in an HDF5 file. A finer grid
    is cut down in Fourier space. A shape that fits the box only when reversed is refused.
    """
    bias: Annotated[str | _Bias, one_of(models.BIAS | models.EXPANSION, get_args(_Bias))]
    """How the tracer follows the matter; it must suit the likelihood.
    Default: `power_law`; for the EFT `lagrangian2`, or `lagrangian3` if the amplitude, the
    cosmology or band powers are sampled with free initial conditions.
    """
    likelihood: Annotated[
        str | _Likelihood, one_of(models.LIKELIHOOD | models.EFT, get_args(_Likelihood))
    ]
    """The data's scatter about the model.
    Default: `eft` with a `grid.cutoff` or a `field`, else `negative_binomial`.
    """
    kmax: PositiveFloat | None = None
    """For the EFT without a mask, the data's highest wavenumber in h/Mpc.
    Default: `grid.cutoff`.
    """
    number_density: PositiveFloat | None = None
    """For the EFT without a mask, in (h/Mpc)^3. Its shot noise sets the floor of the default prior
    on `P_eps`.
    Default: that of the `catalog`.
    """
    parameters: Priors = Field(default_factory=dict)
    """Priors and held values for this tracer."""

    @property
    def band_limited(self) -> bool:
        """Whether its likelihood is the EFT's."""
        return _is_eft(self.likelihood)

    @property
    def in_cells(self) -> bool:
        """Whether its data are counts in cells, and not modes of an overdensity."""
        return not self.band_limited or self.selection is not None or self.counts is not None

    @property
    def has_data(self) -> bool:
        return any(source is not None for source in (self.catalog, self.counts, self.field))

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        names, other = models.BIAS, lss.AbstractExpansion
        if self.band_limited:
            names, other = models.EXPANSION, lss.AbstractBias
        likelihood = self.likelihood if isinstance(self.likelihood, str) else "given"
        named = isinstance(self.bias, str) and self.bias in models.BIAS | models.EXPANSION
        if isinstance(self.bias, other) or (named and self.bias not in names):
            raise ValueError(f"The likelihood {likelihood} takes as its bias: {', '.join(names)}.")
        stray = ("field", "kmax", "number_density") if self.in_cells else ("redshift_error",)
        if given := [key for key in stray if getattr(self, key) is not None]:
            kind, remedy = "", "use the likelihood eft"
            if self.band_limited and self.in_cells:
                kind, remedy = " with a mask", "give neither `selection` nor `counts`"
            elif self.band_limited:
                kind, remedy = " without a mask", "give the data as `counts`"
            raise ValueError(
                f"The likelihood {likelihood}{kind} takes no `{given[0]}`. Remove it, or {remedy}."
            )
        if self.field is not None and self.catalog is not None:
            raise ValueError("Give the data as `catalog` or as `field`, not both.")
        return self


def _is_eft(likelihood: Any) -> bool:
    # A stored configuration holds the description of a likelihood that came from Python.
    named = isinstance(likelihood, str) and (likelihood in models.EFT or ": EFT(" in likelihood)
    return named or isinstance(likelihood, lss.EFT)


def with_defaults(tracer: Any, cutoff: bool, expansion: str) -> Any:
    """A tracer's bias and likelihood, where they are left out."""
    if not isinstance(tracer, Mapping):
        return tracer
    given = {key: value for key, value in tracer.items() if value is not None}
    usual = "eft" if cutoff or "field" in given else "negative_binomial"
    likelihood = given.get("likelihood", usual)
    bias = expansion if _is_eft(likelihood) else "power_law"
    return dict(tracer) | {"bias": given.get("bias", bias), "likelihood": likelihood}
