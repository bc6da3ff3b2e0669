"""Draw a mock, sample its field and parameters, and compare those with the truth.

python validation/galaxy_models.py f_NL|f_NL_counts|bands|mask|distances FOLDER [SEED]
"""

import sys
from pathlib import Path

import urfield

LINEAR = {"bias": "linear", "likelihood": "eft"}
SURVEY = {"distance": [0, 500], "exclude": [{"b": [-15, 15]}]}
SURVEY["radial"] = {"distance": [0, 250, 500], "density": [1, 0.7, 0.2]}
CASES = {
    "f_NL": {
        "grid": {"box": 2500, "cutoff": 0.025},
        "model": {"gravity": "1lpt", "redshift": 1},
        "parameters": {"f_NL": {"uniform": [-1000, 1000]}},
        "tracers": {"g": {**LINEAR, "parameters": {"P_eps": 2000}, "number_density": 5e-4}},
        "truth": {"f_NL": 200, "g": {"b_delta": 2.5}},
    },
    "f_NL_counts": {
        "grid": {"box": 2400, "cell": 150},
        "model": {"gravity": "lognormal", "redshift": 1},
        "parameters": {"f_NL": {"uniform": [-1000, 1000]}},
        "tracers": {"g": {"likelihood": "poisson"}},
        "truth": {"f_NL": 200, "g": {"beta": 2.5, "mean_density": 1e-4}},
    },
    "bands": {
        "grid": {"box": 500, "cutoff": 0.1},
        "model": {"power_bands": [0.01, 0.03, 0.045, 0.06, 0.075]},
        "tracers": {
            "g": {
                "parameters": {"b_laplacian": 0, "P_eps": 1000},
                "number_density": 1e-3,
            }
        },
        "truth": {
            **{"power_1": 1.5, "power_2": 0.6, "power_3": 1.0, "power_4": 1.3},
            "g": {"b_delta": 1.5, "b_sigma2": 0.2, "b_trM2": -0.2},
        },
    },
    "mask": {
        "grid": {"box": 1200, "cell": 75},
        "model": {"gravity": "1lpt"},
        "tracers": {"g": {**LINEAR, "selection": SURVEY, "redshift_space": True}},
        "truth": {"g": {"b_delta": 1.5, "mean_density": 2e-4, "P_eps": 5000}},
    },
    "distances": {
        "grid": {"box": 1200, "cell": 75},
        "model": {"gravity": "lognormal"},
        "parameters": {"Omega_m": {"uniform": [0.1, 0.6]}},
        "tracers": {"g": {"likelihood": "poisson", "selection": SURVEY, "redshift_space": True}},
        "truth": {"Omega_m": 0.4, "g": {"beta": 1.5, "mean_density": 2e-4}},
    },
}


def main(case, folder, seed=0):
    sampler = {"target_ess": 100, "draws": 400, "seed": int(seed)}
    mock = urfield.draw_mock(
        {"cosmology": "planck2018", "sampler": sampler} | CASES[case], int(seed)
    )
    summary = urfield.run(mock.config, Path(folder)).summary().as_json()
    truth = mock.config.truth.parameters()
    print(f"converged: {summary['converged']}, after {summary['gradients']:,} gradients")
    for name, found in summary["parameters"].items():
        mean, sd, ess = (found[key] for key in ("mean", "sd", "ess"))
        pull = (mean - truth[name]) / sd
        print(
            f"{name}: {mean:.4g} +- {sd:.2g}; truth {truth[name]:g}, {pull:+.1f} sd; ESS {ess:.0f}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
