"""BORG's 2LPT + CIC gradient. Runs in an environment with aquila-borg."""

import aquila_borg as borg
import numpy as np
from timing import CELL, report, seconds_per_call


def seconds(n, gravity):
    box = borg.forward.BoxModel(L=CELL * n, N=n)
    settings = {
        "PRIMORDIAL": {"a_final": 0.001},
        "TRANSFER_EHU": {},
        gravity: {
            "a_initial": 0.001,
            "a_final": 1.0,
            "do_rsd": False,
            "supersampling": 1,
            "lightcone": False,
            "part_factor": 1.2,
            "mul_out": 1,
        },
    }
    chain = borg.forward.ChainForwardModel(box)
    for name, options in settings.items():
        chain.addModel(borg.forward.models.newModel(name, box, options))
    chain.setCosmoParams(borg.cosmo.CosmologicalParameters())
    white = np.fft.rfftn(np.random.default_rng(0).normal(size=(n, n, n)), norm="ortho")
    density, pulled_back = np.empty((n, n, n)), np.empty_like(white)

    def gradient():
        chain.forwardModel_v2(white)
        chain.getDensityFinal(density)
        chain.adjointModel_v2(density)
        chain.getAdjointModel(pulled_back)
        chain.clearAdjointGradient()

    result = seconds_per_call(gradient)
    assert 0.3 < density.std() < 3, "BORG did not make a z = 0 density"
    assert np.isfinite(pulled_back).all()
    return result


borg.console().setVerboseLevel(0)
report(
    lambda n: {
        f"BORG {name}, float64": seconds(n, name) for name in ("2LPT_CIC", "2LPT_CIC_OPENMP")
    }
)
