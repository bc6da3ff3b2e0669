"""The `sampler` section of the configuration."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    PositiveInt,
)

from urfield.runs import models
from urfield.runs.sections import Section, one_of


class SamplerConfig(Section):
    method: Annotated[str, one_of(models.METHOD)] = "hmc"
    """The sampler. `langevin` cannot be used with `initial_conditions`."""
    chains: int = Field(2, ge=1, le=256)
    """As many run side by side as there are cores."""
    draws: PositiveInt | None = None
    """The length of each chain after warm-up."""
    target_ess: PositiveInt | None = None
    """Stop once the run has converged and every parameter has this bulk ESS over all chains. Less
    than 100 counts as 100.
    Default: 100, unless `draws` is given.
    """
    warmup: int = Field(150, ge=20)
    """Iterations of tuning."""
    thin: PositiveInt = 4
    """Keep the field of one draw in this many, for `query` and `export`. Parameters, means and
    standard deviations use every draw.
    """
    seed: int = Field(0, ge=0)
    """Of the chains."""
    target_acceptance: float = Field(0.8, gt=0.2, lt=1)
    """What the step is tuned to. A higher one gives shorter steps."""
    max_gradients: int = Field(256, ge=3)
    """The most that a draw costs on average."""
    precision: Literal["float32", "float64"] = "float32"
    """Of the fields."""
    shards: PositiveInt = 1
    """The devices that share each chain's field, in one process or [in several](cluster.md)."""
