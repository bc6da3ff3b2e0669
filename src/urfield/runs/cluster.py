"""The processes of one run: which devices and chains each has, and how they agree."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np

from urfield.errors import InputError
from urfield.stats.sharding import Shards
from urfield.stats.split import replicated

_MESSAGE_BYTES, _ERROR_CHARACTERS = 16384, 1300
# After a fault in one process, it waits only so long for the others to end with it.
_PARTING_SECONDS = 20


def join_processes(coordinator: str, processes: int, process: int) -> None:
    """Make this `process`, counted from zero, one of so many that share a run.

    Call it before anything else uses JAX. Process zero listens at `coordinator`, a HOST:PORT of its
    own, and on no other interface. Nothing is detected.
    """
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"The coordinator is HOST:PORT, as in node1:29500, not '{coordinator}'.")
    if not 0 <= process < processes:
        raise InputError(
            f"With {processes} processes, each has a number from 0 to {processes - 1}, "
            f"not {process}."
        )
    # That service would swallow SIGTERM, which the driver needs.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        shutdown_timeout_seconds=_PARTING_SECONDS,
    )


class Team(NamedTuple):
    """Some processes, each by one of its devices. Every method waits until all have called it."""

    devices: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        return max(1, len(self.devices))

    @property
    def rank(self) -> int:
        """This process's place among them. The one at zero leads."""
        return sum(device.process_index < jax.process_index() for device in self.devices)

    def exchange(self, value: Any = None) -> list[Any]:
        """Every process's value, which must be short and fit for JSON."""
        if self.size == 1:
            return [value]
        text = json.dumps(value, default=np.generic.item).encode().ljust(_MESSAGE_BYTES)
        own, shards = np.frombuffer(text, np.uint8)[None], Shards(self.devices, 0)
        rows = jax.make_array_from_callback((self.size, own.size), shards.along(0), lambda _: own)
        return [json.loads(row.tobytes()) for row in replicated(shards, rows)]

    @contextmanager
    def sharing_mistakes(self) -> Iterator[None]:
        """An InputError in any process is raised in all, so that none is left waiting."""
        try:
            yield
        except InputError as error:
            self.exchange(str(error)[:_ERROR_CHARACTERS])
            raise
        if message := next(filter(None, self.exchange()), None):
            raise InputError(message)


class Placement(NamedTuple):
    """This process's part in a run. A group of processes shares the field of each of its chains."""

    devices: tuple[Any, ...]
    """The group's."""
    chains: range
    group: Team
    everyone: Team

    @classmethod
    def of(cls, shards: int, chains: int) -> Placement:
        every = [jax.local_devices(process) for process in range(jax.process_count())]
        each = min(shards, *map(len, every))
        size = shards // each
        if shards % each or len(every) % size:
            raise InputError(
                f"sampler.shards is {shards}, and JAX finds {each} device(s) in each of "
                f"{len(every)} process(es). A field takes some devices of one process, or all "
                "those of several, and no process may be left over. Change sampler.shards, or the "
                "launch. On a CPU, JAX_NUM_CPU_DEVICES sets a process's devices."
            )
        groups, number = len(every) // size, jax.process_index() // size
        if groups > chains:
            raise InputError(
                f"{len(every)} processes make {groups} groups of {shards} shard(s), and "
                f"sampler.chains is only {chains}. Raise either setting, or start fewer processes."
            )
        group = every[number * size :][:size]
        devices = tuple(device for own in group for device in own[:each])
        teams = (Team(tuple(own[0] for own in members)) for members in (group, every))
        return cls(devices, range(number, chains, groups), *teams)

    def shards(self, modes: int) -> Shards | None:
        """For a field of so many modes; None if one device has it all."""
        return Shards(self.devices, modes) if len(self.devices) > 1 else None

    def building(self) -> AbstractContextManager:
        """A model that is to be sharded is first built whole, in the host's memory."""
        if len(self.devices) == 1:
            return nullcontext()
        return jax.default_device(jax.local_devices(backend="cpu")[0])
