"""The manual's examples, page by page: its Python, `urfield` commands and configurations."""

import re
import runpy
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

from urfield.cli.app import app
from urfield.runs.cmb.schema import load_cmb_config
from urfield.runs.config import load_config
from urfield.runs.schema import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run.*?-->\n)?```(\S*)\n(.*?)^```", re.M | re.S)
# These configurations name other people's files.
OUTSIDE_DATA = re.compile(r"examples/(2mrs|wmap)")
# The first has a test of its own. The rest record long runs, or need a scheduler.
NOT_RUN = {"tutorial", "cluster", "eft", "performance", "two_mrs", "validation"}
SMALL_OPTIONS = {"--lmax": "16", "--resolution": "16"}

# A part of a configuration is laid over one of these two.
CATALOG = {"path": "galaxies.csv", "columns": {"ra": 0, "dec": 1, "z": 2}, "rest_frame": "cmb"}
GALAXIES = {
    "cosmology": "planck2018",
    "grid": {"cell": 10},
    "tracers": {"galaxies": {"catalog": CATALOG, "selection": {"distance": [5, 150]}}},
}
SKY = {"cosmology": "planck2018", "lmax": 16}
SKY["map"] = {"nside": 8, "beam": 600, "noise": {"per_pixel": 1}}


def merged(base, changes):
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: merged(base.get(key), value) for key, value in changes.items()}


def shrunk(config):
    """On a few cells or pixels, with one very short chain and gravity that compiles quickly."""
    sampler = {"chains": 1, "warmup": 40, "draws": 20, "target_ess": None}
    if "map" in config:
        small = {"lmax": 16, "map": {"nside": 8, "beam": 600}, "spectrum": {"bins": 5}}
        few = {"reconstruct": {"error_samples": 2}, "fnl": {"simulations": 20, "lmax_cuts": []}}
        return merged(config, small | few | {"sampler": sampler})
    box = config["grid"]["box"]
    grid = {"cutoff": 18 / box} if "cutoff" in config["grid"] else {"cell": box / 6}
    model = {"gravity": "1lpt" if "cutoff" in grid else "linear"}
    return merged(config, {"grid": grid, "model": model, "sampler": sampler | {"max_gradients": 9}})


def check_configuration(text):
    """A whole configuration, or a part of one."""
    given = yaml.safe_load(text)
    if given.keys() - Config.model_fields.keys():
        load_cmb_config(merged(SKY, given))
    else:
        load_config(given if given.keys() >= GALAXIES.keys() else merged(GALAXIES, given))


def check_command(words):
    """Its options are known, and the scripts and examples that it names exist."""
    for word in words:
        if re.fullmatch(r"(benchmarks|docs|examples|tests|validation)/[\w/]+\.\w+", word):
            assert (ROOT / word).exists(), word
    if words[:1] == ["urfield"]:
        command, arguments = typer.main.get_command(app), words[1:]
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("urfield", arguments)


def save(name, text):
    Path(name).write_text(yaml.safe_dump(shrunk(yaml.safe_load(text))))


def run_shell(text, run):
    for line in text.replace("\\\n", " ").splitlines():
        words, target = shlex.split(line, comments=True), None
        if words[-2:-1] == [">"]:
            *words, _, target = words
        check_command(words)
        if run and words[:1] == ["urfield"] and not OUTSIDE_DATA.search(line):
            arguments = [SMALL_OPTIONS.get(before, word) for before, word in pairwise(words)]
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert done.exit_code == 0, f"{line}\n{done.output}"
            if target:
                save(target, done.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_work(page, small_run, monkeypatch):
    monkeypatch.chdir(small_run.parent)
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    if "-o RUN" not in text:
        small_run.rename("RUN")
    for marked, language, block in BLOCK.findall(text):
        run = not marked and page.stem not in NOT_RUN
        if language == "yaml":
            check_configuration(block)
            if named := re.match(r"# (\w+\.yaml)\n", block):
                save(named[1], block)
        elif language == "sh":
            run_shell(block, run)
        elif language == "console":
            run_shell("\n".join(re.findall(r"^\$ (.*)", block, re.M)), run=False)
        elif language == "python":
            code = compile(block, page.name, "exec")
            if run:
                exec(code, names)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.stem)
def test_the_example_configurations_are_valid(path):
    check_configuration(path.read_text(encoding="utf-8"))


def test_the_pages_of_keys_are_those_of_the_schemas():
    writer = runpy.run_path(str(ROOT / "docs" / "write_keys.py"))
    for name, (title, schema) in writer["PAGES"].items():
        written = (ROOT / "docs" / name).read_text(encoding="utf-8")
        assert written == writer["page"](title, schema), "Run `make docs`, and commit the change."
