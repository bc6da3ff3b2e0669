"""From a table of galaxies to counts and a selection function on a grid."""

from urfield.survey.catalog import Catalog, read_catalog
from urfield.survey.cell_average import cell_selection
from urfield.survey.counts import CellCounts, count_galaxies
from urfield.survey.csv_output import write_csv
from urfield.survey.points import read_points
from urfield.survey.radial_fit import fit_radial
from urfield.survey.selection import RadialTable, Selection
from urfield.survey.sizing import survey_grid
from urfield.survey.sky import SkyRegion
from urfield.survey.tables import read_table

__all__ = [
    "Catalog",
    "CellCounts",
    "RadialTable",
    "Selection",
    "SkyRegion",
    "cell_selection",
    "count_galaxies",
    "fit_radial",
    "read_catalog",
    "read_points",
    "read_table",
    "survey_grid",
    "write_csv",
]
