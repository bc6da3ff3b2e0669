"""Checks the device that JAX would use against the CPU, and times both."""

from dataclasses import asdict, dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from urfield.errors import about
from urfield.runs.assemble import build_posterior
from urfield.runs.checks import time_gradient
from urfield.runs.config import ConfigSource, load_config
from urfield.runs.inputs import read_inputs
from urfield.stats.hmc import evaluate

_ALLOWED = {"float32": 1e-4, "float64": 1e-9}


@dataclass(frozen=True)
class Timing:
    """Errors are relative, against the CPU in float64; None if the result is not finite.

    The gradient is the field's, unless that is held.
    """

    device: str
    precision: str
    seconds_per_gradient: float
    log_density_error: float | None
    gradient_error: float | None

    @property
    def agrees(self) -> bool:
        errors = self.log_density_error, self.gradient_error
        return all(error is not None and error < _ALLOWED[self.precision] for error in errors)


@dataclass(frozen=True, repr=False)
class Benchmark:
    timings: tuple[Timing, ...]

    @property
    def agrees(self) -> bool:
        return all(timing.agrees for timing in self.timings)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"agrees": self.agrees}

    def __repr__(self) -> str:
        def line(t: Timing) -> str:
            errors = (t.log_density_error, t.gradient_error)
            value, gradient = ("not finite" if e is None else f"{e:.0e}" for e in errors)
            return (
                f"{t.device}, {t.precision}: {1000 * t.seconds_per_gradient:.3g} ms a gradient; "
                f"relative error {value} in the log density, {gradient} in the gradient"
            )

        verdict = "All agree" if self.agrees else "Some DO NOT agree"
        return "\n".join([*map(line, self.timings), f"{verdict} with the CPU in float64."])


def benchmark(config: ConfigSource) -> Benchmark:
    """The model's gradient on the CPU and on any accelerator, in both precisions."""
    config, timings, exact = load_config(config), [], None
    cpu = jax.devices("cpu")[0]
    with about(config.source):
        with jax.enable_x64(True), jax.default_device(cpu):
            dataset = read_inputs(config, need_data=False)
        for device in dict.fromkeys([cpu, jax.local_devices()[0]]):
            for precision in ("float64", "float32"):
                with jax.enable_x64(precision == "float64"), jax.default_device(device):
                    posterior = build_posterior(config, dataset)
                    position = posterior.start(np.random.default_rng(0))
                    state = eqx.filter_jit(evaluate)(posterior.log_density, position)
                    seconds = time_gradient(posterior)
                field, parameters = state.gradient
                gradient = field if field.size else parameters
                found = np.asarray(state.log_density, float), np.asarray(gradient, float)
                exact = exact or found
                errors = map(_relative_error, found, exact, strict=True)
                timings.append(Timing(device.device_kind, precision, seconds, *errors))
    return Benchmark(tuple(timings))


def _relative_error(found: np.ndarray, exact: np.ndarray) -> float | None:
    error = float(np.linalg.norm(found - exact) / np.linalg.norm(exact))
    return error if np.isfinite(error) else None
