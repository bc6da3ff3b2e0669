"""Samplers, priors and diagnostics. This layer knows no cosmology."""
