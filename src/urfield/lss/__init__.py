"""Large-scale structure: gravity, bias, likelihoods and the posterior."""

from urfield.lss.bias import AbstractBias, LinearBias, PowerLawBias
from urfield.lss.eft import EFT, FieldTracer
from urfield.lss.expansions import AbstractExpansion, Eulerian, Lagrangian, PowerSeries
from urfield.lss.gravity import AbstractGravity, Linear
from urfield.lss.likelihoods import AbstractLikelihood, Gaussian, NegativeBinomial, Poisson
from urfield.lss.lpt import LPT
from urfield.lss.model import MatterModel, Universe
from urfield.lss.posterior import Posterior
from urfield.lss.tracer import AbstractTracer, Tracer

__all__ = [
    "EFT",
    "LPT",
    "AbstractBias",
    "AbstractExpansion",
    "AbstractGravity",
    "AbstractLikelihood",
    "AbstractTracer",
    "Eulerian",
    "FieldTracer",
    "Gaussian",
    "Lagrangian",
    "Linear",
    "LinearBias",
    "MatterModel",
    "NegativeBinomial",
    "Poisson",
    "Posterior",
    "PowerLawBias",
    "PowerSeries",
    "Tracer",
    "Universe",
]
