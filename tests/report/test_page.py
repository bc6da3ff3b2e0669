import copy
import dataclasses
import html
import re
import shutil

import matplotlib
import numpy as np
import pytest
from astropy.coordinates import SkyCoord

import urfield
from urfield.fields.spectra import power_spectrum
from urfield.report import rendering
from urfield.report.papers import papers
from urfield.runs.config import load_config
from urfield.runs.predictive import predictive_checks
from urfield.runs.results import Run

# Several are also broken mathtext, a label that a legend would drop, or a path.
NAMES = ("<b>x</b>", '_x $\\frac$ ../x " onload="x {{ 1 }}')
SURVEY = {
    "cosmology": "planck2018",
    "grid": {"cell": 20, "box": [160, 200, 240]},
    "model": {"gravity": "linear"},
    "tracers": {
        name: {"selection": {"distance": [0, far], "radial": "uniform"}, "likelihood": "poisson"}
        for name, far in zip(NAMES, (60, 45), strict=True)
    },
    "truth": {name: {"mean_density": 0.002, "beta": 1.0} for name in NAMES},
    "sampler": {"chains": 2, "warmup": 20, "draws": 25, "max_gradients": 16},
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A mock survey whose inputs have since been deleted."""
    folder = tmp_path_factory.mktemp("report")
    result = urfield.run(urfield.mock(SURVEY, folder / "mock"), folder / "run", progress=False)
    shutil.rmtree(folder / "mock")
    return result


@pytest.fixture(scope="module")
def drawn(run):
    """The page, and the charts that went into it."""
    charts, embed = [], rendering.embed_chart
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rendering, "embed_chart", lambda chart: charts.append(chart) or embed(chart))
        return report(run.path), charts


@pytest.fixture(scope="module")
def page(drawn):
    return drawn[0]


@pytest.fixture(scope="module")
def seen(page, browse):
    return browse(page)


def report(run):
    return urfield.write_report(run).read_text(encoding="utf-8")


@pytest.fixture
def undrawn(monkeypatch):
    """For a test of the page's text: drawing its charts takes most of a report's time."""
    monkeypatch.setattr(rendering, "embed_chart", lambda _: "data:,")


def section(page, name):
    return re.search(f'<section id="{name}".*?</section>', page, re.S)[0]


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def at_iteration(run, iteration):
    """The run as it looked on its way."""
    earlier = Run(run.path)
    earlier.iterations, earlier.draws = iteration, max(0, iteration - run.config.sampler.warmup)
    return earlier


def test_the_page_leads_with_the_verdict_and_table_of_the_summary(run, page):
    summary = run.summary()
    assert re.findall('<section id="(.*?)"', page)[:2] == ["verdict", "parameters"]
    verdict = words(section(page, "verdict"))
    assert not summary.converged
    assert verdict.startswith("Not converged")
    for sentence in (*summary.verdict.problems, *summary.verdict.advice):
        assert sentence.replace("`", "") in verdict
    cells = re.findall("<t[hd]>(.*?)</t[hd]>", section(page, "parameters"))
    assert list(map(html.unescape, cells)) == [cell for row in summary.table() for cell in row]


def test_a_converged_run_is_called_converged(run, undrawn):
    passed, summary = at_iteration(run, 0), run.summary()
    passed.summary = lambda: dataclasses.replace(summary, verdict=type(summary.verdict)())
    assert words(section(report(passed), "verdict")).startswith("Converged")


def test_the_page_refers_to_nothing_outside_itself(run, page):
    addresses = re.findall('(?:src|href)="(.*?)"', page)
    assert addresses
    assert all(address.startswith(("data:", "#")) for address in addresses)
    text = re.sub('"data:.*?"', "", page)
    assert not re.search(r"://|url\(|@import", text)
    assert str(run.path.parent) not in text
    assert "truth.h5" in text


def test_names_stay_text(page):
    for name in NAMES:
        assert name not in page
        for part in ("parameters", "slices", "checks", "chains", "set-up"):
            assert name in words(section(page, part))


def test_in_a_browser_the_verdict_comes_first_and_names_stay_text(seen):
    assert seen["heading"] == "Not converged" and seen["headingOnFirstScreen"]
    assert not seen["overflows"] and not seen["deadLinks"]
    assert all(f"Data: {name}" in seen["text"] for name in NAMES)
    assert set(seen["bold"]) == {"+"} and seen["handlers"] == []


def test_in_a_browser_every_map_has_labelled_axes_and_a_colour_bar(seen):
    for steps, name in zip(seen["axes"], ["x", "y", "z", "SGX", "SGY", "SGZ"], strict=True):
        assert steps[0]["place"].startswith(f"{name} = ") and len(steps[0]["panels"]) == 14
        for panel in steps[0]["panels"]:
            up, across, colours = panel["labels"]
            assert len({up, across, f"{name} [Mpc/h]"}) == 3
            assert up.endswith("[Mpc/h]") and across.endswith("[Mpc/h]") and colours
            assert panel["bars"] == [True]
            assert len(panel["ticks"]) == 3 and min(map(len, panel["ticks"])) >= 2
    assert [sky["bars"] for sky in seen["skies"]] == [[True]] * 4


def test_in_a_browser_the_slider_steps_every_panel_through_the_slices(seen):
    for steps in seen["axes"][:3]:
        places = [float(step["place"].split()[2]) for step in steps]
        assert len(places) > 4 and (np.diff(places) == 20).all()
        pictures = np.array([[panel["pictures"] for panel in step["panels"]] for step in steps])
        assert pictures.shape == (len(steps), 14, 1)
        assert all(len(set(field)) == len(steps) for field in pictures[:, 6:, 0].T)


def test_every_chart_labels_its_axes(drawn):
    corner, *charts = drawn[1]
    assert {"mean_density (1)", "beta (2)"} < {text.get_text() for text in corner.axes[0].texts}
    assert len(charts) > 10
    for chart in charts:
        assert chart.axes[-1].get_xlabel() and all(axes.get_ylabel() for axes in chart.axes)


def test_a_mock_shows_every_field_beside_the_truth(page):
    fields = ["Truth", "One sample", "Posterior mean", "Standard deviation"]
    panels = ["Counts", "Counts over selection", "Selection"] * len(NAMES) + fields * 2
    assert re.findall("<figcaption>(.*?)<", section(page, "slices")) == panels * 6
    assert section(page, "spectra").count("<img") == 2
    assert section(page, "chains").count('alt="Autocorrelation of') == 2 * len(NAMES) + 1


def test_a_gridded_field_such_as_the_truth_has_its_power_measured_as_a_draw_does(run):
    measured = power_spectrum(run.field("initial").sample, run.grid)
    np.testing.assert_allclose(measured.k, run.power.k, rtol=1e-5)
    np.testing.assert_allclose(measured.power, run.power.draws[0, -1], rtol=1e-4)


def test_a_peak_is_drawn_at_its_coordinates_across_every_axis(run, pixels, undrawn):
    grid, cell = run.grid, (3, 6, 4)
    where = dict(zip("xyz", grid.origin + grid.cell * cell, strict=True))
    peak = np.zeros(grid.shape)
    peak[cell] = 1
    marked = at_iteration(run, 0)
    marked.dataset = dataclasses.replace(run.dataset, truth={"initial": peak})
    stacks = section(report(marked), "slices").split('<div class="stack"')[1:4]
    for normal, stack in zip("xyz", stacks, strict=True):
        panel = stack.split('<figure class="panel">')[-1]
        images = np.array([pixels(src) for src in re.findall('<img src="(.*?)"', panel)])
        number, row, column = np.unravel_index(images[..., 1].argmin(), images.shape[:3])
        positions = re.findall(f">{normal} = (.*?) Mpc/h<", stack)
        assert float(positions[number]) == pytest.approx(where[normal], abs=0.01)
        up, across = re.findall(r">(.) \[Mpc/h\]<", panel)
        for name, side, share in (
            (across, "across", (column + 0.5) / images.shape[2]),
            (up, "up", 1 - (row + 0.5) / images.shape[1]),
        ):
            axis = re.search(f'class="ticks {side}">(.*?)</div>', panel)[1]
            ticks = re.findall(':([^:]*?)%">(.*?)<', axis.replace("\N{MINUS SIGN}", "-"))
            reading = np.polyval(np.polyfit(*np.array(ticks, float).T, 1), 100 * share)
            assert reading == pytest.approx(where[name], abs=0.1)


def test_the_predictive_checks_pass_a_mock_and_catch_galaxies_lost_in_the_north(run):
    def departures(run):
        """Of the first tracer's bins, in standard deviations of the replicas."""
        checks = predictive_checks(run)[NAMES[0]]
        assert {check.observed.sum() for check in checks.values()} == {cells.counts.sum()}
        return {
            against: (check.centres, (check.observed - drawn.mean(0)) / (drawn.mean(0) + 1) ** 0.5)
            for against, check in checks.items()
            for drawn in [check.replicated]
        }

    cells = run.dataset.tracers[NAMES[0]]
    assert all(abs(off).max() < 3.5 for _, off in departures(run).values())
    north = SkyCoord(l=0, b=90, unit="deg", frame="galactic").icrs.cartesian.xyz.value
    height = sum(x * part for x, part in zip(run.grid.coordinates(), north, strict=True))
    cells = dataclasses.replace(cells, counts=np.where(height > 0, 0, cells.counts))
    spoilt = Run(run.path)
    spoilt.dataset = dataclasses.replace(
        run.dataset, tracers=run.dataset.tracers | {NAMES[0]: cells}
    )
    latitude, off = departures(spoilt)["latitude"]
    assert off[(latitude > 10) & (latitude < 50)].max() < -5
    assert abs(off[latitude < -10]).max() < 3.5


def test_the_products_of_a_survey_are_about_the_observer(run):
    found = urfield.products(run, max_draws=2)
    assert found.attrs["centre"].tolist() == [0, 0, 0]
    assert found.radius.values.tolist() == [20, 40, 60]
    flow = SkyCoord(*found.bulk_flow.values.T, representation_type="cartesian").galactic
    np.testing.assert_allclose([found.bulk_flow_l, found.bulk_flow_b], [flow.l.deg, flow.b.deg])


def test_warm_up_shows_the_data_and_the_log_density_but_no_posterior(run):
    page = report(at_iteration(run, 7))
    assert "7 of 20 iterations" in words(section(page, "verdict"))
    assert "Counts" in section(page, "slices")
    assert "Posterior mean" not in page
    assert re.findall('alt="(.*?)"', section(page, "chains")) == ["Trace of Log density"]


def test_real_data_have_no_truth_and_list_their_dropped_rows(run, undrawn):
    real = at_iteration(run, 23)
    tracers = {
        name: dataclasses.replace(cells, kept=4321, dropped={"<i>too far": 1234})
        for name, cells in run.dataset.tracers.items()
    }
    real.dataset = dataclasses.replace(run.dataset, tracers=tracers, truth={}, notes=("a <note>",))
    page = report(real)
    assert "Truth" not in page
    assert section(page, "spectra").count("<img") == 1
    for fact in ("rows kept4,321", "<i>too far1,234", "a <note>", "ICRS", "Omega_m0.3111"):
        assert fact in words(section(page, "set-up"))


def test_a_stuck_chain_and_a_chain_of_nan_are_named(run):
    broken = Run(run.path)
    stuck, lost = broken._columns = copy.deepcopy(run._columns)
    for name in stuck:
        if name.startswith(("parameters", "probes", "steps/log_density")):
            stuck[name][:], lost[name][:] = stuck[name][0], np.nan
    verdict = words(section(report(broken), "verdict"))
    assert "Chain 1 is stuck" in verdict
    assert "Chain 2 holds values that are not finite" in verdict


def test_one_draw_of_one_chain_in_a_periodic_box_without_parameters(run, tmp_path):
    result = at_iteration(run, 21)
    result.path, result._layout = (
        tmp_path,
        run._layout | {"parameters": [], "units": [], "orders": [], "priors": []},
    )
    del result._chains[1:], result._segments[1:]
    result.field = lambda name: run.field(name)._replace(sd=np.full(run.grid.shape, np.nan))
    tracers = {
        name: dataclasses.replace(cells, selection=np.ones(run.grid.shape))
        for name, cells in run.dataset.tracers.items()
    }
    result.dataset = dataclasses.replace(run.dataset, sky=False, tracers=tracers)
    style = dict(matplotlib.rcParams)
    page = report(result)
    assert "No parameter is free" in page
    assert "One sample" in page
    for absent in ("Standard deviation", "observer", "not observed", "Autocorrelation"):
        assert absent not in section(page, "slices") + section(page, "chains")
    assert set(tmp_path.iterdir()) == {tmp_path / "report.html"}
    assert dict(matplotlib.rcParams) == style


def test_the_papers_are_those_of_the_methods_that_the_run_used(run, page):
    listed = words(section(page, "papers"))
    for used in ("Jasche & Wandelt (2013)", "Eisenstein & Hu", "Duane", "Vehtari", "Power-law"):
        assert used in listed
    config, other = copy.deepcopy(SURVEY), Run(run.path)
    config["model"]["gravity"], config["sampler"]["method"] = "pm", "langevin"
    config["parameters"] = {"f_NL": {"normal": [0, 100]}}
    tracer = config["tracers"][NAMES[0]]
    tracer |= {"redshift_space": True, "bias": "broken_power_law"}
    tracer["selection"]["radial"] = {"flux_limit": 12}
    other.config = load_config(config)
    for author in ("Rampf", "Leimkuhler", "Dalal", "Kaiser", "Neyrinck", "Sandage"):
        assert author in str(papers(other)) and author not in listed
