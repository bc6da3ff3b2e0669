"""Large-scale structure: gravity, bias, likelihoods and the posterior."""

from urfield.lss.bias import AbstractBias, BrokenPowerLawBias, LinearBias, PowerLawBias
from urfield.lss.eft import EFT, FieldTracer
from urfield.lss.expansions import AbstractExpansion, Eulerian, Lagrangian, PowerSeries
from urfield.lss.gravity import AbstractGravity, Linear, LogNormal
from urfield.lss.likelihoods import AbstractLikelihood, Gaussian, NegativeBinomial, Poisson
from urfield.lss.lpt import LPT
from urfield.lss.masked import MaskedTracer
from urfield.lss.model import MatterModel, Universe
from urfield.lss.particle_mesh import ParticleMesh
from urfield.lss.posterior import Posterior
from urfield.lss.remapping import Remapping
from urfield.lss.tracer import AbstractTracer, Tracer

__all__ = [
    "EFT",
    "LPT",
    "AbstractBias",
    "AbstractExpansion",
    "AbstractGravity",
    "AbstractLikelihood",
    "AbstractTracer",
    "BrokenPowerLawBias",
    "Eulerian",
    "FieldTracer",
    "Gaussian",
    "Lagrangian",
    "Linear",
    "LinearBias",
    "LogNormal",
    "MaskedTracer",
    "MatterModel",
    "NegativeBinomial",
    "ParticleMesh",
    "Poisson",
    "Posterior",
    "PowerLawBias",
    "PowerSeries",
    "Remapping",
    "Tracer",
    "Universe",
]
