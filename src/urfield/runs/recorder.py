"""One chain at work: it steps, records its draws, and saves and restores itself."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from urfield.errors import InputError
from urfield.lss import Posterior
from urfield.lss.observables import Fields, Probes, fields_of
from urfield.runs.folder import ChainFolder
from urfield.runs.journal import AbstractChain
from urfield.runs.resources import UNSAVED_BYTES, release_memory
from urfield.runs.sampler_schema import SamplerConfig
from urfield.stats.coordinates import Frame
from urfield.stats.langevin import shadow_parameters
from urfield.stats.metric import Position
from urfield.stats.moments import Moments
from urfield.stats.parameters import ParameterSpace
from urfield.stats.sampler import Method
from urfield.stats.split import compiled, is_split, own_parts, sharded


@compiled
def _observe(
    key: Any, posterior: Posterior, probes: Probes, frame: Frame, framed: Position
) -> tuple[Fields, dict[str, Array], dict[str, Array]]:
    """A draw's fields, its row, and what is kept of every `thin`-th draw."""
    universe, values = posterior.universe(frame.leave(posterior, 1.0, framed))
    values = posterior.reported(jax.random.wrap_key_data(key), universe, values)
    # First, so that the final density comes from the same particles as the tracers' fields.
    row = probes.residuals(posterior, universe, values)
    fields = fields_of(universe)
    row |= {f"probes/{name}": probe for name, probe in probes(universe, fields).items()}
    row["parameters"] = jnp.array([values[name] for name in posterior.priors], float)
    matter = jnp.array([values[name] for name in posterior.matter.parameters(values)], float)
    return fields, row, {"kept/white_noise": universe.white, "kept/parameters": matter}


@compiled
def _bias(space: ParameterSpace, parameters: Array, shadow: Array) -> Array:
    """The error of each parameter, from a shadow with half the step and so a quarter of it."""
    own, finer = space.values(parameters), space.values(shadow)
    return 4 / 3 * jnp.array([own[name] - finer[name] for name in space.names], float)


def _key(path: Any) -> str:
    return "sampler/" + jax.tree_util.keystr(path, simple=True, separator="/")


class Recorder(AbstractChain):
    """Carries on from the chain's checkpoint, or starts it from its own draw of the prior."""

    def __init__(
        self,
        folder: ChainFolder,
        number: int,
        posterior: Posterior,
        probes: Probes,
        sampler: Method,
        options: SamplerConfig,
    ) -> None:
        super().__init__(folder, sampler.warmup)
        self.posterior, self.probes = posterior, probes
        self.sampler, self.thin, self.seed = sampler, options.thin, (options.seed, number)
        self._unsaved = 0

        start = posterior.start(
            np.random.default_rng(np.random.SeedSequence(self.seed).spawn(1)[0])
        )
        saved = self.saved
        self._fields = {
            name: saved[f"last/{name}"] for name in Fields._fields if f"last/{name}" in saved
        }
        self._moments = {
            name: Moments(self.draws, saved[f"mean/{name}"], saved[f"squares/{name}"])
            for name in self._fields
        }
        if saved:
            shapes = jax.eval_shape(sampler.start, start)
            if missing := {_key(path) for path, _ in jax.tree.leaves_with_path(shapes)} - {*saved}:
                raise InputError(
                    f"{folder.checkpoint_file} lacks '{min(missing)}', so the chain cannot carry "
                    "on. Its draws can still be read. Start a new run in another folder."
                )
            chain = jax.tree.map_with_path(lambda path, _: saved[_key(path)], shapes)
            self.chain = chain if sharded.value else jax.device_put(chain)
        else:
            self.chain = sampler.start(start)
        # The checkpoint would double the chain's memory.
        saved.clear()
        release_memory()

    def advance(self) -> None:
        chain, step = self.sampler.step(self.seed, self.iteration, self.chain)
        row: dict[str, Any] = {}
        if self.iteration >= self.warmup:
            key = np.random.SeedSequence([*self.seed, self.iteration, 1]).generate_state(2)
            position = chain.tuning.frame, chain.state.position
            fields, row, kept = own_parts(_observe(key, self.posterior, self.probes, *position))
            step = step._replace(gradients=step.gradients + self.probes.evaluations)
            if (shadow := shadow_parameters(chain)) is not None:
                row["bias"] = _bias(self.posterior.space, chain.state.position.parameters, shadow)
            if self.draws % self.thin == 0:
                row |= kept
                self._unsaved += kept["kept/white_noise"].nbytes
            self._fields = fields._asdict()
            self._moments = {
                name: self._moments[name].add(field) if self._moments else Moments.of(field)
                for name, field in self._fields.items()
            }
        self.chain = chain
        self.record(row, step)

    @property
    def save_is_due(self) -> bool:
        return super().save_is_due or self._unsaved > UNSAVED_BYTES

    def state(self) -> dict[str, Any]:
        leaves = jax.tree.leaves_with_path(self.chain, is_leaf=is_split)
        state = {_key(path): leaf for path, leaf in leaves}
        for name, moments in self._moments.items():
            state[f"last/{name}"] = self._fields[name]
            state[f"mean/{name}"], state[f"squares/{name}"] = moments[1:]
        return state

    def save(self) -> None:
        super().save()
        release_memory()
        self._unsaved = 0
