"""The reports of the CMB commands. They need no extra."""

from urfield.report.cmb.page import write_cmb_report

__all__ = ["write_cmb_report"]
