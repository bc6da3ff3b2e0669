"""The `urfield cmb` commands."""

import typer

app = typer.Typer(help="Analyse a map of the CMB.", no_args_is_help=True)
