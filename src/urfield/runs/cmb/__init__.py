"""The CMB's configuration and commands. Reading their results needs no extra."""
