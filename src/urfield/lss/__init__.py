"""Large-scale structure: gravity, bias, likelihoods and the posterior."""

from urfield.lss.bias import AbstractBias, LinearBias, PowerLawBias
from urfield.lss.gravity import AbstractGravity, Linear
from urfield.lss.likelihoods import AbstractLikelihood, Gaussian, NegativeBinomial, Poisson
from urfield.lss.lpt import LPT
from urfield.lss.model import MatterModel
from urfield.lss.posterior import Posterior
from urfield.lss.tracer import Tracer

__all__ = [
    "LPT",
    "AbstractBias",
    "AbstractGravity",
    "AbstractLikelihood",
    "Gaussian",
    "Linear",
    "LinearBias",
    "MatterModel",
    "NegativeBinomial",
    "Poisson",
    "Posterior",
    "PowerLawBias",
    "Tracer",
]
