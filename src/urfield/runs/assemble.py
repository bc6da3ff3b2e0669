"""From a configuration and its dataset to a posterior and its sampler."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import jax

from urfield import lss
from urfield.errors import InputError, about
from urfield.lss.preconditioner import field_metric
from urfield.runs import models
from urfield.runs.dataset import Dataset, Overdensity
from urfield.runs.densities import held_densities
from urfield.runs.schema import Config
from urfield.runs.sections import Priors
from urfield.runs.tracer_schema import TracerConfig
from urfield.stats.metric import AbstractFieldMetric
from urfield.stats.sampler import Method, Sampler
from urfield.survey import CellCounts


def precision(config: Config) -> AbstractContextManager:
    """The scope, for one thread, in which the configuration's model must be built and used."""
    return jax.enable_x64(config.sampler.precision == "float64")


def _chosen[Model](choice: Any, named: Mapping[str, Callable[..., Model]], **options: Any) -> Model:
    if not isinstance(choice, str):
        return choice
    if choice not in named:
        raise InputError(
            f"This run's model came {choice}. Pass the same object again, from Python."
        )
    return named[choice](**options)


def build_gravity(config: Config) -> lss.AbstractGravity:
    model = config.model
    options = {"kernel": model.kernel, "particles": model.particles} | model.particle_mesh
    return _chosen(model.gravity, models.GRAVITY, **options)


def build_matter(
    config: Config, dataset: Dataset, gravity: lss.AbstractGravity | None = None
) -> lss.MatterModel:
    gravity = gravity or build_gravity(config)
    cosmology = config.cosmology.build()
    redshift, power, bands = config.model.redshift, dataset.power, config.model.power_bands
    return lss.MatterModel(
        dataset.grid, cosmology, gravity, redshift, power, config.cutoff, config.light_cone, bands
    )


def build_posterior(
    config: Config, dataset: Dataset, priors: Priors | None = None
) -> lss.Posterior:
    matter, tracers = build_matter(config, dataset), {}
    # The dataset's order is that of the saved parameters, even if the configuration's has changed.
    for name, data in dataset.tracers.items():
        with about(f"tracers.{name}"):
            tracers[name] = _tracer(config, config.tracers[name], data, matter)
    held = held_densities(config, dataset.grid, dataset.tracers)
    priors = {f"{name}.mean_density": n for name, n in held.items()} | (priors or config.priors())
    return lss.Posterior(matter, tracers, priors, dataset.white_noise)


def _tracer(
    config: Config, tracer: TracerConfig, data: CellCounts | Overdensity, matter: lss.MatterModel
) -> lss.AbstractTracer:
    space, error = tracer.space, tracer.redshift_error or 0.0
    remapping = lss.Remapping(matter, space, error, tracer.follows_distances)
    if isinstance(data, CellCounts) and not tracer.band_limited:
        local = _chosen(tracer.bias, models.BIAS), _chosen(tracer.likelihood, models.LIKELIHOOD)
        first = config.model.real_space_bias is not False
        return lss.Tracer(matter.grid, data.counts, data.selection, *local, space, remapping, first)
    eft = _chosen(tracer.bias, models.EXPANSION), _chosen(tracer.likelihood, models.EFT)
    if isinstance(data, CellCounts):
        return lss.MaskedTracer(matter, data.counts, data.selection, *eft, space, remapping)
    return lss.FieldTracer(matter, data.field, *eft, tracer.kmax, data.number_density, space)


def build_sampler(config: Config, posterior: lss.Posterior) -> Method:
    return sampler_with(config, posterior, field_metric(posterior))


def sampler_with(config: Config, posterior: lss.Posterior, metric: AbstractFieldMetric) -> Method:
    options = config.sampler
    sampler = Sampler(
        posterior, metric, options.warmup, options.target_acceptance, options.max_gradients
    )
    return models.METHOD[options.method](sampler)
