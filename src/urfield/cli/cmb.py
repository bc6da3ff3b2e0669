"""The `urfield cmb` commands."""

from typing import Annotated, Any, cast

import typer

import urfield
from urfield.cli.terminal import ConfigFile, Json, Out, show, stoppable

app = typer.Typer(help="Analyse a map of the CMB.", no_args_is_help=True)


@app.command()
def simulate(config: ConfigFile, out: Out) -> None:
    """Draw a map and its true potential, with a configuration that analyses them."""
    with stoppable():
        written = urfield.simulate_cmb(config, out)
        urfield.write_cmb_report(out)
    print(written)


@app.command()
def reconstruct(config: ConfigFile, out: Out) -> None:
    """Reconstruct the primordial potential on shells, with its error."""
    with stoppable():
        result = urfield.reconstruct_cmb(config, out)
        report = urfield.write_cmb_report(out)
    print(f"The potential is in {result.path / 'potential.fits'}\nThe report is {report}")


@app.command()
def spectrum(config: ConfigFile, out: Out) -> None:
    """Sample the power spectra, or carry on the run in DIR."""
    with stoppable():
        run = urfield.sample_cmb_spectrum(config, out)
        report = urfield.write_cmb_report(out)
    print(
        f"{run.summary()}\nThe intervals are in {run.path / 'spectrum.csv'}\nThe report is {report}"
    )


@app.command()
def fnl(
    config: ConfigFile,
    out: Out,
    unblind: Annotated[
        bool, typer.Option("--unblind", help="Remove a blind run's offsets.")
    ] = False,
) -> None:
    """Estimate f_NL, or carry on the run in DIR."""
    with stoppable():
        run = urfield.estimate_fnl(config, out, unblind=unblind)
        report = urfield.write_cmb_report(out)
    print(f"{run}\nThe estimates are in {run.path / 'fnl.json'}\nThe report is {report}")


@app.command()
def validate(config: ConfigFile, out: Out) -> None:
    """Check f_NL against estimator, lmax, mask, channel, foregrounds and noise."""
    with stoppable():
        run = urfield.validate_fnl(config, out)
        report = urfield.write_cmb_report(out)
    print(f"{run}\nThe report is {report}")


@app.command()
def monte_carlo(config: ConfigFile) -> None:
    """Work on the simulations for f_NL, beside any number of other processes."""
    with stoppable():
        print(urfield.run_fnl_monte_carlo(config))


@app.command()
def fisher(
    lmax: Annotated[int, typer.Option(min=4, metavar="L", help="The highest multipole.")],
    fields: Annotated[str, typer.Option(metavar="T|E|TE")] = "T",
    beam: Annotated[float, typer.Option(metavar="ARCMIN", help="The FWHM.")] = 0.0,
    noise: Annotated[float, typer.Option(metavar="MICROK_ARCMIN", help="In T.")] = 0.0,
    polarisation_noise: Annotated[
        float | None,
        typer.Option(metavar="MICROK_ARCMIN", help="In Q and U; by default sqrt(2) times T's."),
    ] = None,
    fsky: Annotated[float, typer.Option(metavar="F", help="The observed share of the sky.")] = 1.0,
    lensed: Annotated[bool, typer.Option("--lensed", help="Use lensed spectra.")] = False,
    shapes: Annotated[
        str, typer.Option(metavar="NAME,...", help="Also folded and dbi.")
    ] = "local,equilateral,orthogonal",
    as_json: Json = False,
) -> None:
    """Forecast the errors on f_NL, for Planck 2018's best fit."""
    with stoppable():
        found = urfield.cmb.forecast(
            urfield.cmb.Theory(lmax, lensed=lensed),
            cast(Any, fields.upper()),
            [name.strip() for name in shapes.split(",")],
            beam=beam,
            noise=noise,
            polarisation_noise=polarisation_noise,
            sky_fraction=fsky,
        )
    show(found, as_json)
