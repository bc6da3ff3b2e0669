"""Every f_NL estimator on masked maps with uneven noise, Gaussian and with paired injections.

python validation/fnl_estimators.py OUT [PAIRS]

Each of the first PAIRS maps also gets one shape at +-f_NL. The results go into OUT, and carry on.
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from rich.console import Console
from scipy.stats import ttest_1samp

from urfield import cmb
from urfield.cmb.fnl.monte_carlo import non_gaussian_signal
from urfield.cmb.fnl.options import ESTIMATORS
from urfield.cmb.fnl.radial import primordial_cubic
from urfield.cmb.fnl.shapes import USUAL_SHAPES, named_shapes
from urfield.cmb.fnl.significance import holm
from urfield.runs.cmb.fnl_store import FolderStore

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from cmb_sky import planck_like

INJECTED = {"local": 100, "equilateral": 500, "orthogonal": 400}
MAPS, SERIES = 200, 9  # These maps are not among the Monte Carlo's.

store = FolderStore(Path(sys.argv[1]), Console(stderr=True))
pairs = int(sys.argv[2]) if len(sys.argv) > 2 else MAPS
theory = cmb.Theory(300, lensed=False)
model = cmb.SkyModel(theory, planck_like(128, microk_arcmin=300, beam=40))
estimator = cmb.FnlEstimator(model, estimators=ESTIMATORS, simulations=120, store=store)
squaring = cmb.LocalSimulator(theory, fields="T")


@cache
def template(shape):
    """With radii of its own, and a hundredth of the estimator's error."""
    return primordial_cubic(theory, "T", named_shapes(shape), estimator.weights.covariance, 1e-5)


def shape_on(number):
    return ("equilateral", "orthogonal", "local", "local")[number % 4]


def estimates(sky, x):
    return {
        f"{sky} {name} {shape}": np.array([found.value, found.sigma])
        for name, own in estimator.of_weighted(x, subtract_lensing=False).estimates.items()
        for shape, found in own.items()
    }


def gaussian_map(number):
    x = estimator.weights(estimator.skies.draw(number, SERIES)[1])
    return estimates("gaussian", x) | {"x": x}


def pair(number):
    signal, shape = estimator.skies.draw(number, SERIES)[0], shape_on(number)
    if shape == "local":
        extra = squaring.draw(signal, estimator.skies.stream(SERIES, number, 2)).signal[:1]
    else:
        extra = non_gaussian_signal(template(shape), model, signal[:1])[0]
    # The filter is linear, so one solution serves both signs.
    x, step = (
        store[f"gaussian/{number:03d}"]["x"],
        estimator.weights(model.observe(INJECTED[shape] * extra)),
    )
    return estimates(f"+{shape}", x + step) | estimates(f"-{shape}", x - step)


trials = []
for folder, work, size in (("gaussian", gaussian_map, MAPS), ("pairs", pair, pairs)):
    tasks = {f"{folder}/{number:03d}": partial(work, number) for number in range(size)}
    store.complete(tasks, folder)
    trials += [store[name] for name in tasks]


def column(key, part=0):
    return np.array([trial[key][part] for trial in trials if key in trial])


print(f"{MAPS} maps, on {model.instrument.sky_fraction[0]:.0%} of the sky")
print("estimator, shape: sigma, scatter / sigma, mean / sigma, response (pairs), r with KSW")
chances = {}
for name in ESTIMATORS:
    for shape in ["local"] if name == "minkowski" else USUAL_SHAPES:
        gaussian, plus, minus = (
            column(f"{sky} {name} {shape}") for sky in ("gaussian", f"+{shape}", f"-{shape}")
        )
        sigma, f = column(f"gaussian {name} {shape}", 1)[0], INJECTED[shape]
        response = (plus - minus) / (2 * f)
        for label, misses in {"0": gaussian, "+": plus - f, "-": minus + f}.items():
            chances[f"{name} {shape} {label}"] = ttest_1samp(misses, 0).pvalue
        print(
            f"{name}, {shape}: {sigma:.1f}, {gaussian.std(ddof=1) / sigma:.3f}, "
            f"{gaussian.mean() / sigma:+.3f}, {response.mean():.3f} +- "
            f"{response.std(ddof=1) / len(response) ** 0.5:.3f} ({len(response)}), "
            f"{np.corrcoef(gaussian, column(f'gaussian ksw {shape}'))[0, 1]:.4f}"
        )
worst, adjusted = min(chances, key=chances.get), holm([*chances.values()]).min()
print(f"Of {len(chances)} tests for bias, the lowest p is {chances[worst]:.3f} ({worst}).")
print(f"After Holm's correction it is {adjusted:.2f}.")
