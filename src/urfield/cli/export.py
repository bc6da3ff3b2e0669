"""The command that writes a run in other programs' formats."""

import typer

app = typer.Typer()
