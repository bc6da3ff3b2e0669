"""One chain at work: it steps, records its draws, and saves and restores itself."""

import time
from collections import defaultdict
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from urfield.lss import Posterior
from urfield.lss.observables import Fields, Probes, fields_of
from urfield.runs.folder import ChainFolder
from urfield.runs.resources import UNSAVED_BYTES
from urfield.runs.schema import SamplerConfig
from urfield.stats.metric import Position
from urfield.stats.moments import Moments
from urfield.stats.sampler import Sampler, Step

# A crash loses at most this much work, unless saving is so slow that it must be rarer.
SAVE_SECONDS = 20.0
_SAVING_SHARE = 0.03


@eqx.filter_jit
def _observe(
    posterior: Posterior, probes: Probes, position: Position
) -> tuple[Fields, dict[str, Array]]:
    values = posterior.space.values(position.parameters)
    fields = fields_of(posterior.matter, position.field, values["alpha"])
    row = {f"probes/{name}": probe for name, probe in probes(position.field, fields).items()}
    row["probes/power"] = probes.power(posterior.matter, position.field, values["alpha"])
    row["parameters"] = jnp.array([values[name] for name in posterior.space.names], float)
    row["alpha"] = values["alpha"]
    return fields, row


def _key(path: Any) -> str:
    return "sampler/" + jax.tree_util.keystr(path, simple=True, separator="/")


class Recorder:
    """Carries on from the chain's checkpoint, or starts it from its own draw of the prior."""

    def __init__(
        self,
        folder: ChainFolder,
        number: int,
        posterior: Posterior,
        probes: Probes,
        sampler: Sampler,
        options: SamplerConfig,
    ) -> None:
        self.folder, self.posterior, self.probes = folder, posterior, probes
        self.sampler, self.thin, self.seed = sampler, options.thin, (options.seed, number)
        self.latest: Step | None = None
        self._rows: dict[str, list[Any]] = defaultdict(list)
        self._next_save = time.monotonic() + SAVE_SECONDS

        start = posterior.start(
            np.random.default_rng(np.random.SeedSequence(self.seed).spawn(1)[0])
        )
        saved = folder.checkpoint()
        self.iteration = int(saved.get("iteration", 0))
        self.seconds = float(saved.get("seconds", 0.0))
        """The run's wall time after warm-up; the driver keeps it up to date."""
        self.divergences = int(saved.get("divergences", 0))
        self._segments: list[int] = np.asarray(saved.get("segments", []), int).tolist()
        # A damaged segment is better found now than after the run's last draw.
        folder.columns(self._segments, "steps/gradients")
        self._fields = {
            name: saved[f"last/{name}"] for name in Fields._fields if f"last/{name}" in saved
        }
        self._moments = {
            name: Moments(self.draws, saved[f"mean/{name}"], saved[f"squares/{name}"])
            for name in self._fields
        }
        if saved:
            shapes = jax.eval_shape(sampler.start, start)
            self.chain = jax.tree.map_with_path(
                lambda path, _: jax.device_put(saved[_key(path)]), shapes
            )
        else:
            self.chain = sampler.start(start)

    @property
    def draws(self) -> int:
        return max(0, self.iteration - self.sampler.warmup)

    def advance(self) -> None:
        """Take one step. Nothing changes if it raises."""
        chain, step = self.sampler.step(self.seed, self.iteration, self.chain)
        row: dict[str, Any] = {}
        if self.iteration >= self.sampler.warmup:
            position = chain.state.position
            fields, row = jax.device_get(_observe(self.posterior, self.probes, position))
            step = step._replace(gradients=step.gradients + 1)
            if self.draws % self.thin == 0:
                row |= {"kept/white_noise": np.asarray(position.field), "kept/alpha": row["alpha"]}
            del row["alpha"]
            self._fields = fields._asdict()
            self._moments = {
                name: self._moments.get(name, Moments.empty(())).add(field)
                for name, field in self._fields.items()
            }
            self.divergences += step.divergent
        for name, value in (row | {f"steps/{k}": v for k, v in step._asdict().items()}).items():
            self._rows[name].append(value)
        self.chain, self.latest = chain, step
        self.iteration += 1

    @property
    def save_is_due(self) -> bool:
        unsaved = sum(field.nbytes for field in self._rows.get("kept/white_noise", []))
        return time.monotonic() > self._next_save or unsaved > UNSAVED_BYTES

    def save(self) -> None:
        """Commit the iterations since the last save."""
        if not self._rows:
            return
        began = time.monotonic()
        segments = [*self._segments, self.iteration - len(self._rows["steps/gradients"])]
        checkpoint: dict[str, Any] = {
            "iteration": self.iteration,
            "seconds": self.seconds,
            "divergences": self.divergences,
        }
        checkpoint |= {_key(path): leaf for path, leaf in jax.tree.leaves_with_path(self.chain)}
        for name, moments in self._moments.items():
            checkpoint[f"last/{name}"] = self._fields[name]
            checkpoint[f"mean/{name}"], checkpoint[f"squares/{name}"] = moments[1:]
        self.folder.commit(segments, self._rows, checkpoint)
        self._segments, self._rows = segments, defaultdict(list)
        now = time.monotonic()
        self._next_save = now + max(SAVE_SECONDS, (now - began) / _SAVING_SHARE)
