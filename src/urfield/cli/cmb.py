"""The `urfield cmb` commands."""

import typer

import urfield
from urfield.cli.terminal import ConfigFile, Out, stoppable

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
