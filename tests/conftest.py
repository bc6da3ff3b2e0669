import gc
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# Most tests spend their time compiling, so they and their subprocesses skip LLVM's optimisations.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
# Tracing makes many small objects, and looking them over would take a twentieth of the time.
gc.set_threshold(100_000)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The files beside this one are the slowest. Left to the end, they would idle a worker."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """New for each session, and one for all its workers, so that CAMB does each job once."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URFIELD_CACHE", str(folder))
        yield


@pytest.fixture
def optimised():
    """Code is compiled as it is for users."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)
    # Those programs round differently, which would spoil the tests of exact resumption.
    jax.clear_caches()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="session")
def outside_data():
    """The folder of other people's files, which the project does not ship."""
    folder = os.environ.get("URFIELD_DATA")
    if not folder:
        pytest.skip("URFIELD_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def small_run(tmp_path_factory):
    """A copy of the committed folder of a small survey's run. Its mock is in ../mock."""
    kept = Path(__file__).with_name("fixtures") / "format-1"
    return shutil.copytree(kept, tmp_path_factory.mktemp("kept") / "format-1") / "run"


@pytest.fixture(scope="session")
def browse(tmp_path_factory):
    """Opens a report in headless Chromium, and returns what `report/reader.js` finds there."""
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not installed")
    reader = (Path(__file__).parent / "report" / "reader.js").read_text()
    flags = [
        *("--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync", "--disable-quic"),
        *("--window-size=1280,900", "--virtual-time-budget=10000", "--dump-dom"),
        # Chromium will not start its sandbox as root.
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]

    def visit(page):
        folder = tmp_path_factory.mktemp("browser")
        file = folder / "report.html"
        file.write_text(page.replace("<title>", f"<script>{reader}</script><title>", 1), "utf-8")
        command = [program, *flags, f"--user-data-dir={folder / 'profile'}", file.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        found = re.search('<pre id="found">(.*?)</pre>', done.stdout, re.S)
        assert found, done.stderr
        found = json.loads(html.unescape(found[1]))
        # The reader ends by asking for a file itself, to show that a request would be seen.
        assert len(found["requests"]) == 1 and found["errors"] == []
        assert found["pictures"] > 0 == found["brokenPictures"]
        return found

    return visit
