"""Arrays that the user has already put on the grid."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from urfield.errors import InputError, about
from urfield.fields import Grid
from urfield.runs.files import open_arrays
from urfield.runs.sections import Arrays

_HDF5_REMEDY = "Give an HDF5 file of arrays on the grid, such as `urfield mock` writes."


def read_gridded(
    source: Path | Arrays, names: Iterable[str], grid: Grid, optional: Iterable[str] = ()
) -> dict[str, NDArray]:
    """Arrays of the grid's shape, from an HDF5 file or a mapping."""
    if isinstance(source, Path):
        with open_arrays(source, _HDF5_REMEDY) as file, about(str(source)):
            for key in ("box", "origin"):
                if key in file.attrs and not np.allclose(
                    file.attrs[key], getattr(grid, key), atol=1e-3
                ):
                    raise InputError(
                        f"Its {key} is {np.asarray(file.attrs[key]).tolist()}, but the "
                        f"configuration's is {list(getattr(grid, key))}. "
                        "Check `grid` and `selection`."
                    )
            return read_gridded(Arrays(file), names, grid, optional)
    arrays, given = {}, source.table
    for name in [*names, *(name for name in optional if name in given)]:
        if name not in given:
            raise InputError(f"There is no array '{name}' among {list(given)}.")
        try:
            arrays[name] = np.asarray(given[name], float)
        except TypeError, ValueError:
            raise InputError(f"'{name}' must be an array of numbers.") from None
        if arrays[name].shape != grid.shape:
            raise InputError(
                f"'{name}' has the shape {arrays[name].shape}, but the grid has {grid.shape}. "
                "Check `grid.cell` and `grid.box`."
            )
    return arrays
