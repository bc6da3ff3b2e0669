"""The commands for model comparison, inflation and causal structure."""

import typer

app = typer.Typer()
