"""The homogeneous Universe and its linear perturbations: distances, growth and power."""

from urfield.cosmology.background import (
    SPEED_OF_LIGHT,
    angular_diameter_distance,
    comoving_distance,
    expansion_rate,
    luminosity_distance,
    redshift_at_distance,
    transverse_distance,
)
from urfield.cosmology.eisenstein_hu import eisenstein_hu_power
from urfield.cosmology.growth_factors import Growth, growth
from urfield.cosmology.named import named_cosmology
from urfield.cosmology.parameters import Cosmology
from urfield.cosmology.power_table import PowerTable, power_table_from_columns
from urfield.cosmology.variance import sigma8

__all__ = [
    "SPEED_OF_LIGHT",
    "Cosmology",
    "Growth",
    "PowerTable",
    "angular_diameter_distance",
    "comoving_distance",
    "eisenstein_hu_power",
    "expansion_rate",
    "growth",
    "luminosity_distance",
    "named_cosmology",
    "power_table_from_columns",
    "redshift_at_distance",
    "sigma8",
    "transverse_distance",
]
