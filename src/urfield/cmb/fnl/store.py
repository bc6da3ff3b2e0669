"""Where a Monte Carlo keeps its finished pieces."""

from collections.abc import Callable, Mapping
from typing import Protocol

from urfield.cmb.cache import Arrays

Tasks = Mapping[str, Callable[[], Arrays]]


class Store(Protocol):
    def complete(self, tasks: Tasks, label: str) -> None:
        """Return once each task's result is kept under its name. One that is kept is not rerun."""

    def __getitem__(self, name: str, /) -> Arrays: ...


class MemoryStore(dict[str, Arrays]):
    def complete(self, tasks: Tasks, label: str) -> None:
        for name, task in tasks.items():
            if name not in self:
                self[name] = task()
