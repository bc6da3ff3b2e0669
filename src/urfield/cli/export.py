"""The command that writes a run in other programs' formats."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import urfield
from urfield.cli.terminal import Folder
from urfield.errors import InputError

app = typer.Typer()


@app.command()
def export(
    folder: Folder,
    format: Annotated[
        str,
        typer.Option(
            "--format", metavar="F", help="arviz, getdist, maps, music, monofonic, gadget or swift."
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="PATH", help="The file to write.")],
    draw: Annotated[
        str | None, typer.Option(metavar="N", help="A kept draw, from 0. Default: the latest.")
    ] = None,
    resolution: Annotated[
        int | None, typer.Option(metavar="N", help="Initial conditions: points along a side.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Initial conditions: chooses the new modes.")
    ] = None,
    redshift: Annotated[
        float | None, typer.Option(metavar="Z", help="Initial conditions: the start. Default: 50.")
    ] = None,
    smooth: Annotated[
        float | None, typer.Option(metavar="R", help="maps: a Gaussian radius in Mpc/h.")
    ] = None,
    radii: Annotated[
        str | None, typer.Option(metavar="R,...", help="maps: of the spheres, in Mpc/h.")
    ] = None,
    centre: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="maps: of the spheres, in Mpc/h.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="maps: on the tidal eigenvalues.")
    ] = None,
    redshifts: Annotated[
        str | None, typer.Option(metavar="Z,...", help="maps: of the draw's history.")
    ] = None,
    max_draws: Annotated[
        int | None, typer.Option(metavar="N", help="maps: use no more kept draws than this.")
    ] = None,
) -> None:
    """Write the chains, the maps, or initial conditions for a simulation."""
    options = {
        "draw": int(draw) if draw and draw.isdecimal() else draw,
        "resolution": resolution,
        "seed": seed,
        "redshift": redshift,
        "smooth": smooth,
        "radii": _numbers("--radii", radii),
        "centre": _numbers("--centre", centre),
        "threshold": threshold,
        "redshifts": _numbers("--redshifts", redshifts),
        "max_draws": max_draws,
    }
    given = {key: value for key, value in options.items() if value is not None}
    written = urfield.export(folder, format, out, **given)
    for note in written.notes:
        print(note, file=sys.stderr)
    print(*written.files, sep="\n")


def _numbers(option: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers parted by commas, not '{text}'.") from None
