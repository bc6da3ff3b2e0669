"""Configuration, the driver and the run folder."""
