"""Figures and the HTML page."""

from urfield.report.page import write_report

__all__ = ["write_report"]
