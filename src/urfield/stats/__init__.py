"""Gaussian fields, samplers, priors, diagnostics and evidence. This layer knows no cosmology."""

import lazy_loader

# Names load on first use (see __init__.pyi), so that a field's run need not wait for dynesty.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # pyright: ignore[reportUnsupportedDunderAll]
