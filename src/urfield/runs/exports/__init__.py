"""A run in other programs' formats."""

from urfield.runs.exports.formats import export

__all__ = ["export"]
