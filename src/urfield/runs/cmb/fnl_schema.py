"""The `fnl` section of a CMB configuration."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PlainValidator,
    PositiveInt,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from urfield.cmb.fnl import options
from urfield.cmb.fnl.shapes import (
    SHAPES,
    USUAL_SHAPES,
    Power,
    SeparableShape,
    Shape,
    named_shapes,
)
from urfield.runs.sections import File, Listed, Name, Section, one_of, read_prior
from urfield.stats.priors import AbstractPrior, Uniform

BAYESIAN = "bayesian"
_Three = Annotated[list[Annotated[float, Field(ge=-10, le=10)]], Field(min_length=3, max_length=3)]


class TermConfig(Section):
    """The coefficient times P_Phi(k)^power (k / 0.05 per Mpc)^k_power for each of the three sides,
    averaged over their six orders.
    """

    coefficient: float
    """Of this term."""
    powers: _Three
    """One for each side."""
    k_powers: _Three = Field(default_factory=lambda: [0.0] * 3)
    """One for each side."""


class ShapeConfig(Section):
    """A separable shape of your own."""

    name: Name
    """What the results call it."""
    terms: Annotated[list[TermConfig], Listed, Field(min_length=1, max_length=20)]
    """They are added up."""

    def shape(self) -> SeparableShape:
        legs = (map(Power, term.powers, term.k_powers, strict=True) for term in self.terms)
        terms = [
            (term.coefficient, f, g, h) for term, (f, g, h) in zip(self.terms, legs, strict=True)
        ]
        return SeparableShape(self.name, terms)


def _shape(value: Any, validate: Any, info: ValidationInfo) -> Any:
    """A name, a definition or, from Python, a shape."""
    if isinstance(value, Mapping | ShapeConfig):
        return validate(value)
    if isinstance(value, Shape):
        return value
    known: Any = one_of(SHAPES).func
    return known(value, info)


def _wide_prior(value: Any) -> AbstractPrior:
    prior = value if isinstance(value, AbstractPrior) else read_prior(value)
    if not isinstance(prior, AbstractPrior) or prior.scaled or not prior.low < 0 < prior.high:
        raise ValueError("This must be a prior on both sides of zero, as {uniform: [-5000, 5000]}.")
    return prior


class BayesianConfig(Section):
    lmax: int = Field(32, ge=options.LOWEST_LMAX, le=options.HIGHEST_BAYESIAN_LMAX)
    """This estimator's highest multipole."""
    prior: Annotated[AbstractPrior, PlainValidator(_wide_prior)] = Uniform(*options.PRIOR_RANGE)
    """On local f_NL. It must cover both sides of zero."""
    chains: int = Field(2, ge=1, le=256)
    """The number of chains."""
    warmup: int = Field(60, ge=20)
    """Iterations of tuning."""
    draws: int | None = Field(None, ge=4)
    """The length of each chain after warm-up."""
    target_ess: PositiveInt | None = None
    """Stop once the run has converged with this bulk ESS. Default: 100, unless `draws` is given."""


class FnlConfig(Section):
    shapes: Annotated[list[Annotated[ShapeConfig, WrapValidator(_shape)]], Listed] = Field(
        default_factory=lambda: list[Any](USUAL_SHAPES), min_length=1, max_length=100
    )
    """Also `folded`, `dbi`, or your own."""
    joint: bool = True
    """Also fit the shapes together. Folded is (equilateral - orthogonal) / 2, so those three are
    refused unless this is false.
    """
    estimators: Annotated[list[Annotated[str, one_of([*options.ESTIMATORS, BAYESIAN])]], Listed] = (
        Field(default_factory=lambda: ["ksw"])
    )
    """A list. KSW always runs."""
    weights: Literal["optimal", "inpainted"] = "optimal"
    """`optimal` is the exact inverse covariance. `inpainted` fills the mask by diffusion and needs
    no iterations, but each simulation needs two gradients.
    """
    simulations: int = Field(200, ge=1, le=100_000)
    """It may be raised later in the same folder. The estimators need 20, or 40 for `skew_cl` and 60
    for `minkowski`.
    """
    monte_carlo: File | None = None
    """The folder that keeps the simulations. Default: `DIR/monte-carlo`."""
    seed: int = Field(0, ge=0)
    """Of the simulations."""
    lmax_cuts: Annotated[list[int], Listed, Field(max_length=30)] | None = None
    """Where KSW is repeated. `[]` saves that time. Default: each quarter of lmax."""
    subtract_lensing: bool | None = None
    """Whether the ISW-lensing bias is taken off. Set it to false for another code's unlensed
    simulation.
    Default: true, but for urfield's own simulations.
    """
    blind: bool = False
    """Adds a secret offset of about 3 sigma to each shape, and leaves out what would betray it.
    `urfield cmb fnl --unblind` opens the folder for good.
    """
    bayesian: BayesianConfig = Field(default_factory=lambda: BayesianConfig.model_validate({}))
    """For that estimator."""

    @model_validator(mode="after")
    def _can_be_run(self, info: ValidationInfo) -> Self:
        if not (info.context or {}).get("stored"):
            options.require_estimators(self.frequentist, self.simulations)
            shapes = self.all_shapes()
            for together in [shapes] if self.joint else [[shape] for shape in shapes]:
                options.require_independent(together)
        return self

    @property
    def frequentist(self) -> list[str]:
        return [name for name in self.estimators if name != BAYESIAN]

    def all_shapes(self) -> list[Shape]:
        return named_shapes(s.shape() if isinstance(s, ShapeConfig) else s for s in self.shapes)

    def cuts(self, lmax: int) -> list[int]:
        """By default, each quarter of lmax."""
        usual = [cut for n in (1, 2, 3) if (cut := n * lmax // 4) >= options.LOWEST_LMAX]
        return usual if self.lmax_cuts is None else self.lmax_cuts

    def lasting(self) -> Self:
        """Without what may change from one run in a folder to the next."""
        bayesian = self.bayesian.model_copy(update={"draws": None, "target_ess": None})
        return self.model_copy(
            update={"simulations": None, "monte_carlo": None, "bayesian": bayesian}
        )
