"""CAMB and ducc0, which come with `urfield[cmb]`. This is the only file that imports them."""

from typing import Any

from urfield.errors import InputError


class MissingExtra(InputError, ImportError):
    """The CMB's dependencies are not installed."""


try:
    import camb as _camb
    import ducc0 as _ducc0
except ModuleNotFoundError as error:
    raise MissingExtra(
        f"The CMB analyses need CAMB and ducc0, and {error.name} is not installed. "
        "Get them with: pip install 'urfield[cmb]'"
    ) from None

camb: Any = _camb
ducc0: Any = _ducc0
