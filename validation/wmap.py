"""The WMAP example against the W map and against Planck's spectrum.

python validation/wmap.py DATA OUT

DATA holds cmb/wmap7_nside32 and cmb/planck2018_spectra. The runs go into OUT, and carry on there.
"""

import sys
from pathlib import Path

import numpy as np
import yaml
from matplotlib.figure import Figure

import urfield
from urfield import cmb
from urfield.report.cmb.skies import mollweide
from urfield.runs.cmb.schema import load_cmb_config
from urfield.runs.cmb.sky import load_sky

data, out = (Path(argument).resolve() for argument in sys.argv[1:])
example = (Path(__file__).parents[1] / "examples/wmap.yaml").read_text()


def config(band):
    settings = yaml.safe_load(example.replace("_V_", f"_{band}_"))
    for key in ("path", "mask"):
        settings["map"][key] = data / "cmb/wmap7_nside32" / settings["map"][key]
    return settings


v, w = (urfield.reconstruct_cmb(config(band), out / band, progress=False) for band in "VW")
sky = load_sky(load_cmb_config(config("V")))
sphere, seen = cmb.Sphere.healpix(32), sky.model.instrument.mask[0]
temperature = sky.model.clean(sky.maps)[0]
large = [
    sphere.synthesis(sphere.analysis(each, 10))[seen] for each in (temperature, v.mean[0] * seen)
]
print(f"T and Phi at last scattering, l <= 10: correlation {np.corrcoef(large)[0, 1]:.3f}")
for shell, radius in enumerate(v.radii):
    pair = v.mean[shell, seen], w.mean[shell, seen]
    apart = np.sqrt(np.mean(((pair[0] - pair[1]) / v.sd[shell, seen]) ** 2))
    alike = np.corrcoef(pair)[0, 1]
    print(f"V and W at {radius:.0f} Mpc: correlation {alike:.4f}, {apart:.2f} sd apart")

run = urfield.sample_cmb_spectrum(config("V"), out / "spectrum")
table = run.table()[:29]
planck = np.loadtxt(data / "cmb/planck2018_spectra/COM_PowerSpect_CMB-TT-full_R3.01.txt")[:63, 1]
inside = (table["low_95"] < planck[:29]) & (planck[:29] < table["high_95"])
print(f"converged: {run.summary().converged}, after 2 x {run.draws} draws")
print(f"{inside.sum()} of Planck's 29 values for 2 <= l <= 30 lie in the 95% intervals")

figure = Figure(figsize=(10, 2.6), layout="constrained")
left, middle, right = figure.subplots(1, 3)
for axes, values, reach, title in (
    (left, np.where(seen, temperature, np.nan), 180, "WMAP V [µK]"),
    (middle, 1e5 * v.mean[0], 15, "Φ at last scattering [10$^{-5}$]"),
):
    image = axes.imshow(mollweide(values).T, origin="lower", cmap="RdBu_r", vmin=-reach, vmax=reach)
    figure.colorbar(image, location="bottom", shrink=0.6, label=title)
    axes.set_axis_off()
right.vlines(
    table["l_min"], table["low_95"], table["high_95"], lw=3, alpha=0.4, label="urfield, 95%"
)
right.plot(table["l_min"], planck[:29], "k.", label="Planck 2018")
right.set(xlabel="l", ylabel="D$_l$ [µK²]", ylim=(0, 4000))
right.legend(frameon=False)
figure.savefig(out / "wmap.png", dpi=90)
