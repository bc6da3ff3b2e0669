"""Infer the initial conditions of the Universe from galaxy surveys."""
