"""Gathers a run's figures and numbers into one HTML file."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from urfield.errors import InputError
from urfield.fields.spectra import cross_correlation, power_spectrum
from urfield.report.charts import embed_chart
from urfield.report.maps import data_panels, density_panels
from urfield.report.settings import config_text, settings
from urfield.report.slices import choose_stacks
from urfield.report.spectra import correlation_chart, power_chart
from urfield.report.traces import CHAIN_COLOURS, autocorrelation_chart, probe_charts, trace_chart
from urfield.runs.files import write_text
from urfield.runs.results import Run, RunSource, open_run
from urfield.stats.diagnostics import FEWEST_DRAWS


def write_report(run: RunSource) -> Path:
    """Write `report.html` into the run's folder, and return its path. The run may be unfinished.

    The page is one file, which needs no network.
    """
    run = open_run(run)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("urfield.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["embed"] = embed_chart
    page = templates.get_template("page.html").render(
        name=run.path.resolve().name,
        version=version("urfield"),
        run=run,
        summary=run.summary(),
        settings=settings(run),
        config=config_text(run),
        **_fields(run),
        **_chains(run),
    )
    path = run.path / "report.html"
    try:
        write_text(path, page)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). The report needs a folder that you "
            "may write to, with a few megabytes free."
        ) from error
    return path


def _fields(run: Run) -> dict[str, Any]:
    """The slices and the spectra. Only one field's grids are held at a time."""
    truth, stacks = run.dataset.truth, choose_stacks(run.dataset)
    densities, correlations, power = {}, {}, None
    for name in ("final", "initial"):
        posterior = run.field(name) if run.draws else None
        densities[name] = density_panels(name, posterior, truth.get(name), stacks)
        if posterior is not None and name in truth:
            correlations[name] = cross_correlation(posterior.mean, truth[name], run.grid)
        del posterior
    if run.draws:
        actual = power_spectrum(truth["initial"], run.grid).power if "initial" in truth else None
        power = power_chart(run.power, actual)
    scale = densities["final"][0].scale if densities["final"] else None
    rows = [
        (f"Data: {name}", data_panels(cells, stacks, scale))
        for name, cells in run.dataset.tracers.items()
    ]
    rows += [(f"{name.capitalize()} density", row) for name, row in densities.items() if row]
    return {
        "stacks": stacks,
        "rows": rows,
        "power": power,
        "correlation": correlation_chart(correlations) if correlations else None,
    }


def _chains(run: Run) -> dict[str, Any]:
    """Each quantity's name, trace and autocorrelation; and the autocorrelations of the probes."""
    warmup, measurable = run.config.sampler.warmup, run.draws >= FEWEST_DRAWS
    traces, truth = [], run.config.truth.parameters()
    for name, draws in run.parameters.items() if run.draws else ():
        unit = run.units[name]
        trace = trace_chart(draws, "value", truth=truth.get(name))
        lags = autocorrelation_chart(draws) if measurable else None
        traces.append((f"{name} [{unit}]" if unit else name, trace, lags))
    if run.iterations:
        density = run.steps["log_density"]
        lags = autocorrelation_chart(density[:, warmup:]) if measurable else None
        traces.append(("Log density", trace_chart(density, "log density", warmup=warmup), lags))
    return {
        "traces": traces,
        "probes": probe_charts(run.probes) if measurable else {},
        "colours": CHAIN_COLOURS,
    }
