"""From a configuration and its dataset to a posterior and its sampler."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax

from urfield import lss
from urfield.errors import InputError, about
from urfield.lss.preconditioner import WaveletMetric
from urfield.runs import models
from urfield.runs.dataset import Dataset
from urfield.runs.schema import Config
from urfield.runs.sections import Priors
from urfield.stats.sampler import Sampler

Model = TypeVar("Model")


def precision(config: Config) -> AbstractContextManager:
    """The scope, for one thread, in which the configuration's model must be built and used."""
    return jax.enable_x64(config.sampler.precision == "float64")


def _chosen(
    choice: str | Model, named: Mapping[str, Callable[..., Model]], **options: Any
) -> Model:
    if not isinstance(choice, str):
        return choice
    if choice not in named:
        raise InputError(
            f"This run's model came {choice}. Pass the same object again, from Python."
        )
    return named[choice](**options)


def build_gravity(config: Config) -> lss.AbstractGravity:
    model = config.model
    return _chosen(model.gravity, models.GRAVITY, kernel=model.kernel, particles=model.particles)


def build_matter(
    config: Config, dataset: Dataset, gravity: lss.AbstractGravity | None = None
) -> lss.MatterModel:
    gravity = gravity or build_gravity(config)
    cosmology = config.cosmology.build()
    return lss.MatterModel(dataset.grid, cosmology, gravity, config.model.redshift, dataset.power)


def build_posterior(
    config: Config, dataset: Dataset, priors: Priors | None = None
) -> lss.Posterior:
    tracers = {}
    # The dataset's order is that of the saved parameters, even if the configuration's has changed.
    for name, cells in dataset.tracers.items():
        tracer = config.tracers[name]
        bias = _chosen(tracer.bias, models.BIAS)
        likelihood = _chosen(tracer.likelihood, models.LIKELIHOOD)
        with about(f"tracers.{name}"):
            tracers[name] = lss.Tracer(
                dataset.grid,
                cells.counts,
                cells.selection,
                bias,
                likelihood,
                bool(tracer.redshift_space),
            )
    return lss.Posterior(build_matter(config, dataset), tracers, priors or config.priors())


def build_sampler(config: Config, posterior: lss.Posterior) -> Sampler:
    options = config.sampler
    metric = WaveletMetric(posterior.matter.packing)
    return Sampler(
        posterior, metric, options.warmup, options.target_acceptance, options.max_gradients
    )
