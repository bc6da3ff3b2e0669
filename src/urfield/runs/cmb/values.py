"""How values are written in a CMB configuration."""

from typing import Any

import numpy as np
from pydantic import BeforeValidator


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple | np.ndarray) else [value]


Listed = BeforeValidator(_listed)
"""One value may stand for a list of one."""
