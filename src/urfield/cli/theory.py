"""The commands for model comparison, inflation and causal structure."""

from pathlib import Path
from typing import Annotated

import typer

import urfield
from urfield.cli.terminal import Json, show
from urfield.errors import InputError

app = typer.Typer()

Efolds = Annotated[
    float,
    typer.Option(metavar="N", help="From k = 0.05/Mpc leaving the horizon to inflation's end."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the potential, as in f=8."),
]
Figure = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="FIGURE", help="A .png, .pdf or .svg to draw.")
]


@app.command()
def compare(
    source: Annotated[
        Path, typer.Argument(help="A run folder, or a Cobaya or GetDist chain: a file or its root.")
    ],
    at: Annotated[
        list[str], typer.Option(metavar="NAME=VALUE", help="The nested model, as in ns=1.")
    ],
    prior: Annotated[
        str | None,
        typer.Option(metavar="KIND:A,B", help="A chain's own prior, as in uniform:0.8,1.2."),
    ] = None,
    new_prior: Annotated[
        str | None,
        typer.Option(metavar="KIND:A,B", help="Reweight to uniform, log_uniform or normal."),
    ] = None,
    burn_in: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Of each chain file's rows.  [default: 0.3]"),
    ] = None,
    prior_odds: Annotated[float, typer.Option(help="On the larger model.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Give the Bayes factor of the model that was sampled against one with a parameter held."""
    result = urfield.compare(
        source,
        _assignments("--at", at),
        prior=_prior(prior),
        new_prior=_prior(new_prior),
        burn_in=burn_in,
        prior_odds=prior_odds,
    )
    show(result, as_json)


@app.command()
def inflation(
    potential: Annotated[
        str,
        typer.Argument(
            help="quadratic, quartic, linear, monomial (p), starobinsky, e_model (alpha), "
            "t_model (alpha), natural (f) or hilltop (mu)."
        ),
    ],
    efolds: Efolds = 55.0,
    settings: Settings = None,
    out: Figure = None,
    as_json: Json = False,
) -> None:
    """Give a potential's n_s, n_t and r, from the Mukhanov-Sasaki equation and from slow roll."""
    model = urfield.inflation(potential, efolds, parameters=_assignments("--set", settings))
    if out:
        urfield.plot_inflation(model, out)
    show(model, as_json)


@app.command()
def causal(
    out: Figure = None,
    cosmology: Annotated[
        str, typer.Option(metavar="NAME|CONFIG", help="A name, or a YAML configuration.")
    ] = "planck2018",
    potential: Annotated[
        str | None, typer.Option(help="By default the configuration's, or else starobinsky.")
    ] = None,
    efolds: Annotated[
        float | None, typer.Option(metavar="N", help="For --potential.  [default: 55]")
    ] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Give the horizons, and draw the causal diagrams."""
    if potential is None and (efolds is not None or settings):
        raise InputError("--efolds and --set describe a potential. Name it with --potential.")
    options = {} if efolds is None else {"efolds": efolds}
    parameters = _assignments("--set", settings)
    model = urfield.inflation(potential, parameters=parameters, **options) if potential else None
    structure = urfield.causal_structure(cosmology, model)
    if out:
        urfield.plot_causal_structure(structure, out)
    show(structure, as_json)


def _assignments(option: str, items: list[str] | None) -> dict[str, float]:
    values = {}
    for item in items or []:
        name, _, number = (part.strip() for part in item.rpartition("="))
        try:
            if not name or name in values:
                raise ValueError
            values[name] = float(number)
        except ValueError:
            raise InputError(f"{option} takes NAME=NUMBER, each name once, not '{item}'.") from None
    return values


def _prior(text: str | None) -> dict[str, list[float]] | None:
    if text is None:
        return None
    kind, _, numbers = text.strip(" {}").partition(":")
    try:
        first, second = map(float, numbers.strip(" []").split(","))
    except ValueError:
        raise InputError(
            f"A prior is uniform:LOW,HIGH, log_uniform:LOW,HIGH or normal:MEAN,SD, not '{text}'."
        ) from None
    return {kind.strip(): [first, second]}
