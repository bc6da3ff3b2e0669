"""The homogeneous Universe and its linear perturbations: distances, growth, power, inflation."""

from urfield.cosmology.background import (
    SPEED_OF_LIGHT,
    angular_diameter_distance,
    comoving_distance,
    expansion_rate,
    luminosity_distance,
    redshift_at_distance,
    transverse_distance,
)
from urfield.cosmology.causal import CausalStructure
from urfield.cosmology.eisenstein_hu import eisenstein_hu_power, eisenstein_hu_transfer
from urfield.cosmology.growth_factors import Growth, growth, matter_era_growth
from urfield.cosmology.horizons import Horizons
from urfield.cosmology.inflation import Inflation, solve_inflation
from urfield.cosmology.named import named_cosmology
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.potentials import POTENTIALS, Potential, named_potential
from urfield.cosmology.power_table import PowerTable, power_table_from_columns
from urfield.cosmology.primordial import (
    PowerLawSpectrum,
    PrimordialSpectrum,
    TabulatedSpectrum,
    linear_power,
)
from urfield.cosmology.variance import sigma8

__all__ = [
    "POTENTIALS",
    "SPEED_OF_LIGHT",
    "CausalStructure",
    "Cosmology",
    "Growth",
    "Horizons",
    "Inflation",
    "Potential",
    "PowerLawSpectrum",
    "PowerTable",
    "PrimordialSpectrum",
    "TabulatedSpectrum",
    "angular_diameter_distance",
    "comoving_distance",
    "eisenstein_hu_power",
    "eisenstein_hu_transfer",
    "expansion_rate",
    "growth",
    "linear_power",
    "luminosity_distance",
    "matter_era_growth",
    "named_cosmology",
    "named_potential",
    "power_table_from_columns",
    "redshift_at_distance",
    "sigma8",
    "solve_inflation",
    "transverse_distance",
]
