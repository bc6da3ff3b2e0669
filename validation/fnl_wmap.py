"""Local f_NL on WMAP's V map, with and without an injected signal.

python validation/fnl_wmap.py DATA OUT

DATA holds cmb/wmap7_nside32. The run goes into OUT, and carries on there.
"""

import sys
from pathlib import Path

import numpy as np
import yaml

import urfield
from urfield import cmb
from urfield.runs.cmb.fnl_setup import build_estimator, messages
from urfield.runs.cmb.schema import load_cmb_config
from urfield.runs.cmb.sky import load_sky

INJECTED, DRAWS = 1000, 20

data, out = (Path(argument).resolve() for argument in sys.argv[1:])
settings = yaml.safe_load((Path(__file__).parents[1] / "examples/wmap.yaml").read_text())
for key in ("path", "mask"):
    settings["map"][key] = data / "cmb/wmap7_nside32" / settings["map"][key]
settings["fnl"]["monte_carlo"] = out / "monte-carlo"
print(urfield.estimate_fnl(settings, out / "fnl"))

config = load_cmb_config(settings)
sky = load_sky(config)
model, estimator = sky.model, build_estimator(config, sky.model, out, messages(True))
wiener, squaring = cmb.WienerFilter(model), cmb.LocalSimulator(model.theory, fields="T")
projected, random, found = model.project(sky.maps), np.random.default_rng(0), []
base = estimator(sky.maps).estimates["ksw"]["local"].value
for _ in range(DRAWS):
    # The potential that is squared must be one that could lie behind the real sky.
    signal = cmb.harmonics.draw(model.theory.spectra[: model.band + 1], random)
    slopes = model.theory.spectra[: model.band + 1, :, :1] @ cmb.harmonics.inverse(model.spectra)
    signal += cmb.harmonics.mix(slopes, wiener.realisation(projected, random).x - signal[:1])
    extra = model.observe(INJECTED * squaring.draw(signal, random).signal[:1])
    found.append(estimator(sky.maps + extra).estimates["ksw"]["local"].value - base)
print(f"Injecting {INJECTED} adds {np.mean(found):.0f}, with a scatter of {np.std(found):.0f}.")

found = []
for number in range(2 * DRAWS):
    signal, maps = estimator.skies.draw(number, 9)
    extra = model.observe(INJECTED * squaring.draw(signal, random).signal[:1])
    x, step = estimator.weights(maps), estimator.weights(extra)
    found.append((estimator.ksw(x + step) - estimator.ksw(x - step))[0] / 2)
print(
    f"On {len(found)} skies simulated with this mask and noise, it adds {np.mean(found):.0f} +- "
    f"{np.std(found) / len(found) ** 0.5:.0f}, with a scatter of {np.std(found):.0f}."
)
