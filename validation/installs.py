"""Install urfield as a user would, outside the checkout, and run it.

python validation/installs.py FOLDER python3.14 --all

Each Python gets a clean environment from a wheel and another from a git URL, both of the last
commit and without constraints.txt. The demo runs once for each Python, from the wheel and
the URL in turn, and the others check a template. With --all, the demo runs in every one.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
VERSIONS = "import jax, platform; print(platform.python_version(), '|', jax.__version__)"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="a new folder outside the checkout")
parser.add_argument("pythons", nargs="+")
parser.add_argument("--all", action="store_true")
options = parser.parse_args()
folder = options.folder.resolve()
folder.mkdir(parents=True)
# Nothing of the checkout, and no compiled code of an earlier run, may help.
clean = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "JAX_"))}
clean["URFIELD_CACHE"] = str(folder / "cache")


def call(*command):
    return subprocess.check_output(command, cwd=folder, env=clean, text=True).strip()


commit = call("git", "-C", CHECKOUT, "rev-parse", "HEAD")
url = f"git+{CHECKOUT.as_uri()}@{commit}"
call(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", url)
sources = {"wheel": next(folder.glob("urfield-*.whl")), "git": url}

print("| From | Python | JAX | Result |\n| --- | --- | --- | --- |")
for turn, python in enumerate(options.pythons):
    for place, (kind, source) in enumerate(sources.items()):
        home = folder / f"{kind}-{turn}"
        call(python, "-m", "venv", home)
        call(home / "bin/pip", "install", "--quiet", "--no-compile", source)
        urfield, config = home / "bin/urfield", home / "box.yaml"
        if options.all or place == turn % len(sources):
            assert "\nConverged." in call(urfield, "demo", "-o", home / "demo")
            assert (home / "demo/report.html").stat().st_size
            result = "`urfield demo` converges"
        else:
            config.write_text(call(urfield, "init", "box"))
            assert json.loads(call(urfield, "check", config, "--json"))["seconds_per_gradient"] > 0
            result = "`urfield check` times the box template"
        print(f"| {kind} | {call(home / 'bin/python', '-c', VERSIONS)} | {result} |", flush=True)
