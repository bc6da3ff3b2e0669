"""The cosmic microwave background, and the primordial potential behind it.

Lengths are in Mpc and temperatures in microkelvin. Phi = +(3/5) zeta, so dT/T = -Phi/3 on large
scales. Maps are HEALPix in RING order, with Q and U in the COSMO convention.
"""

import lazy_loader

# Names load on first use (see __init__.pyi), so that what needs no extra imports without it.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore[reportUnsupportedDunderAll]
