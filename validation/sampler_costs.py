"""Gradients for each effective sample of the worst parameter, on variants of examples/box.yaml.

    python validation/sampler_costs.py FOLDER [PROBLEM[:METHOD] ...]

Runs are kept in FOLDER, and carry on from there.
"""

import sys
from pathlib import Path

import numpy as np
from eft_cases import PROBLEMS, measured

MOCKS = {"example": (6, 7, 8), "large": (2,), "nonlinear": (1,)}


def cost(problem, method, seed, summary):
    each = summary.gradients / summary.worst_ess
    print(
        f"{problem}, {method}, mock {seed}: {each:.0f} gradients at an ESS of "
        f"{summary.worst_ess:.0f}, after {summary.warmup_gradients:,} in warm-up\n{summary}",
        flush=True,
    )
    return each


def offsets(exact, fast):
    """Langevin's means less HMC's, in standard deviations, with their Monte Carlo errors."""
    for name, a in exact.parameters.items():
        b = fast.parameters[name]
        yield f"{name} {(b.mean - a.mean) / a.sd:.2f} +- {np.sqrt(1 / a.ess + 1 / b.ess):.2f}"


def main(folder, *cases):
    for problem, *methods in (case.split(":") for case in cases or PROBLEMS):
        seeds, found = MOCKS[problem], {}
        for method in methods or ("hmc", "langevin"):
            found[method] = [measured(Path(folder), problem, method, s).summary() for s in seeds]
            costs = [
                cost(problem, method, *pair) for pair in zip(seeds, found[method], strict=True)
            ]
            print(f"== {problem}, {method}: median {np.median(costs):.0f}", flush=True)
        for pair in zip(found.get("hmc", []), found.get("langevin", []), strict=False):
            print("Langevin less HMC:", ", ".join(offsets(*pair)))


if __name__ == "__main__":
    main(*sys.argv[1:])
