"""Variants of examples/box.yaml, each drawn as a mock and run into a folder that can be resumed."""

from pathlib import Path

import yaml

import urfield

EXAMPLES = Path(__file__).parent.parent / "examples"


def box(**changes):
    """The example's configuration, with keys changed as in `grid__box=2000`; None removes one."""
    config = yaml.safe_load((EXAMPLES / "box.yaml").read_text(encoding="utf-8"))
    config["cosmology"]["power_spectrum"] = EXAMPLES / config["cosmology"]["power_spectrum"]
    for path, value in changes.items():
        *sections, key = path.split("__")
        section = config
        for name in sections:
            section = section[name]
        section[key] = value
    return config


def run_mock(config, folder, seed, held=False):
    """The run on the mock of that seed. With `held`, the true initial conditions are held."""
    mock = urfield.draw_mock(config, seed)
    config = {**config, "model": dict(config["model"]), "truth": dict(config["truth"])}
    config["truth"]["fields"] = mock.dataset.truth
    config["tracers"] = {
        name: tracer | {"field": mock.dataset.tracers[name].field}
        for name, tracer in config["tracers"].items()
    }
    if held:
        config["model"]["initial_conditions"] = mock.dataset.truth["white_noise"]
    return urfield.run(config, folder)
