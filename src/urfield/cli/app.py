"""The `urfield` command. Each subcommand parses its arguments, calls one function and prints."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

import urfield
from urfield.cli import benchmark, cmb, export, theory
from urfield.cli.terminal import ConfigFile, Folder, Json, Out, Seed, fail, show, stoppable
from urfield.errors import InputError

app = typer.Typer(
    help="Infer the Universe's initial conditions, with error bars, from surveys and the CMB.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(out: Out = Path("urfield-demo"), seed: Seed = 0) -> None:
    """Make a mock survey, infer its initial conditions and write the report."""
    with stoppable():
        result = urfield.run_demo(out, seed)
    print(f"{result.summary()}\nThe report is {result.path / 'report.html'}")


@app.command()
def init(kind: Annotated[str, typer.Argument(help="box, counts, survey, cmb or demo.")]) -> None:
    """Print a commented configuration to start from."""
    print(urfield.template(kind), end="")


@app.command()
def check(
    config: ConfigFile,
    as_json: Json = False,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FIGURE", help="Draw the sky, n(r) and data over expectation."),
    ] = None,
) -> None:
    """Read every input and estimate the cost, without sampling."""
    if plot:
        urfield.plot_survey(config, plot)
    show(urfield.check(config), as_json)


@app.command()
def mock(config: ConfigFile, out: Out, seed: Seed = 0) -> None:
    """Draw data from the model at `truth`, with a configuration that runs on them."""
    print(urfield.mock(config, out, seed))


@app.command()
def run(
    config: ConfigFile,
    out: Out,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where process 0 of several listens.")
    ] = None,
    processes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How many processes share the run.")
    ] = None,
    process: Annotated[
        int | None, typer.Option(metavar="I", help="This one's number, from 0.")
    ] = None,
) -> None:
    """Start a run, or carry on the one in DIR."""
    launch = coordinator, processes, process
    if launch.count(None) not in (0, 3):
        raise InputError("--coordinator, --processes and --process go together. Give all three.")
    with stoppable():
        if coordinator is not None and processes is not None and process is not None:
            urfield.join_processes(coordinator, processes, process)
        result = urfield.run(config, out)
        if not process:
            print(result.summary())


@app.command()
def summary(folder: Folder, as_json: Json = False) -> None:
    """Print the parameters and the verdict on convergence, also while the run goes on."""
    match urfield.folder_kind(folder):
        case "cmb spectrum":
            show(urfield.SpectrumRun(folder).summary(), as_json)
        case "cmb fnl":
            show(urfield.FnlRun(folder), as_json)
        case "cmb validate":
            show(urfield.ValidationRun(folder), as_json)
        case _:
            show(urfield.summarize(folder), as_json)


@app.command()
def report(folder: Folder) -> None:
    """Write DIR/report.html, one self-contained file."""
    of_cmb = urfield.folder_kind(folder).startswith("cmb ")
    print((urfield.write_cmb_report if of_cmb else urfield.write_report)(folder))


@app.command()
def query(
    folder: Folder,
    points: Annotated[
        Path, typer.Argument(help="A table with ra, dec and distance or z; or x, y, z.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT.csv", help="The file to write.")],
    smooth: Annotated[
        float | None, typer.Option(metavar="R", help="A Gaussian radius in Mpc/h.")
    ] = None,
    columns: Annotated[
        str, typer.Option(metavar="ROLE=NAME,...", help="As in ra=RAJ2000,z=zcmb.")
    ] = "",
    read: Annotated[
        str, typer.Option(metavar="YAML", help="How to read POINTS, as in '{data_start: 3}'.")
    ] = "{}",
) -> None:
    """Add the posterior's density and radial velocity to a table of positions."""
    table: Any = urfield.query(
        folder, points, smooth=smooth, columns=_roles(columns), read=_options(read), out=out
    )
    if empty := int(table["delta"].mask.sum()):
        print(
            f"{empty} of {len(table)} points are outside the box or have no position.",
            file=sys.stderr,
        )
    if not table.meta["converged"]:
        print(f"The run has not converged: see `urfield summary {folder}`.", file=sys.stderr)
    print(f"{out}: delta is the matter overdensity; velocities are km/s in the CMB frame.")


def _roles(text: str) -> dict[str, str | int]:
    pairs = [[part.strip() for part in item.split("=", 1)] for item in text.split(",") if item]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(
            f"--columns takes ROLE=NAME pairs, as in ra=RAJ2000,dec=DEJ2000, not '{text}'."
        )
    return {role: int(name) if name.isdecimal() else name for role, name in pairs}


def _options(text: str) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load(text))
    except yaml.YAMLError, TypeError, ValueError:
        raise InputError(
            f"--read takes keys and values, as in '{{data_start: 3}}', not '{text}'."
        ) from None


app.add_typer(export.app)
app.add_typer(benchmark.app)
app.add_typer(theory.app)
app.add_typer(cmb.app, name="cmb")


def main() -> None:
    """A user's mistake exits with status 2, and a fault of the disk with 1, without a traceback."""
    try:
        app()
    except InputError as error:
        fail(f"Error: {error}", 2)
    except (PermissionError, NotADirectoryError, IsADirectoryError) as error:
        fail(f"Error: {error.filename}: {error.strerror}. Give a path that you may use.", 2)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        fail(f"Error: {cause}. What was already saved is safe; mend that and try again.", 1)
